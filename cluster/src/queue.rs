//! The one way to work off what is queued in the store: imports, fan-out, webhooks, holds, erasures and the archive.
//!
//! An item stays in the store until the transaction that records its last step removes it. So whichever node lists
//! it next resumes it, and an item that is no longer listed is cancelled. This module decides only whose turn it is:
//!
//! - Work goes in short turns, and the owner that has waited longest is next. So nobody's backlog holds up another.
//! - An owner gets a second turn at once only while the queue is quiet, and operators have a share of their own.
//! - A turn that fails or panics is tried again after a pause that grows, and holds up no other item.

use crate::tasks::{Failure, Tasks, backoff, catch_panic};
use foldhash::HashSet;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use std::{hash::Hash, sync::Arc, time::Duration};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How many owners can have a turn at once, as a multiple of `Queue::TURNS_AT_ONCE`. Operators have twice that.
const OWNERS_PER_TURN: usize = 4;
/// Listing rests this many times as long as it took, so that a long queue is not read without a break.
const LISTING_REST: u32 = 3;
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(3);

pub trait Queue: Send + Sync + 'static {
    /// Names a piece of work. It never has two turns at once.
    type Item: Clone + Eq + Hash + Send + Sync + 'static;
    /// What an item keeps in memory between turns. It is dropped when the item leaves this node's list.
    type State: Default + Send + 'static;

    const NAME: &str;
    /// Between two listings, unless a wakeup comes first.
    const INTERVAL: Duration;
    /// The queue is quiet while fewer turns than this run.
    const TURNS_AT_ONCE: usize;

    /// The items that this node may work on now, oldest first.
    fn list(&self) -> impl Future<Output = Result<Vec<(Owner, Self::Item)>, Failure>> + Send;

    /// Does a bounded part of the item's work, and records that in the store.
    fn work(&self, item: &Self::Item, state: &mut Self::State) -> impl Future<Output = Result<Next, Failure>> + Send;

    /// Whether the item runs at full priority rather than as bulk work.
    fn is_prompt(_: &Self::Item) -> bool {
        false
    }
}

/// Whose work an item is.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub name: String,
    pub is_operator: bool,
}

/// When an item wants its next turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Now,
    /// When it is listed again.
    Later,
    After(Duration),
    /// It has left the queue, so others may have become free to start.
    Done,
}

/// Spares this node's queue the wait for its next listing.
#[derive(Clone, Default)]
pub struct Wakeup(Arc<Notify>);

impl Wakeup {
    pub fn wake(&self) {
        self.0.notify_one();
    }
}

impl Owner {
    pub fn named(name: impl ToString) -> Self {
        Self { name: name.to_string(), is_operator: false }
    }
}

impl Next {
    pub fn now_if(has_more: bool) -> Self {
        if has_more { Self::Now } else { Self::Later }
    }
}

/// Works off `queue` until the node stops.
pub fn run<Q: Queue>(tasks: &Tasks, wakeup: &Wakeup, queue: Q) {
    let state = (Arc::new(queue), tasks.clone(), wakeup.clone());
    tasks.supervise(Q::NAME, state, |(queue, tasks, wakeup)| dispatch(queue, tasks, wakeup));
}

struct Slot<Q: Queue> {
    item: Q::Item,
    owner: Owner,
    /// `None` during a turn.
    state: Option<Q::State>,
    /// `None` until it is listed again.
    due: Option<Instant>,
    /// Whether a listing has shown it since its last turn began, and so may have seen work that the turn has not.
    is_relisted: bool,
    is_listed: bool,
    failures: u32,
}

/// The items in the order of their next turns.
struct Schedule<Q: Queue>(Vec<Slot<Q>>);

async fn dispatch<Q: Queue>(queue: Arc<Q>, tasks: Tasks, wakeup: Wakeup) {
    let (mut schedule, mut turns) = (Schedule::<Q>(Vec::new()), FuturesUnordered::new());
    let mut listings = std::pin::pin!(stream::unfold(None, |rest| list(&*queue, &wakeup, rest)));
    loop {
        while let Some((item, mut state)) = schedule.start_next() {
            let (queue, named) = (queue.clone(), item.clone());
            let turn = if Q::is_prompt(&item) { tasks.prompt() } else { tasks.bulk() }.run(async move {
                let outcome = catch_panic(Q::NAME, queue.work(&item, &mut state)).await?;
                let warn = |error: &Failure| tracing::warn!(queue = Q::NAME, %error, "queued work waits");
                Some((outcome.inspect_err(warn).ok(), state))
            });
            turns.push(turn.map(|outcome| (named, outcome.flatten().unwrap_or_default())));
        }
        let due = schedule.0.iter().filter_map(|slot| slot.due).filter(|due| *due > Instant::now()).min();
        tokio::select! {
            Some(Some(items)) = listings.next() => schedule.relist(items),
            Some((item, (next, state))) = turns.next() => {
                schedule.finish(&item, next, state);
                if next == Some(Next::Done) {
                    wakeup.wake();
                }
            }
            () = sleep_until(due.unwrap_or_else(|| Instant::now() + Q::INTERVAL)) => {}
        }
    }
}

type Listed<Q> = Option<Vec<(Owner, <Q as Queue>::Item)>>;

/// Waits until it is time, and lists the queue. Also returns the rest that is due before the next listing.
async fn list<Q: Queue>(queue: &Q, wakeup: &Wakeup, rest: Option<Duration>) -> Option<(Listed<Q>, Option<Duration>)> {
    if let Some(rest) = rest {
        // A timer takes a millisecond at least, which a quick listing is spared.
        if rest > Duration::from_millis(1) {
            sleep(rest.min(Q::INTERVAL)).await;
        }
        _ = timeout(Q::INTERVAL.saturating_sub(rest), wakeup.0.notified()).await;
    }
    let started = Instant::now();
    let items = queue.list().await.inspect_err(|error| tracing::warn!(queue = Q::NAME, %error, "cannot list a queue"));
    let rest = if items.is_ok() { started.elapsed() * LISTING_REST } else { Q::INTERVAL };
    Some((items.ok(), Some(rest)))
}

impl<Q: Queue> Schedule<Q> {
    /// A new item goes ahead of those that have had a turn.
    fn relist(&mut self, items: Vec<(Owner, Q::Item)>) {
        let (listed, now) = (HashSet::from_iter(items.iter().map(|(_, item)| item.clone())), Instant::now());
        for slot in &mut self.0 {
            slot.is_listed = listed.contains(&slot.item);
            (slot.is_relisted, slot.due) = (true, slot.due.or(Some(now)));
        }
        self.0.retain(|slot| slot.is_listed || slot.state.is_none());
        let known = HashSet::from_iter(self.0.iter().map(|slot| slot.item.clone()));
        let slot = |(owner, item)| {
            let (state, due) = (Some(Q::State::default()), Some(now));
            Slot { item, owner, state, due, is_relisted: false, is_listed: true, failures: 0 }
        };
        self.0.splice(..0, items.into_iter().filter(|(_, item)| !known.contains(item)).map(slot));
    }

    fn start_next(&mut self) -> Option<(Q::Item, Q::State)> {
        let busy = Vec::from_iter(self.0.iter().filter(|slot| slot.state.is_none()).map(|slot| &slot.owner));
        let turns_max = |owner: &Owner| match busy.contains(&owner) {
            true => Q::TURNS_AT_ONCE,
            false => Q::TURNS_AT_ONCE * OWNERS_PER_TURN * if owner.is_operator { 2 } else { 1 },
        };
        let now = Instant::now();
        let is_ready = |slot: &Slot<Q>| slot.state.is_some() && slot.due.is_some_and(|due| due <= now);
        let at = self.0.iter().position(|slot| is_ready(slot) && busy.len() < turns_max(&slot.owner))?;
        // The item goes behind its owner's others, and all of those go behind everyone else's.
        let mut slot = self.0.remove(at);
        let started = (slot.item.clone(), slot.state.take()?);
        self.0.sort_by_key(|other| other.owner == slot.owner);
        self.0.push(Slot { is_relisted: false, ..slot });
        Some(started)
    }

    /// `next` is `None` after a failure.
    fn finish(&mut self, item: &Q::Item, next: Option<Next>, state: Q::State) {
        if let Some(slot) = self.0.iter_mut().find(|slot| slot.item == *item) {
            slot.failures = if next.is_some() { 0 } else { slot.failures + 1 };
            let pause = match next {
                Some(Next::Now) => Some(Duration::ZERO),
                Some(Next::Later) => slot.is_relisted.then_some(Duration::ZERO),
                Some(Next::After(pause)) => Some(pause),
                Some(Next::Done) => None,
                None => Some(backoff(slot.failures).min(RETRY_PAUSE_MAX)),
            };
            (slot.state, slot.due) = (Some(state), pause.map(|pause| Instant::now() + pause));
        }
        self.0.retain(|slot| slot.is_listed || slot.state.is_none());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use parking_lot::Mutex;
    use tokio::sync::mpsc;

    /// Each item is an owner's name and a number, and never ends. A turn takes a second, and item 13 panics.
    struct Endless(Arc<Mutex<Vec<(&'static str, u32)>>>, mpsc::UnboundedSender<(&'static str, u32)>);

    impl Queue for Endless {
        type Item = (&'static str, u32);
        type State = ();

        const NAME: &str = "endless";
        const INTERVAL: Duration = Duration::from_millis(100);
        const TURNS_AT_ONCE: usize = 1;

        async fn list(&self) -> Result<Vec<(Owner, Self::Item)>, Failure> {
            let owner = |name: &str| Owner { name: name.into(), is_operator: name == "admin" };
            Ok(self.0.lock().iter().map(|item| (owner(item.0), *item)).collect())
        }

        async fn work(&self, item: &Self::Item, (): &mut ()) -> Result<Next, Failure> {
            self.1.send(*item)?;
            assert_ne!(item.1, 13);
            sleep(Duration::from_secs(1)).await;
            Ok(Next::Now)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn owners_take_turns_whatever_their_backlog_and_an_operator_waits_for_none_of_them() {
        let others = ["b", "c", "d", "e", "f", "g", "h"].map(|owner| (owner, 13 * u32::from(owner == "b")));
        let items = Arc::new(Mutex::new(Vec::from_iter((100..500).map(|nth| ("hog", nth)).chain(others))));
        let (sender, mut turns) = mpsc::unbounded_channel();
        run(&Tasks::new(None), &Wakeup::default(), Endless(items.clone(), sender));
        let mut counts = std::collections::BTreeMap::<_, u32>::new();
        for _ in 0..160 {
            *counts.entry(turns.recv().await.unwrap().0).or_default() += 1;
        }
        assert!(counts.len() == 8 && counts.remove("b") > Some(5), "{counts:?}");
        assert!(counts.values().all(|count| count.abs_diff(counts["hog"]) <= 1), "{counts:?}");

        let queued = Instant::now();
        items.lock().push(("admin", 0));
        while turns.recv().await.unwrap().0 != "admin" {}
        assert!(queued.elapsed() <= Endless::INTERVAL);
    }
}
