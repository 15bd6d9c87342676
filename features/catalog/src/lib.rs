//! The catalog: products and purchases in the store, and what each node derives from them.
//!
//! No pair of a coupon and a product is stored. A type's products are a query on the node's index.

#[cfg(test)]
mod golden;
mod index;
pub mod interests;
mod keys;
mod numbers;
mod offers;
mod product;
mod products;
mod purchase;
mod purchases;
mod ranking;
mod score;

pub use index::{Facets, Offered, ProductFilter, ProductLists, ProductPage, ProductSort};
pub use offers::{active_types, types_of_product};
pub use product::{Product, ProductSpec};
pub use products::{PRODUCTS, ProductWritten, Products, goods_of};
pub use purchase::Purchase;
pub use purchases::Purchases;
pub use ranking::{Rankings, TopSellers};
pub use score::HalfLife;

use kupon_actors::Node;
use kupon_store::StoreError;
use std::sync::Arc;

#[derive(Clone)]
pub struct Catalog {
    pub products: Products,
    pub purchases: Purchases,
    pub lists: ProductLists,
    pub rankings: Arc<Rankings>,
}

impl Catalog {
    /// `half_life` replaces the stored one.
    pub async fn start(node: &Node, half_life: Option<HalfLife>) -> Result<Self, StoreError> {
        let (store, clock, rankings) =
            (node.store.clone(), node.clock.clone(), Rankings::start(node, half_life).await?);
        let lists = ProductLists::start(node, &rankings);
        node.erasures.register(Arc::new(interests::ErasedInterests));
        let products = Products { store: store.clone(), clock: clock.clone(), index: lists.readiness() };
        Ok(Self { products, purchases: Purchases { store, clock }, lists, rankings })
    }
}
