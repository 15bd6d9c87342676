//! The erasures of one pass, and whether stored or free-form data is about one of them.

use crate::layout;
use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};
use kupon_domain::{Id, Timestamp, wallet::GrantId};
use kupon_store::record::{Record, encode};
use kupon_store::{StoreError, Transaction, log::Cursor};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A number may as well be a price or a product, so it names a user only beside one of these words.
const PERSON_WORDS: [&str; 6] = ["user", "customer", "buyer", "shopper", "member", "recipient"];

/// Waits for the sweep. Its versionstamp parts what is to go from what a new user of the same id does.
#[derive(Serialize, Deserialize)]
pub enum Subject {
    User {
        id: Id,
        at: Timestamp,
        job: GrantId,
    },
    /// The number of a delivery, which names its user wherever it stands.
    Delivery(Id),
}

impl Record for Subject {}

impl Subject {
    pub fn enqueue(&self, transaction: &Transaction) {
        transaction.append(&layout::erasure_queue(), encode(self));
    }
}

pub struct Erased {
    /// Each with the time of the erasure and its place in commit order. What comes later under that id is another user's.
    users: HashMap<String, (Timestamp, Cursor)>,
    pub deliveries: HashSet<String>,
    names: AhoCorasick,
}

/// Stands where an id has to.
pub fn nobody() -> Id {
    "-".parse().expect("this is an id")
}

fn is_personal(field: &str) -> bool {
    let lowered = field.to_lowercase();
    PERSON_WORDS.iter().any(|word| lowered.contains(word))
}

impl Erased {
    /// `subjects` are in commit order.
    pub(crate) fn new(subjects: &[(Cursor, Subject)]) -> Result<Self, StoreError> {
        let (mut users, mut deliveries) = (HashMap::default(), HashSet::default());
        for (cursor, subject) in subjects {
            match subject {
                Subject::User { id, at, .. } => _ = users.insert(id.to_string(), (*at, *cursor)),
                Subject::Delivery(no) => _ = deliveries.insert(no.to_string()),
            }
        }
        let names = users.keys().chain(&deliveries);
        let spellings = names.flat_map(|name| [name.clone(), name.replace('\\', "\\\\").replace('"', "\\\"")]);
        Ok(Self { names: AhoCorasick::new(spellings).map_err(StoreError::unreadable)?, users, deliveries })
    }

    /// Spares most records their decoding.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.names.is_match(bytes)
    }

    /// Whether `user` at the time `at` is one of them.
    pub fn had(&self, user: &str, at: Timestamp) -> bool {
        self.users.get(user).is_some_and(|(erased_at, _)| at <= *erased_at)
    }

    /// The same for what was appended at `key`.
    pub fn had_at_key(&self, user: &str, key: &[u8]) -> bool {
        self.users.get(user).is_some_and(|(_, cutoff)| Cursor::of(key) <= *cutoff)
    }

    pub fn is_name(&self, text: &str, is_personal: bool, at: Timestamp) -> bool {
        let is_clear = || !text.bytes().all(|byte| byte.is_ascii_digit());
        self.had(text, at) && (is_personal || is_clear()) || self.deliveries.contains(text) && is_clear()
    }

    /// For a URL, or what is not JSON.
    pub fn is_in_words(&self, text: &str, at: Timestamp) -> bool {
        // Twice, since a colon may be part of an id or stand before one.
        ["/?&=#,;\"'{}[]", "/?&=#,;\"'{}[]:"].into_iter().any(|delimiters| {
            let words = text.split(|it: char| it.is_whitespace() || delimiters.contains(it));
            let mut before = "";
            words.filter(|word| !word.is_empty()).any(|word| {
                let is_personal = is_personal(std::mem::replace(&mut before, word));
                self.is_name(word, is_personal, at)
                    || self.is_name(&percent_decode_str(word).decode_utf8_lossy(), is_personal, at)
            })
        })
    }

    pub fn is_in(&self, value: &Value, is_personal: bool, at: Timestamp) -> bool {
        match value {
            Value::String(text) => {
                self.is_name(text, is_personal, at) || text.contains('/') && self.is_in_words(text, at)
            }
            Value::Number(number) => self.is_name(&number.to_string(), is_personal, at),
            Value::Array(items) => items.iter().any(|item| self.is_in(item, is_personal, at)),
            Value::Object(fields) => fields.iter().any(|(name, it)| {
                self.is_name(name, is_personal, at) || self.is_in(it, is_personal || self::is_personal(name), at)
            }),
            Value::Null | Value::Bool(_) => false,
        }
    }

    pub fn is_in_own(&self, data: &Value, at: Timestamp) -> bool {
        data["user_id"].as_str().is_some_and(|user| self.had(user, at))
            || data["delivery_no"].as_str().is_some_and(|no| self.deliveries.contains(no))
    }

    /// For the body of one of the product's own events.
    pub fn is_in_envelope(&self, body: &[u8]) -> bool {
        let envelope = serde_json::from_slice::<Value>(body).unwrap_or_default();
        let at = envelope["timestamp"].as_str().and_then(|at| at.parse().ok());
        at.is_some_and(|at| self.is_in_own(&envelope["data"], at))
    }

    /// For a message in a shape of its sender's.
    pub fn is_in_message(&self, body: &[u8], at: Timestamp) -> bool {
        match serde_json::from_slice(body) {
            Ok(value) => self.is_in(&value, false, at),
            Err(_) => self.is_in_words(&String::from_utf8_lossy(body), at),
        }
    }
}
