//! The group actor. It keeps one transaction in flight, and all that queued meanwhile share the next.
//!
//! Changes that touch no group go to an actor of the same kind, one a shard. Safety does not depend
//! on there being only one actor for a group: that only saves conflicts.

use super::{Change, Verdict, batch::BatchWriter};
use crate::call::{Calls, Method};
use crate::terms::{GroupCell, GroupLocks, Terms, choose_leader};
use crate::{Error, Settings};
use foldhash::HashMap;
use kupon_cluster::{ShardId, Tasks};
use kupon_domain::Id;
use kupon_store::{Store, StoreError};
use parking_lot::Mutex;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, ActorRuntime};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::DropGuard;

const BATCH_MEMBERS_MAX: usize = 240;
const BATCH_BYTES_MAX: usize = 1 << 20;
/// Leaves time to commit here when the group's own node does not answer.
const REMOTE_TIMEOUT: Duration = Duration::from_millis(900);
/// An actor that got nothing for this long is stopped. It is longer than any deadline.
const IDLE_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Seat {
    Group(Id),
    Shard(ShardId),
}

#[derive(Clone)]
pub(crate) struct Committers {
    local: Arc<LocalCommitters>,
    remote: Method<(Id, Arc<Change>), Verdict>,
}

struct LocalCommitters {
    seated: Mutex<HashMap<Seat, Seated>>,
    admission: Arc<Semaphore>,
    writer: Arc<BatchWriter>,
    supervisor: ActorCell,
}

struct Seated {
    actor: ActorRef<Message>,
    was_used: bool,
}

struct Member {
    change: Arc<Change>,
    deadline: Instant,
    reply: oneshot::Sender<Verdict>,
    _permit: OwnedSemaphorePermit,
}

enum Message {
    Join(Member),
    Commit,
}

impl Committers {
    pub fn new(
        store: &Store,
        terms: &Terms,
        calls: &Calls,
        supervisor: &ActorRef<()>,
        settings: &Settings,
        tasks: &Tasks,
    ) -> Self {
        let (store, clock, terms, is_fenced) =
            (store.clone(), settings.clock.clone(), terms.clone(), settings.is_fenced());
        let local = Arc::new(LocalCommitters {
            seated: Mutex::default(),
            // Above the shards' own limits, since other nodes send changes here too.
            admission: Arc::new(Semaphore::new(3 * settings.requests_waiting_max)),
            writer: Arc::new(BatchWriter { store, clock, terms, locks: GroupLocks::default(), is_fenced }),
            supervisor: supervisor.get_cell(),
        });
        tasks.every("committers", IDLE_MAX, local.clone(), |local| async move {
            local.stop_idle();
            Ok(false)
        });
        let callee = local.clone();
        let remote = calls.register("commit", move |(group, change), deadline| {
            let local = callee.clone();
            async move { local.join_batch(Seat::Group(group), change, deadline).await }
        });
        Self { local, remote }
    }

    /// Keeps this node's batches off `group` until the guard is dropped.
    pub async fn lock(&self, group: &Arc<GroupCell>) -> DropGuard {
        self.local.writer.locks.lock(std::slice::from_ref(group)).await
    }

    /// Hands `change` to the actor of the group that leads its own, on that group's node unless `stay_local`.
    pub async fn commit(&self, change: Change, stay_local: bool, deadline: Instant) -> Result<Verdict, Error> {
        let groups: Vec<_> = change.draws.iter().map(|draw| self.local.writer.terms.group(&draw.group)).collect();
        groups.iter().for_each(|group| group.draws.mark());
        let change = Arc::new(change);
        let stock = || change.take.as_ref().map(|take| take.seat.clone());
        let Some(leader) = choose_leader(&groups, std::time::Instant::now()).or_else(stock) else {
            return self.local.join_batch(Seat::Shard(change.token.shard), change, deadline).await;
        };
        let cluster = &self.remote.cluster;
        let Some(home) = cluster.remote_owner(cluster.shard_of(&leader)).filter(|_| !stay_local) else {
            return self.local.join_batch(Seat::Group(leader), change, deadline).await;
        };
        match Box::pin(self.remote.call(&home, (leader, change), deadline.min(Instant::now() + REMOTE_TIMEOUT))).await {
            // The group's node may be the only one that cannot reach the store.
            Ok(Verdict::Failed(StoreError::Unavailable(_))) => Ok(Verdict::Unknown),
            Ok(verdict) => Ok(verdict),
            Err(refusal @ Error::Overloaded(_)) => Err(refusal),
            _ => Ok(Verdict::Unknown),
        }
    }
}

impl LocalCommitters {
    fn stop_idle(&self) {
        self.seated.lock().retain(|_, seated| {
            if !seated.was_used {
                seated.actor.stop(None);
            }
            std::mem::take(&mut seated.was_used)
        });
    }

    async fn join_batch(&self, seat: Seat, change: Arc<Change>, deadline: Instant) -> Result<Verdict, Error> {
        let admission = self.admission.clone().try_acquire_owned();
        let permit = admission.map_err(|_| Error::Overloaded("commits".into()))?;
        let (reply, verdict) = oneshot::channel();
        self.send_to_committer(seat, Member { change, deadline, reply, _permit: permit })?;
        Ok(timeout_at(deadline, verdict).await.ok().and_then(Result::ok).unwrap_or(Verdict::Unknown))
    }

    fn send_to_committer(&self, seat: Seat, member: Member) -> Result<(), Error> {
        let mut seated = self.seated.lock();
        let running = seated.get(&seat).filter(|seated| seated.actor.get_status() <= ractor::ActorStatus::Running);
        let actor = match running {
            Some(seated) => seated.actor.clone(),
            None => {
                let spawned =
                    ActorRuntime::spawn_linked_instant(None, Committer, self.writer.clone(), self.supervisor.clone());
                spawned.map_err(|_| Error::moved())?.0
            }
        };
        actor.send_message(Message::Join(member)).map_err(|_| Error::moved())?;
        seated.insert(seat, Seated { actor, was_used: true });
        Ok(())
    }
}

struct Committer;

struct State {
    writer: Arc<BatchWriter>,
    queue: VecDeque<Member>,
}

impl Actor for Committer {
    type Msg = Message;
    type State = State;
    type Arguments = Arc<BatchWriter>;

    async fn pre_start(&self, _: ActorRef<Message>, writer: Arc<BatchWriter>) -> Result<State, ActorProcessingErr> {
        Ok(State { writer, queue: VecDeque::new() })
    }

    /// One `Commit` is in the mailbox whenever the queue is not empty, behind all who have arrived.
    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let needs_commit = match message {
            Message::Join(member) => {
                state.queue.push_back(member);
                state.queue.len() == 1
            }
            Message::Commit => {
                state.commit_next_batch().await;
                !state.queue.is_empty()
            }
        };
        if needs_commit {
            myself.send_message(Message::Commit)?;
        }
        Ok(())
    }
}

impl State {
    async fn commit_next_batch(&mut self) {
        let (mut batch, mut bytes, now) = (Vec::new(), 0, Instant::now());
        while let Some(member) = self.queue.pop_front_if(|next| {
            batch.is_empty() || (batch.len() < BATCH_MEMBERS_MAX && bytes + next.change.bytes() <= BATCH_BYTES_MAX)
        }) {
            if member.deadline > now {
                bytes += member.change.bytes();
                batch.push(member);
            }
        }
        if batch.is_empty() {
            return;
        }
        let changes: Vec<_> = batch.iter().map(|member| member.change.clone()).collect();
        for (member, verdict) in batch.into_iter().zip(self.writer.commit_batch(&changes).await) {
            _ = member.reply.send(verdict);
        }
    }
}
