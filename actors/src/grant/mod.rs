//! Putting coupons into wallets and taking them out, in batches a shard.
//!
//! Each coupon names the request or job that gave it, and a batch states what should be there, not
//! what to add. So a batch that runs twice gives nothing twice.

mod apply;
mod forecast;
mod issue;
mod withdraw;

pub use forecast::Forecast;
pub use issue::Issued;

pub use withdraw::Withdrawal;
#[cfg(test)]
pub(crate) use {apply::Tally, forecast::Rehearsed};

use crate::archive::{Archive, ArchiveBatches};
use crate::shard::{Mailbox, Shards};
use crate::{Error, bulk::BulkRequests, clock::Clock, terms::Terms, wallets::Wallets};
use kupon_domain::{Id, coupon_type::TypeNumber, limits::WALLET_LIVE_COUPONS_MAX, wallet::GrantId};
use kupon_store::Store;
use serde::{Deserialize, Serialize};

const BATCHES_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GrantItem {
    pub user: Id,
    pub type_number: TypeNumber,
    pub per_user: u32,
    pub wanted: Wanted,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Wanted {
    /// This many from this grant, whatever the user has from others.
    Count(u32),
    /// A line of an import. The user ends up with as many of the type as the file has such lines.
    Row(u64),
    /// A message of a stream. It gives one, the first time that it comes.
    Message(u64),
}

pub fn wallet_full(user: &Id) -> String {
    format!("user {user:?} has no room: the limit is {WALLET_LIVE_COUPONS_MAX} live coupons a user")
}

#[derive(Clone)]
pub struct Grants {
    store: Store,
    clock: Clock,
    pub(crate) terms: Terms,
    wallets: Wallets,
    archive: ArchiveBatches,
    bulk: BulkRequests,
    grants: Mailbox<apply::Grant>,
    withdrawals: Mailbox<withdraw::Withdraw>,
}

impl Grants {
    pub(crate) fn new(
        store: &Store,
        clock: &Clock,
        terms: &Terms,
        shards: &Shards,
        wallets: &Wallets,
        archive: &Archive,
        bulk: &BulkRequests,
    ) -> Self {
        Self {
            store: store.clone(),
            clock: clock.clone(),
            terms: terms.clone(),
            wallets: wallets.clone(),
            archive: archive.batches.clone(),
            bulk: bulk.clone(),
            grants: shards.register(archive.batches.clone()),
            withdrawals: shards.register(()),
        }
    }

    /// Returns each item with the coupons that the grant has given for it, or `None` if the wallet is full.
    pub(crate) async fn grant(
        &self,
        grant: GrantId,
        items: Vec<GrantItem>,
    ) -> Result<Vec<(GrantItem, Option<u32>)>, Error> {
        let command = |items: &[GrantItem]| apply::Grant { grant, items: items.to_vec() };
        let batches = self.grants.send_batches(items, |item| &item.user, BATCHES_AT_ONCE, command).await?;
        Ok(batches.into_iter().flat_map(|(items, given)| items.into_iter().zip(given)).collect())
    }

    pub(crate) async fn withdraw(&self, withdrawal: Withdrawal, users: Vec<Id>) -> Result<(), Error> {
        let command =
            |users: &[Id]| withdraw::Withdraw(withdrawal, users.chunk_by(Id::eq).map(|it| it[0].clone()).collect());
        self.withdrawals.send_batches(users, |user| user, BATCHES_AT_ONCE, command).await.map(drop)
    }
}
