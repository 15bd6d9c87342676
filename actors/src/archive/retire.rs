//! The second half of a move to the archive, inside the users' shard.

use super::file_users;
use crate::Error;
use crate::layout::{self, Stored};
use crate::shard::Turn;
use kupon_domain::{Id, coupon_type::TypeNumber, wallet::Wallet};
use kupon_store::record::decode_start;
use kupon_store::{Priority, StoreError, Transaction, background};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Retirements {
    /// Each at its next version, without what went to the archive.
    pub wallets: Vec<(Id, Arc<Wallet>)>,
    /// Of the types whose coupons went. A campaign that has been extended since keeps them.
    pub type_versions: BTreeMap<TypeNumber, u64>,
    /// Those that were long enough to have left parts behind in the store.
    pub were_long: Vec<Id>,
}

impl Turn {
    /// Returns the users whose wallets may not have been written, as when they changed after the sweep read them.
    pub(crate) async fn run_retirements(&mut self, batch: &Retirements) -> Result<Vec<Id>, Error> {
        let turn = &*self;
        let keys = &batch.wallets.iter().map(|(user, _)| self.wallet_key(user)).collect::<Vec<_>>();
        let version_keys = &batch.type_versions.keys().copied().map(layout::type_version).collect::<Vec<_>>();
        let write = |transaction: Transaction| async move {
            let (is_current, stored, versions) = futures::try_join!(
                turn.is_current(&transaction),
                transaction.get_many(keys),
                transaction.load_many::<u64>(version_keys)
            )?;
            let may_write = is_current && versions.iter().flatten().eq(batch.type_versions.values());
            let mut written = Vec::new();
            for (((user, wallet), key), stored) in batch.wallets.iter().zip(keys).zip(stored).filter(|_| may_write) {
                background::step();
                if stored.map(|stored| decode_start::<u64>(&stored)).transpose()? == Some(wallet.version - 1) {
                    if batch.were_long.contains(user) {
                        transaction.clear_record(key.clone());
                    }
                    transaction.save(key.clone(), &Stored(wallet.clone()));
                    written.push((user.clone(), wallet.clone()));
                }
            }
            let filed = written.iter().filter_map(|(user, wallet)| Some((wallet.listed_by?, user.clone())));
            file_users(&transaction, turn.tenure.shard, filed.collect());
            Ok(is_current.then_some(written))
        };
        let users = batch.wallets.iter().map(|(user, _)| user.clone());
        match self.node.store.transact_at_most_once(self.urgency().at(Priority::BulkUnderWay), write).await {
            Ok(written) => {
                let written = written.ok_or_else(Error::moved)?;
                let mut done = written.iter().peekable();
                let left = users.filter(|user| done.next_if(|(next, _)| next == user).is_none()).collect();
                self.learned.extend(written);
                Ok(left)
            }
            Err(StoreError::Unknown(_)) => {
                self.doubtful = users.clone().collect();
                self.settle().await.map(|()| users.collect())
            }
            Err(error) => Err(error.into()),
        }
    }
}
