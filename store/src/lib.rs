//! An ordered key-value store with FoundationDB's rules: serializable, optimistic transactions
//! within fixed limits. The embedded store obeys the same rules, under one conformance suite.
//!
//! On top sit four plain structures: versioned records, large blobs, logs and timed deletion.

mod backend;
pub mod background;
pub mod blob;
pub mod embedded;
mod error;
pub mod faulty;
#[cfg(feature = "fdb")]
pub mod fdb;
mod keys;
pub mod log;
pub mod record;
mod retry;
pub mod testing;
mod transaction;
pub mod trash;

pub use backend::{Page, Priority};
pub use error::StoreError;
pub use foundationdb_tuple as tuple;
pub use keys::{Key, KeyRange};
pub use retry::{Store, Urgency};
pub use transaction::Transaction;

pub const KEY_BYTES_MAX: usize = 10_000;
pub const VALUE_BYTES_MAX: usize = 100_000;
pub const TRANSACTION_BYTES_MAX: usize = 10_000_000;
pub const TRANSACTION_DURATION_MAX: std::time::Duration = std::time::Duration::from_secs(5);
