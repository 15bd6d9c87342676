//! The core: user shards, commits, groups, coupon types, orders, grants, jobs, the ledger and the archive.
//!
//! Each subject has a narrow handle of its own, and `Node` only holds them. Any node takes any call and routes it to
//! the owner, and every write is safe to send again. The core knows no feature: a feature takes the handles that it
//! needs, follows the logs in `event`, and registers its wallet commands, jobs and erasure.

pub mod access;
pub mod archive;
pub mod audit;
pub mod backup;
pub mod bulk;
mod call;
mod clock;
pub mod commit;
pub mod coupon_types;
pub mod dead_letter;
pub mod document;
pub mod erased;
pub mod erasure;
mod error;
pub mod event;
mod expiry;
pub mod format;
#[cfg(test)]
mod golden;
pub mod grant;
pub mod groups;
pub mod import;
pub mod job;
pub mod layout;
pub mod ledger;
mod node;
pub mod order;
pub mod revocation;
pub mod rules;
mod settings;
pub mod shard;
pub mod status;
mod supervisor;
pub mod terms;
pub mod traffic;
pub mod verify;
pub mod wallets;

pub use clock::Clock;
pub use error::{Conflict, Error, StartError};
pub use node::{Node, Storage};
pub use settings::{Secret, Settings};
