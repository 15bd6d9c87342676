//! What recent commits wrote, to tell whether a transaction's reads still stand.

use crate::backend::Commit;
use crate::{Key, KeyRange, TRANSACTION_DURATION_MAX};
use foldhash::{HashMap, quality::RandomState};
use std::{collections::VecDeque, hash::BuildHasher, time::Instant};

#[derive(Default)]
pub(super) struct History {
    commits: VecDeque<Written>,
    /// By a key's hash. A collision costs a retry, nothing more.
    last_written: HashMap<u64, u64>,
    hasher: RandomState,
    last_range_cleared: u64,
    forgotten_through: u64,
}

struct Written {
    version: u64,
    at: Instant,
    keys_sorted: Vec<Key>,
    ranges: Vec<KeyRange>,
}

impl History {
    pub fn conflicts(&self, read_version: u64, commit: &Commit) -> bool {
        let was_written = |key: &Key| self.last_written.get(&self.hasher.hash_one(key)) > Some(&read_version);
        if read_version < self.forgotten_through || commit.keys_read.iter().any(was_written) {
            return true;
        }
        if commit.ranges_read.is_empty() && self.last_range_cleared <= read_version {
            return false;
        }
        let mut later = self.commits.iter().rev().take_while(|written| written.version > read_version);
        later.any(|written| {
            commit.ranges_read.iter().any(|range| written.touches(range))
                || written.ranges.iter().any(|range| commit.keys_read.iter().any(|key| range.contains(key)))
        })
    }

    pub fn record(&mut self, version: u64, mut keys: Vec<Key>, ranges: Vec<KeyRange>) {
        keys.sort();
        self.last_written.extend(keys.iter().map(|key| (self.hasher.hash_one(key), version)));
        if !ranges.is_empty() {
            self.last_range_cleared = version;
        }
        self.commits.push_back(Written { version, at: Instant::now(), keys_sorted: keys, ranges });
    }

    pub fn forget_old(&mut self) {
        while self.commits.front().is_some_and(|oldest| oldest.at.elapsed() > TRANSACTION_DURATION_MAX) {
            let Some(oldest) = self.commits.pop_front() else { return };
            for hash in oldest.keys_sorted.iter().map(|key| self.hasher.hash_one(key)) {
                if self.last_written.get(&hash) == Some(&oldest.version) {
                    self.last_written.remove(&hash);
                }
            }
            self.forgotten_through = oldest.version;
        }
    }
}

impl Written {
    fn touches(&self, range: &KeyRange) -> bool {
        let first = self.keys_sorted.partition_point(|key| *key < range.begin);
        self.keys_sorted.get(first).is_some_and(|key| *key < range.end)
            || self.ranges.iter().any(|cleared| cleared.overlaps(range))
    }
}
