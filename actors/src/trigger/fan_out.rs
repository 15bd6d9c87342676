//! Works off the queued runs. Each gets one page of its audience, and goes to the back if it has more.
//!
//! A queue entry names a shard, whose owner does the work. It goes only with the progress that it made.

use super::mailing::{Occasion, Recipient};
use super::{Run, RunState};
use crate::layout::{self, Json, Owned};
use crate::node::BULK_PATIENCE;
use crate::rules::Rules;
use crate::{Error, Node, batches};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_cluster::ShardId;
use kupon_domain::trigger::{Event, Recipe, Skip, Who};
use kupon_domain::{Id, Timestamp, relation::Relation};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Key, KeyRange, StoreError, Transaction, Urgency, background};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const QUEUE_HEAD: usize = 256;
const RUNS_A_STEP: usize = 256;
const FIRST_PAGE_USERS: usize = 256;
const LATER_PAGE_USERS: usize = 8_192;
const PAGES_AT_ONCE: usize = 16;
const PROMPT_EVENTS_MAX: usize = 64;

/// Each has a worker of its own, so that no large audience, flood of events or failing run holds up a single event.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Prompt = 0,
    Flood = 1,
    Large = 2,
    Retry = 3,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct QueuedRuns {
    pub home: ShardId,
    /// Each an event and a recipe.
    pub runs: Vec<(Id, Id)>,
}

impl Record for QueuedRuns {}

struct Page {
    event: Id,
    /// As it is once the page is done.
    run: Run,
    recipients: Vec<Recipient>,
}

fn name_runs<'a>(pages: impl IntoIterator<Item = &'a Page>) -> Vec<(Id, Id)> {
    pages.into_iter().map(|page| (page.event.clone(), page.run.recipe.clone())).collect()
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Prompt, Self::Flood, Self::Large, Self::Retry];

    pub(super) fn for_count(events: usize) -> Self {
        if events <= PROMPT_EVENTS_MAX { Self::Prompt } else { Self::Flood }
    }

    /// The runs of a step, and the users of each.
    fn step(self) -> (usize, usize) {
        if self == Self::Large { (1, LATER_PAGE_USERS) } else { (RUNS_A_STEP, FIRST_PAGE_USERS) }
    }
}

pub(super) async fn work_forever(node: Node, lane: Lane) {
    // What is before the first entry is gone for good, and slow to scan over.
    let mut queue = KeyRange::extending(&layout::run_queue(lane as u16));
    loop {
        match node.work_on(lane, &mut queue).await {
            Ok(true) => {}
            Ok(false) => _ = timeout(POLL_INTERVAL, node.bells.lanes[lane as usize].notified()).await,
            Err(error) => {
                tracing::warn!(%error, ?lane, "events wait, and go on from their last page");
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

impl Node {
    pub(super) fn ring(&self, lane: Lane) {
        self.bells.lanes[lane as usize].notify_one();
    }

    pub(super) fn queue_runs(&self, transaction: &Transaction, lane: Lane, runs: &[(Id, Id)]) {
        let home = self.shards.running().next().map_or(ShardId(0), |shard| shard.tenure.shard);
        for runs in runs.chunks(lane.step().0) {
            transaction.append(&layout::run_queue(lane as u16), encode(&QueuedRuns { home, runs: runs.to_vec() }));
        }
    }

    /// One step. Says whether there was work.
    async fn work_on(&self, lane: Lane, queue: &mut KeyRange) -> Result<bool, Error> {
        let range = &*queue;
        let read = |transaction: Transaction| async move { transaction.range(range, QUEUE_HEAD).await };
        let head = self.store.transact(Urgency::within(BULK_PATIENCE), read).await?.pairs;
        let (mut entries, mut runs) = (Vec::new(), Vec::new());
        for (key, value) in &head {
            let queued = decode::<QueuedRuns>(value)?;
            if runs.len() < lane.step().0 && self.shards.get(queued.home).is_some() {
                entries.push(key.clone());
                runs.extend(queued.runs);
            }
        }
        if !entries.is_empty() {
            self.advance_runs(lane, &entries, &runs).await?;
        }
        match (head.iter().find(|(key, _)| !entries.contains(key)), head.last()) {
            (Some((first_left, _)), _) => queue.begin = first_left.clone(),
            (None, Some((last, _))) => *queue = queue.clone().after(last),
            (None, None) => {}
        }
        Ok(!entries.is_empty())
    }

    async fn advance_runs(&self, lane: Lane, entries: &[Key], names: &[(Id, Id)]) -> Result<(), Error> {
        let event_keys: Vec<_> = names.iter().map(|(event, _)| layout::event(event)).collect();
        let run_keys: Vec<_> = names.iter().map(|(event, recipe)| layout::run(event, recipe)).collect();
        let (rules, events, runs) = futures::try_join!(
            self.current_rules(),
            batches::read::<Json<Event>>(&self.store, &event_keys, BULK_PATIENCE),
            batches::read::<Run>(&self.store, &run_keys, BULK_PATIENCE),
        )?;
        let stored = events.into_iter().zip(runs).filter_map(|(event, run)| Some((event?.0, run?)));
        let pages: Vec<_> = stored.map(|(event, run)| self.next_page(&rules, event, run, lane.step().1)).collect();
        let pages: Vec<_> = stream::iter(pages).buffered(PAGES_AT_ONCE).try_collect().await?;
        let (done, failed) = self.mail_pages(lane, &pages).await;
        let (unfinished, failed) =
            (name_runs(done.iter().copied().filter(|it| it.run.is_running())), name_runs(failed));
        let (done, unfinished, failed) = (&done, &unfinished, &failed);
        let record = |transaction: Transaction| async move {
            // If another node has done some of them, the rest are done again.
            if transaction.get_many(entries).await?.iter().all(Option::is_some) {
                entries.iter().for_each(|entry| transaction.clear(entry.clone()));
                done.iter().for_each(|it| transaction.save(layout::run(&it.event, &it.run.recipe), &it.run));
                self.queue_runs(&transaction, Lane::Large, unfinished);
                self.queue_runs(&transaction, Lane::Retry, failed);
                return Ok(true);
            }
            Ok(false)
        };
        let is_recorded = self.store.transact(Urgency::within(BULK_PATIENCE), record).await?;
        self.ring(Lane::Large);
        if lane == Lane::Retry && !failed.is_empty() {
            sleep(RETRY_PAUSE).await;
        }
        is_recorded.then_some(()).ok_or_else(Error::moved)
    }

    /// Returns those that are done, and those that failed. A retry shares no batch, so that its failure is its own.
    async fn mail_pages<'a>(&self, lane: Lane, pages: &'a [Page]) -> (Vec<&'a Page>, Vec<&'a Page>) {
        let together = pages.chunks(if lane == Lane::Retry { 1 } else { RUNS_A_STEP });
        let recipients = |pages: &[Page]| pages.iter().flat_map(|page| page.recipients.iter().cloned()).collect();
        let mailings = Vec::from_iter(together.clone().map(|pages| self.mail(recipients(pages), lane != Lane::Prompt)));
        let outcomes: Vec<_> = stream::iter(mailings).buffered(PAGES_AT_ONCE).collect().await;
        let (mut done, mut failed) = (Vec::new(), Vec::new());
        for (pages, outcome) in together.zip(&outcomes) {
            if outcome.is_ok() { done.extend(pages) } else { failed.extend(pages) }
        }
        if let Some(error) = outcomes.into_iter().find_map(Result::err) {
            tracing::warn!(%error, runs = failed.len(), "some events wait, and go on from their last page");
        }
        (done, failed)
    }

    async fn next_page(&self, rules: &Rules, event: Event, mut run: Run, users: usize) -> Result<Page, StoreError> {
        let RunState::Running(after) = run.state.clone() else {
            return Ok(Page { event: event.id, run, recipients: Vec::new() });
        };
        let (members, state) = match answering(rules, &run.recipe, &event).and_then(|recipe| recipe.audience(&event)) {
            Ok(who) => self.members(&who, after, users).await?,
            Err(skip) => (Vec::new(), RunState::Stopped(skip)),
        };
        (run.reached, run.state) = (run.reached + members.len() as u64, state);
        let (id, occasion) = (event.id.clone(), Arc::new(Occasion::new(event, run.recipe.clone())));
        let recipient = |(user, related_at)| Recipient { user, related_at, occasion: occasion.clone() };
        Ok(Page { event: id, run, recipients: members.into_iter().map(recipient).collect() })
    }

    /// A page of an audience, each user with the time of the relation, and where that leaves a run.
    pub(super) async fn members(
        &self,
        who: &Who,
        after: Option<Key>,
        count: usize,
    ) -> Result<(Vec<(Id, Option<Timestamp>)>, RunState), StoreError> {
        let range = &match (who, after) {
            (Who::Named(users), None) => {
                return Ok((users.iter().map(|it| (it.clone(), None)).collect(), RunState::Done));
            }
            (Who::Related { kind, target }, None) => layout::relations_to(kind, target),
            (Who::Related { kind, target }, Some(after)) if layout::relations_to(kind, target).contains(&after) => {
                layout::relations_to(kind, target).after(&after)
            }
            _ => return Ok((Vec::new(), RunState::Stopped(Skip::Withdrawn))),
        };
        let read = |transaction: Transaction| async move { transaction.range(range, count).await };
        let (page, now) = (self.store.transact(Urgency::within(BULK_PATIENCE), read).await?, self.clock.now());
        let mut members = Vec::with_capacity(page.pairs.len());
        for (_, value) in page.pairs.iter().inspect(|_| background::step()) {
            let Owned::<Relation>(relation) = decode(value)?;
            members.extend(relation.stands_at(now).then_some((relation.tie.user, Some(relation.at))));
        }
        let last = page.pairs.last().filter(|_| page.more);
        Ok((members, last.map_or(RunState::Done, |(key, _)| RunState::Running(Some(key.clone())))))
    }
}

/// The recipe as it is now, if it still answers the event.
pub(super) fn answering<'a>(rules: &'a Rules, recipe: &Id, event: &Event) -> Result<&'a Recipe, Skip> {
    match rules.get::<Recipe>(recipe).filter(|recipe| recipe.spec.on == event.kind) {
        Some(recipe) if recipe.is_paused() => Err(Skip::Paused),
        recipe => recipe.ok_or(Skip::Withdrawn),
    }
}
