//! The second half of a move to the archive, inside the users' shard.

use crate::shard::{Class, Command, Context, WalletTransaction};
use crate::{Error, layout};
use kupon_domain::{Id, coupon_type::TypeNumber, wallet::Wallet};
use kupon_store::{Priority, StoreError, background, record::decode_start};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Retire {
    /// Each at its next version, without what went to the archive.
    pub wallets: Vec<(Id, Arc<Wallet>)>,
    /// Of the types whose coupons went. A campaign that has been extended since keeps them.
    pub type_versions: BTreeMap<TypeNumber, u64>,
    /// Those that were long enough to have left parts behind in the store.
    pub were_long: Vec<Id>,
}

impl Command for Retire {
    const NAME: &str = "retire";
    /// The users whose wallets may not have been written, as when they changed after the sweep read them.
    type Reply = Vec<Id>;
    type Handles = ();

    fn users(&self) -> Vec<Id> {
        self.wallets.iter().map(|(user, _)| user.clone()).collect()
    }

    fn class(&self) -> Class {
        Class::Bulk
    }

    async fn run(&self, (): &(), context: &mut Context) -> Result<Vec<Id>, Error> {
        Ok(context
            .write(Priority::BulkUnderWay, &self.wallets, |writer, wallets| self.write(writer, wallets))
            .await?
            .concat())
    }
}

impl Retire {
    async fn write(
        &self,
        writer: WalletTransaction,
        wallets: &[(Id, Arc<Wallet>)],
    ) -> Result<Result<Vec<Id>, Error>, StoreError> {
        let keys = Vec::from_iter(wallets.iter().map(|(user, _)| layout::wallet(writer.shard, user)));
        let version_keys = Vec::from_iter(self.type_versions.keys().copied().map(layout::type_version));
        let (stored, versions) =
            futures::try_join!(writer.transaction.get_many(&keys), writer.transaction.load_many::<u64>(&version_keys))?;
        let (are_terms_current, mut left) = (versions.iter().flatten().eq(self.type_versions.values()), Vec::new());
        for ((user, wallet), stored) in wallets.iter().zip(stored) {
            background::step();
            if !are_terms_current || stored.map(|it| decode_start::<u64>(&it)).transpose()? != Some(wallet.version - 1)
            {
                left.push(user.clone());
                continue;
            }
            if self.were_long.contains(user) {
                writer.delete(user);
            }
            // The sweep clears the user's entry in the expiry index, so this files a new one.
            writer.save(user, wallet.clone(), None);
        }
        Ok(Ok(left))
    }
}
