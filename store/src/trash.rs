//! Timed deletion: mark a key, and it goes with all that is under it once its time has come.

use crate::keys::{pack, unpack};
use crate::{Key, KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use std::time::Duration;

const SPACE: &str = "trash";
const MARKS_PER_ROUND: usize = 100;
const KEYS_PER_ROUND: usize = 500;

fn mark_key(due_millis: i64, key: &[u8]) -> Key {
    pack(&(SPACE, due_millis, key))
}

pub fn mark(transaction: &Transaction, due_millis: i64, key: &[u8]) {
    transaction.set(mark_key(due_millis, key), Vec::new());
}

/// Whether the mark stands, and its deletion has not begun.
pub async fn is_waiting(transaction: &Transaction, due_millis: i64, key: &[u8]) -> Result<bool, StoreError> {
    Ok(transaction.get(&mark_key(due_millis, key)).await?.is_some_and(|state| state.is_empty()))
}

/// Takes back a mark that `is_waiting`.
pub fn unmark(transaction: &Transaction, due_millis: i64, key: &[u8]) {
    transaction.clear(mark_key(due_millis, key));
}

/// Deletes a bounded part of what is due, and says whether more is.
pub async fn empty(store: &Store, now_millis: i64) -> Result<bool, StoreError> {
    let due = &KeyRange { begin: pack(&(SPACE,)), end: pack(&(SPACE, now_millis)) };
    let urgency = Urgency::within(Duration::from_secs(5)).at(Priority::Cleanup);
    let round = |transaction: Transaction| async move {
        let marks = transaction.range(due, MARKS_PER_ROUND).await?;
        let mut budget = KEYS_PER_ROUND;
        for (mark, _) in marks.pairs {
            let (_, _, key): (String, i64, Vec<u8>) = unpack(&mark)?;
            let doomed = transaction.snapshot().range(&KeyRange::extending(&key), budget).await?;
            budget -= doomed.pairs.len();
            doomed.pairs.into_iter().for_each(|(key, _)| transaction.clear(key));
            if doomed.more || budget == 0 {
                transaction.set(mark, b"begun".as_slice());
                return Ok(true);
            }
            transaction.clear(mark);
        }
        Ok(marks.more)
    };
    store.transact(urgency, round).await
}
