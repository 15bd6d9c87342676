//! The worker of one endpoint: sends what is new and what is due again, and files what failed.

use super::sender::{Failure, Sender};
use super::{Endpoint, Letter};
use crate::node::BULK_PATIENCE;
use crate::{DeadLetter, Error, Node, layout};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Key, KeyRange, Page, StoreError, Transaction, Urgency, record::decode};
use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio::{sync::Semaphore, task::JoinSet};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Of each kind, new and due again.
const LETTERS_A_ROUND: usize = 128;
const SENDS_AT_ONCE: usize = 32;
/// A send that takes longer is left to a later round.
const ROUND_PATIENCE: Duration = Duration::from_millis(100);
/// After a round's worth of failures in a row.
const REST: Duration = Duration::from_secs(5);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(3_600);
/// Bounds the outbox of an endpoint that is paused, or fails more slowly than messages come.
const DELAY_MAX: Duration = Duration::from_secs(3 * 24 * 3_600);
/// In case a worker on another node has filed a retry behind this one's position.
const REWIND_INTERVAL: Duration = Duration::from_secs(60);

/// Keeps a worker for each endpoint whose shard runs on this node.
pub(crate) async fn deliver_forever(node: Node) {
    let mut running = HashMap::<u64, oneshot::Receiver<()>>::new();
    loop {
        running.retain(|_, ended| ended.try_recv() == Err(TryRecvError::Empty));
        let rules = node.current_rules().await.unwrap_or_default();
        for (id, endpoint) in rules.all::<Endpoint>().filter(|(id, _)| node.hosts(id)) {
            running.entry(endpoint.serial).or_insert_with(|| {
                let (worker, (alive, ended)) = (Worker::new(&node, id, endpoint), oneshot::channel());
                node.spawn_bulk(async move { (worker.run().await, alive).0 });
                ended
            });
        }
        sleep(POLL_INTERVAL).await;
    }
}

type Sent = (Key, Letter, Result<(), Failure>);

struct Worker {
    node: Node,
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
    fn new(node: &Node, id: &Id, Endpoint { spec, serial, .. }: &Endpoint) -> Self {
        Self {
            node: node.clone(),
            id: id.clone(),
            serial: *serial,
            sender: Sender::new(&spec.url, &node.settings).into(),
            slots: Semaphore::new(SENDS_AT_ONCE).into(),
            taken: HashSet::new(),
            sends: JoinSet::new(),
            sent: Vec::new(),
            failures_in_a_row: 0,
            unsent: KeyRange::extending(&layout::unsent(*serial)),
            retries_from: Timestamp::MIN,
            rewound_at: Instant::now(),
        }
    }

    async fn run(mut self) {
        let node = self.node.clone();
        while node.hosts(&self.id) {
            let posted = node.bells.outboxes.notified();
            match self.round().await {
                Ok(Some(0)) => _ = timeout(POLL_INTERVAL, posted).await,
                Ok(Some(_)) => {}
                Ok(None) => return,
                Err(error) => {
                    tracing::warn!(webhook = %self.id, %error, "messages wait for the store");
                    sleep(POLL_INTERVAL).await;
                }
            }
        }
    }

    /// Returns how many letters it dealt with, or `None` once the webhook is gone.
    async fn round(&mut self) -> Result<Option<usize>, Error> {
        if self.rewound_at.elapsed() > REWIND_INTERVAL {
            (self.retries_from, self.rewound_at) = (Timestamp::MIN, Instant::now());
        }
        let (node, now, unsent) = (&self.node.clone(), self.node.clock.now(), &self.unsent);
        let due = &layout::retries(self.serial, self.retries_from..now);
        let read = |transaction: Transaction| async move {
            let (new, again) = (transaction.range(unsent, LETTERS_A_ROUND), transaction.range(due, LETTERS_A_ROUND));
            futures::try_join!(node.rules_in(&transaction), new, again)
        };
        let (rules, new, again) = node.store.transact(Urgency::within(BULK_PATIENCE), read).await?;
        let Some(endpoint) = rules.get::<Endpoint>(&self.id).filter(|endpoint| endpoint.serial == self.serial) else {
            return Ok(None);
        };
        if endpoint.spec.url != self.sender.url {
            self.sender = Sender::new(&endpoint.spec.url, &node.settings).into();
        }
        let earlier = self.sends.len();
        if earlier < LETTERS_A_ROUND {
            self.take(&Arc::new(endpoint.clone()), new, again, now)?;
        }
        let (started, until) = (self.sends.len() - earlier, Instant::now() + ROUND_PATIENCE);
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
        if self.failures_in_a_row >= LETTERS_A_ROUND {
            self.failures_in_a_row = 0;
            sleep(REST).await;
        }
        Ok(Some(started + filed))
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
                let failure = Failure::from("it fell three days behind its schedule".to_owned());
                return (key, letter, Err(Failure { is_final: true, ..failure }));
            }
            let _slot = slots.acquire().await;
            let outcome = sender.send(&endpoint, &letter, now).await;
            let label = if outcome.is_ok() { "delivered" } else { "failed" };
            metrics::counter!("kupon_webhook_attempts_total", "webhook" => id, "outcome" => label).increment(1);
            (key, letter, outcome)
        });
    }

    async fn file(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let (now, letters, mut retries, mut dead) = (self.node.clock.now(), &self.sent, Vec::new(), Vec::new());
        let failed =
            Vec::from_iter(letters.iter().filter_map(|(key, it, outcome)| Some((key, it, outcome.as_ref().err()?))));
        // One that an erasure has deleted during its send must not come back.
        let keys = Vec::from_iter(failed.iter().map(|(key, ..)| Key::clone(key)));
        let stored = crate::batches::read::<Letter>(&self.node.store, &keys, BULK_PATIENCE).await?;
        for ((_, letter, failure), _) in failed.into_iter().zip(stored).filter(|(_, stored)| stored.is_some()) {
            let letter = Letter { failures: letter.failures + 1, ..letter.clone() };
            match endpoint.spec.wait_after(letter.failures).filter(|_| !failure.is_final) {
                Some(wait) => {
                    // Spread a little, so that what failed together does not come back together.
                    let wait = wait.mul_f64(1.0 + rand::random::<f64>() / 10.0);
                    let due = now.plus(wait.max(failure.retry_after.unwrap_or_default().min(RETRY_AFTER_MAX)));
                    retries.push((layout::retry(self.serial, due, &letter.id), letter));
                }
                None => dead.push(DeadLetter::new(letter.id, letter.body, failure.reason.clone(), now)),
            }
        }
        self.node.bury(&endpoint.origin(self.id.clone()), &dead).await?;
        let retries = &retries;
        let write = |transaction: Transaction| async move {
            letters.iter().for_each(|(key, ..)| transaction.clear(key.clone()));
            retries.iter().for_each(|(key, letter)| transaction.save(key.clone(), letter));
            Ok(())
        };
        if !letters.is_empty() {
            self.node.store.transact(Urgency::within(BULK_PATIENCE), write).await?;
        }
        Ok(())
    }
}

fn is_too_old(endpoint: &Endpoint, letter: &Letter, now: Timestamp) -> bool {
    let retrying = if letter.failures > 0 { endpoint.spec.retry_span() } else { Duration::ZERO };
    letter.queued_at.plus(DELAY_MAX + retrying) < now
}
