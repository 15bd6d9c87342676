//! Accepting events, reading them back, and deleting them in the end.

use crate::recipe::{Event, Recipe, Skip, Who};
use crate::{keys, rules::TriggerRules};
use foldhash::HashMap;
use kupon_actors::{Clock, Conflict, Error, Node, rules::Rules};
use kupon_cluster::{Cluster, ShardId, queue::Wakeup};
use kupon_domain::Id;
use kupon_store::batches;
use kupon_store::record::{Json, Record, decode, encode};
use kupon_store::{Key, KeyRange, Listing, PageRequest, Store, StoreError, TIMEOUT, Transaction, Urgency, background};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

/// Of events, and of what came of them. An event's id counts once for this long.
pub(crate) const RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);
const PROMPT_EVENTS_MAX: usize = 64;
const EXPIRED_PER_ROUND: usize = 200;
const EXPIRED_RUNS_PER_ROUND: usize = 2_000;

/// One recipe's work on one event.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub recipe: Id,
    /// In words.
    pub audience: String,
    /// The users whose turn has come.
    pub reached: u64,
    pub state: RunState,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum RunState {
    /// With the key of the last relation that is done.
    Running(Option<Key>),
    Done,
    Stopped(Skip),
}

#[derive(Serialize, Deserialize)]
pub struct EventHeading {
    pub id: Id,
    pub kind: Id,
    pub target: Id,
    pub recipes: Vec<Id>,
}

impl Record for Run {}
impl Record for EventHeading {}

/// An event with the recipes that answer it.
pub(crate) type Offer<'a> = (&'a Event, Vec<&'a Recipe>);

fn offer<'a>(event: &'a Event, rules: &'a TriggerRules) -> Offer<'a> {
    (event, rules.recipes.all().map(|(_, recipe)| recipe).filter(|recipe| recipe.spec.on == event.kind).collect())
}

fn id_is_taken(id: &Id) -> Error {
    Error::Conflict(Conflict::Event, format!("the event {id:?} exists with another body; use a new id"))
}

impl Run {
    fn new(recipe: &Recipe, event: &Event) -> Self {
        let (audience, state) = match if recipe.is_paused() { Err(Skip::Paused) } else { recipe.audience(event) } {
            Ok(Who::Related { kind, target }) => (format!("those with a {kind:?} relation to {target:?}"), None),
            Ok(Who::Named(_)) => ("those whom the event names".into(), None),
            Err(skip) => ("nobody".into(), Some(RunState::Stopped(skip))),
        };
        Self { recipe: recipe.id.clone(), audience, reached: 0, state: state.unwrap_or(RunState::Running(None)) }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, RunState::Running(_))
    }
}

/// Each takes its own turns, so that no large audience, flood of events or failing run holds up a single event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum RunQueue {
    Prompt = 0,
    Flood = 1,
    Large = 2,
    Retry = 3,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct QueuedRuns {
    /// Its owner does the work.
    pub home: ShardId,
    /// Each an event and a recipe.
    pub runs: Vec<(Id, Id)>,
}

impl Record for QueuedRuns {}

impl RunQueue {
    pub fn runs_per_turn(self) -> usize {
        if self == Self::Large { 1 } else { 256 }
    }
}

#[derive(Clone)]
pub struct Events {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) cluster: Cluster,
    pub(crate) rules: Arc<Rules<TriggerRules>>,
    /// Of the fan-out.
    pub(crate) wakeup: Wakeup,
}

impl Events {
    pub(crate) fn start(node: &Node, rules: &Arc<Rules<TriggerRules>>) -> Self {
        let (store, clock, cluster) = (node.store.clone(), node.clock.clone(), node.cluster.clone());
        let events = Self { store, clock, cluster, rules: rules.clone(), wakeup: Wakeup::default() };
        node.retain("events", events.clone(), Self::delete_old);
        events
    }

    pub(crate) fn queue_runs(&self, transaction: &Transaction, queue: RunQueue, runs: &[(Id, Id)]) {
        let home = self.cluster.hosted().next().map_or(ShardId(0), |token| token.shard);
        for runs in runs.chunks(queue.runs_per_turn()) {
            transaction.append(&keys::run_queue(queue as u16), encode(&QueuedRuns { home, runs: runs.to_vec() }));
        }
    }

    pub async fn put(&self, event: &Event) -> Result<(Event, Vec<Run>), Error> {
        let write = |transaction: Transaction| async move {
            let rules = self.rules.seen_by(&transaction).await?;
            match self.write_events(&transaction, &[offer(event, &rules)], RunQueue::Prompt).await?[..] {
                [true] => read_event(&transaction, &event.id).await,
                _ => Ok(None),
            }
        };
        let accepted = self.store.transact(Urgency::request(), write).await;
        self.wakeup.wake();
        accepted?.ok_or_else(|| id_is_taken(&event.id))
    }

    /// One outcome an event.
    pub async fn put_many(&self, events: &[Event]) -> Result<Vec<Result<(), Error>>, Error> {
        let rules = self.rules.current().await?;
        let accepted = self.accept_events(&events.iter().map(|event| offer(event, &rules)).collect::<Vec<_>>()).await?;
        Ok(events.iter().zip(accepted).map(|(it, is)| is.then_some(()).ok_or_else(|| id_is_taken(&it.id))).collect())
    }

    /// False for an event whose id another has.
    pub(crate) async fn accept_events(&self, offers: &[Offer<'_>]) -> Result<Vec<bool>, StoreError> {
        let (queue, bytes) = (
            if offers.len() <= PROMPT_EVENTS_MAX { RunQueue::Prompt } else { RunQueue::Flood },
            |(event, recipes): &Offer| event.bytes() + 300 * recipes.len(),
        );
        let write = |transaction, batch| async move { self.write_events(&transaction, batch, queue).await };
        let accepted = batches::write(&self.store, batches::cut(offers, bytes, |_, _| false), write).await?;
        self.wakeup.wake();
        Ok(accepted)
    }

    async fn write_events(
        &self,
        transaction: &Transaction,
        offers: &[Offer<'_>],
        queue: RunQueue,
    ) -> Result<Vec<bool>, StoreError> {
        let event_keys: Vec<_> = offers.iter().map(|(event, _)| keys::event(&event.id)).collect();
        let stored = transaction.load_many::<Json<Event>>(&event_keys).await?;
        let mut known: HashMap<_, _> = stored.iter().flatten().map(|Json(event)| (&event.id, event)).collect();
        let (mut accepted, mut queued) = (Vec::new(), Vec::new());
        for ((event, recipes), key) in offers.iter().zip(event_keys) {
            background::step();
            accepted.push(known.get(&event.id).is_none_or(|earlier| event.repeats(earlier)));
            if known.contains_key(&event.id) {
                continue;
            }
            known.insert(&event.id, event);
            for run in recipes.iter().map(|recipe| Run::new(recipe, event)) {
                queued.extend(run.is_running().then(|| (event.id.clone(), run.recipe.clone())));
                transaction.save(keys::run(&event.id, &run.recipe), &run);
            }
            let Event { id, kind, target, at, .. } = Event::clone(event);
            let recipes = recipes.iter().map(|recipe| recipe.id.clone()).collect();
            transaction.save(keys::event_heading(at, &id), &EventHeading { id, kind, target, recipes });
            transaction.save(key, &Json(Event::clone(event)));
        }
        self.queue_runs(transaction, queue, &queued);
        Ok(accepted)
    }

    /// The runs go by recipe.
    pub async fn get(&self, id: &Id) -> Result<(Event, Vec<Run>), Error> {
        let read = |transaction: Transaction| async move { read_event(&transaction, id).await };
        let found = self.store.transact(Urgency::request(), read).await?;
        found.ok_or_else(|| Error::NotFound(format!("there is no event {id:?}")))
    }

    /// Newest first.
    pub async fn list(
        &self,
        page: &PageRequest,
        keep: impl Fn(&EventHeading) -> bool,
    ) -> Result<Listing<Event>, Error> {
        let Listing { items: keys, next } =
            self.store.list(keys::event_headings(), page, keep).await?.map(|heading| keys::event(&heading.id));
        let events = batches::read::<Json<Event>>(&self.store, &keys, TIMEOUT).await?;
        Ok(Listing { items: events.into_iter().flatten().map(|Json(event)| event).collect(), next })
    }

    /// Deletes some that are past their retention, and says whether more are.
    async fn delete_old(self) -> Result<bool, StoreError> {
        let due = &keys::event_headings_until(self.clock.now().minus(RETENTION));
        let delete = |transaction: Transaction| async move {
            let page = transaction.range(due, EXPIRED_PER_ROUND).await?;
            let mut runs = 0;
            for (key, value) in page.pairs {
                if runs >= EXPIRED_RUNS_PER_ROUND {
                    return Ok(true);
                }
                let EventHeading { id, recipes, .. } = decode(&value)?;
                runs += recipes.len();
                recipes.iter().for_each(|recipe| transaction.clear(keys::run(&id, recipe)));
                transaction.clear(keys::event(&id));
                transaction.clear(key);
            }
            Ok(page.more)
        };
        self.store.transact(Urgency::cleanup(), delete).await
    }
}

async fn read_event(transaction: &Transaction, id: &Id) -> Result<Option<(Event, Vec<Run>)>, StoreError> {
    let pairs = transaction.snapshot().scan(KeyRange::extending(&keys::event(id))).await?;
    let Some(((_, event), runs)) = pairs.split_first() else {
        return Ok(None);
    };
    Ok(Some((decode::<Json<Event>>(event)?.0, runs.iter().map(|(_, run)| decode(run)).collect::<Result<_, _>>()?)))
}
