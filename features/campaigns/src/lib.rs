//! Campaigns around the core's coupons: sellers' demands with their targeting, statistics, and the coupons that
//! shoppers get by themselves, by collecting them or on a wheel.

mod claim;
mod collect;
mod collectable;
mod demands;
#[cfg(test)]
mod golden;
mod keys;
mod recommend;
mod spin;
mod statistics;
mod targeting;
mod terms;
mod wheel;
mod wheels;

pub use collectable::{Collectable, CollectableFilter, Collecting};
pub use demands::{DEMAND, Demand, DemandStatus, Demands};
pub use recommend::{Recommendation, recommend};
pub use spin::{SpinOutcome, Spinning};
pub use statistics::{AverageBasket, STATISTICS_READER, Statistics, StatisticsRow, note_gap};
pub use terms::{Approval, DemandSpec, DemandTerms};
pub use wheel::{Wheel, WheelSpec};
pub use wheels::{WheelStanding, Wheels};

use kupon_actors::Node;
use kupon_catalog::Catalog;
use kupon_store::StoreError;

pub struct Campaigns {
    pub demands: Demands,
    pub statistics: Statistics,
    pub collecting: Collecting,
    pub wheels: Wheels,
    pub spinning: Spinning,
}

impl Campaigns {
    pub async fn start(node: &Node, catalog: &Catalog) -> Result<Self, StoreError> {
        let statistics = Statistics::start(node).await?;
        Ok(Self {
            demands: Demands::start(node, catalog, &statistics),
            collecting: Collecting::start(node, catalog),
            wheels: Wheels { store: node.store.clone(), clock: node.clock.clone(), terms: node.terms.clone() },
            spinning: Spinning::start(node),
            statistics,
        })
    }
}
