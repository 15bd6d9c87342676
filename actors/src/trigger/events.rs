//! Accepting events, reading them back, and deleting them in the end.

use super::{Lane, RETENTION};
use crate::layout::{self, Json};
use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::rules::Rules;
use crate::{Conflict, Error, Listing, Node, PageRequest, batches};
use foldhash::HashMap;
use kupon_domain::Id;
use kupon_domain::trigger::{Event, Recipe, Skip, Who};
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, Priority, StoreError, Transaction, Urgency, background};
use serde::{Deserialize, Serialize};

const EXPIRED_A_ROUND: usize = 200;
const EXPIRED_RUNS_A_ROUND: usize = 2_000;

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

impl Record for Json<Event> {}
impl Record for Run {}
impl Record for EventHeading {}

/// An event with the recipes that answer it.
pub(crate) type Offer<'a> = (&'a Event, Vec<&'a Recipe>);

fn offer<'a>(event: &'a Event, rules: &'a Rules) -> Offer<'a> {
    (event, rules.all::<Recipe>().map(|(_, recipe)| recipe).filter(|recipe| recipe.spec.on == event.kind).collect())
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

impl Node {
    pub async fn put_event(&self, event: &Event) -> Result<(Event, Vec<Run>), Error> {
        let write = |transaction: Transaction| async move {
            let rules = self.rules_in(&transaction).await?;
            match self.write_events(&transaction, &[offer(event, &rules)], Lane::Prompt).await?[..] {
                [true] => read_event(&transaction, &event.id).await,
                _ => Ok(None),
            }
        };
        let accepted = self.store.transact(Urgency::within(PATIENCE), write).await;
        self.ring(Lane::Prompt);
        accepted?.ok_or_else(|| id_is_taken(&event.id))
    }

    /// One outcome an event.
    pub(crate) async fn put_events(&self, events: &[Event]) -> Result<Vec<Result<(), Error>>, Error> {
        let rules = self.current_rules().await?;
        let accepted = self.accept_events(&events.iter().map(|event| offer(event, &rules)).collect::<Vec<_>>()).await?;
        Ok(events.iter().zip(accepted).map(|(it, is)| is.then_some(()).ok_or_else(|| id_is_taken(&it.id))).collect())
    }

    /// False for an event whose id another has.
    pub(crate) async fn accept_events(&self, offers: &[Offer<'_>]) -> Result<Vec<bool>, StoreError> {
        let (lane, bytes) =
            (Lane::for_count(offers.len()), |(event, recipes): &Offer| event.bytes() + 300 * recipes.len());
        let write = |transaction, batch| async move { self.write_events(&transaction, batch, lane).await };
        let accepted = batches::write(&self.store, batches::cut(offers, bytes, |_, _| false), write).await?;
        self.ring(lane);
        Ok(accepted)
    }

    async fn write_events(
        &self,
        transaction: &Transaction,
        offers: &[Offer<'_>],
        lane: Lane,
    ) -> Result<Vec<bool>, StoreError> {
        let keys: Vec<_> = offers.iter().map(|(event, _)| layout::event(&event.id)).collect();
        let stored = transaction.load_many::<Json<Event>>(&keys).await?;
        let mut known: HashMap<_, _> = stored.iter().flatten().map(|Json(event)| (&event.id, event)).collect();
        let (mut accepted, mut queued) = (Vec::new(), Vec::new());
        for ((event, recipes), key) in offers.iter().zip(keys) {
            background::step();
            accepted.push(known.get(&event.id).is_none_or(|earlier| event.repeats(earlier)));
            if known.contains_key(&event.id) {
                continue;
            }
            known.insert(&event.id, event);
            for run in recipes.iter().map(|recipe| Run::new(recipe, event)) {
                queued.extend(run.is_running().then(|| (event.id.clone(), run.recipe.clone())));
                transaction.save(layout::run(&event.id, &run.recipe), &run);
            }
            let Event { id, kind, target, at, .. } = Event::clone(event);
            let recipes = recipes.iter().map(|recipe| recipe.id.clone()).collect();
            transaction.save(layout::event_heading(at, &id), &EventHeading { id, kind, target, recipes });
            transaction.save(key, &Json(Event::clone(event)));
        }
        self.queue_runs(transaction, lane, &queued);
        Ok(accepted)
    }

    /// The runs go by recipe.
    pub async fn event(&self, id: &Id) -> Result<(Event, Vec<Run>), Error> {
        let read = |transaction: Transaction| async move { read_event(&transaction, id).await };
        let found = self.store.transact(Urgency::within(PATIENCE), read).await?;
        found.ok_or_else(|| Error::NotFound(format!("there is no event {id:?}")))
    }

    /// Newest first.
    pub async fn events(
        &self,
        page: &PageRequest,
        keep: impl Fn(&EventHeading) -> bool,
    ) -> Result<Listing<Event>, Error> {
        let Listing { items: keys, next } =
            self.list(layout::event_headings(), page, keep).await?.map(|heading| layout::event(&heading.id));
        let events = batches::read::<Json<Event>>(&self.store, &keys, PATIENCE).await?;
        Ok(Listing { items: events.into_iter().flatten().map(|Json(event)| event).collect(), next })
    }

    /// Deletes some that are past their retention, and says whether more are.
    pub(crate) async fn delete_old_events(&self) -> Result<bool, StoreError> {
        let due = &layout::event_headings_until(self.clock.now().minus(RETENTION));
        let delete = |transaction: Transaction| async move {
            let page = transaction.range(due, EXPIRED_A_ROUND).await?;
            let mut runs = 0;
            for (key, value) in page.pairs {
                if runs >= EXPIRED_RUNS_A_ROUND {
                    return Ok(true);
                }
                let EventHeading { id, recipes, .. } = decode(&value)?;
                runs += recipes.len();
                recipes.iter().for_each(|recipe| transaction.clear(layout::run(&id, recipe)));
                transaction.clear(layout::event(&id));
                transaction.clear(key);
            }
            Ok(page.more)
        };
        self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Cleanup), delete).await
    }
}

async fn read_event(transaction: &Transaction, id: &Id) -> Result<Option<(Event, Vec<Run>)>, StoreError> {
    let pairs = transaction.snapshot().scan(KeyRange::extending(&layout::event(id))).await?;
    let Some(((_, event), runs)) = pairs.split_first() else {
        return Ok(None);
    };
    Ok(Some((decode::<Json<Event>>(event)?.0, runs.iter().map(|(_, run)| decode(run)).collect::<Result<_, _>>()?)))
}
