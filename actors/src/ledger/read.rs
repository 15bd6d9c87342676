//! Reads the entries that a filter keeps, in commit order.

use super::index::{Facet, INDEX_READER, Span};
use super::{LEDGER, Ledger, LedgerEntry, line_ids};
use crate::Error;
use crate::layout::{self, Stored};
use kupon_domain::{Id, Invalid, Timestamp, order::Order};
use kupon_store::{BULK_TIMEOUT, KeyRange, Listing, PageRequest, StoreError, Transaction, Urgency, batches};
use kupon_store::{log::Cursor, record::decode};

const ENTRIES_PER_STEP: usize = 1_000;
const LISTS_PER_STEP: usize = 64;
/// A page ends, short, after so many.
const STEPS_PER_PAGE: usize = 40;
const ORDERS_PER_READ: usize = 64;

#[derive(Clone, Default)]
pub struct LedgerFilter {
    /// `Some(None)` is the platform.
    pub funder: Option<Option<Id>>,
    pub type_id: Option<Id>,
    pub group: Option<Id>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl LedgerFilter {
    fn keeps(&self, LedgerEntry { at, funding, .. }: &LedgerEntry) -> bool {
        self.funder.as_ref().is_none_or(|funder| *funder == funding.seller)
            && self.type_id.as_ref().is_none_or(|id| *id == funding.type_id)
            && (self.group.is_none() || self.group == funding.group)
            && self.from.is_none_or(|from| from <= *at)
            && self.to.is_none_or(|to| *at < to)
    }

    /// The one that is likely to have the fewest entries.
    fn facet(&self) -> Option<Facet> {
        let Self { funder, type_id, group, .. } = self.clone();
        type_id.map(Facet::Type).or(group.map(Facet::Group)).or(funder.map(Facet::Funder))
    }

    /// Where the filed entries of the period are, if it has any.
    async fn span(&self, transaction: &Transaction, indexed: Cursor) -> Result<Option<Span>, StoreError> {
        if (self.from, self.to) == (None, None) {
            return Ok(Some(Span(Cursor::default(), indexed)));
        }
        let last = layout::ledger_hour(self.to.unwrap_or(Timestamp::from_millis(i64::MAX)));
        let hours =
            KeyRange { begin: layout::ledger_hour(self.from.unwrap_or(Timestamp::MIN)), ..KeyRange::extending(&last) };
        Ok(transaction.load_all(hours).await?.into_iter().reduce(Span::join))
    }
}

/// Ends at the last entry that there was when it began.
pub struct LedgerReader {
    ledger: Ledger,
    filter: LedgerFilter,
    /// All up to here is done.
    after: Cursor,
    /// What is left to read of the entries that are filed.
    span: Option<Span>,
    indexed: Cursor,
    end: Cursor,
}

impl LedgerReader {
    /// `None` at the end. A step may keep nothing.
    pub(crate) async fn step(&mut self) -> Result<Option<Vec<LedgerEntry>>, StoreError> {
        if self.after >= self.end {
            return Ok(None);
        }
        let _turn = self.ledger.turns.clone().acquire_owned().await;
        let (mut entries, reached) = match (self.span.filter(|span| span.1 > self.after), self.filter.facet()) {
            (Some(span), Some(facet)) => self.read_listed(&facet, span).await?,
            (Some(span), None) => self.scan(span).await?,
            (None, _) => {
                self.after = self.after.max(self.indexed);
                self.scan(Span(self.after, self.end)).await?
            }
        };
        entries.retain(|entry| self.filter.keeps(entry));
        self.after = reached;
        Ok(Some(entries))
    }

    /// As `step`, with the ids of the lines.
    pub async fn next(&mut self) -> Result<Option<Vec<LedgerEntry>>, Error> {
        let Some(mut entries) = self.step().await? else { return Ok(None) };
        self.ledger.name_lines(&mut entries).await.map(|()| Some(entries))
    }

    async fn scan(&self, Span(first, last): Span) -> Result<(Vec<LedgerEntry>, Cursor), StoreError> {
        let [first_key, last_key] = [first, last].map(|cursor| LEDGER.entry_key(cursor));
        let range = &KeyRange {
            begin: LEDGER.entries_after(self.after).begin.max(first_key),
            ..KeyRange::extending(&last_key)
        };
        let page = self.ledger.store.range(Urgency::background(), range, ENTRIES_PER_STEP).await?;
        let entries = page.pairs.iter().map(|(key, it)| Ok(LedgerEntry { cursor: Cursor::of(key), ..decode(it)? }));
        let reached = page.pairs.last().filter(|_| page.more).map_or(last, |(key, _)| Cursor::of(key));
        Ok((entries.collect::<Result<_, StoreError>>()?, reached))
    }

    async fn read_listed(&self, facet: &Facet, span: Span) -> Result<(Vec<LedgerEntry>, Cursor), StoreError> {
        let (prefix, Span(first, last)) = (facet.key(), span);
        let lists =
            &KeyRange { begin: first.under(&prefix), ..KeyRange::extending(&prefix) }.after(&self.after.under(&prefix));
        let (page, mut cursors) =
            (self.ledger.store.range(Urgency::background(), lists, LISTS_PER_STEP).await?, Vec::new());
        for (_, list) in &page.pairs {
            cursors.extend(decode::<Vec<Cursor>>(list)?.into_iter().filter(|it| *it > self.after && *it >= first));
        }
        let has_more = page.more || cursors.len() > ENTRIES_PER_STEP;
        cursors.truncate(ENTRIES_PER_STEP);
        let reached = cursors.last().filter(|_| has_more).map_or(last, |reached| last.min(*reached));
        cursors.retain(|cursor| *cursor <= last);
        let keys = Vec::from_iter(cursors.iter().map(|&cursor| LEDGER.entry_key(cursor)));
        let entries = batches::read::<LedgerEntry>(&self.ledger.store, &keys, BULK_TIMEOUT).await?;
        let entries = entries.into_iter().zip(cursors).filter_map(|(it, cursor)| Some(LedgerEntry { cursor, ..it? }));
        Ok((entries.collect(), reached))
    }
}

impl Ledger {
    /// `cursor` is the `next` of a page.
    pub async fn reader(&self, filter: LedgerFilter, cursor: Option<&[u8]>) -> Result<LedgerReader, Error> {
        // Earlier releases wrote a tuple's type code before the versionstamp.
        if cursor.is_some_and(|it| !matches!((it.len(), it.first()), (12, Some(0)) | (13, Some(0x33)))) {
            return Err(Invalid::cursor().into());
        }
        let asked = &filter;
        let look = |transaction: Transaction| async move {
            let indexed = LEDGER.checkpoint(&transaction, INDEX_READER).await?.cursor;
            Ok((asked.span(&transaction, indexed).await?, indexed, Cursor::at(&transaction)))
        };
        let (span, indexed, end) = self.store.transact(Urgency::request(), look).await?;
        let after = cursor.map(Cursor::of).unwrap_or_default();
        Ok(LedgerReader { ledger: self.clone(), filter, after, span, indexed, end })
    }

    pub async fn list(&self, filter: LedgerFilter, page: &PageRequest) -> Result<Listing<LedgerEntry>, Error> {
        let (mut reader, mut kept) = (self.reader(filter, page.cursor.as_deref()).await?, Vec::new());
        for _ in 0..STEPS_PER_PAGE {
            if kept.len() <= page.limit {
                kept.extend(reader.step().await?.into_iter().flatten());
            }
        }
        let Listing { mut items, next } = Listing::of(kept.into_iter(), page.limit, |it| it.cursor.bytes().into());
        self.name_lines(&mut items).await?;
        Ok(Listing { items, next: next.or((reader.after < reader.end).then(|| reader.after.bytes().into())) })
    }

    /// From their orders, for the entries that lack them.
    async fn name_lines(&self, entries: &mut [LedgerEntry]) -> Result<(), Error> {
        let unnamed = entries.iter_mut().filter(|entry| entry.line_ids.len() < entry.funding.shares.len());
        let (keys, mut entries): (Vec<_>, Vec<_>) =
            unnamed.filter_map(|entry| Some((layout::order(entry.user.as_ref()?, &entry.order), entry))).unzip();
        for (keys, entries) in keys.chunks(ORDERS_PER_READ).zip(entries.chunks_mut(ORDERS_PER_READ)) {
            let orders = batches::read::<Stored<Order>>(&self.store, keys, BULK_TIMEOUT).await?;
            for (entry, order) in entries.iter_mut().zip(orders) {
                entry.line_ids = order.map_or(Vec::new(), |order| line_ids(&entry.funding, &order.0));
            }
        }
        Ok(())
    }
}
