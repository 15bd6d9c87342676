//! A product's coupon types. Every type is in memory, so each is simply asked.

use crate::product::Product;
use kupon_actors::terms::{Terms, TypeEntry};
use kupon_domain::Timestamp;
use kupon_domain::coupon_type::{CouponType, TypeStatus};
use kupon_store::{Listing, PageRequest};
use std::sync::Arc;

/// The types that are active at `at` and that `keep` takes, by id from the page's cursor on.
pub fn active_types(
    terms: &Terms,
    at: Timestamp,
    page: &PageRequest,
    keep: impl Fn(&CouponType) -> bool,
) -> Vec<Arc<TypeEntry>> {
    let (types, after) = (terms.types(), page.cursor.as_deref().unwrap_or_default());
    let is_wanted = |terms: &CouponType| keep(terms) && terms.status(at) == TypeStatus::Active;
    let mut found: Vec<_> =
        types.iter().filter(|entry| is_wanted(&entry.terms) && entry.terms.id().as_bytes() > after).cloned().collect();
    found.sort_unstable_by(|a, b| a.terms.id().cmp(b.terms.id()));
    found
}

/// By id.
pub fn types_of_product(
    terms: &Terms,
    product: &Product,
    at: Timestamp,
    page: &PageRequest,
    keep: impl Fn(&CouponType) -> bool,
) -> Listing<Arc<TypeEntry>> {
    let lists = product.is_listed_by();
    let found = active_types(terms, at, page, |terms| lists(terms) && keep(terms));
    Listing::of(found.into_iter(), page.limit, |entry| entry.terms.id().as_bytes().to_vec())
}
