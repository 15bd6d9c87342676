//! Takes recipients to their shards in batches, and commits a batch there.

use super::MessageId;
use super::fan_out::answering;
use super::round::Case;
use crate::call::{Call, Reply};
use crate::layout::Json;
use crate::node::BULK_PATIENCE;
use crate::shard::{Task, Turn};
use crate::{Error, Node};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_cluster::ShardId;
use kupon_domain::{Id, Timestamp, trigger::Event};
use kupon_store::{Priority, StoreError, Transaction};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Few, since a checkout of any of them waits for the batch.
pub(super) const BATCH_RECIPIENTS_MAX: usize = 128;
const BULK_BATCHES_AT_ONCE: usize = 8;
/// A small audience is spread thinly over the shards, and its commits should share their wait.
const PROMPT_BATCHES_AT_ONCE: usize = 64;

/// An event, and a recipe that answers it.
#[derive(Serialize, Deserialize)]
pub(super) struct Occasion {
    pub event: Json<Event>,
    pub recipe: Id,
    pub message: MessageId,
}

#[derive(Clone)]
pub(super) struct Recipient {
    pub user: Id,
    pub related_at: Option<Timestamp>,
    pub occasion: Arc<Occasion>,
}

/// Recipients of one shard.
#[derive(Serialize, Deserialize)]
pub(crate) struct Mailing {
    pub is_bulk: bool,
    occasions: Vec<Arc<Occasion>>,
    /// By user, each with a position in `occasions`.
    recipients: Vec<(Id, Option<Timestamp>, usize)>,
}

impl Occasion {
    pub fn new(event: Event, recipe: Id) -> Self {
        Self { message: MessageId::of(&event, &recipe), event: Json(event), recipe }
    }
}

impl Mailing {
    fn new(recipients: &[(ShardId, Recipient)], is_bulk: bool) -> Self {
        let mut occasions = Vec::<Arc<Occasion>>::new();
        let mut place = |occasion: &Arc<Occasion>| {
            occasions.iter().position(|known| Arc::ptr_eq(known, occasion)).unwrap_or_else(|| {
                occasions.push(occasion.clone());
                occasions.len() - 1
            })
        };
        let recipients =
            recipients.iter().map(|(_, it)| (it.user.clone(), it.related_at, place(&it.occasion))).collect();
        Self { is_bulk, occasions, recipients }
    }

    pub fn users(&self) -> Vec<Id> {
        self.recipients.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0.clone()).collect()
    }
}

impl Node {
    pub(super) async fn mail(&self, recipients: Vec<Recipient>, is_bulk: bool) -> Result<(), Error> {
        let mut placed: Vec<_> = recipients.into_iter().map(|it| (self.cluster.shard_of(&it.user), it)).collect();
        placed.sort_by(|a, b| (a.0, &a.1.user).cmp(&(b.0, &b.1.user)));
        let batches = placed.chunk_by(|a, b| a.0 == b.0).flat_map(|same| same.chunks(BATCH_RECIPIENTS_MAX));
        let calls: Vec<_> = batches.map(|batch| self.mail_batch(batch, is_bulk)).collect();
        let at_once = if is_bulk { BULK_BATCHES_AT_ONCE } else { PROMPT_BATCHES_AT_ONCE };
        stream::iter(calls).buffer_unordered(at_once).try_collect().await
    }

    async fn mail_batch(&self, batch: &[(ShardId, Recipient)], is_bulk: bool) -> Result<(), Error> {
        let (shard, task) = (batch[0].0, Task::Mail(Arc::new(Mailing::new(batch, is_bulk))));
        match self.route(shard, Call::Shard(shard, task), BULK_PATIENCE).await? {
            Reply::Done => Ok(()),
            other => Err(other.unexpected()),
        }
    }
}

impl Turn {
    pub(crate) async fn run_mailing(&mut self, mailing: &Mailing) -> Result<(), Error> {
        let (mut rest, mut count_max) = (&mailing.recipients[..], BATCH_RECIPIENTS_MAX);
        while !rest.is_empty() {
            let (turn, gives_coupons, mut count) = (&*self, &AtomicBool::new(false), 0);
            let write = |transaction: Transaction| {
                // Each retry takes fewer, so that a store too slow or shaky for a whole batch still gets through it.
                count = if count == 0 { count_max.min(rest.len()) } else { count.div_ceil(2) };
                let recipients = &rest[..count];
                async move {
                    let (is_current, rules) =
                        futures::try_join!(turn.is_current(&transaction), turn.node.rules_in(&transaction))?;
                    let case = |(user, related_at, at): &'_ (Id, Option<Timestamp>, usize)| {
                        let occasion = &*mailing.occasions[*at];
                        let recipe = answering(&rules, &occasion.recipe, &occasion.event.0);
                        Case { user: user.clone(), related_at: *related_at, occasion, recipe }
                    };
                    let cases: Vec<_> = recipients.iter().map(case).collect();
                    gives_coupons.fetch_or(cases.iter().any(Case::may_give), Relaxed);
                    match is_current {
                        true => turn.node.serve(&transaction, turn.tenure.shard, &rules, &cases).await,
                        false => Ok(Err(Error::moved())),
                    }
                }
            };
            match self.node.store.transact_at_most_once(self.urgency().at(Priority::BulkUnderWay), write).await {
                Ok(served) => {
                    let served = served?;
                    metrics::counter!("kupon_recipe_outcomes_total").increment(served.outcomes.len() as u64);
                    self.learned.extend(served.wallets);
                    rest = &rest[count..];
                }
                // The next attempt finds its outcomes, or writes them and so keeps it from landing.
                Err(StoreError::Unknown(_)) if gives_coupons.load(Relaxed) => {
                    self.doubtful = rest[..count].chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0.clone()).collect();
                    self.settle().await?;
                }
                Err(StoreError::Unknown(_)) => {}
                Err(StoreError::TooLarge(_)) if count > 1 => count_max = count / 2,
                Err(error) => return Err(error.into()),
            }
        }
        self.node.bells.outboxes.notify_waiters();
        Ok(())
    }
}
