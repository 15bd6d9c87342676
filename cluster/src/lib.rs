//! Membership, leases, shard placement, hand-off, calls between nodes, and background work. It knows nothing of coupons.
//!
//! All that nodes agree on is in the store, and there is no leader: any node evicts a silent member
//! or mends the plan, and transactions settle their races. A lease decides only whether cached reads
//! are fresh. Writes are safe because each one reads its shard's epoch.

mod admin;
pub mod follower;
mod lease;
mod membership;
mod ownership;
mod peer;
mod placement;
pub mod queue;
mod records;
mod tasks;
mod view;

pub use admin::{AdminError, Move};
pub use peer::CallError;
pub use records::{Epoch, FencingToken, Member, ShardId, is_about_nodes};
pub use tasks::{Failure, Tasks};
pub use view::{NodeState, View, running_members};

use async_trait::async_trait;
use bytes::Bytes;
use kupon_store::{Store, StoreError};
use lease::Lease;
use parking_lot::Mutex;
use peer::{Message, Peers};
use std::{sync::Arc, sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed, time::Duration};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};

pub const SHARDS_MAX: u16 = 1_024;
const SHARDS_DEFAULT: u16 = 64;
/// How long a caller that was routed wrongly waits for a newer view.
const NEWS_WAIT: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub struct Config {
    pub name: String,
    pub zone: Option<String>,
    /// Fixed by the first node ever to start. A later node that names another count is refused.
    pub shards: Option<u16>,
    pub lease_duration: Duration,
    /// `None` when this process has the store to itself, so any other member is known to be dead.
    pub peering: Option<Peering>,
}

#[derive(Debug)]
pub struct Peering {
    pub listener: TcpListener,
    /// The `host:port` at which other nodes reach the listener.
    pub address: String,
}

impl Config {
    pub fn alone(name: &str) -> Self {
        Self { name: name.into(), zone: None, shards: None, lease_duration: Duration::from_secs(3), peering: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("a live node is already named {0:?}; give this one another name")]
    NameInUse(String),
    #[error("the store has {stored} shards, which cannot change, and {asked} were asked for")]
    ShardCount { stored: usize, asked: u16 },
    #[error("cannot set up TLS between nodes: {0}")]
    Tls(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What runs in the shards.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    async fn start(&self, token: FencingToken);
    /// False once the shard has failed; it is then started again under a new epoch.
    fn is_running(&self, shard: ShardId) -> bool;
    /// Stops at once: the shard may already have another owner.
    fn abandon(&self, shard: ShardId);
    /// Finishes the work under way, stops, and returns what the next owner should warm up.
    async fn drain(&self, shard: ShardId) -> Bytes;
    fn warm(&self, shard: ShardId, hint: Bytes);
    async fn answer(&self, request: Bytes) -> Bytes;
}

#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    store: Store,
    name: String,
    shard_count: u16,
    /// Replaced when this node is evicted and joins again.
    me: Mutex<Member>,
    lease: Lease,
    view: watch::Sender<Arc<View>>,
    look_now: Notify,
    peers: Option<Peers>,
    listener: Mutex<Option<TcpListener>>,
    /// By shard, the epoch under which it runs here, or 0.
    hosted: Vec<AtomicU64>,
    tasks: Tasks,
}

impl Cluster {
    /// Registers this node. It owns nothing until `run`.
    pub async fn join(store: Store, config: Config, tasks: &Tasks) -> Result<Self, JoinError> {
        let (listener, address) = config.peering.map(|peering| (peering.listener, peering.address)).unzip();
        let shard_count = membership::settle_shard_count(&store, config.shards).await?;
        let peers = if listener.is_some() { Some(Peers::new(&store).await?) } else { None };
        let me = Member { name: config.name, incarnation: rand::random(), zone: config.zone, address, leaving: false };
        let lease = Lease::new(config.lease_duration);
        membership::register(&store, &me, &lease).await?;
        let view = View::read(&store, Duration::from_secs(10)).await?;
        Ok(Self(Arc::new(Inner {
            store,
            name: me.name.clone(),
            shard_count,
            me: Mutex::new(me),
            lease,
            view: watch::Sender::new(Arc::new(view)),
            look_now: Notify::new(),
            peers,
            listener: Mutex::new(listener),
            hosted: (0..shard_count).map(|_| AtomicU64::new(0)).collect(),
            tasks: tasks.child(),
        })))
    }

    pub fn run(&self, host: Arc<dyn Host>) {
        let tasks = &self.0.tasks;
        tasks.supervise("heartbeat", self.clone(), membership::heartbeat);
        tasks.supervise("placement", (self.clone(), host.clone()), |(it, host)| ownership::reconcile(it, host));
        if let Some(listener) = self.0.listener.lock().take() {
            let port = (self.clone(), Arc::new(listener), host);
            tasks.supervise("peer-port", port, |(cluster, listener, host)| peer::serve(cluster, listener, host));
        }
    }

    /// Stops heartbeats, reconciling and the peer port, without telling anyone.
    pub async fn stop(&self) {
        self.0.tasks.stop().await;
        self.0.lease.give_up();
        self.0.hosted.iter().for_each(|epoch| epoch.store(0, Relaxed));
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn shard_count(&self) -> u16 {
        self.0.shard_count
    }

    /// The hash is part of the stored format.
    pub fn shard_of(&self, key: &str) -> ShardId {
        ShardId::of(key, self.0.shard_count)
    }

    pub fn view(&self) -> Arc<View> {
        self.0.view.borrow().clone()
    }

    /// While true, no other node can have taken a shard from this one. Ask before reading a cache.
    pub fn has_lease(&self) -> bool {
        self.0.lease.is_held()
    }

    /// The shard's activation, if it runs on this node.
    pub fn fencing_token(&self, shard: ShardId) -> Option<FencingToken> {
        let epoch = self.0.hosted.get(shard.index())?.load(Relaxed);
        (epoch > 0).then_some(FencingToken { shard, epoch: Epoch(epoch) })
    }

    pub fn hosts(&self, shard: ShardId) -> bool {
        self.fencing_token(shard).is_some()
    }

    /// The shards that run on this node.
    pub fn hosted(&self) -> impl Iterator<Item = FencingToken> {
        (0..self.0.shard_count).filter_map(|shard| self.fencing_token(ShardId(shard)))
    }

    /// The owner of the first shard does the work that one node does for all.
    pub fn is_coordinator(&self) -> bool {
        self.hosts(ShardId(0))
    }

    fn set_hosted(&self, shard: ShardId, epoch: Option<Epoch>) {
        self.0.hosted[shard.index()].store(epoch.map_or(0, |epoch| epoch.0), Relaxed);
    }

    /// The other node that owns `shard`, as far as this one knows.
    pub fn remote_owner(&self, shard: ShardId) -> Option<Member> {
        self.0.view.borrow().owner(shard).filter(|owner| owner.name != self.0.name).cloned()
    }

    /// Has the view read again, and waits briefly for it.
    pub async fn wait_for_news(&self) {
        let mut view = self.0.view.subscribe();
        self.0.look_now.notify_one();
        _ = tokio::time::timeout(NEWS_WAIT, view.changed()).await;
    }

    /// Hands `request` to the other node's `Host::answer`. The caller sets the deadline.
    pub async fn call(&self, to: &Member, request: Bytes) -> Result<Bytes, CallError> {
        self.send(to, &Message::Host(request)).await
    }

    async fn send(&self, to: &Member, message: &Message) -> Result<Bytes, CallError> {
        match (&self.0.peers, &to.address) {
            (Some(peers), Some(address)) => peers.send(address, message).await,
            _ => Err(CallError("the node has no peer address".into())),
        }
    }

    fn me(&self) -> Member {
        self.0.me.lock().clone()
    }
}
