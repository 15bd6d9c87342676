//! User shards. Every change to a user's wallet passes through the actor of that user's shard, so
//! its cache is right without invalidation.
//!
//! The shards know no command by name. Whoever has one registers it, and gets the `Mailbox` that sends it.

mod actor;
mod cache;
mod command;
mod context;
mod handle;
mod user_queues;

pub(crate) use command::Load;
pub use command::{Class, Command};
pub(crate) use context::LONG_WALLET_BYTES;
pub use context::{Context, Decide, Decision, WalletTransaction};
pub(crate) use handle::Shard;
pub use handle::ShardReport;

use crate::call::{Calls, Method};
use crate::{commit::Committers, error::Error, settings::Settings, terms::Terms};
use actor::ShardMessage;
use arc_swap::ArcSwapOption;
use bytes::Bytes;
use context::Environment;
use futures::{StreamExt, TryStreamExt, stream};
use kupon_cluster::{Cluster, FencingToken, ShardId, Tasks};
use kupon_domain::{Id, wallet::Wallet};
use kupon_store::{BULK_TIMEOUT, Priority, Store, StoreError, TIMEOUT, Urgency};
use ractor::{ActorCell, ActorRef};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{ops::Deref, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

const TICK: Duration = Duration::from_millis(200);
/// Few, since a checkout of any of them waits for the batch.
pub const BATCH_USERS_MAX: usize = 128;

/// The shards that run on this node, and the permits in front of their unbounded mailboxes.
#[derive(Clone)]
pub struct Shards(Arc<Slots>);

pub struct Slots {
    environment: Arc<Environment>,
    calls: Calls,
    supervisor: ActorCell,
    slots: Vec<ArcSwapOption<Shard>>,
    /// By `Class`.
    permits: [Arc<Semaphore>; 5],
    bulk_waiting: Semaphore,
    pub(crate) hits: AtomicU64,
    pub(crate) misses: AtomicU64,
}

impl Deref for Shards {
    type Target = Slots;

    fn deref(&self) -> &Slots {
        &self.0
    }
}

/// Sends one kind of command to its users' shard, wherever that runs.
pub struct Mailbox<C: Command>(Method<(ShardId, Arc<C>), C::Reply>);

impl<C: Command> Clone for Mailbox<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Command> Mailbox<C> {
    /// `user` is any of the command's.
    pub async fn send(&self, user: &Id, command: C) -> Result<C::Reply, Error> {
        let timeout = if command.class().is_shoppers() { TIMEOUT } else { BULK_TIMEOUT };
        let shard = self.0.cluster.shard_of(user);
        self.0.route(shard, (shard, Arc::new(command)), timeout).await
    }

    /// Cuts `rows` into batches of one shard, sorted by user, and sends a command for each, `at_once` at a time.
    /// Returns each batch with its reply, in no order.
    pub async fn send_batches<T: Clone + Send + Sync>(
        &self,
        rows: Vec<T>,
        user_of: fn(&T) -> &Id,
        at_once: usize,
        command: impl Fn(&[T]) -> C + Sync,
    ) -> Result<Vec<(Vec<T>, C::Reply)>, Error> {
        let mut by_shard = vec![Vec::new(); self.0.cluster.shard_count().into()];
        rows.into_iter().for_each(|row| by_shard[self.0.cluster.shard_of(user_of(&row)).index()].push(row));
        let mut batches = Vec::new();
        for mut rows in by_shard {
            rows.sort_by(|a, b| user_of(a).cmp(user_of(b)));
            let mut rows = rows.into_iter();
            while rows.len() > 0 {
                let next = &rows.as_slice()[..rows.len().min(C::BATCH_ROWS_MAX)];
                let count = next.chunk_by(|a, b| user_of(a) == user_of(b)).take(BATCH_USERS_MAX).map(<[T]>::len).sum();
                batches.push(Vec::from_iter(rows.by_ref().take(count)));
            }
        }
        let command = &command;
        let send =
            |batch: Vec<T>| async move { self.send(user_of(&batch[0]), command(&batch)).await.map(|it| (batch, it)) };
        stream::iter(batches).map(send).buffer_unordered(at_once).try_collect().await
    }
}

impl Shards {
    pub(crate) fn new(
        store: &Store,
        terms: &Terms,
        calls: &Calls,
        committers: &Committers,
        supervisor: &ActorRef<()>,
        settings: &Settings,
        tasks: &Tasks,
    ) -> Self {
        let environment = Arc::new(Environment {
            store: store.clone(),
            clock: settings.clock.clone(),
            terms: terms.clone(),
            cluster: calls.cluster.clone(),
            committers: committers.clone(),
            tasks: tasks.clone(),
            bulk_tasks: tasks.bulk(),
            settings: settings.clone(),
            shard_count: AtomicUsize::new(0),
        });
        let waiting = settings.requests_waiting_max;
        let shards = Self(Arc::new(Slots {
            environment,
            calls: calls.clone(),
            supervisor: supervisor.get_cell(),
            slots: (0..calls.cluster.shard_count()).map(|_| ArcSwapOption::empty()).collect(),
            permits: [waiting, waiting, waiting, waiting, settings.grants_at_once_max]
                .map(|it| Semaphore::new(it).into()),
            bulk_waiting: Semaphore::new(waiting),
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }));
        tasks.every("shards", TICK, shards.clone(), |shards| async move {
            shards.running().for_each(|shard| shard.send(ShardMessage::Tick));
            Ok(false)
        });
        shards
    }

    /// Has this node run `C` with `handles`, for itself and for its peers.
    pub fn register<C: Command>(&self, handles: C::Handles) -> Mailbox<C> {
        let callee = Arc::new((self.clone(), Arc::new(handles)));
        Mailbox(self.calls.register(C::NAME, move |(shard, command), deadline| {
            let callee = callee.clone();
            async move { callee.0.run(shard, command, callee.1.clone(), deadline).await }
        }))
    }

    pub(crate) async fn run<C: Command>(
        &self,
        shard: ShardId,
        command: Arc<C>,
        handles: Arc<C::Handles>,
        deadline: Instant,
    ) -> Result<C::Reply, Error> {
        let (shard, permit) = self.admit(shard, command.class(), deadline).await?;
        shard.submit(command, handles, deadline, Some(permit)).await
    }

    async fn admit(
        &self,
        shard: ShardId,
        class: Class,
        deadline: Instant,
    ) -> Result<(Arc<Shard>, OwnedSemaphorePermit), Error> {
        let (shard, Environment { store, terms, cluster, .. }) =
            (self.get(shard).ok_or_else(Error::moved)?, &*self.environment);
        if !cluster.has_lease() && terms.is_behind() {
            return Err(StoreError::Unavailable("this node cannot reach it".into()).into());
        }
        if class.is_shoppers() {
            shard.requests.mark();
        }
        let what = ["wallet loads", "orders", "collects and spins", "messages and erasures", "grants"][class as usize];
        let (permits, overloaded) = (self.permits[class as usize].clone(), || Error::Overloaded(what.into()));
        if class != Class::Bulk {
            return Ok((shard, permits.try_acquire_owned().map_err(|_| overloaded())?));
        }
        let waiting = self.bulk_waiting.try_acquire().map_err(|_| overloaded())?;
        let permit = Box::pin(timeout_at(deadline, permits.acquire_owned())).await.ok().and_then(Result::ok);
        let permit = (permit, drop(waiting)).0.ok_or_else(overloaded)?;
        // A busy store holds bulk work back. It must wait here, before it holds its users' queues.
        store.write(Urgency::until(deadline).at(Priority::Bulk), &|_| {}).await?;
        Ok((shard, permit))
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.environment.cluster
    }

    pub(crate) fn get(&self, shard: ShardId) -> Option<Arc<Shard>> {
        self.slots.get(shard.index())?.load_full()
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = Arc<Shard>> {
        self.slots.iter().filter_map(ArcSwapOption::load_full)
    }

    pub(crate) async fn start(&self, token: FencingToken) {
        match Shard::start(&self.environment, self.supervisor.clone(), token).await {
            Ok(shard) => {
                self.remove(token.shard).inspect(|earlier| earlier.stop());
                self.environment.shard_count.fetch_add(1, Relaxed);
                self.slots[token.shard.index()].store(Some(shard));
            }
            Err(error) => tracing::error!(shard = token.shard.0, %error, "cannot start a shard"),
        }
    }

    pub(crate) fn warm(&self, shard: ShardId, hint: Bytes) {
        if let Some(shard) = self.get(shard) {
            self.environment.tasks.spawn(async move { shard.warm(&hint).await });
        }
    }

    pub(crate) fn remove(&self, shard: ShardId) -> Option<Arc<Shard>> {
        self.slots[shard.index()].swap(None).inspect(|_| _ = self.environment.shard_count.fetch_sub(1, Relaxed))
    }

    pub(crate) fn remove_all(&self) {
        self.running().for_each(|shard| _ = self.remove(shard.token.shard));
    }

    /// A hot wallet, without the actor or the store, and whether it may be stale.
    pub(crate) fn read_cache(&self, shard: ShardId, user: &Id) -> Option<(Arc<Wallet>, bool)> {
        // The lease comes first: whichever activation is found after it was current at that moment.
        let has_lease = self.environment.cluster.has_lease();
        let slot = self.slots.get(shard.index())?.load();
        let (wallet, is_unsettled) = slot.as_ref()?.read_cache(user, self.environment.clock.now())?;
        self.hits.fetch_add(1, Relaxed);
        Some((wallet, is_unsettled || !has_lease))
    }

    /// Makes the actor of this user's shard fail, if it runs here.
    #[cfg(feature = "sabotage")]
    pub fn crash_shard_of(&self, user: &str) {
        self.get(self.cluster().shard_of(user)).inspect(|shard| shard.send(ShardMessage::Broken));
    }
}
