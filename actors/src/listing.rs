//! Paged, filtered reads of a key range.

use crate::{Error, Node, node::PATIENCE};
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, Transaction, Urgency};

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

impl Node {
    pub(crate) async fn list<R: Record>(
        &self,
        range: KeyRange,
        page: &PageRequest,
        keep: impl Fn(&R) -> bool,
    ) -> Result<Listing<R>, Error> {
        let prefix = range.begin.clone();
        let cursor_of = |key: &Key| key[prefix.len()..].to_vec();
        let mut rest = match &page.cursor {
            Some(cursor) => range.after(&[&prefix[..], cursor].concat()),
            None => range,
        };
        let (mut kept, mut scanned) = (Vec::new(), 0);
        let stopped_at = loop {
            let (range, limit) = (&rest, if scanned == 0 { page.limit + 1 } else { 1_000 });
            let read = |transaction: Transaction| async move { transaction.range(range, limit).await };
            let found = self.store.transact(Urgency::within(PATIENCE), read).await?;
            scanned += found.pairs.len();
            for (key, value) in &found.pairs {
                kept.extend(Some(decode(value)?).filter(&keep).map(|record| (cursor_of(key), record)));
            }
            match found.pairs.last().filter(|_| found.more && kept.len() <= page.limit) {
                Some((last, _)) if scanned < RECORDS_SCANNED_MAX => rest = rest.after(last),
                last => break last.map(|(key, _)| cursor_of(key)),
            }
        };
        let listing = Listing::of(kept.into_iter(), page.limit, |(cursor, _)| cursor.clone()).map(|(_, record)| record);
        Ok(Listing { next: listing.next.or(stopped_at), items: listing.items })
    }
}
