//! Works off the queued runs. Each gets one page of its audience, and goes to the back if it has more.
//!
//! A queue entry names a shard, whose owner does the work. It goes only with the progress that it made.

use super::{Run, RunState};
use crate::events::{Events, QueuedRuns, RunQueue};
use crate::mail::{Mail, Recipient};
use crate::recipe::{Event, Skip};
use crate::{keys, relations::Relations, round::Occasion, rules::TriggerRules};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use kupon_actors::{Error, Node, shard::Mailbox};
use kupon_cluster::Failure;
use kupon_cluster::queue::{Next, Owner, Queue};
use kupon_domain::Id;
use kupon_store::record::{Json, decode};
use kupon_store::{BULK_TIMEOUT, Key, KeyRange, Store, StoreError, Transaction, Urgency, batches};
use std::{sync::Arc, time::Duration};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const QUEUE_HEAD: usize = 256;

const FIRST_PAGE_USERS: usize = 256;
const LATER_PAGE_USERS: usize = 8_192;
const PAGES_AT_ONCE: usize = 16;
const BULK_BATCHES_AT_ONCE: usize = 8;
/// A small audience is spread thinly over the shards, and its commits should share their wait.
const PROMPT_BATCHES_AT_ONCE: usize = 64;

struct FanOut {
    store: Store,
    events: Events,
    relations: Relations,
    mail: Mailbox<Mail>,
}

struct Page {
    event: Id,
    /// As it is once the page is done.
    run: Run,
    recipients: Vec<Recipient>,
}

fn name_runs<'a>(pages: impl IntoIterator<Item = &'a Page>) -> Vec<(Id, Id)> {
    pages.into_iter().map(|page| (page.event.clone(), page.run.recipe.clone())).collect()
}

pub(crate) fn start(node: &Node, events: &Events, relations: &Relations, mail: Mailbox<Mail>) {
    let fan_out = FanOut { store: node.store.clone(), events: events.clone(), relations: relations.clone(), mail };
    kupon_cluster::queue::run(&node.tasks, &events.wakeup, fan_out);
}

impl Queue for FanOut {
    type Item = RunQueue;
    /// The key before which every entry is gone for good, and slow to scan over.
    type State = Key;

    const NAME: &str = "fan-out";
    const INTERVAL: Duration = Duration::from_millis(250);
    const TURNS_AT_ONCE: usize = 4;

    async fn list(&self) -> Result<Vec<(Owner, RunQueue)>, Failure> {
        Ok([RunQueue::Prompt, RunQueue::Flood, RunQueue::Large, RunQueue::Retry]
            .map(|it| (Owner::default(), it))
            .into())
    }

    async fn work(&self, &queue: &RunQueue, begin: &mut Key) -> Result<Next, Failure> {
        let mut range = KeyRange::extending(&keys::run_queue(queue as u16));
        range.begin = range.begin.max(begin.clone());
        let head = self.store.range(Urgency::background(), &range, QUEUE_HEAD).await?.pairs;
        let (mut entries, mut runs) = (Vec::new(), Vec::new());
        for (key, value) in &head {
            let queued = decode::<QueuedRuns>(value)?;
            if runs.len() < queue.runs_per_turn() && self.events.cluster.hosts(queued.home) {
                entries.push(key.clone());
                runs.extend(queued.runs);
            }
        }
        let next = if entries.is_empty() { Next::Later } else { self.advance_runs(queue, &entries, &runs).await? };
        match (head.iter().find(|(key, _)| !entries.contains(key)), head.last()) {
            (Some((first_left, _)), _) => begin.clone_from(first_left),
            (None, Some((last, _))) => *begin = range.after(last).begin,
            (None, None) => {}
        }
        Ok(next)
    }

    fn is_prompt(queue: &RunQueue) -> bool {
        *queue == RunQueue::Prompt
    }
}

impl FanOut {
    async fn advance_runs(&self, queue: RunQueue, entries: &[Key], names: &[(Id, Id)]) -> Result<Next, Error> {
        let event_keys: Vec<_> = names.iter().map(|(event, _)| keys::event(event)).collect();
        let run_keys: Vec<_> = names.iter().map(|(event, recipe)| keys::run(event, recipe)).collect();
        let (rules, events, runs) = futures::try_join!(
            self.events.rules.current(),
            batches::read::<Json<Event>>(&self.store, &event_keys, BULK_TIMEOUT),
            batches::read::<Run>(&self.store, &run_keys, BULK_TIMEOUT),
        )?;
        let stored = events.into_iter().zip(runs).filter_map(|(event, run)| Some((event?.0, run?)));
        let users = if queue == RunQueue::Large { LATER_PAGE_USERS } else { FIRST_PAGE_USERS };
        let pages: Vec<_> = stored.map(|(event, run)| self.next_page(&rules, event, run, users)).collect();
        let pages: Vec<_> = stream::iter(pages).buffered(PAGES_AT_ONCE).try_collect().await?;
        let (done, failed) = self.mail_pages(queue, &pages).await;
        let (unfinished, failed) =
            (name_runs(done.iter().copied().filter(|it| it.run.is_running())), name_runs(failed));
        let (done, unfinished, failed) = (&done, &unfinished, &failed);
        let record = |transaction: Transaction| async move {
            // If another node has done some of them, the rest are done again.
            if transaction.get_many(entries).await?.iter().all(Option::is_some) {
                entries.iter().for_each(|entry| transaction.clear(entry.clone()));
                done.iter().for_each(|it| transaction.save(keys::run(&it.event, &it.run.recipe), &it.run));
                self.events.queue_runs(&transaction, RunQueue::Large, unfinished);
                self.events.queue_runs(&transaction, RunQueue::Retry, failed);
                return Ok(true);
            }
            Ok(false)
        };
        let is_recorded = self.store.transact(Urgency::background(), record).await?;
        if queue != RunQueue::Large && !unfinished.is_empty() {
            self.events.wakeup.wake();
        }
        is_recorded
            .then_some(if queue == RunQueue::Retry && !failed.is_empty() {
                Next::After(RETRY_PAUSE)
            } else {
                Next::Now
            })
            .ok_or_else(Error::moved)
    }

    /// Returns those that are done, and those that failed. A retry shares no batch, so that its failure is its own.
    async fn mail_pages<'a>(&self, queue: RunQueue, pages: &'a [Page]) -> (Vec<&'a Page>, Vec<&'a Page>) {
        let together = pages.chunks(if queue == RunQueue::Retry { 1 } else { queue.runs_per_turn() });
        let recipients =
            |pages: &[Page]| pages.iter().flat_map(|page| page.recipients.iter().cloned()).collect::<Vec<Recipient>>();
        let (is_bulk, at_once) =
            if queue == RunQueue::Prompt { (false, PROMPT_BATCHES_AT_ONCE) } else { (true, BULK_BATCHES_AT_ONCE) };
        let send =
            |pages| self.mail.send_batches(recipients(pages), |it| &it.user, at_once, move |it| Mail::new(it, is_bulk));
        let mailings = Vec::from_iter(together.clone().map(|pages| send(pages).map_ok(drop)));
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

    async fn next_page(
        &self,
        rules: &TriggerRules,
        event: Event,
        mut run: Run,
        users: usize,
    ) -> Result<Page, StoreError> {
        let RunState::Running(after) = run.state.clone() else {
            return Ok(Page { event: event.id, run, recipients: Vec::new() });
        };
        let (members, state) = match rules.answering(&run.recipe, &event).and_then(|recipe| recipe.audience(&event)) {
            Ok(who) => match self.relations.members(&who, after, users).await? {
                Some((members, last)) => (members, last.map_or(RunState::Done, |last| RunState::Running(Some(last)))),
                None => (Vec::new(), RunState::Stopped(Skip::Withdrawn)),
            },
            Err(skip) => (Vec::new(), RunState::Stopped(skip)),
        };
        (run.reached, run.state) = (run.reached + members.len() as u64, state);
        let (id, occasion) = (event.id.clone(), Arc::new(Occasion::new(event, run.recipe.clone())));
        let recipient = |(user, related_at)| Recipient { user, related_at, occasion: occasion.clone() };
        Ok(Page { event: id, run, recipients: members.into_iter().map(recipient).collect() })
    }
}
