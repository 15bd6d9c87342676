//! Expires holds, from each shard's deadline index in the store. A shard knows when its next is due, and is not read before.

use super::{OrderCommand, decide::OrderStep};
use crate::shard::{Shard, Shards};
use crate::{clock::Clock, error::Error, layout};
use futures::future::try_join_all;
use kupon_cluster::queue::{Next, Owner, Queue};
use kupon_cluster::{Failure, ShardId};
use kupon_domain::Timestamp;
use kupon_store::{Store, TIMEOUT, Urgency};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

const HOLDS_PER_TURN: usize = 64;

pub(super) struct Holds {
    pub store: Store,
    pub clock: Clock,
    pub shards: Shards,
}

impl Queue for Holds {
    type Item = ShardId;
    type State = ();

    const NAME: &str = "holds";
    const INTERVAL: Duration = Duration::from_millis(200);
    const TURNS_AT_ONCE: usize = 64;

    async fn list(&self) -> Result<Vec<(Owner, ShardId)>, Failure> {
        let due = self.shards.running().filter(|shard| shard.next_hold().is_some_and(|next| next <= self.clock.now()));
        Ok(due.map(|shard| (Owner::default(), shard.token.shard)).collect())
    }

    async fn work(&self, shard: &ShardId, (): &mut ()) -> Result<Next, Failure> {
        let Some((from, shard)) = self.shards.get(*shard).and_then(|it| Some((it.take_next_hold()?, it))) else {
            return Ok(Next::Later);
        };
        let next = self.expire(&shard, from).await.inspect_err(|_| shard.expect_hold(from))?;
        next.inspect(|next| shard.expect_hold(*next));
        // A listing during this turn has left the shard out, so a backlog needs another listing at once.
        Ok(if next.is_some_and(|next| next <= self.clock.now()) { Next::Done } else { Next::Later })
    }

    fn is_prompt(_: &ShardId) -> bool {
        true
    }
}

impl Holds {
    /// Expires some of the holds that ran out at `from` or later, and returns when the next does.
    async fn expire(&self, shard: &Shard, from: Timestamp) -> Result<Option<Timestamp>, Error> {
        let page =
            self.store.range(Urgency::request(), &layout::holds_from(shard.token.shard, from), HOLDS_PER_TURN).await?;
        let holds = page.pairs.iter().map(|(key, _)| layout::parse_hold(key)).collect::<Result<Vec<_>, _>>()?;
        let now = self.clock.now();
        let (due, later) = holds.split_at(holds.partition_point(|(deadline, ..)| *deadline <= now));
        // If the clock has stepped back meanwhile, the command finds its hold standing and tells the shard.
        let expiries = due.iter().map(|(_, user, order)| {
            let command = Arc::new(OrderStep::new(user.clone(), order.clone(), OrderCommand::Expire));
            shard.submit(command, Arc::default(), Instant::now() + TIMEOUT, None)
        });
        try_join_all(Vec::from_iter(expiries)).await?;
        Ok(later.first().or(due.last().filter(|_| page.more)).map(|(deadline, ..)| *deadline))
    }
}
