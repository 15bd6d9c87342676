//! Everything that has state: user shards, groups, terms, keys, jobs, the catalog, triggers and deliveries,
//! behind one `Node` handle.
//!
//! Any node takes any call and routes it to the owner. Every write is safe to send again.

mod access;
mod archive;
mod audit;
pub mod backup;
mod batches;
mod call;
mod catalog;
mod clock;
mod dead_letter;
mod delivery;
mod demand;
mod erasure;
mod error;
mod event;
mod feed;
mod format;
#[cfg(test)]
mod golden;
mod grant;
mod group;
mod housekeeping;
mod intake;
mod job;
mod layout;
mod ledger;
mod listing;
mod node;
mod order;
mod relation;
mod rules;
mod search;
mod settings;
mod shard;
mod statistics;
mod status;
mod supervisor;
mod terms;
mod traffic;
mod trigger;
mod verify;
mod webhook;
mod win;

pub use access::{Admission, ApiKey, Role, Secret};
pub use archive::ArchivedCoupon;
pub use audit::{Action, AuditEntry, Audited, Author, Revision};
pub use catalog::{Facets, Offered, ProductFilter, ProductPage, ProductSort, ProductWritten, TopSellers};
pub use clock::Clock;
pub use dead_letter::{DeadLetter, Origin, Replay};
pub use delivery::{DeliveryFilter, DeliveryPage, NATIVE_SOURCE, Posted};
pub use demand::{Demand, DemandStatus};
pub use error::{Conflict, Error};
pub use feed::{Feed, FeedPage, envelope};
pub use format::FORMAT_VERSION;
pub use grant::{Forecast, Issued};
pub use group::Group;
pub use intake::{Destination, Incoming};
pub use job::{Import, Job, JobKind, JobStatus, Revoked, RowError, Upload};
pub use ledger::{LedgerEntry, LedgerFilter, LedgerReader, Sums};
pub use listing::{Listing, PageRequest};
pub use node::{Node, StartError, Storage};
pub use order::{OrderCommand, OrderOutcome};
pub use rules::Rule;
pub use search::TextFinder;
pub use settings::Settings;
pub use shard::WalletView;
pub use statistics::{AverageBasket, StatisticsRow};
pub use status::{ClusterStatus, NodeReport, SAMPLE_INTERVAL, ShardReport};
pub use terms::{Edit, Precondition, TypeEntry, Written};
pub use traffic::{Latencies, Sample, Timed, Traffic};
pub use trigger::{CaptureReport, CapturedLine, EventHeading, Filed, MessageId, Reach, Run, RunState, VariantReach};
pub use verify::{Mismatch, Verification};
pub use webhook::Endpoint;
pub use win::{Collectable, CollectableFilter, SpinOutcome, WheelStanding};
