//! What a storage engine provides: snapshots to read, and commits that check what was read.

use crate::{Key, KeyRange, StoreError};
use async_trait::async_trait;
use bytes::Bytes;
use std::collections::BTreeMap;

/// Decides who waits when FoundationDB is saturated, and who is refused first as a disk fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Bulk,
    /// Bulk work that checkouts may be queued behind, so it is not throttled ahead of them.
    BulkUnderWay,
    Normal,
    /// Deletions, which may use the disk's reserve.
    Cleanup,
    /// Small transactions that keep a node running. They pass FoundationDB's throttling too.
    Control,
}

#[derive(Debug, Default)]
pub struct Page {
    pub pairs: Vec<(Key, Bytes)>,
    /// The range may hold more, even if this page is shorter than was asked.
    pub more: bool,
}

impl Page {
    /// What is left of the `range` that this page starts, unless that is all.
    pub fn rest_of(&self, range: &KeyRange) -> Option<KeyRange> {
        self.pairs.last().filter(|_| self.more).map(|(last, _)| range.clone().after(last))
    }
}

/// What a transaction read and wrote. Range clears apply first, then the rest.
#[derive(Debug, Default)]
pub(crate) struct Commit {
    pub keys_read: Vec<Key>,
    pub ranges_read: Vec<KeyRange>,
    pub ranges_cleared: Vec<KeyRange>,
    pub writes: BTreeMap<Key, Write>,
    /// Each key is completed by the commit's ten-byte versionstamp and its two-byte position here.
    pub appends: Vec<(Key, Bytes)>,
    /// No later commit has a lower version.
    pub version_min: u64,
}

#[derive(Debug, Clone)]
pub(crate) enum Write {
    Set(Bytes),
    Clear,
    Add(i64),
}

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn begin(&self, priority: Priority) -> Result<Box<dyn Snapshot>, StoreError>;

    /// A snapshot to read for any length of time, if the engine has such.
    fn freeze(&self) -> Option<Box<dyn Snapshot>> {
        None
    }

    /// The cause, once the engine has failed in a way that only a restart mends.
    fn failure(&self) -> Option<String> {
        None
    }
}

#[async_trait]
pub(crate) trait Snapshot: Send + Sync {
    fn version(&self) -> u64;
    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError>;
    async fn range(&self, range: &KeyRange, limit: usize) -> Result<Page, StoreError>;
    async fn active_region(&self) -> Result<Option<String>, StoreError>;
    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), StoreError>;
}

impl Commit {
    pub fn is_read_only(&self) -> bool {
        self.writes.is_empty() && self.appends.is_empty() && self.ranges_cleared.is_empty() && self.version_min == 0
    }

    /// As FoundationDB counts: a key also stands twice in the conflict range that it makes.
    pub fn bytes(&self) -> usize {
        let ranges = self.ranges_read.iter().chain(&self.ranges_cleared);
        self.sets().map(|(key, value)| 3 * key + value).sum::<usize>()
            + self.keys_read.iter().map(|key| 2 * key.len()).sum::<usize>()
            + ranges.map(|range| range.begin.len() + range.end.len()).sum::<usize>()
    }

    /// The key and value length of every write.
    pub fn sets(&self) -> impl Iterator<Item = (usize, usize)> {
        let writes = self.writes.iter().map(|(key, write)| match write {
            Write::Set(value) => (key.len(), value.len()),
            Write::Clear | Write::Add(_) => (key.len(), size_of::<i64>()),
        });
        writes.chain(self.appends.iter().map(|(prefix, value)| (prefix.len() + 12, value.len())))
    }
}

impl Write {
    pub fn applied_to(&self, stored: Option<&[u8]>) -> Option<Bytes> {
        match self {
            Self::Set(value) => Some(value.clone()),
            Self::Clear => None,
            Self::Add(delta) => Some(Bytes::copy_from_slice(&counter(stored).wrapping_add(*delta).to_le_bytes())),
        }
    }
}

pub(crate) fn counter(stored: Option<&[u8]>) -> i64 {
    stored.and_then(|bytes| bytes.try_into().ok()).map_or(0, i64::from_le_bytes)
}
