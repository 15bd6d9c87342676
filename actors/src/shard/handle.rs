//! What callers hold instead of a shard's mailbox.

use super::Task;
use super::actor::{Message, ShardActor, Work};
use super::cache::Cache;
use crate::call::Reply;
use crate::node::PATIENCE;
use crate::status::Meter;
use crate::{Error, Node, ShardReport};
use bytes::Bytes;
use kupon_cluster::Tenure;
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use parking_lot::Mutex;
use ractor::{Actor, ActorRef, ActorStatus, SpawnErr};
use std::{sync::Arc, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, timeout_at};

const WARM_USERS_MAX: usize = 50_000;
const WARM_USERS_A_READ: usize = 256;
/// A task ends by its own deadline; this lets its error, which names the cause, arrive first.
const REPLY_GRACE: Duration = Duration::from_millis(30);
/// Work that takes longer is cut off by the next epoch, and its caller tries the new owner.
const DRAIN_PATIENCE: Duration = Duration::from_millis(500);

/// One activation of a shard on this node.
pub(crate) struct Shard {
    pub tenure: Tenure,
    pub requests: Meter,
    actor: ActorRef<Message>,
    cache: Arc<Mutex<Cache>>,
}

impl Shard {
    pub(super) async fn start(node: &Node, tenure: Tenure) -> Result<Arc<Self>, SpawnErr> {
        let cache = Arc::<Mutex<Cache>>::default();
        let arguments = (node.clone(), tenure, cache.clone());
        let (actor, _) = Actor::spawn_linked(None, ShardActor, arguments, node.supervisor.get_cell()).await?;
        Ok(Arc::new(Self { tenure, requests: Meter::default(), actor, cache }))
    }

    pub fn is_running(&self) -> bool {
        self.actor.get_status() <= ActorStatus::Running
    }

    /// The wallet, and whether a commit to it is in doubt.
    pub(super) fn read_cache(&self, user: &Id, now: Timestamp) -> Option<(Arc<Wallet>, bool)> {
        let mut cache = self.cache.lock();
        let wallet = cache.get(user, now)?;
        self.requests.mark();
        Some((wallet, cache.doubtful.contains(user)))
    }

    /// The task runs to its end even if the caller goes away. Callers without a permit bound themselves.
    pub async fn submit(
        &self,
        task: Task,
        deadline: Instant,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<Reply, Error> {
        let (reply, outcome) = oneshot::channel();
        self.send(Message::Submit(Work { users: task.users(), task, deadline, reply, permit }));
        timeout_at(deadline + REPLY_GRACE, outcome).await.map_err(|_| Error::TimedOut)?.map_err(|_| Error::moved())?
    }

    /// A stopped actor drops the message, and with it any reply channel.
    pub(super) fn send(&self, message: Message) {
        _ = self.actor.send_message(message);
    }

    pub(super) fn tick(&self) {
        self.send(Message::Tick);
    }

    pub fn stop(&self) {
        self.actor.stop(None);
    }

    /// Returns the hint for `warm`.
    pub async fn drain(&self) -> Bytes {
        self.send(Message::Drain);
        _ = self.actor.wait(Some(DRAIN_PATIENCE)).await;
        self.stop();
        let users = self.cache.lock().most_recent(WARM_USERS_MAX);
        postcard::to_stdvec(&(self.requests.per_second(), users)).unwrap_or_default().into()
    }

    pub async fn warm(&self, hint: &[u8]) {
        let Ok((requests_per_second, users)) = postcard::from_bytes::<(f64, Vec<Id>)>(hint) else {
            return;
        };
        self.requests.inherit(requests_per_second);
        for users in users.chunks(WARM_USERS_A_READ) {
            if self.submit(Task::Warm(users.to_vec()), Instant::now() + PATIENCE, None).await.is_err() {
                return;
            }
        }
    }

    pub fn report(&self) -> ShardReport {
        let (cache, requests_per_second) = (self.cache.lock(), self.requests.per_second());
        ShardReport { shard: self.tenure.shard, requests_per_second, wallets: cache.len(), cache_bytes: cache.bytes() }
    }
}
