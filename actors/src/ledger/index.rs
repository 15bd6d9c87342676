//! Files the ledger's entries by funder, type, group and hour, off the path of any checkout.
//!
//! A reader scans whatever is not filed yet, so it never sees the lag.

use super::{LEDGER, LedgerEntry};
use crate::layout;
use foldhash::HashMap;
use kupon_cluster::Failure;
use kupon_cluster::follower::{Batch, Follower};
use kupon_domain::Id;
use kupon_store::log::{Cursor, Entry, Log};
use kupon_store::{BULK_TIMEOUT, Key, Store, Transaction, background, batches, record::Record};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const INDEX_READER: &str = "ledger-index";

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

impl Facet {
    /// Followed by the versionstamp of the last entry that it lists.
    pub fn key(&self) -> Key {
        match self {
            Self::Funder(seller) => layout::ledger_by(0, seller.as_deref().unwrap_or_default()),
            Self::Type(id) => layout::ledger_by(1, id),
            Self::Group(id) => layout::ledger_by(2, id),
        }
    }
}

#[derive(Clone)]
pub(crate) struct LedgerIndex(pub Store);

impl Follower for LedgerIndex {
    type Event = LedgerEntry;

    const LOG: Log<LedgerEntry> = LEDGER;
    const INTERVAL: Duration = Duration::from_secs(2);

    async fn apply(&mut self, batch: &mut Batch<LedgerEntry>) -> Result<(), Failure> {
        let (mut lists, mut hours) = (HashMap::<Facet, Vec<Cursor>>::default(), HashMap::<Key, Span>::default());
        for Entry { event: LedgerEntry { at, funding, .. }, cursor, .. } in &mut *batch {
            background::step();
            let facets = [Facet::Funder(funding.seller), Facet::Type(funding.type_id)];
            for facet in facets.into_iter().chain(funding.group.map(Facet::Group)) {
                lists.entry(facet).or_default().push(cursor);
            }
            hours.entry(layout::ledger_hour(at)).or_insert(Span(cursor, cursor)).1 = cursor;
        }
        // Whoever changes these also moves the checkpoint, which the commit checks.
        let (keys, spans): (Vec<_>, Vec<_>) = hours.into_iter().unzip();
        let earlier = batches::read::<Span>(&self.0, &keys, BULK_TIMEOUT).await?;
        let write = |transaction: &Transaction| {
            lists
                .iter()
                .for_each(|(facet, cursors)| transaction.save(cursors[cursors.len() - 1].under(&facet.key()), cursors));
            for ((key, span), earlier) in keys.iter().zip(&spans).zip(&earlier) {
                transaction.save(key.clone(), &earlier.map_or(*span, |earlier| earlier.join(*span)));
            }
        };
        Ok(batch.commit(&write).await?)
    }
}
