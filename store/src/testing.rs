//! Opens the store that a test should run on.

use crate::{Store, embedded};
use std::path::Path;

/// Names a FoundationDB cluster file. Tests then run on that cluster, each in its own namespace.
pub const CLUSTER_FILE_VARIABLE: &str = "KUPON_TEST_FDB";
/// When set, the FoundationDB client injects its own faults.
pub const BUGGIFY_VARIABLE: &str = "KUPON_TEST_BUGGIFY";

/// For a test that runs only on FoundationDB. Such a test is `#[ignore]`d, and fails if it is asked for without one.
pub fn cluster_file() -> String {
    std::env::var(CLUSTER_FILE_VARIABLE).expect("KUPON_TEST_FDB names a cluster file")
}

/// An empty store: on FoundationDB if a cluster file is named, else embedded in `folder`.
pub fn fresh_store(folder: &Path) -> Store {
    fresh_fdb_store().unwrap_or_else(|| embedded::open(folder, &Default::default()).expect("the store opens"))
}

/// The same for an archive, in a folder inside `folder`.
pub fn fresh_archive(folder: &Path) -> Store {
    fresh_store(&folder.join("archive"))
}

#[cfg(feature = "fdb")]
pub fn fresh_fdb_store() -> Option<Store> {
    let options = crate::fdb::Options {
        cluster_file: std::env::var_os(CLUSTER_FILE_VARIABLE)?.into(),
        namespace: format!("kupon-test-{:x}", rand::random::<u64>()),
        datacenter: None,
        client_buggify: std::env::var_os(BUGGIFY_VARIABLE).is_some(),
    };
    Some(crate::fdb::open(&options).expect("the cluster file is readable"))
}

#[cfg(not(feature = "fdb"))]
pub fn fresh_fdb_store() -> Option<Store> {
    assert!(std::env::var_os(CLUSTER_FILE_VARIABLE).is_none(), "{CLUSTER_FILE_VARIABLE} needs `--features fdb`");
    None
}

/// A name, a key and a value whose bytes a test pins.
pub type Golden = (&'static str, crate::Key, bytes::Bytes);

pub fn describe_bytes(records: Vec<Golden>) -> String {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    records.into_iter().map(|(name, key, value)| format!("{name}: {} = {}\n", hex(&key), hex(&value))).collect()
}
