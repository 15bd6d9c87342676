//! The rules that every store obeys. Each runs on the embedded store and, with `--include-ignored`, on the
//! FoundationDB whose cluster file `KUPON_TEST_FDB` names.

use bytes::Bytes;
use futures::FutureExt;
use kupon_store::blob::{Blob, PIECE_BYTES};
use kupon_store::faulty::{self, Fault};
use kupon_store::log::{Caps, Cursor, Log, Reading};
use kupon_store::record::Record;
use kupon_store::tuple::pack;
use kupon_store::{KeyRange, Priority, Store, StoreError, Transaction, Urgency, embedded, testing, trash};
use std::{panic::AssertUnwindSafe, time::Duration};

macro_rules! on_every_store {
    ($($rule:ident: $runs:expr),* $(,)?) => {
        mod embedded_store {
            $(#[tokio::test]
            async fn $rule() {
                let folder = tempfile::tempdir().unwrap();
                super::$rule(super::embedded::open(folder.path(), &Default::default()).unwrap()).await;
            })*
        }

        mod foundationdb {
            use super::Runs::*;

            $(#[tokio::test]
            #[ignore = "needs FoundationDB"]
            async fn $rule() {
                super::on_foundationdb(stringify!($rule), $runs, super::$rule).await;
            })*
        }
    };
}

on_every_store!(
    a_transaction_reads_its_own_writes: UntilUndisturbed,
    a_snapshot_does_not_move: UntilUndisturbed,
    a_changed_read_conflicts: UntilUndisturbed,
    a_key_inserted_in_a_read_range_conflicts: UntilUndisturbed,
    a_range_clear_conflicts_with_reads_inside_it: UntilUndisturbed,
    blind_writes_adds_and_snapshot_reads_do_not_conflict: UntilUndisturbed,
    ranges_come_in_order_and_in_pages: UntilUndisturbed,
    limits_are_refused_whole: UntilUndisturbed,
    a_transaction_older_than_five_seconds_is_refused: UntilUndisturbed,
    parallel_increments_lose_nothing_under_faults: Once,
    a_late_commit_cannot_land_once_its_read_is_overwritten: UntilUndisturbed,
    records_and_blobs_outgrow_a_value: Once,
    a_log_keeps_commit_order_and_reports_gaps: UntilUndisturbed,
);

/// How a rule runs when the client injects faults.
#[derive(PartialEq)]
enum Runs {
    /// It goes through the retry loop, which must absorb them.
    Once,
    /// It steps through single attempts, which an injected fault ends by design.
    UntilUndisturbed,
}

async fn on_foundationdb(name: &str, runs: Runs, rule: impl AsyncFn(Store)) {
    let may_be_disturbed = runs == Runs::UntilUndisturbed && std::env::var_os(testing::BUGGIFY_VARIABLE).is_some();
    for _ in 0..if may_be_disturbed { 30 } else { 1 } {
        let store = testing::fresh_fdb_store().expect("KUPON_TEST_FDB names a cluster file");
        if AssertUnwindSafe(rule(store)).catch_unwind().await.is_ok() {
            return;
        }
    }
    panic!("{name} does not hold");
}

fn soon() -> Urgency {
    Urgency::within(Duration::from_secs(60))
}

fn key(number: u32) -> Vec<u8> {
    pack(&("k", number))
}

fn all() -> KeyRange {
    KeyRange::under(&("k",))
}

async fn write(store: &Store, change: impl Fn(&Transaction)) {
    let change = &change;
    let body = |transaction| async move {
        change(&transaction);
        Ok(())
    };
    store.transact(soon(), body).await.unwrap();
}

async fn read(store: &Store, number: u32) -> Option<Bytes> {
    store.transact(soon(), |transaction| async move { transaction.get(&key(number)).await }).await.unwrap()
}

/// Whether a transaction that did `reads` is refused once another has made `change`.
async fn conflicts(store: &Store, reads: impl AsyncFn(&Transaction), change: impl Fn(&Transaction)) -> bool {
    let slow = store.begin(Priority::Normal).await.unwrap();
    reads(&slow).await;
    slow.set(key(99), "slow");
    write(store, change).await;
    match slow.commit().await {
        Ok(()) => false,
        Err(StoreError::Conflict) => true,
        Err(other) => panic!("{other}"),
    }
}

async fn a_transaction_reads_its_own_writes(store: Store) {
    write(&store, |transaction| (1..=5).for_each(|number| transaction.set(key(number), "old"))).await;
    let transaction = store.begin(Priority::Normal).await.unwrap();
    transaction.set(key(2), "gone");
    transaction.clear_range(KeyRange { begin: key(1), end: key(4) });
    transaction.set(key(3), "new");
    transaction.clear(key(5));
    transaction.add(key(6), 7);
    let expected = [(key(3), "new".into()), (key(4), "old".into()), (key(6), 7i64.to_le_bytes().to_vec().into())];
    assert_eq!(transaction.get(&key(2)).await.unwrap(), None);
    assert_eq!(transaction.range(&all(), 1).await.unwrap().pairs, expected[..1]);
    assert_eq!(transaction.scan(all()).await.unwrap(), expected);
    transaction.commit().await.unwrap();
    assert_eq!(store.begin(Priority::Normal).await.unwrap().scan(all()).await.unwrap(), expected);
}

async fn a_snapshot_does_not_move(store: Store) {
    write(&store, |transaction| transaction.set(key(1), "old")).await;
    let early = store.begin(Priority::Normal).await.unwrap();
    write(&store, |transaction| transaction.set(key(1), "new")).await;
    assert_eq!(early.get(&key(1)).await.unwrap().unwrap(), "old");
    assert!(early.read_version() < store.begin(Priority::Normal).await.unwrap().read_version());
    assert_eq!(early.commit().await, Ok(()));
}

async fn a_changed_read_conflicts(store: Store) {
    let reads = async |slow: &Transaction| _ = slow.get(&key(1)).await.unwrap();
    assert!(conflicts(&store, reads, |other| other.set(key(1), "x")).await);
    assert_eq!(read(&store, 99).await, None);
    assert!(conflicts(&store, reads, |other| other.set(key(1), "x")).await, "even by the same value");
    assert!(!conflicts(&store, reads, |other| other.set(key(2), "x")).await);
}

async fn a_key_inserted_in_a_read_range_conflicts(store: Store) {
    write(&store, |transaction| [2, 4, 6].into_iter().for_each(|number| transaction.set(key(number), ""))).await;
    let reads = async |slow: &Transaction| _ = slow.range(&all(), 2).await.unwrap();
    assert!(!conflicts(&store, reads, |other| other.set(key(5), "")).await, "past the page that was read");
    assert!(conflicts(&store, reads, |other| other.set(key(3), "")).await);
}

async fn a_range_clear_conflicts_with_reads_inside_it(store: Store) {
    let reads = async |slow: &Transaction| _ = slow.get(&key(3)).await.unwrap();
    assert!(conflicts(&store, reads, |other| other.clear_range(KeyRange { begin: key(1), end: key(4) })).await);
    assert!(!conflicts(&store, reads, |other| other.clear_range(KeyRange { begin: key(1), end: key(3) })).await);
}

async fn blind_writes_adds_and_snapshot_reads_do_not_conflict(store: Store) {
    let quiet = async |slow: &Transaction| {
        slow.snapshot().get(&key(1)).await.unwrap();
        slow.set(key(1), "slow");
        slow.add(key(2), 40);
    };
    let other = |other: &Transaction| {
        other.set(key(1), "other");
        other.add(key(2), 2);
    };
    assert!(!conflicts(&store, quiet, other).await);
    assert_eq!(read(&store, 1).await.unwrap(), "slow");
    assert_eq!(read(&store, 2).await.unwrap()[..], 42i64.to_le_bytes());
}

async fn ranges_come_in_order_and_in_pages(store: Store) {
    write(&store, |transaction| (0..300).rev().for_each(|number| transaction.set(key(number), vec![0; 10_000]))).await;
    let transaction = store.begin(Priority::Normal).await.unwrap();
    let page = transaction.range(&all(), 1_000).await.unwrap();
    assert!(page.more && (1..300).contains(&page.pairs.len()));
    let keys: Vec<_> = transaction.scan(all()).await.unwrap().into_iter().map(|(key, _)| key).collect();
    assert_eq!(keys, (0..300).map(key).collect::<Vec<_>>());
}

async fn limits_are_refused_whole(store: Store) {
    let oversized: [fn(&Transaction); 3] = [
        |transaction| transaction.set(vec![b'k'; 10_001], ""),
        |transaction| transaction.set(key(2), vec![0; 100_001]),
        |transaction| (2..103).for_each(|number| transaction.set(key(number), vec![0; 100_000])),
    ];
    for change in oversized {
        let transaction = store.begin(Priority::Normal).await.unwrap();
        transaction.set(key(1), "small");
        change(&transaction);
        assert!(matches!(transaction.commit().await, Err(StoreError::TooLarge(_))));
    }
    assert_eq!(read(&store, 1).await, None);
}

async fn a_transaction_older_than_five_seconds_is_refused(store: Store) {
    let slow = store.begin(Priority::Normal).await.unwrap();
    slow.get(&key(1)).await.unwrap();
    slow.set(key(1), "slow");
    for _ in 0..12 {
        // FoundationDB ages a transaction by the commits that follow it.
        tokio::time::sleep(Duration::from_millis(550)).await;
        write(&store, |other| other.set(key(2), "")).await;
    }
    assert_eq!(slow.commit().await, Err(StoreError::Conflict));
}

async fn parallel_increments_lose_nothing_under_faults(store: Store) {
    let (faulty, faults) = faulty::wrap(&store, 1);
    faults.set_rate(0.4);
    let increment = |request: u32| {
        faulty.transact(soon(), move |transaction| async move {
            if transaction.get(&key(request)).await?.is_none() {
                let count: u64 = transaction.load(&key(0)).await?.unwrap_or(0);
                transaction.save(key(0), &(count + 1));
                transaction.set(key(request), "");
            }
            Ok(())
        })
    };
    futures::future::try_join_all((1..=60).map(increment)).await.unwrap();
    assert_eq!(kupon_store::record::decode::<u64>(&read(&store, 0).await.unwrap()), Ok(60));
    assert!(Fault::ALL.iter().all(|&fault| faults.injected(fault) > 0));
}

async fn a_late_commit_cannot_land_once_its_read_is_overwritten(store: Store) {
    let (faulty, faults) = faulty::wrap(&store, 1);
    for (fenced, expected) in [(true, Err(StoreError::Conflict)), (false, Ok(()))] {
        let held = faults.hold_next_commit(all());
        let doubtful = faulty.transact_at_most_once(soon(), |transaction| async move {
            transaction.get(&key(1)).await?;
            transaction.set(key(1), "late");
            Ok(())
        });
        assert!(matches!(doubtful.await, Err(StoreError::Unknown(_))));
        faults.set_cut(false);
        if fenced {
            write(&store, |transaction| transaction.set(key(1), "fence")).await;
        }
        assert_eq!(held.await.unwrap().deliver().await, expected);
    }
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Numbers(Vec<u32>);

impl Record for Numbers {}

async fn records_and_blobs_outgrow_a_value(store: Store) {
    for count in [200_000, 50_000, 1] {
        write(&store, |transaction| transaction.save(key(1), &Numbers((0..count).collect()))).await;
        let loaded = store.transact(soon(), |transaction| async move { transaction.load(&key(1)).await }).await;
        assert_eq!(loaded, Ok(Some(Numbers((0..count).collect()))));
    }
    let piece: Bytes = (0..PIECE_BYTES).map(|index| (index % 251) as u8).collect();
    let (mut kept, mut abandoned) = (Blob::new(10), Blob::new(10));
    for blob in [&mut kept, &mut abandoned] {
        blob.push(&store, soon(), &piece).await.unwrap();
        blob.push(&store, soon(), &"end".into()).await.unwrap();
    }
    store.transact(soon(), |transaction| async move { kept.keep(&transaction).await }).await.unwrap();
    while trash::empty(&store, 11).await.unwrap() {}
    assert_eq!(kept.read_piece(&store, soon(), 0).await.unwrap(), piece);
    assert_eq!(kept.read_piece(&store, soon(), 1).await.unwrap(), b"end");
    assert!(abandoned.read_piece(&store, soon(), 1).await.is_err());
    assert!(matches!(abandoned.push(&store, soon(), &"late".into()).await, Err(StoreError::TooLarge(_))));
}

async fn a_log_keeps_commit_order_and_reports_gaps(store: Store) {
    const LOG: Log<u32> = Log::new("test");
    let events_after = async |cursor| match LOG.read(&store.begin(Priority::Normal).await.unwrap(), cursor, 99).await {
        Ok(Reading::Entries { entries, .. }) => Some(entries.iter().map(|entry| entry.event).collect::<Vec<_>>()),
        Ok(Reading::Gap { .. }) => None,
        Err(error) => panic!("{error}"),
    };
    let began_first = store.begin(Priority::Normal).await.unwrap();
    LOG.append(&began_first, 3_000, 3);
    write(&store, |transaction| [1, 2].into_iter().for_each(|event| LOG.append(transaction, 1_000, event))).await;
    let midway = Cursor::at(&store.begin(Priority::Normal).await.unwrap());
    began_first.commit().await.unwrap();
    assert_eq!(events_after(Cursor::default()).await, Some(vec![1, 2, 3]));

    LOG.trim(&store, 3_000, Caps { age: Duration::from_secs(1), bytes: u64::MAX }).await.unwrap();
    assert_eq!((events_after(Cursor::default()).await, events_after(midway).await), (None, Some(vec![3])));
    LOG.trim(&store, 3_000, Caps { age: Duration::from_secs(1), bytes: 0 }).await.unwrap();
    assert_eq!(events_after(midway).await, None);
    assert_eq!(LOG.bytes(&store.begin(Priority::Normal).await.unwrap()).await, Ok(0));
}
