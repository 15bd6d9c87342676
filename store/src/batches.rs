//! Cuts many rows into transactions, and keeps a few of those in flight.

use crate::retry::{Store, Urgency};
use crate::{error::StoreError, keys::Key, record::Record, transaction::Transaction};
use futures::{StreamExt, TryStreamExt, stream};
use std::time::Duration;

const ROWS_MAX: usize = 2_048;
const BYTES_AIM: usize = 300_000;
/// One is prepared while another is written.
const AT_ONCE: usize = 2;
/// Few, so that a store which fails single reads still lets a transaction through.
const KEYS_PER_READ: usize = 64;
const READS_AT_ONCE: usize = 4;

/// In order, but not from one snapshot.
pub async fn read<R: Record>(store: &Store, keys: &[Key], timeout: Duration) -> Result<Vec<Option<R>>, StoreError> {
    let reads: Vec<_> = keys.chunks(KEYS_PER_READ).map(|keys| read_some(store, keys, timeout)).collect();
    stream::iter(reads).buffered(READS_AT_ONCE).try_concat().await
}

async fn read_some<R: Record>(store: &Store, keys: &[Key], timeout: Duration) -> Result<Vec<Option<R>>, StoreError> {
    let (mut records, mut batcher) = (Vec::with_capacity(keys.len()), Batcher::new(keys));
    while !batcher.is_done() {
        let read = |transaction: Transaction| {
            let keys = batcher.attempt();
            async move { transaction.snapshot().load_many(keys).await }
        };
        records.extend(store.transact(Urgency::within(timeout), read).await?);
        batcher.advance(batcher.last_attempt().len());
    }
    Ok(records)
}

/// Finds how many rows fit in a transaction. Each retry takes half as many, which gets through a store too slow or
/// shaky for a whole batch, and past rows that bring along far more than their own size.
pub struct Batcher<'a, T> {
    rest: &'a [T],
    /// Of the next attempt.
    rows_max: usize,
    /// Of the last attempt.
    tried: usize,
}

impl<'a, T> Batcher<'a, T> {
    pub fn new(rows: &'a [T]) -> Self {
        Self { rest: rows, rows_max: rows.len(), tried: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// The rows for one attempt.
    pub fn attempt(&mut self) -> &'a [T] {
        self.tried = self.rows_max.min(self.rest.len());
        self.rows_max = self.tried.div_ceil(2);
        self.last_attempt()
    }

    pub fn last_attempt(&self) -> &'a [T] {
        &self.rest[..self.tried]
    }

    /// Says whether fewer rows may get past `error`.
    pub fn can_shrink_past(&self, error: &StoreError) -> bool {
        matches!(error, StoreError::TooLarge(_)) && self.tried > 1
    }

    /// Call once the first `count` rows of the last attempt are done.
    pub fn advance(&mut self, count: usize) {
        (self.rest, self.rows_max) = (&self.rest[count..], 2 * self.tried);
    }
}

/// Cuts `rows` into batches of a usual size. Neighbours that `belong_together` are never parted.
pub fn cut<T>(rows: &[T], bytes_of: impl Fn(&T) -> usize, belong_together: impl Fn(&T, &T) -> bool) -> Vec<&[T]> {
    cut_within(rows, ROWS_MAX, BYTES_AIM, bytes_of, belong_together)
}

pub fn cut_within<T>(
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
pub async fn write<'a, T: Sync, O, F: Future<Output = Result<Vec<O>, StoreError>>>(
    store: &Store,
    batches: Vec<&'a [T]>,
    write: impl Fn(Transaction, &'a [T]) -> F,
) -> Result<Vec<O>, StoreError> {
    let runs: Vec<_> = batches.into_iter().map(|batch| write_one(store, batch, &write)).collect();
    stream::iter(runs).buffered(AT_ONCE).try_concat().await
}

async fn write_one<'a, T, O, F: Future<Output = Result<Vec<O>, StoreError>>>(
    store: &Store,
    rows: &'a [T],
    write: &impl Fn(Transaction, &'a [T]) -> F,
) -> Result<Vec<O>, StoreError> {
    let (mut outcomes, mut batcher) = (Vec::new(), Batcher::new(rows));
    while !batcher.is_done() {
        match store.transact(Urgency::bulk(), |transaction| write(transaction, batcher.attempt())).await {
            Err(error) if batcher.can_shrink_past(&error) => {}
            written => {
                outcomes.extend(written?);
                batcher.advance(batcher.last_attempt().len());
            }
        }
    }
    Ok(outcomes)
}
