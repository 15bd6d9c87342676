//! A product's coupon types. Every type is in memory, so each is simply asked.

use crate::{Listing, Node, PageRequest, TypeEntry};
use kupon_domain::Timestamp;
use kupon_domain::catalog::Product;
use kupon_domain::coupon_type::{CouponType, TypeStatus};
use std::sync::Arc;

impl Node {
    /// The types that are active at `at` and that `keep` takes, by id from the page's cursor on.
    pub(crate) fn active_types(
        &self,
        at: Timestamp,
        page: &PageRequest,
        keep: impl Fn(&CouponType) -> bool,
    ) -> Vec<Arc<TypeEntry>> {
        let (types, after) = (self.terms.types(), page.cursor.as_deref().unwrap_or_default());
        let is_wanted = |terms: &CouponType| keep(terms) && terms.status(at) == TypeStatus::Active;
        let mut found: Vec<_> = types
            .iter()
            .filter(|entry| is_wanted(&entry.terms) && entry.terms.id().as_bytes() > after)
            .cloned()
            .collect();
        found.sort_unstable_by(|a, b| a.terms.id().cmp(b.terms.id()));
        found
    }

    /// By id.
    pub fn types_of_product(
        &self,
        product: &Product,
        at: Timestamp,
        page: &PageRequest,
        keep: impl Fn(&CouponType) -> bool,
    ) -> Listing<Arc<TypeEntry>> {
        let lists = product.is_listed_by();
        let found = self.active_types(at, page, |terms| lists(terms) && keep(terms));
        Listing::of(found.into_iter(), page.limit, |entry| entry.terms.id().as_bytes().to_vec())
    }
}
