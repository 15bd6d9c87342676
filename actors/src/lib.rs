//! Everything that has state: user shards, groups, terms, keys, jobs and the catalog, behind one `Node` handle.
//!
//! Any node takes any call and routes it to the owner. Every write is safe to send again.

mod access;
mod archive;
mod batches;
mod call;
mod catalog;
mod clock;
mod demand;
mod error;
mod event;
mod format;
#[cfg(test)]
mod golden;
mod grant;
mod group;
mod housekeeping;
mod job;
mod layout;
mod ledger;
mod listing;
mod node;
mod order;
mod relation;
mod search;
mod shard;
mod statistics;
mod status;
mod supervisor;
mod terms;
mod win;

pub use access::{ApiKey, Role, Secret};
pub use archive::ArchivedCoupon;
pub use catalog::{Facets, ProductFilter, ProductPage, ProductSort, ProductWritten, TopSellers};
pub use clock::Clock;
pub use demand::{Demand, DemandStatus};
pub use error::{Conflict, Error};
pub use format::FORMAT_VERSION;
pub use grant::Issued;
pub use group::Group;
pub use job::{Job, JobKind, JobStatus, RowError, Upload};
pub use ledger::LedgerEntry;
pub use listing::{Listing, PageRequest};
pub use node::{Node, Settings, StartError, Storage};
pub use order::{OrderCommand, OrderOutcome};
pub use shard::WalletView;
pub use statistics::{AverageBasket, StatisticsRow};
pub use status::{ClusterStatus, NodeReport, ShardReport};
pub use terms::{Edit, Precondition, TypeEntry, Written};
pub use win::{Collectable, CollectableFilter, SpinOutcome, WheelStanding};
