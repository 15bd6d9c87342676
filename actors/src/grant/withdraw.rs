//! Takes unused coupons out of wallets, in batches a shard.

use crate::shard::{Class, Command, Context, LONG_WALLET_BYTES, WalletTransaction};
use crate::{Error, layout};
use kupon_domain::{Id, coupon_type::TypeNumber, wallet::GrantId};
use kupon_store::{Priority, StoreError};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Withdrawal {
    /// The job that counts them.
    pub job: GrantId,
    pub type_number: TypeNumber,
    /// Only the coupons that this gave.
    pub grant: Option<GrantId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Withdraw(pub Withdrawal, pub Vec<Id>);

impl Command for Withdraw {
    const NAME: &str = "withdraw";
    type Reply = ();
    type Handles = ();

    fn users(&self) -> Vec<Id> {
        self.1.clone()
    }

    fn class(&self) -> Class {
        Class::Bulk
    }

    async fn run(&self, (): &(), context: &mut Context) -> Result<(), Error> {
        context.write(Priority::BulkUnderWay, &self.1, |writer, users| self.0.write(writer, users)).await.map(drop)
    }
}

impl Withdrawal {
    async fn write(self, writer: WalletTransaction, users: &[Id]) -> Result<Result<(), Error>, StoreError> {
        for (user, mut wallet) in users.iter().zip(writer.wallets(users).await?) {
            let (withdrawn, listed_by) =
                (Arc::make_mut(&mut wallet).withdraw(self.type_number, self.grant), wallet.listed_by);
            if withdrawn > 0 {
                if wallet.heap_bytes() >= LONG_WALLET_BYTES {
                    writer.delete(user);
                }
                Arc::make_mut(&mut wallet).version += 1;
                writer.save(user, wallet, listed_by);
                writer.transaction.add(layout::job_count(self.job, self.type_number), withdrawn as i64);
            }
        }
        Ok(Ok(()))
    }
}
