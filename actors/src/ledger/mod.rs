//! The ledger: an entry that never changes for each use, cancel and refund of a coupon.

mod index;
mod read;
mod statement;

pub use index::INDEX_READER;
pub(crate) use index::LedgerIndex;
#[cfg(test)]
pub(crate) use index::{Facet, Span};
pub use read::{LedgerFilter, LedgerReader};
pub use statement::Sums;

use kupon_domain::order::{EntryKind, Funding, Order};
use kupon_domain::{Currency, Id, Timestamp};
use kupon_store::log::{Cursor, Log};
use kupon_store::{Store, record::Record};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::sync::Semaphore;

pub const LEDGER: Log<LedgerEntry> = Log::bare("ledger");
const STEPS_AT_ONCE: usize = 2;
/// An entry has to fit in one value, and fifty of them in a checkout.
const LINE_ID_BYTES_MAX: usize = 16_000;

#[derive(Clone)]
pub struct Ledger {
    store: Store,
    /// Readers take turns, so that many long reports leave the cores to shoppers and still all get on.
    turns: Arc<Semaphore>,
}

impl Ledger {
    pub(crate) fn new(store: &Store) -> Self {
        Self { store: store.clone(), turns: Arc::new(Semaphore::new(STEPS_AT_ONCE)) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LedgerEntry {
    /// Its place in commit order, once it has been read.
    #[serde(skip)]
    pub(crate) cursor: Cursor,
    pub at: Timestamp,
    pub kind: EntryKind,
    /// `None` once the user is erased.
    pub user: Option<Id>,
    pub order: Id,
    pub currency: Currency,
    pub funding: Funding,
    /// One a share. Empty where only the order has them.
    pub line_ids: Vec<Id>,
    pub refund: Option<Id>,
}

impl Record for LedgerEntry {
    /// Version 1 named neither lines nor the refund.
    const VERSION: u8 = 2;
}

fn line_ids(funding: &Funding, order: &Order) -> Vec<Id> {
    funding.shares.iter().filter_map(|share| Some(order.lines.get(usize::from(share.line))?.line.id.clone())).collect()
}

impl LedgerEntry {
    /// `None` for an id that was cancelled before any order arrived.
    pub(crate) fn new(
        (user, id, refund): (&Id, &Id, Option<&Id>),
        order: &Order,
        (kind, funding): (EntryKind, Funding),
        at: Timestamp,
    ) -> Option<Self> {
        let fit = |ids: &Vec<Id>| ids.iter().map(|id| id.len()).sum::<usize>() <= LINE_ID_BYTES_MAX;
        Some(Self {
            cursor: Cursor::default(),
            at,
            kind,
            user: Some(user.clone()),
            order: id.clone(),
            currency: order.currency?,
            line_ids: Some(line_ids(&funding, order)).filter(fit).unwrap_or_default(),
            funding,
            refund: refund.cloned(),
        })
    }

    /// Ids sort in commit order. The letter keeps a spreadsheet from reading one as a number.
    pub fn id(&self) -> String {
        format!("L{}", hex::encode(self.cursor.bytes()))
    }

    /// Positive for a use; negative for what comes back.
    pub fn amount(&self) -> i64 {
        self.lines().map(|(_, amount)| amount).sum()
    }

    /// Each line's id, if it is known, and its part of `amount`.
    pub fn lines(&self) -> impl Iterator<Item = (Option<&Id>, i64)> {
        let sign = if self.kind == EntryKind::Use { 1 } else { -1 };
        let shares = self.funding.shares.iter().enumerate();
        shares.map(move |(at, share)| (self.line_ids.get(at), sign * share.discount.0 as i64))
    }
}
