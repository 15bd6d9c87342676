//! The ledger: an entry that never changes for each use, cancel and refund of a coupon.

use crate::{Error, Listing, Node, PageRequest, layout};
use kupon_domain::order::{EntryKind, Funding};
use kupon_domain::{Currency, Id, Timestamp};
use kupon_store::{KeyRange, record::Record};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub at: Timestamp,
    pub kind: EntryKind,
    /// `None` once the user is erased.
    pub user: Option<Id>,
    pub order: Id,
    pub currency: Currency,
    pub funding: Funding,
}

impl Record for LedgerEntry {}

impl LedgerEntry {
    /// Positive for a use; negative for what comes back.
    pub fn amount(&self) -> i64 {
        let amount = self.funding.amount().0 as i64;
        if self.kind == EntryKind::Use { amount } else { -amount }
    }
}

impl Node {
    /// In commit order.
    pub async fn ledger(
        &self,
        page: &PageRequest,
        keep: impl Fn(&LedgerEntry) -> bool,
    ) -> Result<Listing<LedgerEntry>, Error> {
        self.list(KeyRange::extending(&layout::ledger()), page, keep).await
    }
}
