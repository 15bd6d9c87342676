//! The shard actor. It orders work by user and keeps the cache; it never awaits the store.
//!
//! Tasks run beside it and report back. A reply goes out only after the cache has the result, so a
//! user's next basket shows what was acknowledged.

use super::cache::Cache;
use super::lanes::Lanes;
use super::{Task, Turn};
use crate::call::Reply;
use crate::node::PATIENCE;
use crate::{Error, Node};
use futures::FutureExt;
use kupon_cluster::Tenure;
use kupon_domain::{Id, Timestamp};
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use std::{collections::VecDeque, panic::AssertUnwindSafe, sync::Arc};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

/// So that one user cannot take all of the node's permits.
const WAITING_A_USER_MAX: usize = 256;
const SETTLED_A_TICK_MAX: usize = 256;

pub(super) struct ShardActor;

pub(super) struct Work {
    pub task: Task,
    pub users: Vec<Id>,
    pub deadline: Instant,
    pub reply: oneshot::Sender<Result<Reply, Error>>,
    #[expect(dead_code, reason = "held until the work is dropped")]
    pub permit: Option<OwnedSemaphorePermit>,
}

pub(super) enum Message {
    Submit(Work),
    Finished(Box<(Work, Turn, Result<Reply, Error>)>),
    /// A sweep of holds has ended; this is when the next is due.
    Swept(Option<Timestamp>),
    Tick,
    /// Refuse what has not started, and stop once the rest has finished.
    Drain,
    /// A task broke an invariant, so nothing in memory can be trusted.
    Broken,
}

pub(super) struct State {
    node: Node,
    tenure: Tenure,
    myself: ActorRef<Message>,
    cache: Arc<Mutex<Cache>>,
    lanes: Lanes<Work>,
    /// No hold that is not being swept runs out before this.
    next_hold: Option<Timestamp>,
    is_sweeping: bool,
    is_draining: bool,
}

impl Actor for ShardActor {
    type Msg = Message;
    type State = State;
    type Arguments = (Node, Tenure, Arc<Mutex<Cache>>);

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (node, tenure, cache): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let (lanes, next_hold) = (Lanes::new(), Some(Timestamp::MIN));
        Ok(State { node, tenure, myself, cache, lanes, next_hold, is_sweeping: false, is_draining: false })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Submit(work) => state.submit(work),
            Message::Finished(finished) => state.finish(*finished),
            Message::Swept(next) => {
                state.is_sweeping = false;
                state.expect_hold(next);
            }
            Message::Tick => state.tick(),
            Message::Drain => state.is_draining = true,
            Message::Broken => return Err(format!("shard {} broke an invariant", state.tenure.shard.0).into()),
        }
        if state.is_draining && state.lanes.is_empty() {
            myself.stop(None);
        }
        Ok(())
    }
}

impl State {
    fn submit(&mut self, work: Work) {
        if work.users.iter().any(|user| self.lanes.length(user) >= WAITING_A_USER_MAX) {
            _ = work.reply.send(Err(Error::Overloaded("requests of one user".into())));
        } else {
            let ready = self.lanes.enter(&work.users.clone(), work);
            self.start(ready.into_iter().collect());
        }
    }

    fn start(&mut self, mut ready: VecDeque<Work>) {
        while let Some(work) = ready.pop_front() {
            match self.answer_at_once(&work) {
                Some(outcome) => {
                    ready.extend(self.lanes.leave(&work.users));
                    _ = work.reply.send(outcome);
                }
                None => self.spawn(work),
            }
        }
    }

    fn answer_at_once(&self, work: &Work) -> Option<Result<Reply, Error>> {
        match &work.task {
            _ if self.is_draining => Some(Err(Error::moved())),
            _ if work.deadline <= Instant::now() => Some(Err(Error::TimedOut)),
            // Concurrent misses queue behind the first, and find what it loaded.
            Task::Load(user) => {
                let mut cache = self.cache.lock();
                let wallet = cache.get(user, self.node.clock.now())?;
                Some(Ok(Reply::Wallet { wallet, stale: cache.doubtful.contains(user) }))
            }
            _ => None,
        }
    }

    fn spawn(&self, mut work: Work) {
        let mut turn = Turn::new(&self.node, self.tenure, work.deadline);
        let mut cache = self.cache.lock();
        turn.doubtful = work.users.iter().filter(|user| cache.doubtful.contains(*user)).cloned().collect();
        match &mut work.task {
            Task::Order { user, .. } => turn.cached = cache.get(user, self.node.clock.now()),
            Task::Warm(users) => users.retain(|user| !cache.contains(user)),
            _ => {}
        }
        drop(cache);
        let (myself, is_bulk) = (self.myself.clone(), work.task.is_bulk());
        // Boxed, since spawning copies a future several times, and this one is large.
        let run = Box::pin(async move {
            let outcome = AssertUnwindSafe(turn.run(&work.task)).catch_unwind().await;
            _ = myself.send_message(
                outcome.map_or(Message::Broken, |outcome| Message::Finished(Box::new((work, turn, outcome)))),
            );
        });
        if is_bulk { self.node.spawn_bulk(run) } else { self.node.spawn(run) }
    }

    fn finish(&mut self, (work, turn, outcome): (Work, Turn, Result<Reply, Error>)) {
        {
            let (mut cache, now) = (self.cache.lock(), self.node.clock.now());
            for (user, wallet) in turn.learned {
                match work.task {
                    Task::Grant(_)
                    | Task::Retire(_)
                    | Task::Mail(_)
                    | Task::Settle(_)
                    | Task::Withdraw(..)
                    | Task::Erase(..) => _ = cache.replace(&user, &wallet),
                    _ => cache.insert(user, wallet, now),
                }
            }
            work.users.iter().for_each(|user| _ = cache.doubtful.remove(user));
            cache.doubtful.extend(turn.doubtful);
        }
        self.expect_hold(turn.next_hold);
        let ready = self.lanes.leave(&work.users);
        _ = work.reply.send(outcome);
        self.start(ready.into());
        self.evict();
    }

    fn expect_hold(&mut self, deadline: Option<Timestamp>) {
        self.next_hold = self.next_hold.into_iter().chain(deadline).min();
    }

    fn evict(&self) {
        // With the store down, an idle wallet is the only one that its user can get.
        let idle_max =
            if self.node.cluster.has_lease() { self.node.settings.cache_idle_max } else { std::time::Duration::MAX };
        self.cache.lock().evict(self.node.cache_bytes_a_shard(), idle_max, self.node.clock.now());
    }

    fn tick(&mut self) {
        self.evict();
        self.settle_doubts();
        let now = self.node.clock.now();
        if let Some(from) = self.next_hold.take_if(|next| *next <= now && !self.is_sweeping) {
            self.is_sweeping = true;
            let (node, shard, myself) = (self.node.clone(), self.tenure.shard, self.myself.clone());
            self.node
                .spawn(async move { _ = myself.send_message(Message::Swept(node.expire_holds(shard, from).await)) });
        }
    }

    fn settle_doubts(&mut self) {
        let is_idle = |user: &&Id| self.lanes.length(user) == 0;
        let users: Vec<_> =
            self.cache.lock().doubtful.iter().filter(is_idle).take(SETTLED_A_TICK_MAX).cloned().collect();
        if !users.is_empty() {
            let (task, deadline) = (Task::Settle(users.clone()), Instant::now() + PATIENCE);
            self.submit(Work { task, users, deadline, reply: oneshot::channel().0, permit: None });
        }
    }
}
