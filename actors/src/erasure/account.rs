//! Deletes a user's orders and wallet, inside the user's shard. Every step leaves the two in agreement.

use super::{ERASURE, Features};
use crate::audit::{Audited, Revision};
use crate::layout::{self, Stored};
use crate::order::{OrderCommand, OrderStep};
use crate::shard::{Class, Command, Context, WalletTransaction};
use crate::{Error, clock::Clock, erased::Subject, job::Job};
use kupon_domain::Id;
use kupon_domain::order::{Drawn, Order, OrderStatus, Recount};
use kupon_store::{Priority, StoreError, Transaction, record::Record};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;

const ORDERS_PER_STEP: usize = 64;

/// What the orders of erased users draw on one type and group, so that a recount still comes out.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ErasedDraw {
    pub type_and_group: (Id, Option<Id>),
    pub drawn: Drawn,
    /// Raised by every erasure of such an order, also of one that draws nothing.
    pub revision: u64,
}

impl Record for ErasedDraw {}

#[derive(Serialize, Deserialize)]
pub(super) struct Erase {
    pub user: Id,
    pub job: Job,
}

enum Next {
    More,
    Cancel(Id),
    Nothing,
}

impl Command for Erase {
    const NAME: &str = "erase";
    type Reply = ();
    type Handles = Features;

    fn users(&self) -> Vec<Id> {
        vec![self.user.clone()]
    }

    fn class(&self) -> Class {
        Class::Prompt
    }

    async fn run(&self, features: &Features, context: &mut Context) -> Result<(), Error> {
        let clock = context.clock().clone();
        loop {
            let step = |writer, _| async { self.erase_some(writer, features, &clock).await.map(Ok) };
            match context.write(Priority::Cleanup, &[()], step).await?.remove(0) {
                Next::More => {}
                Next::Cancel(order) => {
                    _ = OrderStep::new(self.user.clone(), order, OrderCommand::Cancel).run(&(), context).await?
                }
                Next::Nothing => return Ok(()),
            }
        }
    }
}

impl Erase {
    async fn erase_some(
        &self,
        writer: WalletTransaction,
        features: &Features,
        clock: &Clock,
    ) -> Result<Next, StoreError> {
        let (Self { user, job }, transaction) = (self, &writer.transaction);
        let mut wallet = writer.wallets(std::slice::from_ref(user)).await?.remove(0);
        let page = transaction.range(&layout::orders_of(user), ORDERS_PER_STEP).await?;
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
        let (now, listed_by) = (clock.now(), wallet.listed_by);
        writer.delete(user);
        if !matches!(next, Next::Nothing) {
            Arc::make_mut(&mut wallet).raise_version(now);
            writer.save(user, wallet, listed_by);
            return Ok(next);
        }
        if transaction.get(&layout::job(job.id)).await?.is_none() {
            Revision::new(Audited::Job, job.id, None, Some(json!({"kind": ERASURE}))).record(
                transaction,
                &job.author,
                now,
            );
            transaction.save(layout::job(job.id), job);
        }
        features.read().iter().for_each(|feature| feature.begin(transaction, user, now));
        Subject::User { id: user.clone(), at: now, job: job.id }.enqueue(transaction);
        Ok(next)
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
