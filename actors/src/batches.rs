//! Cuts many rows into transactions, and keeps a few of those in flight.

use crate::node::BULK_PATIENCE;
use futures::{StreamExt, TryStreamExt, stream};
use kupon_store::{Key, Priority, Store, StoreError, Transaction, Urgency, record::Record};
use std::time::Duration;

const ROWS_MAX: usize = 2_048;
const BYTES_AIM: usize = 300_000;
/// One is prepared while another is written.
const AT_ONCE: usize = 2;
/// Few, so that a store which fails single reads still lets a transaction through.
const KEYS_A_READ: usize = 64;
const READS_AT_ONCE: usize = 4;

/// In order, but not from one snapshot.
pub(crate) async fn read<R: Record>(
    store: &Store,
    keys: &[Key],
    patience: Duration,
) -> Result<Vec<Option<R>>, StoreError> {
    let reads: Vec<_> = keys.chunks(KEYS_A_READ).map(|keys| read_some(store, keys, patience)).collect();
    stream::iter(reads).buffered(READS_AT_ONCE).try_concat().await
}

/// Each retry takes half as many, since a record may be megabytes.
async fn read_some<R: Record>(store: &Store, keys: &[Key], patience: Duration) -> Result<Vec<Option<R>>, StoreError> {
    let mut records = Vec::with_capacity(keys.len());
    while records.len() < keys.len() {
        let mut rest = &keys[records.len()..];
        let read = |transaction: Transaction| {
            let keys = rest;
            rest = &rest[..rest.len().div_ceil(2)];
            async move { transaction.snapshot().load_many(keys).await }
        };
        records.extend(store.transact(Urgency::within(patience), read).await?);
    }
    Ok(records)
}

/// Neighbours that `belong_together` are never parted.
pub(crate) fn cut<T>(
    rows: &[T],
    bytes_of: impl Fn(&T) -> usize,
    belong_together: impl Fn(&T, &T) -> bool,
) -> Vec<&[T]> {
    cut_within(rows, ROWS_MAX, BYTES_AIM, bytes_of, belong_together)
}

pub(crate) fn cut_within<T>(
    rows: &[T],
    rows_max: usize,
    bytes_aim: usize,
    bytes_of: impl Fn(&T) -> usize,
    belong_together: impl Fn(&T, &T) -> bool,
) -> Vec<&[T]> {
    let (mut count, mut bytes) = (0, 0);
    let stays = |last: &T, next: &T| {
        (count, bytes) = (count + 1, bytes + bytes_of(last));
        let stays = count < rows_max && bytes < bytes_aim || belong_together(last, next);
        if !stays {
            (count, bytes) = (0, 0);
        }
        stays
    };
    rows.chunk_by(stays).collect()
}

/// Returns all that `write` returns, in order.
pub(crate) async fn write<'a, T: Sync, O, F: Future<Output = Result<Vec<O>, StoreError>>>(
    store: &Store,
    batches: Vec<&'a [T]>,
    write: impl Fn(Transaction, &'a [T]) -> F,
) -> Result<Vec<O>, StoreError> {
    let runs: Vec<_> = batches.into_iter().map(|batch| write_one(store, batch, &write)).collect();
    stream::iter(runs).buffered(AT_ONCE).try_concat().await
}

/// Each retry takes half as many rows. That gets through a store too slow or shaky for a whole batch, and
/// past rows that bring along far more than their own size.
async fn write_one<'a, T, O, F: Future<Output = Result<Vec<O>, StoreError>>>(
    store: &Store,
    mut rest: &'a [T],
    write: &impl Fn(Transaction, &'a [T]) -> F,
) -> Result<Vec<O>, StoreError> {
    let (mut outcomes, mut rows_max) = (Vec::new(), rest.len());
    while !rest.is_empty() {
        let mut tried = None;
        let attempt = |transaction| {
            rows_max = tried.map_or(rows_max.min(rest.len()), |tried: usize| tried.div_ceil(2));
            write(transaction, &rest[..*tried.insert(rows_max)])
        };
        match store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Bulk), attempt).await {
            Err(StoreError::TooLarge(_)) if rows_max > 1 => rows_max /= 2,
            written => {
                outcomes.extend(written?);
                (rest, rows_max) = (&rest[rows_max..], 2 * rows_max);
            }
        }
    }
    Ok(outcomes)
}
