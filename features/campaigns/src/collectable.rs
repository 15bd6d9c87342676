//! What can be collected now: on a product's page, in a seller's store, or among the Mega Coupons.

use crate::{claim::Holder, collect::Collect, keys};
use kupon_actors::terms::{Terms, TypeEntry};
use kupon_actors::{Clock, Error, Node, archive::ArchiveBatches, shard::Mailbox, wallets::Wallets};
use kupon_catalog::{Catalog, Products, active_types};
use kupon_domain::{Id, coupon_type::CouponType};
use kupon_store::{Listing, PageRequest, Store, TIMEOUT, batches};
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

pub struct Collecting {
    store: Store,
    clock: Clock,
    terms: Terms,
    wallets: Wallets,
    archive: ArchiveBatches,
    products: Products,
    collects: Mailbox<Collect>,
}

impl Collecting {
    pub(crate) fn start(node: &Node, catalog: &Catalog) -> Self {
        let (store, clock, terms, wallets) =
            (node.store.clone(), node.clock.clone(), node.terms.clone(), node.wallets.clone());
        let (archive, products) = (node.archive.batches.clone(), catalog.products.clone());
        Self { collects: node.shards.register(archive.clone()), store, clock, terms, wallets, archive, products }
    }

    /// Says whether this request gave the coupon, rather than finding the user with it.
    pub async fn collect(&self, user: Id, type_id: Id, idempotency_key: Option<&[u8]>) -> Result<bool, Error> {
        self.collects.send(&user, Collect::new(user.clone(), type_id, idempotency_key)).await
    }

    /// By id. What has run out is left out, unless the user has it.
    pub async fn collectable(
        &self,
        filter: CollectableFilter,
        page: &PageRequest,
    ) -> Result<Listing<Collectable>, Error> {
        let lists = match &filter.product {
            Some(id) => Some(self.products.get(id).await?.is_listed_by()),
            None => None,
        };
        let fits = |terms: &CouponType| {
            terms.collect().is_some()
                && (filter.seller.is_none() || terms.seller() == filter.seller.as_ref())
                && lists.as_ref().is_none_or(|lists| lists(terms))
                && filter.featured.is_none_or(|featured| featured == terms.is_featured())
        };
        let (candidates, mut holder) = (active_types(&self.terms, self.clock.now(), page, fits), None);
        let wallet;
        if let Some(user) = &filter.user {
            wallet = self.wallets.view(user).await?.wallet;
            holder = Some(Holder::read(&self.archive, user, &wallet, &candidates).await?);
        }
        let mut found = Vec::new();
        for entries in candidates.chunks(page.limit.max(100) + 1) {
            let counters = Vec::from_iter(entries.iter().map(|entry| keys::collected(entry.number)));
            for (entry, collected) in entries.iter().zip(batches::read::<u64>(&self.store, &counters, TIMEOUT).await?) {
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
