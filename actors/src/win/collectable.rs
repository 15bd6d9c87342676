//! What can be collected now: on a product's page, in a seller's store, or among the Mega Coupons.

use super::Holder;
use crate::node::PATIENCE;
use crate::{Error, Listing, Node, PageRequest, TypeEntry, layout};
use kupon_domain::{Id, coupon_type::CouponType};
use kupon_store::{Transaction, Urgency};
use std::sync::Arc;

pub struct CollectableFilter {
    pub product: Option<Id>,
    pub seller: Option<Id>,
    pub featured: Option<bool>,
    pub user: Option<Id>,
}

pub struct Collectable {
    pub entry: Arc<TypeEntry>,
    /// Of its limit, if it has one.
    pub left: Option<u64>,
    /// Whether the user has one, and whether that is all they may have.
    pub owned: Option<(bool, bool)>,
}

impl Node {
    /// By id. What has run out is left out, unless the user has it.
    pub async fn collectable(
        &self,
        filter: CollectableFilter,
        page: &PageRequest,
    ) -> Result<Listing<Collectable>, Error> {
        let lists = match &filter.product {
            Some(id) => Some(self.product(id).await?.is_listed_by()),
            None => None,
        };
        let fits = |terms: &CouponType| {
            terms.collect().is_some()
                && (filter.seller.is_none() || terms.seller() == filter.seller.as_ref())
                && lists.as_ref().is_none_or(|lists| lists(terms))
                && filter.featured.is_none_or(|featured| featured == terms.is_featured())
        };
        let (candidates, mut holder) = (self.active_types(self.clock.now(), page, fits), None);
        if let Some(user) = &filter.user {
            let wallet = self.wallet(user).await?.wallet;
            holder =
                Some(Holder { user, archived: self.archived_among(user, &wallet, candidates.iter()).await?, wallet });
        }
        let mut found = Vec::new();
        for entries in candidates.chunks(page.limit.max(100) + 1) {
            let keys = &entries.iter().map(|entry| layout::collected(entry.number)).collect::<Vec<_>>();
            let read = |transaction: Transaction| async move { transaction.load_many::<u64>(keys).await };
            for (entry, collected) in entries.iter().zip(self.store.transact(Urgency::within(PATIENCE), read).await?) {
                let left =
                    entry.terms.collect().and_then(|it| it.limit).map(|it| it.saturating_sub(collected.unwrap_or(0)));
                let owned = holder.as_ref().map(|it| (it.coupons_of(entry).next().is_some(), it.is_at_per_user(entry)));
                if left != Some(0) && !entry.is_sold_out() || owned.is_some_and(|(has_one, _)| has_one) {
                    found.push(Collectable { entry: entry.clone(), left, owned });
                }
            }
            if found.len() > page.limit {
                break;
            }
        }
        Ok(Listing::of(found.into_iter(), page.limit, |it| it.entry.terms.id().as_bytes().to_vec()))
    }
}
