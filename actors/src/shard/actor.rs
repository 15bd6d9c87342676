//! The shard actor. It orders commands by user and keeps the cache; it never awaits the store.
//!
//! Commands run beside it and report back. A reply goes out only after the cache has the result, so a
//! user's next basket shows what was acknowledged.

use super::command::{Addressed, Class, Command, Envelope, Settle};
use super::context::{Context, Environment};
use super::{cache::Cache, user_queues::UserQueues};
use crate::error::Error;
use futures::FutureExt;
use kupon_cluster::FencingToken;
use kupon_domain::{Id, Timestamp};
use kupon_store::TIMEOUT;
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use std::{collections::VecDeque, panic::AssertUnwindSafe, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

/// So that one user cannot take all of the node's permits.
const WAITING_PER_USER_MAX: usize = 256;
const SETTLED_PER_TICK_MAX: usize = 256;

pub(super) struct ShardActor;

/// A command in its users' queues.
pub(super) struct Work {
    pub ticket: Ticket,
    pub envelope: Box<dyn Envelope>,
}

pub(super) struct Ticket {
    users: Vec<Id>,
    class: Class,
    deadline: Instant,
    _permit: Option<OwnedSemaphorePermit>,
}

pub(super) struct Finished {
    ticket: Ticket,
    context: Context,
    reply: Box<dyn FnOnce() + Send>,
}

pub(super) enum ShardMessage {
    Submit(Work),
    Finished(Box<Finished>),
    Tick,
    /// Refuse what has not started, and stop once the rest has finished.
    Drain,
    /// A command broke an invariant, so nothing in memory can be trusted.
    Broken,
}

/// What the actor shares with the shard's handle.
pub(super) struct Memory {
    pub cache: Mutex<Cache>,
    /// No hold that is not being expired runs out before this.
    pub next_hold: Mutex<Option<Timestamp>>,
}

pub(super) struct State {
    environment: Arc<Environment>,
    token: FencingToken,
    myself: ActorRef<ShardMessage>,
    memory: Arc<Memory>,
    queues: UserQueues<Work>,
    is_draining: bool,
}

impl Work {
    pub fn new<C: Command>(addressed: Addressed<C>, deadline: Instant, permit: Option<OwnedSemaphorePermit>) -> Self {
        let ticket =
            Ticket { users: addressed.command.users(), class: addressed.command.class(), deadline, _permit: permit };
        Self { ticket, envelope: Box::new(addressed) }
    }
}

impl Memory {
    pub fn expect_hold(&self, deadline: Timestamp) {
        let next = &mut *self.next_hold.lock();
        *next = Some(next.map_or(deadline, |next| next.min(deadline)));
    }
}

impl Actor for ShardActor {
    type Msg = ShardMessage;
    type State = State;
    type Arguments = (Arc<Environment>, FencingToken, Arc<Memory>);

    async fn pre_start(
        &self,
        myself: ActorRef<ShardMessage>,
        (environment, token, memory): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State { environment, token, myself, memory, queues: UserQueues::new(), is_draining: false })
    }

    async fn handle(
        &self,
        myself: ActorRef<ShardMessage>,
        message: ShardMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ShardMessage::Submit(work) => state.submit(work),
            ShardMessage::Finished(finished) => state.finish(*finished),
            ShardMessage::Tick => {
                state.evict();
                state.settle_idle_users();
            }
            ShardMessage::Drain => state.is_draining = true,
            ShardMessage::Broken => return Err(format!("shard {} broke an invariant", state.token.shard.0).into()),
        }
        if state.is_draining && state.queues.is_empty() {
            myself.stop(None);
        }
        Ok(())
    }
}

impl State {
    fn submit(&mut self, work: Work) {
        if work.ticket.users.iter().any(|user| self.queues.length(user) >= WAITING_PER_USER_MAX) {
            work.envelope.refuse(Error::Overloaded("requests of one user".into()));
        } else {
            let ready = self.queues.enter(&work.ticket.users.clone(), work);
            self.start(ready.into_iter().collect());
        }
    }

    fn start(&mut self, mut ready: VecDeque<Work>) {
        while let Some(work) = ready.pop_front() {
            if self.is_draining || work.ticket.deadline <= Instant::now() {
                ready.extend(self.queues.leave(&work.ticket.users));
                work.envelope.refuse(if self.is_draining { Error::moved() } else { Error::TimedOut });
            } else {
                self.spawn(work);
            }
        }
    }

    fn spawn(&self, Work { ticket, envelope }: Work) {
        let mut cache = self.memory.cache.lock();
        let mut context = Context {
            environment: self.environment.clone(),
            token: self.token,
            deadline: ticket.deadline,
            cached: match &ticket.users[..] {
                [user] if ticket.class.is_shoppers() => cache.get(user, self.environment.clock.now()),
                _ => None,
            },
            learned: Vec::new(),
            unsettled: ticket.users.iter().filter(|user| cache.unsettled.contains(*user)).cloned().collect(),
            next_hold: None,
        };
        drop(cache);
        let tasks = if ticket.class == Class::Bulk { &self.environment.bulk_tasks } else { &self.environment.tasks };
        let myself = self.myself.clone();
        tasks.spawn(async move {
            let reply = AssertUnwindSafe(envelope.run(&mut context)).catch_unwind().await;
            let finished = |reply| ShardMessage::Finished(Box::new(Finished { ticket, context, reply }));
            _ = myself.send_message(reply.map_or(ShardMessage::Broken, finished));
        });
    }

    fn finish(&mut self, Finished { ticket, context, reply }: Finished) {
        {
            let (mut cache, now) = (self.memory.cache.lock(), self.environment.clock.now());
            for (user, wallet) in context.learned {
                if ticket.class.is_shoppers() {
                    cache.insert(user, wallet, now)
                } else {
                    _ = cache.replace(&user, &wallet)
                }
            }
            ticket.users.iter().for_each(|user| _ = cache.unsettled.remove(user));
            cache.unsettled.extend(context.unsettled);
        }
        context.next_hold.inspect(|deadline| self.memory.expect_hold(*deadline));
        let ready = self.queues.leave(&ticket.users);
        reply();
        self.start(ready.into());
        self.evict();
    }

    fn evict(&self) {
        let Environment { cluster, settings, clock, shard_count, .. } = &*self.environment;
        // With the store down, an idle wallet is the only one that its user can get.
        let idle_max = if cluster.has_lease() { settings.cache_idle_max } else { Duration::MAX };
        let bytes_max = settings.cache_bytes_max / shard_count.load(Relaxed).max(1);
        self.memory.cache.lock().evict(bytes_max, idle_max, clock.now());
    }

    fn settle_idle_users(&mut self) {
        let is_idle = |user: &&Id| self.queues.length(user) == 0;
        let users: Vec<_> =
            self.memory.cache.lock().unsettled.iter().filter(is_idle).take(SETTLED_PER_TICK_MAX).cloned().collect();
        if !users.is_empty() {
            let addressed =
                Addressed { command: Arc::new(Settle(users)), handles: Arc::default(), reply: oneshot::channel().0 };
            self.submit(Work::new(addressed, Instant::now() + TIMEOUT, None));
        }
    }
}
