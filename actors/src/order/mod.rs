//! Orders: the shard reads or assumes what a step rests on, `domain` decides, and a committer checks and writes.

mod decide;
mod holds;
mod step;

pub(crate) use decide::OrderStep;

use crate::layout::{self, Stored};
use crate::shard::{Mailbox, Shards};
use crate::{Error, clock::Clock};
use kupon_cluster::Tasks;
use kupon_cluster::queue::{self, Wakeup};
use kupon_domain::Id;
use kupon_domain::order::{Order, OrderRequest, Refund, RefundRequest};
use kupon_store::{Listing, PageRequest, Store, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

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
    /// False when an earlier request had this effect.
    pub is_new: bool,
}

fn not_found(user: &Id, order: &Id) -> Error {
    Error::NotFound(format!("user {user:?} has no order {order:?}"))
}

#[derive(Clone)]
pub struct Orders {
    store: Store,
    shards: Shards,
    steps: Mailbox<OrderStep>,
}

impl Orders {
    pub(crate) fn new(store: &Store, shards: &Shards) -> Self {
        Self { store: store.clone(), shards: shards.clone(), steps: shards.register(()) }
    }

    pub(crate) fn expire_holds(&self, tasks: &Tasks, clock: &Clock) {
        let holds = holds::Holds { store: self.store.clone(), clock: clock.clone(), shards: self.shards.clone() };
        queue::run(tasks, &Wakeup::default(), holds);
    }

    pub async fn command(&self, user: Id, order: Id, command: OrderCommand) -> Result<OrderOutcome, Error> {
        self.steps.send(&user, OrderStep::new(user.clone(), order, command)).await
    }

    pub async fn get(&self, user: &Id, id: &Id) -> Result<Arc<Order>, Error> {
        let stored = self.store.load::<Stored<Order>>(Urgency::request(), &layout::order(user, id)).await?;
        Ok(stored.ok_or_else(|| not_found(user, id))?.0)
    }

    /// By id. A page can be short, since refunds lie between the orders and an order can be large.
    pub async fn list(&self, user: &Id, page: &PageRequest) -> Result<Listing<(Id, Arc<Order>)>, Error> {
        let (prefix_bytes, rest) = (layout::orders_of(user).begin.len(), &page.rest_of(layout::orders_of(user)));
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
        Ok(self.store.transact(Urgency::request(), read).await?)
    }
}
