//! Expires a shard's holds, from its deadline index in the store.

use crate::call::Reply;
use crate::node::PATIENCE;
use crate::shard::Task;
use crate::{Error, Node, OrderCommand, layout};
use futures::future::try_join_all;
use kupon_cluster::ShardId;
use kupon_domain::Timestamp;
use kupon_store::{Transaction, Urgency};
use tokio::time::Instant;

const HOLDS_A_SWEEP: usize = 64;

impl Node {
    /// Expires the holds that ran out at `from` or later, and returns when to sweep next.
    pub(crate) async fn expire_holds(&self, shard: ShardId, mut from: Timestamp) -> Option<Timestamp> {
        loop {
            match self.sweep(shard, from).await {
                Ok(Some(next)) if next <= self.clock.now() => from = next,
                Ok(next) => return next,
                Err(error) => {
                    tracing::debug!(shard = shard.0, %error, "holds wait for the next sweep");
                    return Some(from);
                }
            }
        }
    }

    async fn sweep(&self, id: ShardId, from: Timestamp) -> Result<Option<Timestamp>, Error> {
        let range = &layout::holds_from(id, from);
        let read = |transaction: Transaction| async move { transaction.range(range, HOLDS_A_SWEEP).await };
        let page = self.store.transact(Urgency::within(PATIENCE), read).await?;
        let holds = page.pairs.iter().map(|(key, _)| layout::parse_hold(key)).collect::<Result<Vec<_>, _>>()?;
        let (shard, now) = (self.shards.get(id).ok_or_else(Error::moved)?, self.clock.now());
        let (due, later) = holds.split_at(holds.partition_point(|(deadline, ..)| *deadline <= now));
        let expiries = due.iter().map(|(_, user, order)| {
            let task = Task::Order { user: user.clone(), order: order.clone(), command: OrderCommand::Expire };
            shard.submit(task, Instant::now() + PATIENCE, None)
        });
        // If the clock has stepped back meanwhile, a hold that was due still stands.
        let standing = try_join_all(expiries).await?.into_iter().filter_map(|reply| match reply {
            Reply::Order(outcome) => outcome.order.deadline(),
            _ => None,
        });
        let next = later.first().or(due.last().filter(|_| page.more)).map(|(deadline, ..)| *deadline);
        Ok(standing.chain(next).min())
    }
}
