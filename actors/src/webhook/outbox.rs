//! The worker of one endpoint: sends what is new and what is due again, and files what failed.

use super::sender::{Failure, Sender};
use super::{Endpoint, Letter};
use crate::node::BULK_PATIENCE;
use crate::{DeadLetter, Error, Node, Origin, layout};
use futures::{StreamExt, stream};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Key, KeyRange, Transaction, Urgency, record::decode};
use std::{collections::HashMap, time::Duration};
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::time::{Instant, sleep, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Of each kind, new and due again.
const LETTERS_A_ROUND: usize = 128;
const SENDS_AT_ONCE: usize = 32;
/// After a full round in which nothing got through.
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

struct Worker {
    node: Node,
    id: Id,
    serial: u64,
    sender: Sender,
    /// What is before these is gone, and slow to scan over.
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
            sender: Sender::new(&spec.url, &node.settings),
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
        let (node, now, unsent) = (&self.node, self.node.clock.now(), &self.unsent);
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
            self.sender = Sender::new(&endpoint.spec.url, &node.settings);
        }
        let (is_paused, mut letters) = (endpoint.spec.paused == Some(true), Vec::new());
        for (key, value) in again.pairs.iter().filter(|_| !is_paused).chain(&new.pairs) {
            let letter = decode::<Letter>(value)?;
            if is_paused && !is_too_old(endpoint, &letter, now) {
                break;
            }
            letters.push((key.clone(), letter));
        }
        let sends: Vec<_> = letters.iter().map(|(_, letter)| self.send(endpoint, letter, now)).collect();
        let outcomes: Vec<_> = stream::iter(sends).buffered(SENDS_AT_ONCE).collect().await;
        let is_down =
            letters.len() >= LETTERS_A_ROUND && outcomes.iter().all(|it| it.as_ref().is_err_and(|it| !it.is_final));
        self.file(endpoint, &letters, outcomes).await?;
        if let Some((last, _)) = letters.last().filter(|(key, _)| self.unsent.contains(key)) {
            self.unsent = self.unsent.clone().after(last);
        }
        if !again.more && !is_paused {
            self.retries_from = now;
        }
        if is_down {
            sleep(REST).await;
        }
        Ok(Some(letters.len()))
    }

    async fn send(&self, endpoint: &Endpoint, letter: &Letter, now: Timestamp) -> Result<(), Failure> {
        if is_too_old(endpoint, letter, now) {
            return Err(Failure {
                is_final: true,
                ..Failure::from("it fell three days behind its schedule".to_owned())
            });
        }
        let outcome = self.sender.send(endpoint, letter, now).await;
        let label = if outcome.is_ok() { "delivered" } else { "failed" };
        metrics::counter!("kupon_webhook_attempts_total", "webhook" => self.id.to_string(), "outcome" => label)
            .increment(1);
        outcome
    }

    async fn file(
        &self,
        endpoint: &Endpoint,
        letters: &[(Key, Letter)],
        outcomes: Vec<Result<(), Failure>>,
    ) -> Result<(), Error> {
        let (now, mut retries, mut dead) = (self.node.clock.now(), Vec::new(), Vec::new());
        for ((_, letter), failure) in
            letters.iter().zip(outcomes).filter_map(|(it, outcome)| Some((it, outcome.err()?)))
        {
            let letter = Letter { failures: letter.failures + 1, ..letter.clone() };
            match endpoint.spec.wait_after(letter.failures).filter(|_| !failure.is_final) {
                Some(wait) => {
                    // Spread a little, so that what failed together does not come back together.
                    let wait = wait.mul_f64(1.0 + rand::random::<f64>() / 10.0);
                    let due = now.plus(wait.max(failure.retry_after.unwrap_or_default().min(RETRY_AFTER_MAX)));
                    retries.push((layout::retry(self.serial, due, &letter.id), letter));
                }
                None => dead.push(DeadLetter::new(letter.id, letter.body, failure.reason, now)),
            }
        }
        self.node.bury(&Origin::Webhook(self.id.clone()), &dead).await?;
        let retries = &retries;
        let write = |transaction: Transaction| async move {
            letters.iter().for_each(|(key, _)| transaction.clear(key.clone()));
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
