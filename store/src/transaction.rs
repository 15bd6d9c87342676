//! A transaction: reads from one snapshot, sees its own writes, and buffers them until the commit.

use crate::backend::{Commit, Snapshot, Write};
use crate::keys::successor;
use crate::{KEY_BYTES_MAX, Key, KeyRange, Page, StoreError, TRANSACTION_BYTES_MAX, VALUE_BYTES_MAX};
use bytes::Bytes;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};

const SCAN_PAGE_PAIRS: usize = 1_000;

#[derive(Clone)]
pub struct Transaction {
    shared: Arc<Shared>,
    reads_conflict: bool,
}

struct Shared {
    snapshot: Box<dyn Snapshot>,
    pending: Mutex<Commit>,
}

impl Transaction {
    pub(crate) fn new(snapshot: Box<dyn Snapshot>) -> Self {
        Self { shared: Arc::new(Shared { snapshot, pending: Mutex::default() }), reads_conflict: true }
    }

    /// The same transaction, but what is read through this handle may change before the commit.
    pub fn snapshot(&self) -> Self {
        Self { shared: self.shared.clone(), reads_conflict: false }
    }

    /// Orders snapshots: one with a greater version has seen all that a lesser one has.
    pub fn read_version(&self) -> u64 {
        self.shared.snapshot.version()
    }

    /// The data centre in which the store takes commits, if it spans several.
    pub async fn active_region(&self) -> Result<Option<String>, StoreError> {
        self.shared.snapshot.active_region().await
    }

    pub async fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.get_many(&[key.to_vec()]).await?.pop().flatten())
    }

    pub async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = self.shared.snapshot.get_many(keys).await?;
        let mut pending = self.shared.pending.lock();
        for (key, value) in keys.iter().zip(&mut values) {
            value.take_if(|_| pending.ranges_cleared.iter().any(|range| range.contains(key)));
            if let Some(write) = pending.writes.get(key) {
                *value = write.applied_to(value.as_deref());
            }
        }
        if self.reads_conflict {
            pending.keys_read.extend_from_slice(keys);
        }
        Ok(values)
    }

    /// The first pairs of `range`, at most `limit`. A page with `more` is never empty.
    pub async fn range(&self, range: &KeyRange, limit: usize) -> Result<Page, StoreError> {
        let mut rest = range.clone();
        while !rest.is_empty() {
            let stored = self.shared.snapshot.range(&rest, limit).await?;
            let mut covered = rest.clone();
            if stored.more {
                covered.end = stored.pairs.last().map_or(rest.begin, |(key, _)| successor(key));
            }
            rest.begin = covered.end.clone();
            let page = self.overlay(stored, covered, limit);
            if !page.pairs.is_empty() {
                return Ok(page);
            }
        }
        Ok(Page::default())
    }

    /// All of a range that is known to be small.
    pub async fn scan(&self, mut range: KeyRange) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let mut pairs = Vec::new();
        loop {
            let page = self.range(&range, SCAN_PAGE_PAIRS).await?;
            pairs.extend(page.pairs);
            match pairs.last() {
                Some((last, _)) if page.more => range = range.after(last),
                _ => return Ok(pairs),
            }
        }
    }

    fn overlay(&self, mut page: Page, covered: KeyRange, limit: usize) -> Page {
        let mut pending = self.shared.pending.lock();
        if !pending.is_read_only() {
            page.pairs.retain(|(key, _)| !pending.ranges_cleared.iter().any(|range| range.contains(key)));
            let mut merged: BTreeMap<_, _> = page.pairs.into_iter().collect();
            for (key, write) in pending.writes.range(covered.begin.clone()..covered.end.clone()) {
                let value = write.applied_to(merged.remove(key).as_deref());
                merged.extend(value.map(|value| (key.clone(), value)));
            }
            page = Page { more: page.more || merged.len() > limit, pairs: merged.into_iter().take(limit).collect() };
        }
        if self.reads_conflict {
            pending.ranges_read.push(covered);
        }
        page
    }

    pub fn set(&self, key: Key, value: impl Into<Bytes>) {
        self.shared.pending.lock().writes.insert(key, Write::Set(value.into()));
    }

    pub fn clear(&self, key: Key) {
        self.shared.pending.lock().writes.insert(key, Write::Clear);
    }

    pub fn clear_range(&self, range: KeyRange) {
        if !range.is_empty() {
            let mut pending = self.shared.pending.lock();
            pending.writes.retain(|key, _| !range.contains(key));
            pending.ranges_cleared.push(range);
        }
    }

    /// Adds to a little-endian counter without reading it, so that adders never conflict.
    pub fn add(&self, key: Key, delta: i64) {
        let mut pending = self.shared.pending.lock();
        let write = match pending.writes.get(&key) {
            None => Write::Add(delta),
            Some(Write::Add(earlier)) => Write::Add(earlier.wrapping_add(delta)),
            Some(earlier) => {
                Write::Set(Write::Add(delta).applied_to(earlier.applied_to(None).as_deref()).unwrap_or_default())
            }
        };
        pending.writes.insert(key, write);
    }

    pub async fn counter(&self, key: &[u8]) -> Result<i64, StoreError> {
        Ok(crate::backend::counter(self.get(key).await?.as_deref()))
    }

    /// Writes under the tuple `prefix` followed by the commit's versionstamp, so that keys sort in
    /// commit order. The transaction itself cannot read the result.
    pub fn append(&self, prefix: &[u8], value: impl Into<Bytes>) {
        const TUPLE_VERSIONSTAMP_CODE: u8 = 0x33;
        self.shared.pending.lock().appends.push(([prefix, &[TUPLE_VERSIONSTAMP_CODE]].concat(), value.into()));
    }

    pub(crate) fn raise_version(&self, version_min: u64) {
        self.shared.pending.lock().version_min = version_min;
    }

    /// Forgets its writes, for a dry run.
    pub fn discard(&self) {
        *self.shared.pending.lock() = Commit::default();
    }

    /// Commits once. Most callers want `Store::transact`, which retries and has a deadline.
    pub async fn commit(self) -> Result<(), StoreError> {
        let shared = Arc::into_inner(self.shared).expect("no other handle outlives the transaction's body");
        let commit = shared.pending.into_inner();
        if commit.is_read_only() {
            return Ok(());
        }
        check_limits(&commit)?;
        shared.snapshot.commit(commit).await
    }
}

fn check_limits(commit: &Commit) -> Result<(), StoreError> {
    let too_large = |what: &str, limit: usize| Err(StoreError::TooLarge(format!("{what} of over {limit} bytes")));
    match () {
        () if commit.sets().any(|(key, _)| key > KEY_BYTES_MAX) => too_large("a key", KEY_BYTES_MAX),
        () if commit.sets().any(|(_, value)| value > VALUE_BYTES_MAX) => too_large("a value", VALUE_BYTES_MAX),
        () if commit.bytes() > TRANSACTION_BYTES_MAX => too_large("a transaction", TRANSACTION_BYTES_MAX),
        () if commit.appends.len() > usize::from(u16::MAX) => Err(StoreError::TooLarge("too many appends".into())),
        () => Ok(()),
    }
}
