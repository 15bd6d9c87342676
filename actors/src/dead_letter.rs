//! What could not be sent or taken in: kept with its reason, and tried again on request.

use crate::{Error, erased::Erased, job::JobKind, layout};
use bytes::Bytes;
use kupon_domain::{Id, Timestamp};
use kupon_store::{KeyRange, Listing, PageRequest, Store, StoreError, Transaction, Urgency, VALUE_BYTES_MAX, batches};
use kupon_store::{record::Record, trash, tuple::pack};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);
/// So much of a body is in the record, and so in a list. The rest is kept apart.
const HEAD_BYTES_MAX: usize = 65 << 10;
/// What one transaction has room for.
const BODY_BYTES_MAX: usize = 8_000_000;
const OF_WEBHOOK: u16 = 0;
const REASON_CHARS_MAX: usize = 1_000;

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

/// What a stream's messages are taken as.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    Import(JobKind),
    Events,
    RequestLog,
    Source(Id),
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
    pub destination: Option<Destination>,
    /// False for one that was posted as history.
    pub is_live: bool,
}

impl Record for DeadLetter {}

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
    pub fn new(id: Id, body: Bytes, reason: String, at: Timestamp) -> Self {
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

#[derive(Clone)]
pub struct DeadLetters {
    store: Store,
}

impl DeadLetters {
    pub(crate) fn new(store: &Store) -> Self {
        Self { store: store.clone() }
    }

    /// One that is there already only takes the new reason.
    pub async fn bury(&self, origin: &Origin, letters: &[DeadLetter]) -> Result<(), StoreError> {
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
    pub async fn list(&self, origin: &Origin, page: &PageRequest) -> Result<Listing<DeadLetter>, Error> {
        Ok(self.store.list(layout::dead_letters(origin.name()), page, |_| true).await?)
    }

    pub async fn delete(&self, origin: &Origin, id: &Id) -> Result<(), Error> {
        let delete = |transaction: Transaction| async move {
            let stored = transaction.load::<DeadLetter>(&layout::dead_letter(origin.name(), id)).await?;
            stored.inspect(|letter| letter.delete(&transaction, origin.name()));
            Ok(())
        };
        Ok(self.store.transact(Urgency::request(), delete).await?)
    }

    /// Gives each letter of a list its whole body.
    pub async fn complete(&self, origin: &Origin, letters: &mut [DeadLetter]) -> Result<(), StoreError> {
        for letter in letters.iter_mut().filter(|letter| letter.bytes > letter.body.len()) {
            let head = &*letter;
            let read = |transaction: Transaction| async move { head.complete(&transaction, origin.name()).await };
            letter.body = self.store.transact(Urgency::background(), read).await?;
        }
        Ok(())
    }

    /// Deletes letters that have been dealt with. `resend` runs for each in the same transaction, or a message that
    /// failed again at once would be deleted with its old self.
    pub async fn resolve(
        &self,
        origin: &Origin,
        letters: &[DeadLetter],
        resend: &(dyn Fn(&Transaction, &DeadLetter) + Sync),
    ) -> Result<(), StoreError> {
        let delete = |transaction: &Transaction| {
            for letter in letters {
                resend(transaction, letter);
                letter.delete(transaction, origin.name());
            }
        };
        self.store.write(Urgency::background(), &delete).await
    }
}
