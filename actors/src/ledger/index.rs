//! Files the ledger's entries by funder, type, group and hour, off the path of any checkout.
//!
//! A reader scans whatever is not filed yet, so it never sees the lag.

use super::LedgerEntry;
use crate::node::BULK_PATIENCE;
use crate::{Node, layout};
use foldhash::HashMap;
use kupon_cluster::ShardId;
use kupon_domain::Id;
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, Priority, StoreError, Transaction, Urgency, background, log::Cursor};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(2);
const ENTRIES_A_ROUND: usize = 2_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Facet {
    Funder(Option<Id>),
    Type(Id),
    Group(Id),
}

/// A first and a last entry.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Span(pub Cursor, pub Cursor);

impl Record for Span {}

impl Span {
    pub fn join(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

pub(super) fn entries_after(cursor: Cursor) -> KeyRange {
    KeyRange::extending(&layout::ledger()).after(&cursor.under(&layout::ledger()))
}

pub(crate) async fn index_forever(node: Node) {
    loop {
        let urgency = Urgency::within(BULK_PATIENCE).at(Priority::Bulk);
        let outcome = match node.shards.get(ShardId(0)) {
            Some(_) => node.store.transact(urgency, file_entries).await,
            None => Ok(false),
        };
        if !outcome.inspect_err(|error| tracing::warn!(%error, "the ledger's index waits")).unwrap_or(false) {
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

/// Says whether more are left.
async fn file_entries(transaction: Transaction) -> Result<bool, StoreError> {
    let indexed = transaction.load(&layout::ledger_indexed()).await?.unwrap_or_default();
    let page = transaction.snapshot().range(&entries_after(indexed), ENTRIES_A_ROUND).await?;
    let (mut lists, mut hours) = (HashMap::<Facet, Vec<Cursor>>::default(), HashMap::<Key, Span>::default());
    for (key, value) in &page.pairs {
        background::step();
        let (LedgerEntry { at, funding, .. }, cursor) = (decode(value)?, Cursor::of(key));
        let facets = [Facet::Funder(funding.seller), Facet::Type(funding.type_id)];
        for facet in facets.into_iter().chain(funding.group.map(Facet::Group)) {
            lists.entry(facet).or_default().push(cursor);
        }
        hours.entry(layout::ledger_hour(at)).or_insert(Span(cursor, cursor)).1 = cursor;
    }
    for (facet, cursors) in lists {
        transaction.save(cursors[cursors.len() - 1].under(&layout::ledger_by(&facet)), &cursors);
    }
    let (keys, spans): (Vec<_>, Vec<_>) = hours.into_iter().unzip();
    for ((key, span), earlier) in keys.iter().zip(spans).zip(transaction.load_many::<Span>(&keys).await?) {
        transaction.save(key.clone(), &earlier.map_or(span, |earlier| earlier.join(span)));
    }
    if let Some((last, _)) = page.pairs.last() {
        transaction.save(layout::ledger_indexed(), &Cursor::of(last));
    }
    Ok(page.more)
}
