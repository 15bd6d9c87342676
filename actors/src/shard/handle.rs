//! What callers hold instead of a shard's mailbox.

use super::actor::{Memory, ShardActor, ShardMessage, Work};
use super::command::{Addressed, Command, Load};
use super::context::Environment;
use crate::{Error, traffic::Meter};
use bytes::Bytes;
use kupon_cluster::{FencingToken, ShardId};
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use kupon_store::TIMEOUT;
use parking_lot::Mutex;
use ractor::{Actor, ActorCell, ActorRef, ActorStatus, SpawnErr};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, timeout_at};

const WARM_USERS_MAX: usize = 50_000;
const WARM_USERS_PER_READ: usize = 256;
/// A command ends by its own deadline; this lets its error, which names the cause, arrive first.
const REPLY_GRACE: Duration = Duration::from_millis(30);
/// Work that takes longer is cut off by the next epoch, and its caller tries the new owner.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// One activation of a shard on this node.
pub(crate) struct Shard {
    pub token: FencingToken,
    pub requests: Meter,
    actor: ActorRef<ShardMessage>,
    memory: Arc<Memory>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShardReport {
    pub shard: ShardId,
    pub requests_per_second: f64,
    pub wallets: usize,
    pub cache_bytes: usize,
}

impl Shard {
    pub(super) async fn start(
        environment: &Arc<Environment>,
        supervisor: ActorCell,
        token: FencingToken,
    ) -> Result<Arc<Self>, SpawnErr> {
        let memory = Arc::new(Memory { cache: Mutex::default(), next_hold: Mutex::new(Some(Timestamp::MIN)) });
        let (actor, _) =
            Actor::spawn_linked(None, ShardActor, (environment.clone(), token, memory.clone()), supervisor).await?;
        Ok(Arc::new(Self { token, requests: Meter::default(), actor, memory }))
    }

    pub fn is_running(&self) -> bool {
        self.actor.get_status() <= ActorStatus::Running
    }

    /// The wallet, and whether it has an unknown commit.
    pub(super) fn read_cache(&self, user: &Id, now: Timestamp) -> Option<(Arc<Wallet>, bool)> {
        let mut cache = self.memory.cache.lock();
        let wallet = cache.get(user, now)?;
        self.requests.mark();
        Some((wallet, cache.unsettled.contains(user)))
    }

    /// The command runs to its end even if the caller goes away. Callers without a permit bound themselves.
    pub async fn submit<C: Command>(
        &self,
        command: Arc<C>,
        handles: Arc<C::Handles>,
        deadline: Instant,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<C::Reply, Error> {
        let (reply, outcome) = oneshot::channel();
        self.send(ShardMessage::Submit(Work::new(Addressed { command, handles, reply }, deadline, permit)));
        timeout_at(deadline + REPLY_GRACE, outcome).await.map_err(|_| Error::TimedOut)?.map_err(|_| Error::moved())?
    }

    /// A stopped actor drops the message, and with it any reply channel.
    pub(super) fn send(&self, message: ShardMessage) {
        _ = self.actor.send_message(message);
    }

    /// No hold runs out before this, apart from those that `take_next_hold` has handed out.
    pub fn next_hold(&self) -> Option<Timestamp> {
        *self.memory.next_hold.lock()
    }

    pub fn take_next_hold(&self) -> Option<Timestamp> {
        self.memory.next_hold.lock().take()
    }

    pub fn expect_hold(&self, deadline: Timestamp) {
        self.memory.expect_hold(deadline);
    }

    pub fn stop(&self) {
        self.actor.stop(None);
    }

    /// Returns the hint for `warm`.
    pub async fn drain(&self) -> Bytes {
        self.send(ShardMessage::Drain);
        _ = self.actor.wait(Some(DRAIN_TIMEOUT)).await;
        self.stop();
        let users = self.memory.cache.lock().most_recent(WARM_USERS_MAX);
        postcard::to_stdvec(&(self.requests.per_second(), users)).unwrap_or_default().into()
    }

    pub async fn warm(&self, hint: &[u8]) {
        let Ok((requests_per_second, users)) = postcard::from_bytes::<(f64, Vec<Id>)>(hint) else {
            return;
        };
        self.requests.inherit(requests_per_second);
        for users in users.chunks(WARM_USERS_PER_READ) {
            if self
                .submit(Arc::new(Load(users.to_vec())), Arc::default(), Instant::now() + TIMEOUT, None)
                .await
                .is_err()
            {
                return;
            }
        }
    }

    pub fn report(&self) -> ShardReport {
        let (cache, requests_per_second) = (self.memory.cache.lock(), self.requests.per_second());
        ShardReport { shard: self.token.shard, requests_per_second, wallets: cache.len(), cache_bytes: cache.bytes() }
    }
}
