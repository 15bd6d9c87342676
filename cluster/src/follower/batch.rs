//! The entries that a follower gets in one step, and the checkpoint that moves past those that it takes.

use kupon_store::log::{Checkpoint, Cursor, Entry, Log, RawLog, ReaderState, Reading};
use kupon_store::{Key, Priority, Store, StoreError, Transaction, Urgency, record::Record};
use std::collections::VecDeque;

/// Iterating takes entries.
pub struct Batch<E> {
    store: Store,
    log: Log<E>,
    entries_per_read: usize,
    entries: VecDeque<Entry<E>>,
    /// Stands after the last entry taken.
    taken: Cursor,
    /// The log may go on after `entries`.
    log_has_more: bool,
    has_missed: bool,
    /// For a shared follower.
    stored: Option<StoredCheckpoint>,
    pub(super) priority: Priority,
    pub(super) shows: bool,
    pub(super) is_busy: bool,
}

struct StoredCheckpoint {
    key: Key,
    checkpoint: Checkpoint,
    /// Where the log ended when the checkpoint was read.
    end: Cursor,
}

impl<E> Iterator for Batch<E> {
    type Item = Entry<E>;

    fn next(&mut self) -> Option<Entry<E>> {
        self.entries.pop_front().inspect(|entry| self.taken = entry.cursor)
    }
}

impl<E: Record> Batch<E> {
    /// Empty until `read_on`.
    pub fn local(store: &Store, log: Log<E>, after: Cursor, entries_per_read: usize) -> Self {
        Self {
            store: store.clone(),
            log,
            entries_per_read,
            entries: VecDeque::new(),
            taken: after,
            log_has_more: true,
            has_missed: false,
            stored: None,
            priority: Priority::Normal,
            shows: true,
            is_busy: false,
        }
    }

    pub(super) async fn shared(
        store: &Store,
        log: Log<E>,
        name: &str,
        entries_per_read: usize,
    ) -> Result<Self, StoreError> {
        let (stored, log_has_more) = look(store, *log, name).await?;
        let Checkpoint { cursor, state } = stored.checkpoint;
        let (has_missed, stored) = (matches!(state, ReaderState::Skipped | ReaderState::Resumed), Some(stored));
        Ok(Self { log_has_more, has_missed, stored, ..Self::local(store, log, cursor, entries_per_read) })
    }

    /// Takes the entries up to `cursor` unread, or with `None` all that there were.
    pub(super) fn pass_up_to(&mut self, cursor: Option<Cursor>) {
        if self.log_has_more {
            self.taken = cursor.or(self.stored.as_ref().map(|stored| stored.end)).unwrap_or_default().max(self.taken);
        }
    }

    /// Reads what follows the entries taken, for a follower that wants more than one read gives.
    pub async fn read_on(&mut self) -> Result<(), StoreError> {
        let (log, after, limit) = (&self.log, self.taken, self.entries_per_read);
        let read = |transaction| async move { log.read(&transaction, after, limit).await };

        match self.store.transact(Urgency::background().at(self.priority), read).await? {
            Reading::Entries { entries, more, .. } => (self.entries, self.log_has_more) = (entries.into(), more),
            Reading::Gap { resumes } => (self.taken, self.has_missed) = (resumes, true),
        }
        Ok(())
    }

    /// Moves a shared follower's checkpoint past the entries taken, in one transaction with `write`. So `write` takes
    /// effect once, whoever else has read them. A follower that has nothing to write need not call it.
    pub async fn commit(&mut self, write: &(dyn Fn(&Transaction) + Sync)) -> Result<(), StoreError> {
        let next = Checkpoint { cursor: self.taken, state: ReaderState::Reading };
        match self.stored.as_mut().filter(|stored| stored.checkpoint != next) {
            Some(stored) => stored.advance(&self.store, next, write).await,
            None => Ok(()),
        }
    }
}

impl<E> Batch<E> {
    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Whether anything follows the entries taken, here or in the log.
    pub fn has_more(&self) -> bool {
        self.log_has_more || self.has_entries()
    }

    /// Whether entries before these were skipped.
    pub fn has_missed(&self) -> bool {
        self.has_missed
    }

    /// For a local follower: what it has taken does not show in its answers yet.
    pub fn defer(&mut self) {
        self.shows = false;
    }

    /// For a local follower that has work of its own: its next step follows without a pause.
    pub fn hurry(&mut self) {
        self.is_busy = true;
    }
}

/// Also says whether the log goes on after the checkpoint.
async fn look(store: &Store, log: RawLog, name: &str) -> Result<(StoredCheckpoint, bool), StoreError> {
    let look = |transaction: Transaction| async move {
        let checkpoint = log.checkpoint(&transaction, name).await?;
        let has_more = log.next_after(&transaction, checkpoint.cursor).await?.is_some();
        Ok((StoredCheckpoint { key: log.checkpoint_key(name), checkpoint, end: Cursor::at(&transaction) }, has_more))
    };
    store.transact(Urgency::background(), look).await
}

impl StoredCheckpoint {
    async fn advance(
        &mut self,
        store: &Store,
        next: Checkpoint,
        write: &(dyn Fn(&Transaction) + Sync),
    ) -> Result<(), StoreError> {
        let Self { key, checkpoint, .. } = &*self;
        let advance = |transaction: Transaction| async move {
            if transaction.load(key).await?.unwrap_or(*checkpoint) == *checkpoint {
                write(&transaction);
                transaction.save(key.clone(), &next);
            }
            Ok(())
        };
        // It goes on as the disk fills, since a log can shrink only behind its followers.
        store.transact(Urgency::cleanup(), advance).await.map(|()| self.checkpoint = next)
    }
}
