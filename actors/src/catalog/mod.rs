//! The catalog: products and purchases in the store, and what each node derives from them.
//!
//! No pair of a coupon and a product is stored. A type's products are a query on the node's index.

mod index;
mod offers;
mod products;
mod purchases;
mod ranking;

pub use index::{Facets, Offered, ProductFilter, ProductPage, ProductSort};
pub use products::ProductWritten;
pub(crate) use products::{PRODUCT_CHANGES, ProductRecord};
pub(crate) use purchases::{SALES, Sale};
pub use ranking::TopSellers;
pub(crate) use ranking::store_half_life;
#[cfg(test)]
pub(crate) use {products::ProductChange, ranking::HalfLifeSetting};

use crate::Node;
use crate::search::{self, Searchable};
use indexmap::IndexSet;
use kupon_domain::Id;
use parking_lot::{RwLock, RwLockReadGuard};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const NUMBERED_AT_ONCE: usize = 512;

#[derive(Default)]
pub(crate) struct Catalog {
    numbers: ProductNumbers,
    pub index: Searchable<index::ProductIndex>,
    ranking: ranking::Rankings,
}

pub(crate) fn start(node: &Node) {
    node.spawn_bulk(search::follow::<index::ProductIndex>(node.clone()));
    node.spawn_bulk(ranking::follow(node.clone()));
}

type Numbered = IndexSet<Id, foldhash::fast::RandomState>;

/// Numbers the products within this process, so that the index finds a score without hashing an id.
#[derive(Default)]
struct ProductNumbers(RwLock<Numbered>);

impl ProductNumbers {
    fn of<'a>(&self, ids: impl Iterator<Item = &'a Id>) -> Vec<u32> {
        let (mut ids, mut numbers) = (ids.peekable(), Vec::new());
        while ids.peek().is_some() {
            let mut known = self.0.write();
            let number = |id: &Id| known.get_index_of(id).unwrap_or_else(|| known.insert_full(id.clone()).0) as u32;
            numbers.extend(ids.by_ref().take(NUMBERED_AT_ONCE).map(number));
        }
        numbers
    }

    /// Whoever needs the ranking too locks that first.
    fn ids(&self) -> RwLockReadGuard<'_, Numbered> {
        self.0.read()
    }
}
