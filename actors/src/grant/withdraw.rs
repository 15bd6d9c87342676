//! Takes unused coupons out of wallets, in batches a shard.

use super::{BATCH_USERS_MAX, BATCHES_AT_ONCE};
use crate::call::{Call, Reply};
use crate::layout::{self, Stored};
use crate::node::BULK_PATIENCE;
use crate::shard::{Task, Turn};
use crate::{Error, Node};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_domain::{Id, coupon_type::TypeNumber, wallet::GrantId};
use kupon_store::{Priority, StoreError, Transaction, VALUE_BYTES_MAX};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Withdrawal {
    /// The job that counts them.
    pub job: GrantId,
    pub type_number: TypeNumber,
    /// Only the coupons that this gave.
    pub grant: Option<GrantId>,
}

impl Node {
    pub(crate) async fn withdraw(&self, withdrawal: Withdrawal, users: Vec<Id>) -> Result<(), Error> {
        let mut placed = Vec::from_iter(users.into_iter().map(|user| (self.cluster.shard_of(&user), user)));
        placed.sort_unstable();
        placed.dedup();
        let batches = placed.chunk_by(|a, b| a.0 == b.0).flat_map(|same| same.chunks(BATCH_USERS_MAX));
        let calls = Vec::from_iter(batches.map(|batch| {
            let task = Task::Withdraw(withdrawal, batch.iter().map(|(_, user)| user.clone()).collect());
            self.route(batch[0].0, Call::Shard(batch[0].0, task), BULK_PATIENCE)
        }));
        stream::iter(calls).buffer_unordered(BATCHES_AT_ONCE).try_for_each(|_| async { Ok(()) }).await
    }
}

impl Turn {
    pub(crate) async fn run_withdrawal(&mut self, withdrawal: Withdrawal, mut rest: &[Id]) -> Result<Reply, Error> {
        let (Withdrawal { job, type_number, grant }, mut count) = (withdrawal, rest.len());
        while !rest.is_empty() {
            let (turn, users) = (&*self, &rest[..count.min(rest.len())]);
            let write = |transaction: Transaction| async move {
                let (is_current, wallets) =
                    futures::try_join!(turn.is_current(&transaction), turn.read_wallets(&transaction, users))?;
                let mut written = Vec::new();
                for (user, mut wallet) in users.iter().zip(wallets).filter(|_| is_current) {
                    let withdrawn = Arc::make_mut(&mut wallet).withdraw(type_number, grant);
                    if withdrawn > 0 {
                        if wallet.heap_bytes() >= VALUE_BYTES_MAX / 2 {
                            transaction.clear_record(turn.wallet_key(user));
                        }
                        Arc::make_mut(&mut wallet).version += 1;
                        transaction.save(turn.wallet_key(user), &Stored(wallet.clone()));
                        transaction.add(layout::job_count(job, type_number), withdrawn as i64);
                        written.push((user.clone(), wallet));
                    }
                }
                Ok(is_current.then_some(written))
            };
            match self.node.store.transact_at_most_once(self.urgency().at(Priority::BulkUnderWay), write).await {
                Ok(written) => {
                    self.learned.extend(written.ok_or_else(Error::moved)?);
                    rest = &rest[users.len()..];
                }
                Err(StoreError::Unknown(_)) => {
                    self.doubtful = users.to_vec();
                    self.settle().await?;
                }
                Err(StoreError::TooLarge(_)) if count > 1 => count /= 2,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Reply::Done)
    }
}
