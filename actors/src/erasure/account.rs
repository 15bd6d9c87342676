//! Deletes a user's orders and wallet, inside the user's shard. Every step leaves the two in agreement.

use super::Subject;
use crate::layout::{self, Owned, Stored};
use crate::shard::Turn;
use crate::{Audited, Error, Job, OrderCommand, Revision};
use kupon_domain::order::{Drawn, Order, OrderStatus, Recount};
use kupon_domain::{Id, trigger::Profile, wallet::Wallet};
use kupon_store::record::{Record, encode};
use kupon_store::{Priority, StoreError, Transaction};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const ORDERS_A_STEP: usize = 64;

/// What the orders of erased users draw on one type and group, so that a recount still comes out.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ErasedDraw {
    pub type_and_group: (Id, Option<Id>),
    pub drawn: Drawn,
    /// Raised by every erasure of such an order, also of one that draws nothing.
    pub revision: u64,
}

impl Record for ErasedDraw {}

enum Next {
    More,
    Cancel(Id),
    Nothing,
}

impl Turn {
    pub(crate) async fn run_erasure(&mut self, user: &Id, job: &Job) -> Result<(), Error> {
        loop {
            let turn = &*self;
            let step = |transaction: Transaction| async move { turn.erase_some(&transaction, user, job).await };
            let (wallet, next) =
                match self.node.store.transact_at_most_once(self.urgency().at(Priority::Cleanup), step).await {
                    Err(StoreError::Unknown(_)) => {
                        self.doubtful = vec![user.clone()];
                        self.settle().await?;
                        continue;
                    }
                    outcome => outcome?.ok_or_else(Error::moved)?,
                };
            self.learned.push((user.clone(), wallet));
            match next {
                Next::More => {}
                Next::Cancel(order) => _ = self.run_order(user, &order, &OrderCommand::Cancel).await?,
                Next::Nothing => return Ok(()),
            }
        }
    }

    /// `None` if the shard has moved on.
    async fn erase_some(
        &self,
        transaction: &Transaction,
        user: &Id,
        job: &Job,
    ) -> Result<Option<(Arc<Wallet>, Next)>, StoreError> {
        let Some(mut wallet) = self.read_own_wallet(transaction, user).await? else { return Ok(None) };
        let page = transaction.range(&layout::orders_of(user), ORDERS_A_STEP).await?;
        let (mut next, mut recount) = (if page.more { Next::More } else { Next::Nothing }, Recount::default());
        for (key, head) in page.pairs {
            if let Some((_, id)) = layout::parse_order(&key) {
                let Stored::<Order>(order) = transaction.complete(&key, &head).await?;
                if order.status == OrderStatus::Held {
                    next = Next::Cancel(id);
                    break;
                }
                recount.add(&order);
                order.claims().for_each(|coupon| _ = Arc::make_mut(&mut wallet).remove(coupon));
            }
            transaction.clear_stored(key, &head);
        }
        keep_draws(transaction, recount).await?;
        let now = self.node.clock.now();
        transaction.clear_record(self.wallet_key(user));
        if !matches!(next, Next::Nothing) {
            Arc::make_mut(&mut wallet).raise_version(now);
            transaction.save(self.wallet_key(user), &Stored(wallet.clone()));
            return Ok(Some((wallet, next)));
        }
        if transaction.get(&layout::job(job.id)).await?.is_none() {
            let revision = Revision::new(Audited::Job, job.id, None, Some(serde_json::json!({"kind": job.kind})));
            self.node.audit(transaction, &job.author, revision);
            transaction.save(layout::job(job.id), job);
        }
        transaction.save(layout::profile(self.tenure.shard, user), &Owned(Profile::erased(now)));
        transaction.append(&layout::erasure_queue(), encode(&Subject::User { id: user.clone(), at: now, job: job.id }));
        Ok(Some((Arc::default(), next)))
    }
}

async fn keep_draws(transaction: &Transaction, Recount(draws): Recount) -> Result<(), StoreError> {
    let keys = Vec::from_iter(draws.keys().map(layout::erased_draw));
    let stored = transaction.load_many::<ErasedDraw>(&keys).await?;
    for ((key, earlier), (type_and_group, mut drawn)) in keys.into_iter().zip(stored).zip(draws) {
        earlier.iter().for_each(|earlier| drawn.add(earlier.drawn));
        transaction.save(key, &ErasedDraw { type_and_group, drawn, revision: earlier.map_or(1, |it| it.revision + 1) });
    }
    Ok(())
}
