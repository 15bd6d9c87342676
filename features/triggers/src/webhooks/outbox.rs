//! One endpoint's turn: sends what is new and what is due again, and files what failed.

use super::sender::{SendFailure, Sender};
use super::{Letter, Webhooks};
use crate::{keys, rules::Endpoint};
use kupon_actors::{Error, dead_letter::DeadLetter};
use kupon_cluster::Failure;
use kupon_cluster::queue::{Next, Owner, Queue};
use kupon_domain::{Id, Timestamp};
use kupon_store::{BULK_TIMEOUT, Key, KeyRange, Page, StoreError, Transaction, Urgency, batches, record::decode};
use std::{collections::HashSet, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};
use tokio::{sync::Semaphore, task::JoinSet};

/// Of each kind, new and due again.
const LETTERS_PER_ROUND: usize = 128;
const SENDS_AT_ONCE: usize = 32;
/// A send that takes longer is left to a later round.
const ROUND_TIMEOUT: Duration = Duration::from_millis(100);
/// After a round's worth of failures in a row.
const REST: Duration = Duration::from_secs(5);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(3_600);
/// Bounds the outbox of an endpoint that is paused, or fails more slowly than messages come.
const DELAY_MAX: Duration = Duration::from_secs(3 * 24 * 3_600);
/// In case a worker on another node has filed a retry behind this one's position.
const REWIND_INTERVAL: Duration = Duration::from_secs(60);

impl Queue for Webhooks {
    /// An endpoint's id and serial. The owner of the id's shard sends its letters.
    type Item = (Id, u64);
    type State = Option<Worker>;

    const NAME: &str = "webhooks";
    const INTERVAL: Duration = Duration::from_millis(250);
    const TURNS_AT_ONCE: usize = 16;

    async fn list(&self) -> Result<Vec<(Owner, Self::Item)>, Failure> {
        let rules = self.rules.current().await?;
        let hosted = rules.webhooks.all().filter(|(id, _)| self.cluster.hosts(self.cluster.shard_of(id)));
        Ok(hosted.map(|(id, endpoint)| (Owner::named(id), (id.clone(), endpoint.serial))).collect())
    }

    async fn work(&self, (id, serial): &Self::Item, worker: &mut Option<Worker>) -> Result<Next, Failure> {
        Ok(worker.get_or_insert_with(|| Worker::new(self, id, *serial)).round().await?)
    }
}

type Sent = (Key, Letter, Result<(), SendFailure>);

pub struct Worker {
    webhooks: Webhooks,
    id: Id,
    serial: u64,
    sender: Arc<Sender>,
    slots: Arc<Semaphore>,
    /// The letters that are in `sends` or in `sent`.
    taken: HashSet<Key>,
    sends: JoinSet<Sent>,
    /// Yet to be filed.
    sent: Vec<Sent>,
    failures_in_a_row: usize,
    /// What is before these is gone or taken, and slow to scan over.
    unsent: KeyRange,
    retries_from: Timestamp,
    rewound_at: Instant,
}

impl Worker {
    fn new(webhooks: &Webhooks, id: &Id, serial: u64) -> Self {
        Self {
            webhooks: webhooks.clone(),
            id: id.clone(),
            serial,
            sender: Sender::new("", webhooks.guard.clone()).into(),
            slots: Semaphore::new(SENDS_AT_ONCE).into(),
            taken: HashSet::new(),
            sends: JoinSet::new(),
            sent: Vec::new(),
            failures_in_a_row: 0,
            unsent: KeyRange::extending(&keys::unsent(serial)),
            retries_from: Timestamp::MIN,
            rewound_at: Instant::now(),
        }
    }

    async fn round(&mut self) -> Result<Next, Error> {
        if self.rewound_at.elapsed() > REWIND_INTERVAL {
            (self.retries_from, self.rewound_at) = (Timestamp::MIN, Instant::now());
        }
        let (webhooks, now, unsent) = (&self.webhooks.clone(), self.webhooks.clock.now(), &self.unsent);
        let due = &keys::retries(self.serial, self.retries_from..now);
        let read = |transaction: Transaction| async move {
            let (new, again) =
                (transaction.range(unsent, LETTERS_PER_ROUND), transaction.range(due, LETTERS_PER_ROUND));
            futures::try_join!(webhooks.rules.seen_by(&transaction), new, again)
        };
        let (rules, new, again) = webhooks.store.transact(Urgency::background(), read).await?;
        let Some(endpoint) = rules.webhooks.get(&self.id).filter(|endpoint| endpoint.serial == self.serial) else {
            return Ok(Next::Later);
        };
        if endpoint.spec.url != self.sender.url {
            self.sender = Sender::new(&endpoint.spec.url, webhooks.guard.clone()).into();
        }
        let earlier = self.sends.len();
        if earlier < LETTERS_PER_ROUND {
            self.take(&Arc::new(endpoint.clone()), new, again, now)?;
        }
        let (started, until) = (self.sends.len() - earlier, Instant::now() + ROUND_TIMEOUT);
        while let Ok(Some(sent)) =
            timeout_at(if self.sends.len() > earlier { until } else { Instant::now() }, self.sends.join_next()).await
        {
            self.sent.push(sent.expect("a send does not panic"));
        }
        self.file(endpoint).await?;
        let filed = self.sent.len();
        for (key, _, outcome) in self.sent.drain(..) {
            self.taken.remove(&key);
            self.failures_in_a_row = if outcome.is_err_and(|it| !it.is_final) { self.failures_in_a_row + 1 } else { 0 };
        }
        if self.failures_in_a_row >= LETTERS_PER_ROUND {
            self.failures_in_a_row = 0;
            return Ok(Next::After(REST));
        }
        Ok(Next::now_if(started + filed > 0))
    }

    fn take(&mut self, endpoint: &Arc<Endpoint>, new: Page, again: Page, now: Timestamp) -> Result<(), StoreError> {
        let is_paused = endpoint.spec.paused == Some(true);
        for (key, value) in again.pairs.into_iter().filter(|_| !is_paused).chain(new.pairs) {
            let letter = decode::<Letter>(&value)?;
            if is_paused && !is_too_old(endpoint, &letter, now) {
                break;
            }
            if self.unsent.contains(&key) {
                self.unsent = self.unsent.clone().after(&key);
            }
            if self.taken.insert(key.clone()) {
                self.start_send(endpoint.clone(), key, letter, now);
            }
        }
        if !again.more && !is_paused {
            self.retries_from = now;
        }
        Ok(())
    }

    fn start_send(&mut self, endpoint: Arc<Endpoint>, key: Key, letter: Letter, now: Timestamp) {
        let (id, sender, slots) = (self.id.to_string(), self.sender.clone(), self.slots.clone());
        self.sends.spawn(async move {
            if is_too_old(&endpoint, &letter, now) {
                let failure = SendFailure::from("it fell three days behind its schedule".to_owned());
                return (key, letter, Err(SendFailure { is_final: true, ..failure }));
            }
            let _slot = slots.acquire().await;
            let outcome = sender.send(&endpoint, &letter, now).await;
            let label = if outcome.is_ok() { "delivered" } else { "failed" };
            metrics::counter!("kupon_webhook_attempts_total", "webhook" => id, "outcome" => label).increment(1);
            (key, letter, outcome)
        });
    }

    async fn file(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let (now, letters, mut retries, mut dead) = (self.webhooks.clock.now(), &self.sent, Vec::new(), Vec::new());
        let failed =
            Vec::from_iter(letters.iter().filter_map(|(key, it, outcome)| Some((key, it, outcome.as_ref().err()?))));
        // One that an erasure has deleted during its send must not come back.
        let failed_keys = Vec::from_iter(failed.iter().map(|(key, ..)| Key::clone(key)));
        let stored = batches::read::<Letter>(&self.webhooks.store, &failed_keys, BULK_TIMEOUT).await?;
        for ((_, letter, failure), _) in failed.into_iter().zip(stored).filter(|(_, stored)| stored.is_some()) {
            let letter = Letter { failures: letter.failures + 1, ..letter.clone() };
            match endpoint.spec.wait_after(letter.failures).filter(|_| !failure.is_final) {
                Some(wait) => {
                    // Spread a little, so that what failed together does not come back together.
                    let wait = wait.mul_f64(1.0 + rand::random::<f64>() / 10.0);
                    let due = now.plus(wait.max(failure.retry_after.unwrap_or_default().min(RETRY_AFTER_MAX)));
                    retries.push((keys::retry(self.serial, due, &letter.id), letter));
                }
                None => dead.push(DeadLetter::new(letter.id, letter.body, failure.reason.clone(), now)),
            }
        }
        self.webhooks.dead_letters.bury(&endpoint.origin(self.id.clone()), &dead).await?;
        let write = |transaction: &Transaction| {
            letters.iter().for_each(|(key, ..)| transaction.clear(key.clone()));
            retries.iter().for_each(|(key, letter)| transaction.save(key.clone(), letter));
        };
        if !letters.is_empty() {
            self.webhooks.store.write(Urgency::background(), &write).await?;
        }
        Ok(())
    }
}

fn is_too_old(endpoint: &Endpoint, letter: &Letter, now: Timestamp) -> bool {
    let retrying = if letter.failures > 0 { endpoint.spec.retry_span() } else { Duration::ZERO };
    letter.queued_at.plus(DELAY_MAX + retrying) < now
}
