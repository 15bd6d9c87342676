//! A node: builds the core's handles in the order of their needs, runs them, and stops them.
//!
//! Features register between `open` and `run`, so that no call, job or erasure can arrive before its handler.

use crate::import::{COUPON_TYPES, COUPONS, Imports};
use crate::ledger::{INDEX_READER, Ledger, LedgerIndex};
use crate::status::{SAMPLE_INTERVAL, Status};
use crate::{access::Keys, archive::Archive, bulk::BulkRequests, call::Calls, clock::Clock, format};
use crate::{commit::Committers, coupon_types::CouponTypes, dead_letter::DeadLetters, erasure::Erasures};
use crate::{error::StartError, event::EVENTS, grant::Grants, groups::Groups, job::Jobs, order::Orders};
use crate::{revocation::Revocations, settings::Settings, shard::Shards, supervisor::Supervisor, terms::Terms};
use crate::{verify::Verifier, wallets::Wallets};
use async_trait::async_trait;
use bytes::Bytes;
use kupon_cluster::{Cluster, Config, FencingToken, Host, ShardId, Tasks, follower::Followers};
use kupon_store::{Store, StoreError, log::Caps, trash};
use ractor::{Actor, ActorRef};
use std::{path::PathBuf, sync::Arc, time::Duration};

const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(20);
const RETENTION_INTERVAL: Duration = Duration::from_secs(2);

/// Where a node keeps things.
#[derive(Clone)]
pub struct Storage {
    pub live: Store,
    pub archive: Store,
    /// This node's own, for what it can build again from the store.
    pub derived_folder: PathBuf,
}

pub struct Node {
    pub store: Store,
    pub derived_folder: PathBuf,
    pub clock: Clock,
    pub log_caps: Caps,
    pub cluster: Cluster,
    pub tasks: Tasks,
    pub followers: Followers,
    pub bulk: BulkRequests,
    pub terms: Terms,
    pub keys: Keys,
    pub groups: Groups,
    pub coupon_types: CouponTypes,
    pub shards: Shards,
    pub wallets: Wallets,
    pub orders: Orders,
    pub grants: Grants,
    pub ledger: Ledger,
    pub archive: Archive,
    pub jobs: Jobs,
    pub imports: Imports,
    pub revocations: Revocations,
    pub dead_letters: DeadLetters,
    pub erasures: Erasures,
    pub verifier: Verifier,
    pub status: Status,
    calls: Calls,
    supervisor: ActorRef<()>,
}

impl Node {
    /// Joins the cluster, but owns no shard until `run`. Its actors and tasks use the runtime that calls this.
    pub async fn open(storage: Storage, config: Config, settings: &Settings) -> Result<Self, StartError> {
        format::check(&storage.live).await?;
        let (store, clock, tasks) = (storage.live, settings.clock.clone(), Tasks::new(settings.bulk_runtime.clone()));
        // Whatever has started must stop if the start fails, or is given up.
        let (started, followers) = (tasks.stop_on_drop(), Followers::new(&store));
        // Terms load before the node joins, so that it is given no shard that it cannot serve.
        let terms = Terms::load(&store, settings, &tasks, &followers).await;
        let cluster = Cluster::join(store.clone(), config, &tasks).await?;
        let (supervisor, _) = Actor::spawn(None, Supervisor, cluster.clone()).await?;
        let (calls, bulk) = (Calls::new(&cluster), BulkRequests::new(&tasks, &terms));
        let committers = Committers::new(&store, &terms, &calls, &supervisor, settings, &tasks);
        let shards = Shards::new(&store, &terms, &calls, &committers, &supervisor, settings, &tasks);
        let wallets = Wallets::new(&store, &terms, &calls, &shards);
        let archive = Archive::new(storage.archive, &store, &terms, &shards, &wallets, settings);
        let grants = Grants::new(&store, &clock, &terms, &shards, &wallets, &archive, &bulk);
        let (jobs, coupon_types) =
            (Jobs::new(&store, &clock, &cluster, &terms), CouponTypes::new(&store, &clock, &terms));
        let (imports, ledger) = (Imports::new(&store, &clock, &jobs, &tasks), Ledger::new(&store));
        imports.register(COUPON_TYPES, Arc::new(coupon_types.clone()));
        imports.register(COUPONS, Arc::new(grants.clone()));
        started.disarm();
        Ok(Self {
            keys: Keys::new(&store, &clock, &terms),
            groups: Groups::new(&store, &clock, &terms, &calls, &committers),
            orders: Orders::new(&store, &shards),
            revocations: Revocations::new(&terms, &jobs, &imports, &grants, &wallets),
            dead_letters: DeadLetters::new(&store),
            erasures: Erasures::new(&store, &clock, &jobs, &shards, &bulk),
            verifier: Verifier::new(&store, &terms, &wallets, &ledger, &bulk),
            status: Status::new(&store, &terms, &calls, &shards, &tasks),
            derived_folder: storage.derived_folder,
            log_caps: settings.log_caps,
            store,
            clock,
            cluster,
            tasks,
            followers,
            bulk,
            terms,
            coupon_types,
            shards,
            wallets,
            grants,
            ledger,
            archive,
            jobs,
            imports,
            calls,
            supervisor,
        })
    }

    /// Takes shards, and starts the core's background work.
    pub async fn run(&self) -> Result<(), StartError> {
        let Self { tasks, cluster, followers, .. } = self;
        followers.cap(*EVENTS, self.log_caps);
        followers.follow_shared(&tasks.bulk(), cluster, INDEX_READER, LedgerIndex(self.store.clone())).await?;
        cluster.run(Arc::new(ShardHost { shards: self.shards.clone(), calls: self.calls.clone() }));
        self.orders.expire_holds(tasks, &self.clock);
        self.jobs.dispatch(tasks);
        self.archive.sweep(tasks);
        self.erasures.sweep(tasks, cluster, &self.wallets, &self.archive);
        let state = (self.store.clone(), self.clock.clone(), cluster.clone(), followers.clone());
        tasks.every("lag", SAMPLE_INTERVAL, state.clone(), |(_, clock, cluster, followers)| async move {
            Ok(followers.measure(cluster.is_coordinator(), clock.now().millis()).await.map(|()| false)?)
        });
        self.retain("retention", state, |(store, clock, _, followers)| async move {
            let now = clock.now().millis();
            let (emptied, trimmed) = (trash::empty(&store, now).await, followers.trim(now).await);
            Ok(emptied? | trimmed?)
        });
        Ok(())
    }

    /// Has the coordinator run `delete` at intervals. It deletes some of what is past its time, and says whether more is.
    pub fn retain<S, F>(&self, name: &'static str, state: S, delete: fn(S) -> F)
    where
        S: Clone + Send + 'static,
        F: Future<Output = Result<bool, StoreError>> + Send + 'static,
    {
        self.tasks.every(
            name,
            RETENTION_INTERVAL,
            (self.cluster.clone(), state, delete),
            |(cluster, state, delete)| async move { Ok(cluster.is_coordinator() && delete(state).await?) },
        );
    }

    /// The code and the cause, once a restart is the best cure for this node.
    pub fn failure(&self) -> Option<(&'static str, String)> {
        let store = self.store.failure().or_else(|| self.archive.batches.store.failure());
        store.map(|cause| ("store_failed", cause)).or_else(|| Some(("task_failed", self.tasks.failure()?)))
    }

    /// Gives this node's shards to the others while it still answers requests.
    pub async fn hand_over(&self) {
        if let Err(error) = self.cluster.hand_over(HAND_OVER_TIMEOUT).await {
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
        self.shards.remove_all();
        _ = futures::join!(self.tasks.stop(), self.supervisor.stop_and_wait(None, None));
        // Handlers hold the handles that hold them, and would keep the store open.
        self.calls.clear();
        self.jobs.clear();
        self.imports.clear();
        self.erasures.clear();
    }
}

/// What the cluster runs in this node's shards.
struct ShardHost {
    shards: Shards,
    calls: Calls,
}

#[async_trait]
impl Host for ShardHost {
    async fn start(&self, token: FencingToken) {
        self.shards.start(token).await;
    }

    fn is_running(&self, shard: ShardId) -> bool {
        self.shards.get(shard).is_some_and(|shard| shard.is_running())
    }

    fn abandon(&self, shard: ShardId) {
        self.shards.remove(shard).inspect(|shard| shard.stop());
    }

    async fn drain(&self, shard: ShardId) -> Bytes {
        match self.shards.remove(shard) {
            Some(shard) => shard.drain().await,
            None => Bytes::new(),
        }
    }

    fn warm(&self, shard: ShardId, hint: Bytes) {
        self.shards.warm(shard, hint);
    }

    async fn answer(&self, request: Bytes) -> Bytes {
        self.calls.answer(&request).await
    }
}
