//! The one thread that writes. Whatever queued during the last fsync shares the next one.

use super::{Disk, Shared, View, describe, history::History, memtables::Memtables, read_failed};
use crate::backend::{Commit, Write};
use crate::{Key, Priority, StoreError};
use bytes::Bytes;
use fjall::{Database, Keyspace, PersistMode, Readable};
use std::{collections::BTreeMap, sync::Arc, time::Instant};
use tokio::sync::{mpsc, oneshot};

/// Outside the key space that transactions use.
const VERSION_KEY: &[u8] = b"\xFFversion";
const GROUP_BYTES_MAX: u64 = 4 << 20;

type Reply = oneshot::Sender<Result<(), StoreError>>;

pub(super) struct Request {
    pub read_version: u64,
    pub priority: Priority,
    pub commit: Commit,
    pub reply: Reply,
}

pub(super) fn stored_version(keyspace: &Keyspace) -> fjall::Result<u64> {
    Ok(keyspace.get(VERSION_KEY)?.and_then(|bytes| bytes[..].try_into().ok()).map_or(0, u64::from_be_bytes))
}

pub(super) struct Writer {
    shared: Arc<Shared>,
    database: Database,
    disk: Disk,
    history: History,
    memtables: Memtables,
}

struct Group {
    base: Arc<View>,
    version: u64,
    bytes: u64,
    free_bytes: u64,
    /// One entry a key, since fjall gives a whole batch one sequence number.
    writes: BTreeMap<Key, Option<Bytes>>,
    accepted: Vec<Reply>,
    /// Answered after the group, so that a retry reads what it conflicted with.
    refused: Vec<(Reply, StoreError)>,
}

impl Writer {
    pub fn new(database: Database, disk: Disk, shared: Arc<Shared>) -> Self {
        Self { shared, database, disk, history: History::default(), memtables: Memtables::default() }
    }

    pub fn run(mut self, mut queue: mpsc::Receiver<Request>) {
        while let Some(first) = queue.blocking_recv() {
            let mut group = self.start_group();
            let mut next = Some(first);
            while let Some(request) = next {
                match self.admit(&mut group, request.read_version, request.priority, request.commit) {
                    Ok(()) => group.accepted.push(request.reply),
                    Err(error) => group.refused.push((request.reply, error)),
                }
                next = if group.bytes < GROUP_BYTES_MAX { queue.try_recv().ok() } else { None };
            }
            self.finish(group);
            self.history.forget_old();
        }
    }

    fn start_group(&self) -> Group {
        let base = self.shared.latest.load_full();
        let free_bytes = self.disk.free_bytes().unwrap_or(0);
        let (writes, accepted, refused) = Default::default();
        Group { version: base.version, base, bytes: 0, free_bytes, writes, accepted, refused }
    }

    fn admit(
        &mut self,
        group: &mut Group,
        read_version: u64,
        priority: Priority,
        commit: Commit,
    ) -> Result<(), StoreError> {
        if let Some(cause) = self.shared.failure.get() {
            return Err(StoreError::Unavailable(cause.clone()));
        }
        let bytes = commit.bytes() as u64;
        if group.free_bytes.saturating_sub(group.bytes + bytes) < self.disk.reserve_bytes(priority) {
            return Err(StoreError::DiskFull);
        }
        if self.history.conflicts(read_version, &commit) {
            return Err(StoreError::Conflict);
        }
        let cleared = group.keys_cleared(&commit)?;
        let writes = group.resolve(&commit)?;
        group.version = commit.version_min.max(group.version + 1);
        group.bytes += bytes;
        self.history.record(group.version, writes.iter().map(|(key, _)| key.clone()).collect(), commit.ranges_cleared);
        group.writes.extend(cleared.into_iter().map(|key| (key, None)).chain(writes));
        Ok(())
    }

    fn finish(&mut self, mut group: Group) {
        let (accepted, refused) = (std::mem::take(&mut group.accepted), std::mem::take(&mut group.refused));
        if !accepted.is_empty() {
            let started = Instant::now();
            let outcome = self.persist(group).map_err(|error| self.fail(&error));
            metrics::histogram!("kupon_store_commit_seconds").record(started.elapsed());
            accepted.into_iter().for_each(|reply| _ = reply.send(outcome.clone()));
        }
        refused.into_iter().for_each(|(reply, error)| _ = reply.send(Err(error)));
    }

    fn persist(&mut self, Group { base, version, writes, .. }: Group) -> fjall::Result<()> {
        self.memtables.track(&base.keyspace);
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&base.keyspace, key, &value[..]),
                None => batch.remove(&base.keyspace, key),
            }
        }
        batch.insert(&base.keyspace, VERSION_KEY, version.to_be_bytes());
        batch.commit()?;
        let view = View { version, snapshot: self.database.snapshot(), keyspace: base.keyspace.clone() };
        self.shared.latest.store(Arc::new(view));
        Ok(self.disk.note_commit(version)?)
    }

    /// After a failed write or fsync nothing is known of the journal until it is read again.
    fn fail(&self, error: &fjall::Error) -> StoreError {
        let cause = format!("a write to disk failed ({}); mend the disk and restart", describe(error));
        tracing::error!("{cause}");
        StoreError::Unknown(self.shared.failure.get_or_init(|| cause).clone())
    }
}

impl Group {
    fn keys_cleared(&self, commit: &Commit) -> Result<Vec<Key>, StoreError> {
        let mut keys = Vec::new();
        for range in commit.ranges_cleared.iter().map(|range| range.begin.clone()..range.end.clone()) {
            keys.extend(self.writes.range(range.clone()).map(|(key, _)| key.clone()));
            for pair in self.base.snapshot.range(&self.base.keyspace, range) {
                keys.push(pair.key().map_err(read_failed)?.to_vec());
            }
        }
        Ok(keys)
    }

    /// The commit's writes as plain values, as the next version.
    fn resolve(&self, commit: &Commit) -> Result<Vec<(Key, Option<Bytes>)>, StoreError> {
        let mut resolved = Vec::with_capacity(commit.writes.len() + commit.appends.len());
        for (key, write) in &commit.writes {
            let stored = match write {
                Write::Add(_) if !commit.ranges_cleared.iter().any(|range| range.contains(key)) => self.get(key)?,
                _ => None,
            };
            resolved.push((key.clone(), write.applied_to(stored.as_deref())));
        }
        for ((prefix, value), position) in commit.appends.iter().zip(0..=u16::MAX) {
            let key = [&prefix[..], &(self.version + 1).to_be_bytes(), &[0, 0], &position.to_be_bytes()].concat();
            resolved.push((key, Some(value.clone())));
        }
        Ok(resolved)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.writes.get(key).map_or_else(|| self.base.get(key), |value| Ok(value.clone()))
    }
}
