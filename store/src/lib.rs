//! An ordered key-value store with FoundationDB's rules: serializable, optimistic transactions
//! within fixed limits. The embedded store obeys the same rules, under one conformance suite.
//!
//! On top sit plain structures: versioned records, large blobs, logs and timed deletion, and the
//! ways to go through more than one transaction holds: scans, pages and batches.

mod backend;
pub mod background;
pub mod batches;
pub mod blob;
pub mod embedded;
mod error;
pub mod faulty;
#[cfg(feature = "fdb")]
pub mod fdb;
mod keys;
pub mod log;
mod paging;
pub mod record;
mod retry;
mod scan;
pub mod testing;
mod transaction;
pub mod trash;

pub use backend::{Page, Priority};
pub use error::StoreError;
pub use foundationdb_tuple as tuple;
pub use keys::{Key, KeyRange, pack, unpack};
pub use paging::{Listing, PageRequest};
pub use retry::{BULK_TIMEOUT, Store, TIMEOUT, Urgency};
pub use scan::{Pairs, Scan};
pub use transaction::Transaction;

pub const KEY_BYTES_MAX: usize = 10_000;
pub const VALUE_BYTES_MAX: usize = 100_000;
pub const TRANSACTION_BYTES_MAX: usize = 10_000_000;
pub const TRANSACTION_DURATION_MAX: std::time::Duration = std::time::Duration::from_secs(5);
