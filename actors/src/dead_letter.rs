//! What could not be sent or taken in: kept with its reason, and tried again on request.

use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::webhook::{self, Endpoint};
use crate::{Destination, Error, Incoming, Listing, Node, PageRequest, batches, layout};
use bytes::Bytes;
use kupon_domain::{Id, Timestamp, erasure::Erased};
use kupon_store::{KeyRange, StoreError, Transaction, Urgency, VALUE_BYTES_MAX, record::Record, trash, tuple::pack};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

const RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);
/// So much of a body is in the record, and so in a list. The rest is kept apart.
const HEAD_BYTES_MAX: usize = 65 << 10;
/// What one transaction has room for.
const BODY_BYTES_MAX: usize = 8_000_000;
const OF_WEBHOOK: u16 = 0;
const REASON_CHARS_MAX: usize = 1_000;
const REPLAYED_A_ROUND: usize = 500;
const REPLAY_DURATION: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub enum Origin {
    /// `name` is not its id, which a later webhook may have.
    Webhook {
        id: Id,
        name: Id,
    },
    Source(Id),
    Topic(Id),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeadLetter {
    /// The same message always has the same, so one that fails twice is there once.
    pub id: Id,
    /// Of its first failure.
    pub at: Timestamp,
    pub reason: String,
    pub body: Bytes,
    /// Of the whole body.
    pub bytes: usize,
    /// For a message of a topic.
    pub(crate) destination: Option<Destination>,
    /// False for one that was posted as history.
    pub(crate) is_live: bool,
}

impl Record for DeadLetter {}

#[derive(Default)]
pub struct Replay {
    pub replayed: u64,
    /// They stay, with their new reasons.
    pub rejected: u64,
    pub next: Option<Vec<u8>>,
}

impl Origin {
    fn name(&self) -> (u16, &str) {
        match self {
            Self::Webhook { name, .. } => (OF_WEBHOOK, name),
            Self::Source(id) => (1, id),
            Self::Topic(id) => (2, id),
        }
    }
}

impl DeadLetter {
    pub(crate) fn new(id: Id, body: Bytes, reason: String, at: Timestamp) -> Self {
        let reason = reason.chars().take(REASON_CHARS_MAX).collect();
        Self { id, at, reason, bytes: body.len(), body, destination: None, is_live: true }
    }

    fn due_millis(&self) -> i64 {
        self.at.plus(RETENTION).millis()
    }

    fn write(&self, transaction: &Transaction, origin: &Origin, earlier: Option<Self>) {
        let key = layout::dead_letter(origin.name(), &self.id);
        if let Some(earlier) = earlier {
            return transaction.save(key, &Self { reason: self.reason.clone(), is_live: self.is_live, ..earlier });
        }
        let mut rest = self.body.slice(..self.body.len().min(BODY_BYTES_MAX));
        let (body, prefix) =
            (rest.split_to(rest.len().min(HEAD_BYTES_MAX)), layout::dead_letter_rest(origin.name(), &self.id));
        for (nth, chunk) in (0_u16..).zip(rest.chunks(VALUE_BYTES_MAX)) {
            transaction.set([&prefix[..], &pack(&(nth,))].concat(), rest.slice_ref(chunk));
            trash::mark(transaction, self.due_millis(), &prefix);
        }
        trash::mark(transaction, self.due_millis(), &key);
        transaction.save(key, &Self { body, ..self.clone() });
    }

    /// With the part of its body that is kept apart.
    async fn complete(&self, transaction: &Transaction, origin: (u16, &str)) -> Result<Bytes, StoreError> {
        if self.bytes <= self.body.len() {
            return Ok(self.body.clone());
        }
        let rest = transaction.scan(KeyRange::extending(&layout::dead_letter_rest(origin, &self.id))).await?;
        Ok(self.body.iter().chain(rest.iter().flat_map(|(_, chunk)| &chunk[..])).copied().collect())
    }

    /// Deletes the letter at `key` if it is about one of them.
    pub(crate) async fn erase(&self, transaction: &Transaction, key: &[u8], erased: &Erased) -> Result<(), StoreError> {
        let (kind, name) = layout::parse_dead_letter(key)?;
        let body = self.complete(transaction, (kind, &name)).await?;
        let is_named =
            if kind == OF_WEBHOOK { erased.is_in_envelope(&body) } else { erased.is_in_message(&body, self.at) };
        if is_named {
            self.delete(transaction, (kind, &name));
        }
        Ok(())
    }

    fn delete(&self, transaction: &Transaction, origin: (u16, &str)) {
        let (key, rest) = (layout::dead_letter(origin, &self.id), layout::dead_letter_rest(origin, &self.id));
        if self.bytes > HEAD_BYTES_MAX {
            trash::unmark(transaction, self.due_millis(), &rest);
            transaction.clear_range(KeyRange::extending(&rest));
        }
        trash::unmark(transaction, self.due_millis(), &key);
        transaction.clear(key);
    }
}

impl Node {
    /// One that is there already only takes the new reason.
    pub(crate) async fn bury(&self, origin: &Origin, letters: &[DeadLetter]) -> Result<(), StoreError> {
        let write = |transaction: Transaction, letters: &[DeadLetter]| {
            let letters = letters.to_vec();
            async move {
                let keys: Vec<_> =
                    letters.iter().map(|letter| layout::dead_letter(origin.name(), &letter.id)).collect();
                let earlier = transaction.load_many(&keys).await?;
                letters.iter().zip(earlier).for_each(|(letter, earlier)| letter.write(&transaction, origin, earlier));
                Ok(Vec::<()>::new())
            }
        };
        batches::write(&self.store, batches::cut(letters, |it| it.body.len() + 1_000, |_, _| false), write).await?;
        if !letters.is_empty() {
            let kind = ["webhook", "delivery-source", "kafka"][usize::from(origin.name().0)];
            metrics::counter!("kupon_dead_letters_total", "origin" => kind).increment(letters.len() as u64);
        }
        Ok(())
    }

    /// In a stable order that means nothing.
    pub async fn dead_letters(&self, origin: &Origin, page: &PageRequest) -> Result<Listing<DeadLetter>, Error> {
        self.list(layout::dead_letters(origin.name()), page, |_| true).await
    }

    pub async fn delete_dead_letter(&self, origin: &Origin, id: &Id) -> Result<(), Error> {
        let delete = |transaction: Transaction| async move {
            let stored = transaction.load::<DeadLetter>(&layout::dead_letter(origin.name(), id)).await?;
            stored.inspect(|letter| letter.delete(&transaction, origin.name()));
            Ok(())
        };
        Ok(self.store.transact(Urgency::within(PATIENCE), delete).await?)
    }

    /// Goes on for a few seconds, and then says where it stopped.
    pub async fn replay_dead_letters(&self, origin: Origin, cursor: Option<Vec<u8>>) -> Result<Replay, Error> {
        let (node, started) = (self.clone(), Instant::now());
        self.take_in_bulk(async move {
            let mut replay = Replay { next: cursor, ..Replay::default() };
            loop {
                let page = PageRequest { limit: REPLAYED_A_ROUND, cursor: replay.next };
                let Listing { items: letters, next } = node.dead_letters(&origin, &page).await?;
                let (count, mut rejected) = (letters.len() as u64, 0);
                for letters in batches::cut(&letters, |letter| letter.bytes, |_, _| false) {
                    rejected += node.replay(&origin, letters.to_vec()).await?;
                }
                replay =
                    Replay { replayed: replay.replayed + count - rejected, rejected: replay.rejected + rejected, next };
                if replay.next.is_none() || started.elapsed() > REPLAY_DURATION {
                    return Ok(replay);
                }
            }
        })
        .await
    }

    /// Returns how many failed again.
    async fn replay(&self, origin: &Origin, mut letters: Vec<DeadLetter>) -> Result<u64, Error> {
        for letter in letters.iter_mut().filter(|letter| letter.bytes > letter.body.len()) {
            let head = &*letter;
            let read = |transaction: Transaction| async move { head.complete(&transaction, origin.name()).await };
            letter.body = self.store.transact(Urgency::within(BULK_PATIENCE), read).await?;
        }
        let endpoint =
            &if let Origin::Webhook { id, .. } = origin { Some(self.rule::<Endpoint>(id).await?) } else { None };
        let mut rejected = Vec::new();
        for same in Vec::from_iter(letters.chunk_by(|a, b| (&a.destination, a.is_live) == (&b.destination, b.is_live)))
        {
            let (name, destination) = match (origin, &same[0].destination) {
                (Origin::Source(name), _) => (name, Destination::Source(name.clone())),
                (Origin::Topic(name), Some(destination)) => (name, destination.clone()),
                _ => continue,
            };
            let messages = Vec::from_iter(same.iter().map(|it| Incoming { id: it.id.clone(), body: it.body.clone() }));
            rejected.extend(self.take_messages(name, &destination, &messages, same[0].is_live).await?);
        }
        self.bury(origin, &rejected).await?;
        letters.retain(|letter| rejected.iter().all(|again| again.id != letter.id));
        let letters = &letters;
        let delete = |transaction: Transaction| async move {
            for letter in letters {
                // In one step, or a message that failed again at once would be deleted with its old self.
                endpoint.iter().for_each(|it| webhook::post_again(&transaction, it, letter, self.clock.now()));
                letter.delete(&transaction, origin.name());
            }
            Ok(())
        };
        self.store.transact(Urgency::within(BULK_PATIENCE), delete).await?;
        Ok(rejected.len() as u64)
    }
}
