//! A node: its shared parts, its start and its stop.

use crate::archive::{self, Archive};
use crate::catalog::{self, Catalog};
use crate::delivery::{self, DeliveryIndex};
use crate::feed::{self, Feed};
use crate::group::Committers;
use crate::rules::Rules;
use crate::search::Searchable;
use crate::shard::Shards;
use crate::supervisor::Supervisor;
use crate::terms::Terms;
use crate::trigger::{self, Bells};
use crate::{
    Clock, Error, FORMAT_VERSION, Settings, Traffic, erasure, format, housekeeping, job, ledger, statistics, webhook,
};
use arc_swap::ArcSwap;
use kupon_cluster::{Cluster, JoinError};
use kupon_store::{Store, StoreError};
use ractor::{Actor, ActorRef};
use std::{ops::Deref, path::PathBuf, sync::Arc, time::Duration};
use tokio::{runtime::Handle, sync::Notify, sync::Semaphore, sync::oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// What a client's request may take, routing and retries included.
pub(crate) const PATIENCE: Duration = Duration::from_millis(1_800);
/// The same for one batch of bulk work.
pub(crate) const BULK_PATIENCE: Duration = Duration::from_secs(10);
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(20);
/// After this a node serves coupons while it goes on warming its rankings.
const WARMING_PATIENCE: Duration = Duration::from_secs(3);

/// Posted logs and events, replays and previews.
const BULK_REQUESTS_MAX: usize = 64;
const LEDGER_STEPS_AT_ONCE: usize = 2;

/// Where a node keeps things.
#[derive(Clone)]
pub struct Storage {
    pub live: Store,
    pub archive: Store,
    /// This node's own, for what it can build again from the store.
    pub derived_folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the store has format {0}, and this release reads up to {FORMAT_VERSION}; run a newer release")]
    NewerFormat(u32),
    #[error("the store has to be brought to format {FORMAT_VERSION}; first stop the nodes of the earlier release: {0}")]
    EarlierReleaseRuns(String),
    #[error("a restore into this store has not finished; wait for it, or run it again")]
    HalfRestored,
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Spawn(#[from] ractor::SpawnErr),
}

#[derive(Clone)]
pub struct Node(Arc<Parts>);

pub struct Parts {
    pub cluster: Cluster,
    pub clock: Clock,
    pub traffic: Traffic,
    pub(crate) store: Store,
    pub(crate) archive: Archive,
    pub(crate) derived_folder: PathBuf,
    pub(crate) settings: Settings,
    pub(crate) terms: Terms,
    pub(crate) catalog: Catalog,
    pub(crate) deliveries: Searchable<DeliveryIndex>,
    pub(crate) rules: ArcSwap<Rules>,
    pub(crate) bells: Bells,
    bulk_requests: Arc<Semaphore>,
    /// Readers take turns, so that many long reports leave the cores to shoppers and still all get on.
    pub(crate) ledger_turns: Semaphore,
    pub(crate) shards: Shards,
    pub(crate) committers: Committers,
    pub(crate) supervisor: ActorRef<()>,
    /// That of the actors and the chores.
    runtime: Handle,
    pub(crate) job_queued: Notify,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Deref for Node {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Node {
    /// Its actors and chores run on the runtime that calls this.
    pub async fn start(
        storage: Storage,
        config: kupon_cluster::Config,
        settings: Settings,
    ) -> Result<Self, StartError> {
        let Storage { live: store, archive, derived_folder } = storage;
        format::prepare(&store, &settings.clock, &config).await?;
        if let Some(half_life) = settings.half_life {
            catalog::store_half_life(&store, half_life).await?;
        }
        // Terms load before the node joins, so that it is given no shard that it cannot serve.
        let terms = Terms::load(store.clone(), &settings).await?;
        let cluster = Cluster::join(store.clone(), config).await?;
        let (supervisor, _) = Actor::spawn(None, Supervisor, cluster.clone()).await?;
        let node = Self(Arc::new(Parts {
            shards: Shards::new(cluster.shard_count(), &settings),
            committers: Committers::new(&settings),
            clock: settings.clock.clone(),
            traffic: Traffic::default(),
            runtime: Handle::current(),
            job_queued: Notify::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            catalog: Catalog::default(),
            deliveries: Searchable::default(),
            rules: ArcSwap::default(),
            bells: Bells::default(),
            bulk_requests: Arc::new(Semaphore::new(BULK_REQUESTS_MAX)),
            ledger_turns: Semaphore::new(LEDGER_STEPS_AT_ONCE),
            archive: Archive::new(archive),
            cluster,
            store,
            derived_folder,
            settings,
            terms,
            supervisor,
        }));
        node.cluster.run(Arc::new(node.clone()));
        housekeeping::start(&node);
        node.spawn(job::dispatch(node.clone()));
        node.spawn_bulk(archive::sweep_forever(node.clone()));
        node.spawn_bulk(statistics::digest_forever(node.clone()));
        node.spawn_bulk(ledger::index_forever(node.clone()));
        node.spawn_bulk(erasure::sweep_forever(node.clone()));
        catalog::start(&node);
        delivery::start(&node);
        trigger::start(&node);
        Feed::ALL.into_iter().for_each(|feed| node.spawn_bulk(feed::relay_forever(node.clone(), feed)));
        node.spawn_bulk(webhook::deliver_forever(node.clone()));
        node.wait_for_rankings(WARMING_PATIENCE).await;
        Ok(node)
    }

    /// Runs `task` until it ends or the node stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(self.stopping.clone().run_until_cancelled_owned(task), &self.runtime);
    }

    /// As `spawn`, for work that must not hold up shoppers.
    pub(crate) fn spawn_bulk(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(self.stopping.clone().run_until_cancelled_owned(task), self.bulk_runtime());
    }

    /// Runs blocking work that can wait; a node that stops lets it finish. `None` if it panics.
    pub(crate) async fn block_in_bulk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.tasks.spawn_blocking_on(work, self.bulk_runtime()).await.ok()
    }

    fn bulk_runtime(&self) -> &Handle {
        self.settings.bulk_runtime.as_ref().unwrap_or(&self.runtime)
    }

    /// For a step of bulk work that takes a lock which shoppers' requests need too.
    pub(crate) async fn at_full_priority<T: Send + 'static>(
        &self,
        step: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, outcome) = oneshot::channel();
        self.spawn(async move { _ = sender.send(step.await) });
        outcome.await.map_err(|_| Error::moved())?
    }

    /// The other way round, for a caller that must not hold up shoppers.
    pub(crate) async fn in_bulk<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, outcome) = oneshot::channel();
        self.spawn_bulk(async move { _ = sender.send(work.await) });
        outcome.await.map_err(|_| Error::TimedOut)?
    }

    /// As `in_bulk`, for a client's request. The work goes on if the client leaves, so only so many are let in.
    pub(crate) async fn take_in_bulk<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        if self.terms.is_behind() {
            self.terms.catch_up().await?;
        }
        let permit =
            self.bulk_requests.clone().try_acquire_owned().map_err(|_| Error::Overloaded("bulk requests".into()))?;
        self.in_bulk(async move { (work.await, permit).0 }).await
    }

    /// Whether the shard that `id` hashes to runs here.
    pub(crate) fn hosts(&self, id: &str) -> bool {
        self.shards.get(self.cluster.shard_of(id)).is_some()
    }

    /// The cause, once only a restart can mend this node.
    pub fn failure(&self) -> Option<String> {
        self.store.failure().or_else(|| self.archive.failure())
    }

    /// Gives this node's shards to the others while it still answers requests.
    pub async fn hand_over(&self) {
        if let Err(error) = self.cluster.hand_over(HAND_OVER_PATIENCE).await {
            tracing::warn!(%error, "cannot hand the shards over; they move once the lease runs out");
        }
    }

    pub async fn stop(&self) {
        self.halt().await;
        if let Err(error) = self.cluster.depart().await {
            tracing::warn!(%error, "cannot leave the cluster; the others will evict this node");
        }
    }

    /// Stops as a crash would, telling nobody.
    pub async fn halt(&self) {
        self.cluster.stop().await;
        self.stopping.cancel();
        self.shards.remove_all();
        _ = self.supervisor.stop_and_wait(None, None).await;
        self.tasks.close();
        self.tasks.wait().await;
    }
}
