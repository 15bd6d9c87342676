//! Sums of the ledger.

use super::{Ledger, LedgerEntry, LedgerFilter};
use crate::Error;
use kupon_domain::{Currency, Id, order::EntryKind};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct Sums {
    /// How many entries of each kind there are.
    pub uses: u64,
    pub cancels: u64,
    pub refunds: u64,
    pub used: i128,
    /// Negative, or zero.
    pub cancelled: i128,
    /// Negative, or zero.
    pub refunded: i128,
    /// What the funder owes: the sum of those three.
    pub amount: i128,
}

impl Sums {
    fn add(&mut self, entry: &LedgerEntry) {
        let (count, sum) = match entry.kind {
            EntryKind::Use => (&mut self.uses, &mut self.used),
            EntryKind::Cancel => (&mut self.cancels, &mut self.cancelled),
            EntryKind::Refund => (&mut self.refunds, &mut self.refunded),
        };
        let amount = i128::from(entry.amount());
        (*count, *sum, self.amount) = (*count + 1, *sum + amount, self.amount + amount);
    }
}

impl Ledger {
    /// By currency: its total under `None`, and then each type.
    pub async fn sums(&self, filter: LedgerFilter) -> Result<BTreeMap<(Currency, Option<Id>), Sums>, Error> {
        let (mut reader, mut sums) = (self.reader(filter, None).await?, BTreeMap::<_, Sums>::new());
        while let Some(entries) = reader.step().await? {
            for entry in entries {
                for type_id in [None, Some(entry.funding.type_id.clone())] {
                    sums.entry((entry.currency, type_id)).or_default().add(&entry);
                }
            }
        }
        Ok(sums)
    }
}
