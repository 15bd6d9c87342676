//! A shard's hot wallets. Any thread reads it; only the shard's actor changes what it holds.

use foldhash::{HashSet, fast::RandomState};
use hashlink::{LinkedHashMap, linked_hash_map::RawEntryMut};
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use std::{sync::Arc, time::Duration};

/// The map's node and slot, and the wallet's own allocation.
const ENTRY_OVERHEAD_BYTES: usize = 144;
/// Moving a wallet to the back touches its neighbours too, so one that moved this recently stays.
const RECENT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Cache {
    /// Least recently used first.
    entries: LinkedHashMap<Id, Entry, RandomState>,
    bytes: usize,
    /// Users with an unknown commit, which may still land. They stay here, cached or not, until it is settled.
    pub unsettled: HashSet<Id>,
}

struct Entry {
    wallet: Arc<Wallet>,
    moved_at: Timestamp,
}

fn bytes_of(user: &Id, wallet: &Wallet) -> usize {
    ENTRY_OVERHEAD_BYTES + user.heap_bytes() + wallet.heap_bytes()
}

impl Cache {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&mut self, user: &Id, now: Timestamp) -> Option<Arc<Wallet>> {
        let RawEntryMut::Occupied(mut entry) = self.entries.raw_entry_mut().from_key(user) else {
            return None;
        };
        if entry.get().moved_at.plus(RECENT) < now {
            entry.get_mut().moved_at = now;
            entry.to_back();
        }
        Some(entry.get().wallet.clone())
    }

    pub fn insert(&mut self, user: Id, wallet: Arc<Wallet>, now: Timestamp) {
        if !self.replace(&user, &wallet) {
            self.bytes += bytes_of(&user, &wallet);
            self.entries.insert(user, Entry { wallet, moved_at: now });
        }
    }

    /// Updates a wallet only if it is hot, so that bulk work does not push shoppers out.
    pub fn replace(&mut self, user: &Id, wallet: &Arc<Wallet>) -> bool {
        let Some(entry) = self.entries.get_mut(user) else {
            return false;
        };
        self.bytes = self.bytes + wallet.heap_bytes() - entry.wallet.heap_bytes();
        entry.wallet = wallet.clone();
        true
    }

    pub fn evict(&mut self, bytes_max: usize, idle_max: Duration, now: Timestamp) {
        while self
            .entries
            .front()
            .is_some_and(|(_, oldest)| self.bytes > bytes_max || oldest.moved_at.plus(RECENT).plus(idle_max) < now)
        {
            if let Some((user, entry)) = self.entries.pop_front() {
                self.bytes -= bytes_of(&user, &entry.wallet);
            }
        }
    }

    pub fn most_recent(&self, count: usize) -> Vec<Id> {
        self.entries.keys().rev().take(count).cloned().collect()
    }
}
