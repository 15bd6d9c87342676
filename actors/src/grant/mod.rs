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
pub(crate) use issue::digest;
pub(crate) use withdraw::Withdrawal;
#[cfg(test)]
pub(crate) use {apply::Tally, forecast::Rehearsed};

use crate::call::{Call, Reply};
use crate::node::BULK_PATIENCE;
use crate::shard::Task;
use crate::{Error, Node};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::limits::WALLET_LIVE_COUPONS_MAX;
use kupon_domain::{Id, wallet::GrantId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Few, since a checkout of any of them waits for the batch.
const BATCH_USERS_MAX: usize = 128;
/// So many fit in one log entry, whatever their users' ids.
const BATCH_ITEMS_MAX: usize = 2_048;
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

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GrantBatch {
    grant: GrantId,
    /// Sorted by user.
    items: Vec<GrantItem>,
}

impl GrantBatch {
    pub fn by_user(&self) -> impl Iterator<Item = &[GrantItem]> {
        self.items.chunk_by(|a, b| a.user == b.user)
    }
}

pub(crate) fn wallet_full(user: &Id) -> String {
    format!("user {user:?} has no room: the limit is {WALLET_LIVE_COUPONS_MAX} live coupons a user")
}

impl Node {
    /// Returns each item with the coupons that the grant has given for it, or `None` if the wallet is full.
    pub(crate) async fn grant(
        &self,
        grant: GrantId,
        items: Vec<GrantItem>,
    ) -> Result<Vec<(GrantItem, Option<u32>)>, Error> {
        let mut by_shard = vec![Vec::new(); self.cluster.shard_count().into()];
        items.into_iter().for_each(|item| by_shard[self.cluster.shard_of(&item.user).index()].push(item));
        let shards = stream::iter(by_shard.into_iter().filter(|items| !items.is_empty()));
        shards.map(|items| self.grant_in_shard(grant, items)).buffer_unordered(BATCHES_AT_ONCE).try_concat().await
    }

    async fn grant_in_shard(
        &self,
        grant: GrantId,
        mut items: Vec<GrantItem>,
    ) -> Result<Vec<(GrantItem, Option<u32>)>, Error> {
        items.sort_by(|a, b| a.user.cmp(&b.user));
        let (shard, mut given) = (self.cluster.shard_of(&items[0].user), Vec::with_capacity(items.len()));
        while given.len() < items.len() {
            let rest = &items[given.len()..items.len().min(given.len() + BATCH_ITEMS_MAX)];
            let count = rest.chunk_by(|a, b| a.user == b.user).take(BATCH_USERS_MAX).map(<[_]>::len).sum();
            let task = Task::Grant(Arc::new(GrantBatch { grant, items: rest[..count].to_vec() }));
            match self.route(shard, Call::Shard(shard, task), BULK_PATIENCE).await? {
                Reply::Granted(counts) if counts.len() == count => given.extend(counts),
                other => return Err(other.unexpected()),
            }
        }
        Ok(items.into_iter().zip(given).collect())
    }
}
