//! Paged, filtered reads of a key range.

use crate::record::{Record, decode};
use crate::retry::{Store, Urgency};
use crate::{error::StoreError, keys::KeyRange};

/// A page ends, short, once this many records have been looked at.
const RECORDS_SCANNED_MAX: usize = 20_000;

#[derive(Debug, Clone)]
pub struct PageRequest {
    pub limit: usize,
    /// The `next` of the page before.
    pub cursor: Option<Vec<u8>>,
}

#[derive(Debug)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub next: Option<Vec<u8>>,
}

impl<T> Listing<T> {
    /// A page from items that follow the cursor; `cursor_of` marks the place of one.
    pub fn of(items: impl Iterator<Item = T>, limit: usize, cursor_of: impl Fn(&T) -> Vec<u8>) -> Self {
        let mut items: Vec<T> = items.take(limit + 1).collect();
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(cursor_of), items }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Listing<U> {
        Listing { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

impl PageRequest {
    pub fn first(limit: usize) -> Self {
        Self { limit, cursor: None }
    }

    /// What follows the cursor in `range`, where a cursor is a key without the range's prefix.
    pub fn rest_of(&self, range: KeyRange) -> KeyRange {
        let last = self.cursor.as_ref().map(|cursor| [&range.begin[..], cursor].concat());
        last.iter().fold(range, |range, last| range.after(last))
    }
}

impl Store {
    /// One page of the records in `range` that `keep` takes.
    pub async fn list<R: Record>(
        &self,
        range: KeyRange,
        page: &PageRequest,
        keep: impl Fn(&R) -> bool,
    ) -> Result<Listing<R>, StoreError> {
        let (prefix_bytes, mut rest) = (range.begin.len(), page.rest_of(range));
        let (mut kept, mut scanned) = (Vec::new(), 0);
        let stopped_at = loop {
            let found =
                self.range(Urgency::request(), &rest, if scanned == 0 { page.limit + 1 } else { 1_000 }).await?;
            scanned += found.pairs.len();
            for (key, value) in &found.pairs {
                kept.extend(Some(decode(value)?).filter(&keep).map(|record| (key[prefix_bytes..].to_vec(), record)));
            }
            match found.pairs.last().filter(|_| found.more && kept.len() <= page.limit) {
                Some((last, _)) if scanned < RECORDS_SCANNED_MAX => rest = rest.after(last),
                last => break last.map(|(key, _)| key[prefix_bytes..].to_vec()),
            }
        };
        let listing = Listing::of(kept.into_iter(), page.limit, |(cursor, _)| cursor.clone()).map(|(_, record)| record);
        Ok(Listing { next: listing.next.or(stopped_at), items: listing.items })
    }
}
