//! Deliveries: the sources that teams' events come in through, the merged record of each, and search.
//!
//! Each delivery is whole in the store by its number, and each change is in a log that indexes and listeners follow.

mod delivery;
mod erasure;
#[cfg(test)]
mod golden;
mod index;
mod records;
mod sources;

pub use delivery::{Delivery, DeliveryEvent, Source, State, Step};
pub use index::{DeliveryFilter, DeliveryPage, DeliverySearch};
pub use records::{DELIVERY_CHANGES, DeliveryChange, DeliveryRecords};
pub use sources::{NATIVE_SOURCE, Posted, Sources};

use kupon_actors::{Node, rules::Rules};
use std::sync::Arc;

pub struct Deliveries {
    pub records: DeliveryRecords,
    pub search: DeliverySearch,
    pub sources: Sources,
}

impl Deliveries {
    pub fn start(node: &Node) -> Self {
        let (store, clock, search) = (node.store.clone(), node.clock.clone(), DeliverySearch::start(node));
        let records = DeliveryRecords { store, clock, index: search.readiness() };
        node.erasures
            .register(Arc::new(erasure::ErasedDeliveries { records: records.clone(), search: search.clone() }));
        let (rules, dead_letters, bulk) =
            (Rules::new(&node.store, &node.clock), node.dead_letters.clone(), node.bulk.clone());
        Self { sources: Sources { rules, records: records.clone(), dead_letters, bulk }, records, search }
    }
}
