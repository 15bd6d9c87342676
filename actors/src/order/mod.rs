//! Orders: the shard reads or assumes the facts, `domain` decides, and a committer checks and writes.

mod decide;
mod facts;
mod holds;

pub(crate) use facts::read_headrooms;

use crate::call::{Call, Reply};
use crate::layout::{self, Stored};
use crate::node::PATIENCE;
use crate::shard::{Task, Turn};
use crate::{Error, Listing, Node, PageRequest};
use decide::Decision;
use kupon_domain::Id;
use kupon_domain::order::{Order, OrderRequest, Refund, RefundRequest};
use kupon_store::{Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::time::Instant;

const PAGE_BYTES_MAX: usize = 500_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum OrderCommand {
    Place(Arc<OrderRequest>),
    Confirm,
    Cancel,
    Refund(Id, Arc<RefundRequest>),
    /// Does nothing unless the hold has run out.
    Expire,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OrderOutcome {
    pub order: Arc<Order>,
    pub refund: Option<Arc<Refund>>,
    /// False when the command had taken effect before.
    pub is_new: bool,
}

fn not_found(user: &Id, order: &Id) -> Error {
    Error::NotFound(format!("user {user:?} has no order {order:?}"))
}

impl Node {
    pub async fn command_order(&self, user: Id, order: Id, command: OrderCommand) -> Result<OrderOutcome, Error> {
        let shard = self.cluster.shard_of(&user);
        match self.route(shard, Call::Shard(shard, Task::Order { user, order, command }), PATIENCE).await? {
            Reply::Order(outcome) => Ok(outcome),
            other => Err(other.unexpected()),
        }
    }

    pub async fn order(&self, user: &Id, id: &Id) -> Result<Arc<Order>, Error> {
        let read = |transaction: Transaction| async move { transaction.load(&layout::order(user, id)).await };
        let stored: Option<Stored<Order>> = self.store.transact(Urgency::within(PATIENCE), read).await?;
        Ok(stored.ok_or_else(|| not_found(user, id))?.0)
    }

    /// By id. A page can be short, since refunds lie between the orders and an order can be large.
    pub async fn orders(&self, user: &Id, page: &PageRequest) -> Result<Listing<(Id, Arc<Order>)>, Error> {
        let all = layout::orders_of(user);
        let prefix = all.begin.clone();
        let rest = &page.cursor.as_ref().map_or(all.clone(), |cursor| all.after(&[&prefix[..], cursor].concat()));
        let prefix_bytes = prefix.len();
        let read = |transaction: Transaction| async move {
            let (found, mut items, mut bytes) = (transaction.range(rest, page.limit + 1).await?, Vec::new(), 0);
            let mut last = None;
            for (key, head) in &found.pairs {
                if let Some((_, id)) = layout::parse_order(key) {
                    if items.len() == page.limit || bytes >= PAGE_BYTES_MAX {
                        return Ok(Listing { items, next: last });
                    }
                    let Stored::<Order>(order) = transaction.complete(key, head).await?;
                    items.push((id, order));
                    bytes += head.len();
                }
                last = Some(key[prefix_bytes..].to_vec());
            }
            Ok(Listing { items, next: last.filter(|_| found.more) })
        };
        Ok(self.store.transact(Urgency::within(PATIENCE), read).await?)
    }
}

impl Turn {
    /// A new order on a hot wallet goes to the committer without a read. Every other answer, and so
    /// every refusal, comes from facts just read.
    pub(crate) async fn run_order(
        &mut self,
        user: &Id,
        id: &Id,
        command: &OrderCommand,
    ) -> Result<OrderOutcome, Error> {
        let mut assumed = self.assume_facts(user, id, command);
        while Instant::now() < self.deadline {
            self.settle().await?;
            let facts = match assumed.take() {
                Some(facts) => facts,
                None => Box::pin(self.read_facts(user, id, command)).await?,
            };
            let step = match facts.decide(command, self.tenure, self.node.clock.now()) {
                Ok(Decision::Write(step)) => step,
                _ if facts.is_assumed => continue,
                Ok(Decision::Repeat(outcome)) => return Ok(outcome),
                Err(refusal) => return Err(refusal),
            };
            if self.commit(user, step.change, step.wallet).await? {
                self.next_hold = self.next_hold.or(step.outcome.order.deadline());
                metrics::counter!("kupon_order_steps_total", "status" => step.outcome.order.status.name()).increment(1);
                if step.is_answer {
                    return Ok(step.outcome);
                }
            }
        }
        Err(Error::TimedOut)
    }
}
