//! An append-only log in commit order.
//!
//! A reader that cannot rebuild what it makes of the log keeps a checkpoint beside it, and nothing that such a reader
//! has yet to read is trimmed, whatever the caps say. Any other reader that falls behind is told of the gap.

use crate::keys::{pack, unpack};
use crate::record::{Record, decode, decode_start, encode};
use crate::{Key, KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{marker::PhantomData, time::Duration};

const TRIM_ENTRIES_MAX: usize = 2_000;
/// Leaves room for an entry's own fields.
const ITEM_BYTES_PER_ENTRY_MAX: usize = crate::VALUE_BYTES_MAX - 32;

pub struct Log<E> {
    raw: RawLog,
    events: PhantomData<fn() -> E>,
}

/// A log without the type of its events, which trimming and watching it do not need.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RawLog {
    name: &'static str,
    /// Its entries are records that start with their own time, and stand right under its name.
    is_bare: bool,
}

/// How far one reader has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub cursor: Cursor,
    pub state: ReaderState,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum ReaderState {
    /// The log keeps all that follows the cursor.
    #[default]
    Reading,
    /// It may never come back, so the log keeps nothing for it until it does.
    Away,
    /// As `Away`, and it has yet to learn that an operator moved its cursor.
    Skipped,
    /// As `Reading`, and it has yet to learn that an operator moved its cursor.
    Resumed,
}

impl Record for Checkpoint {}

impl<E> std::ops::Deref for Log<E> {
    type Target = RawLog;

    fn deref(&self) -> &RawLog {
        &self.raw
    }
}

/// The versionstamp of the last entry read. The default stands before the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor([u8; 12]);

impl Record for Cursor {}

/// A cursor for something that is kept outside the store. It also knows the time of its entry, and
/// so can tell its own log from that of another store, or of one that was restored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub cursor: Cursor,
    at_millis: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry<E> {
    pub at_millis: i64,
    pub event: E,
    /// Stands just after it.
    #[serde(skip)]
    pub cursor: Cursor,
}

impl<E: Record> Record for Entry<E> {
    const VERSION: u8 = E::VERSION;
}

/// Items for a log of lists, encoded ahead of the transaction: runs that each fit in an entry, with their counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Items<T>(Vec<(usize, Bytes)>, PhantomData<fn() -> T>);

#[derive(Debug)]
pub enum Reading<E> {
    Entries {
        entries: Vec<Entry<E>>,
        cursor: Cursor,
        more: bool,
    },
    /// Entries after the cursor were trimmed before they were read. What is left starts after `resumes`.
    Gap {
        resumes: Cursor,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Caps {
    pub age: Duration,
    pub bytes: u64,
}

impl Cursor {
    /// Stands after every entry that `transaction` can see, and before every later one.
    pub fn at(transaction: &Transaction) -> Self {
        let mut stamp = [0xFF; 12];
        stamp[..8].copy_from_slice(&transaction.read_version().to_be_bytes());
        Self(stamp)
    }

    /// That of a key which was appended.
    pub fn of(key: &[u8]) -> Self {
        Self(key.last_chunk().copied().unwrap_or_default())
    }

    /// The key that this cursor has under a prefix.
    pub fn under(self, prefix: &[u8]) -> Key {
        [prefix, &pack(&(crate::tuple::Versionstamp::from(self.0),))].concat()
    }

    pub fn bytes(self) -> [u8; 12] {
        self.0
    }
}

impl Bookmark {
    /// No log holds it until it has advanced to an entry.
    pub fn near(cursor: Cursor) -> Self {
        Self { cursor, at_millis: 0 }
    }

    pub fn advance<E>(&mut self, entry: &Entry<E>) {
        *self = Self { cursor: entry.cursor, at_millis: entry.at_millis };
    }
}

impl<T: Record> Items<T> {
    /// Each item must fit in one value.
    pub fn of(items: &[T]) -> Self {
        let (mut runs, mut count, mut encoded) = (Vec::new(), 0, Vec::with_capacity(items.len().min(4) * 256));
        for item in items {
            let before = encoded.len();
            encoded = postcard::to_extend(item, encoded).expect("a record can be encoded");
            if encoded.len() > ITEM_BYTES_PER_ENTRY_MAX && count > 0 {
                runs.push((std::mem::take(&mut count), Bytes::from_iter(encoded.drain(..before))));
            }
            count += 1;
        }
        runs.extend((count > 0).then(|| (count, encoded.into())));
        Self(runs, PhantomData)
    }
}

impl<T> Default for Items<T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<T: Record> Log<Vec<T>> {
    /// Appends as many entries as all of these fill.
    pub fn extend<'a>(&self, transaction: &Transaction, at_millis: i64, items: impl IntoIterator<Item = &'a Items<T>>)
    where
        T: 'a,
    {
        let mut runs = items.into_iter().flat_map(|items| &items.0).peekable();
        while let Some((mut count, first)) = runs.next().cloned() {
            let (mut bytes, mut parts) = (first.len(), vec![&[][..], &first]);
            while let Some((more, next)) = runs.next_if(|(_, next)| bytes + next.len() <= ITEM_BYTES_PER_ENTRY_MAX) {
                (count, bytes) = (count + more, bytes + next.len());
                parts.push(next);
            }
            let head = postcard::to_extend(&(at_millis, count), vec![T::VERSION, 0]).expect("numbers can be encoded");
            parts[0] = &head;
            self.append_encoded(transaction, parts.concat().into());
        }
    }
}

impl<E: Record> Log<E> {
    pub const fn new(name: &'static str) -> Self {
        Self { raw: RawLog { name, is_bare: false }, events: PhantomData }
    }

    /// A log that is never trimmed, whose writers append their own records to `prefix`. Each starts with its time.
    pub const fn bare(name: &'static str) -> Self {
        Self { raw: RawLog { name, is_bare: true }, events: PhantomData }
    }

    /// The event must fit in one value.
    pub fn append(&self, transaction: &Transaction, at_millis: i64, event: E) {
        self.append_encoded(transaction, encode(&Entry { at_millis, event, cursor: Cursor::default() }));
    }

    /// Changes a stored entry, for an erasure. It must not grow past one value.
    pub fn rewrite(
        &self,
        transaction: &Transaction,
        key: &[u8],
        stored: &[u8],
        edit: impl FnOnce(&mut E),
    ) -> Result<(), StoreError> {
        let mut entry = decode::<Entry<E>>(stored)?;
        edit(&mut entry.event);
        let encoded = encode(&entry);
        if encoded != stored {
            transaction.add(self.key("bytes"), encoded.len() as i64 - stored.len() as i64);
            transaction.set(key.into(), encoded);
        }
        Ok(())
    }

    pub async fn read(&self, transaction: &Transaction, after: Cursor, limit: usize) -> Result<Reading<E>, StoreError> {
        let range = self.entries_after(after);
        let (transaction, trimmed_key) = (transaction.snapshot(), self.key("trimmed"));
        let (trimmed, page) =
            futures::try_join!(transaction.load::<Cursor>(&trimmed_key), transaction.range(&range, limit))?;
        if let Some(resumes) = trimmed.filter(|&trimmed| trimmed > after) {
            return Ok(Reading::Gap { resumes });
        }
        let cursor = page.pairs.last().map_or(after, |(key, _)| Cursor::of(key));
        let entry = |(key, value): &(Key, Bytes)| match self.is_bare {
            true => Ok(Entry { at_millis: decode_start(value)?, event: decode(value)?, cursor: Cursor::of(key) }),
            false => Ok(Entry { cursor: Cursor::of(key), ..decode(value)? }),
        };
        let entries = page.pairs.iter().map(entry).collect::<Result<_, StoreError>>()?;
        Ok(Reading::Entries { entries, cursor, more: page.more })
    }
}

impl RawLog {
    fn key(&self, part: &str) -> Key {
        pack(&("log", self.name, part))
    }

    /// What every entry's key starts with.
    pub fn prefix(&self) -> Key {
        if self.is_bare { pack(&(self.name,)) } else { self.key("entries") }
    }

    pub fn entry_key(&self, cursor: Cursor) -> Key {
        cursor.under(&self.prefix())
    }

    pub fn entries(&self) -> KeyRange {
        KeyRange::extending(&self.prefix())
    }

    pub fn entries_after(&self, cursor: Cursor) -> KeyRange {
        self.entries().after(&self.entry_key(cursor))
    }

    fn append_encoded(&self, transaction: &Transaction, encoded: Bytes) {
        transaction.add(self.key("bytes"), encoded.len() as i64);
        transaction.append(&self.prefix(), encoded);
    }

    pub fn checkpoint_key(&self, reader: &str) -> Key {
        pack(&("log", self.name, "readers", reader))
    }

    pub async fn checkpoint(&self, transaction: &Transaction, reader: &str) -> Result<Checkpoint, StoreError> {
        Ok(transaction.load(&self.checkpoint_key(reader)).await?.unwrap_or_default())
    }

    /// The readers for which the log keeps its entries, each with its cursor.
    pub async fn readers(&self, transaction: &Transaction) -> Result<Vec<(String, Cursor)>, StoreError> {
        let mut readers = Vec::new();
        for (key, value) in transaction.scan(KeyRange::extending(&self.key("readers"))).await? {
            let (Checkpoint { cursor, state }, (.., name)) =
                (decode(&value)?, unpack::<(String, String, String, _)>(&key)?);
            readers.extend(matches!(state, ReaderState::Reading | ReaderState::Resumed).then_some((name, cursor)));
        }
        Ok(readers)
    }

    /// The last entry that has been trimmed.
    pub async fn trimmed(&self, transaction: &Transaction) -> Result<Cursor, StoreError> {
        Ok(transaction.load(&self.key("trimmed")).await?.unwrap_or_default())
    }

    /// The first entry after `cursor`, if there is one.
    pub async fn next_after(&self, transaction: &Transaction, cursor: Cursor) -> Result<Option<Entry<()>>, StoreError> {
        let next = transaction.snapshot().range(&self.entries_after(cursor), 1).await?.pairs.pop();
        next.map(|(key, it)| Ok(Entry { at_millis: decode_start(&it)?, event: (), cursor: Cursor::of(&key) }))
            .transpose()
    }

    /// Whether `reader` has had every entry up to `last`.
    pub async fn has_read(&self, transaction: &Transaction, reader: &str, last: Cursor) -> Result<bool, StoreError> {
        let next = self.next_after(transaction, self.checkpoint(transaction, reader).await?.cursor).await?;
        Ok(next.is_none_or(|next| next.cursor > last))
    }

    /// Whether `bookmark` was taken in this log, and reading can go on from it.
    pub async fn holds(&self, transaction: &Transaction, bookmark: Bookmark) -> Result<bool, StoreError> {
        match transaction.get(&self.entry_key(bookmark.cursor)).await? {
            Some(entry) => Ok(decode_start::<i64>(&entry)? == bookmark.at_millis),
            None => Ok(self.trimmed(transaction).await? == bookmark.cursor),
        }
    }

    pub async fn bytes(&self, transaction: &Transaction) -> Result<u64, StoreError> {
        Ok(transaction.snapshot().counter(&self.key("bytes")).await?.max(0) as u64)
    }

    /// Drops a bounded number of the oldest entries that are past a cap and that all have read, and says whether more are.
    pub async fn trim(&self, store: &Store, now_millis: i64, caps: Caps) -> Result<bool, StoreError> {
        let urgency = Urgency::within(Duration::from_secs(5)).at(Priority::Cleanup);
        let oldest_kept = now_millis.saturating_sub(caps.age.as_millis() as i64);
        let round = |transaction: Transaction| async move {
            // It conflicts with another trimmer, but with no appender and no reader. A cursor only moves forward.
            let mut range = self.entries_after(self.trimmed(&transaction).await?);
            for (_, cursor) in self.readers(&transaction.snapshot()).await? {
                range.end = range.end.min(self.entries_after(cursor).begin);
            }
            let mut bytes = self.bytes(&transaction).await?;
            let page = transaction.snapshot().range(&range, TRIM_ENTRIES_MAX).await?;
            for (key, value) in page.pairs {
                if bytes <= caps.bytes && decode_start::<i64>(&value)? >= oldest_kept {
                    return Ok(false);
                }
                bytes = bytes.saturating_sub(value.len() as u64);
                transaction.add(self.key("bytes"), -(value.len() as i64));
                transaction.save(self.key("trimmed"), &Cursor::of(&key));
                transaction.clear(key);
            }
            Ok(page.more)
        };
        store.transact(urgency, round).await
    }
}
