//! What only the embedded store has to face: its folder and its disk.

use kupon_store::embedded::{self, OpenError, Options};
use kupon_store::{Priority, Store, StoreError};
use std::path::Path;

async fn put(store: &Store, priority: Priority, key: &str, value: &str) -> Result<(), StoreError> {
    let transaction = store.begin(priority).await?;
    transaction.set(key.into(), value.to_owned());
    transaction.commit().await
}

async fn has(store: &Store, key: &str) -> bool {
    store.begin(Priority::Normal).await.unwrap().get(key.as_bytes()).await.unwrap().is_some()
}

fn open(folder: &Path) -> Result<Store, OpenError> {
    embedded::open(folder, &Options::default())
}

#[tokio::test]
async fn a_folder_has_one_user_and_keeps_its_data() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    put(&store, Priority::Normal, "a", "1").await.unwrap();
    assert!(matches!(open(folder.path()), Err(OpenError::Locked(_))));
    drop(store);
    assert!(has(&open(folder.path()).unwrap(), "a").await);
}

#[tokio::test]
async fn damage_in_the_middle_of_the_journal_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    for (key, value) in [("a", "first"), ("b", "middle"), ("c", "last")] {
        put(&store, Priority::Normal, key, value).await.unwrap();
    }
    drop(store);
    let journal = folder.path().join("tables/0.jnl");
    let mut bytes = std::fs::read(&journal).unwrap();
    let middle = bytes.windows(6).position(|window| window == b"middle").unwrap();
    bytes[middle - 30..middle + 30].fill(0);
    std::fs::write(&journal, bytes).unwrap();
    assert!(matches!(open(folder.path()), Err(OpenError::WentBackwards { found: 1, expected: 3, .. })));
}

#[tokio::test]
async fn a_full_disk_refuses_all_but_control_writes() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { disk_reserve_bytes: Some(u64::MAX), ..Options::default() };
    let store = embedded::open(folder.path(), &options).unwrap();
    assert_eq!(put(&store, Priority::Normal, "a", "1").await, Err(StoreError::DiskFull));
    assert_eq!(put(&store, Priority::Control, "b", "1").await, Ok(()));
    assert!(!has(&store, "a").await);
}
