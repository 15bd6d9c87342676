//! User shards. Every change to a user's wallet passes through the actor of that user's shard, so
//! its cache is right without invalidation.

mod actor;
mod cache;
mod handle;
mod lanes;
mod turn;
mod view;

pub(crate) use handle::Shard;
pub(crate) use turn::Turn;
pub use view::WalletView;

use crate::archive::Retirements;
use crate::call::Reply;
use crate::grant::{GrantBatch, Withdrawal};
use crate::trigger::Mailing;
use crate::win::{Collect, Spin};
use crate::{Error, Job, Node, OrderCommand, Settings};
use arc_swap::ArcSwapOption;
use kupon_cluster::{ShardId, Tenure};
use kupon_domain::Id;
use kupon_store::{Priority, StoreError, Urgency};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// Work on some users' wallets. Tasks that share a user run in the order of their arrival.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Task {
    Load(Id),
    Order {
        user: Id,
        order: Id,
        command: OrderCommand,
    },
    Grant(Arc<GrantBatch>),
    Collect(Collect),
    Spin(Spin),
    Retire(Arc<Retirements>),
    Warm(Vec<Id>),
    /// Ends the doubt about these users' last commits.
    Settle(Vec<Id>),
    Mail(Arc<Mailing>),
    Withdraw(Withdrawal, Vec<Id>),
    Erase(Id, Arc<Job>),
}

impl Task {
    /// Each user once.
    fn users(&self) -> Vec<Id> {
        match self {
            Self::Load(user) | Self::Erase(user, _) | Self::Order { user, .. } => vec![user.clone()],
            Self::Grant(batch) => batch.by_user().map(|items| items[0].user.clone()).collect(),
            Self::Collect(Collect { user, .. }) | Self::Spin(Spin { user, .. }) => vec![user.clone()],
            Self::Retire(batch) => batch.wallets.iter().map(|(user, _)| user.clone()).collect(),
            Self::Warm(users) | Self::Settle(users) | Self::Withdraw(_, users) => users.clone(),
            Self::Mail(mailing) => mailing.users(),
        }
    }

    fn is_bulk(&self) -> bool {
        matches!(self, Self::Grant(_) | Self::Retire(_) | Self::Withdraw(..))
            || matches!(self, Self::Mail(mailing) if mailing.is_bulk)
    }
}

/// The shards that run on this node, and the permits in front of their unbounded mailboxes.
pub(crate) struct Shards {
    slots: Vec<ArcSwapOption<Shard>>,
    count: AtomicUsize,
    loads: Arc<Semaphore>,
    orders: Arc<Semaphore>,
    /// Apart, so that a rush for coupons turns no order away.
    wins: Arc<Semaphore>,
    grants: Arc<Semaphore>,
    grants_waiting: Semaphore,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

impl Shards {
    pub fn new(shard_count: u16, settings: &Settings) -> Self {
        Self {
            slots: (0..shard_count).map(|_| ArcSwapOption::empty()).collect(),
            count: AtomicUsize::new(0),
            loads: Arc::new(Semaphore::new(settings.requests_waiting_max)),
            orders: Arc::new(Semaphore::new(settings.requests_waiting_max)),
            wins: Arc::new(Semaphore::new(settings.requests_waiting_max)),
            grants: Arc::new(Semaphore::new(settings.grants_at_once_max)),
            grants_waiting: Semaphore::new(settings.requests_waiting_max),
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }
    }

    pub fn get(&self, shard: ShardId) -> Option<Arc<Shard>> {
        self.slots.get(shard.index())?.load_full()
    }

    pub fn running(&self) -> impl Iterator<Item = Arc<Shard>> {
        self.slots.iter().filter_map(ArcSwapOption::load_full)
    }

    pub fn remove(&self, shard: ShardId) -> Option<Arc<Shard>> {
        self.slots[shard.index()].swap(None).inspect(|_| _ = self.count.fetch_sub(1, Relaxed))
    }

    pub fn remove_all(&self) {
        self.running().for_each(|shard| _ = self.remove(shard.tenure.shard));
    }

    pub fn tick(&self) {
        self.running().for_each(|shard| shard.tick());
    }

    async fn admit(&self, task: &Task, deadline: Instant) -> Result<OwnedSemaphorePermit, Error> {
        let (permit, what) = match task {
            Task::Order { .. } => (self.orders.clone().try_acquire_owned().ok(), "orders"),
            Task::Collect(_) | Task::Spin(_) => (self.wins.clone().try_acquire_owned().ok(), "collects and spins"),
            _ if task.is_bulk() => match self.grants_waiting.try_acquire() {
                Ok(_waiting) => {
                    let permit = timeout_at(deadline, self.grants.clone().acquire_owned()).await;
                    (permit.ok().and_then(Result::ok), "grants")
                }
                Err(_) => (None, "grants"),
            },
            Task::Mail(_) => (self.wins.clone().try_acquire_owned().ok(), "messages"),
            _ => (self.loads.clone().try_acquire_owned().ok(), "wallet loads"),
        };
        permit.ok_or_else(|| Error::Overloaded(what.into()))
    }
}

impl Node {
    pub(crate) async fn start_shard(&self, tenure: Tenure) {
        match Shard::start(self, tenure).await {
            Ok(shard) => {
                self.shards.count.fetch_add(1, Relaxed);
                self.shards.slots[tenure.shard.index()].store(Some(shard));
            }
            Err(error) => tracing::error!(shard = tenure.shard.0, %error, "cannot start a shard"),
        }
    }

    /// The answer for a hot wallet, without the actor or the store.
    fn read_cache(&self, shard: ShardId, user: &Id) -> Option<Reply> {
        // The lease comes first: whichever activation is found after it was current at that moment.
        let has_lease = self.cluster.has_lease();
        let slot = self.shards.slots.get(shard.index())?.load();
        let (wallet, is_doubtful) = slot.as_ref()?.read_cache(user, self.clock.now())?;
        self.shards.hits.fetch_add(1, Relaxed);
        Some(Reply::Wallet { wallet, stale: is_doubtful || !has_lease })
    }

    pub(crate) async fn run_in_shard(&self, id: ShardId, task: Task, deadline: Instant) -> Result<Reply, Error> {
        if let Task::Load(user) = &task
            && let Some(reply) = self.read_cache(id, user)
        {
            return Ok(reply);
        }
        let has_lease = self.cluster.has_lease();
        let shard = self.shards.get(id).ok_or_else(Error::moved)?;
        if !has_lease && self.terms.is_behind() {
            return Err(StoreError::Unavailable("this node cannot reach it".into()).into());
        }
        if !matches!(task, Task::Retire(_) | Task::Mail(_)) {
            shard.requests.mark();
        }
        if matches!(task, Task::Load(_)) {
            self.shards.misses.fetch_add(1, Relaxed);
        }
        let permit = self.shards.admit(&task, deadline).await?;
        if task.is_bulk() {
            // A busy store holds bulk work back. It must wait here, before it holds its users' queues.
            Box::pin(self.store.transact(Urgency::until(deadline).at(Priority::Bulk), |_| async { Ok(()) })).await?;
        }
        match shard.submit(task, deadline, Some(permit)).await? {
            Reply::Wallet { wallet, stale } => Ok(Reply::Wallet { wallet, stale: stale || !has_lease }),
            reply => Ok(reply),
        }
    }

    fn cache_bytes_a_shard(&self) -> usize {
        self.settings.cache_bytes_max / self.shards.count.load(Relaxed).max(1)
    }

    /// Makes the actor of this user's shard fail, if it runs here.
    #[cfg(feature = "sabotage")]
    pub fn crash_shard_of(&self, user: &str) {
        self.shards.get(self.cluster.shard_of(user)).inspect(|shard| shard.send(actor::Message::Broken));
    }
}
