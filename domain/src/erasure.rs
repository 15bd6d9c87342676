//! Tells whether free-form data is about a user who has been erased.

use crate::template::lookup;
use crate::trigger::{Event, own};
use crate::{Id, Timestamp};
use foldhash::{HashMap, HashSet};
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// A number may as well be a price or a product, so it names a user only beside one of these words.
const PERSON_WORDS: [&str; 6] = ["user", "customer", "buyer", "shopper", "member", "recipient"];

#[derive(Default)]
pub struct Erased {
    /// Each with the time of the erasure. What comes later under the same id is another user's.
    pub users: HashMap<String, Timestamp>,
    pub deliveries: HashSet<String>,
    /// A kind of event, and the field of its data from which a recipe takes its users.
    pub user_fields: Vec<(Id, String)>,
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
    pub fn had(&self, user: &str, at: Timestamp) -> bool {
        self.users.get(user).is_some_and(|erased_at| at <= *erased_at)
    }

    fn is_name(&self, text: &str, is_personal: bool, at: Timestamp) -> bool {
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

    fn is_in(&self, value: &Value, is_personal: bool, at: Timestamp) -> bool {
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

    fn is_in_own(&self, data: &Value, at: Timestamp) -> bool {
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

    /// What is left of an event that names one of them. All of its data goes, since the rest may be about the user too.
    pub fn scrubbed(&self, event: &Event) -> Option<Event> {
        let (at, data) = (event.at, Value::Object(event.data.clone()));
        let is_named = match own::is_own(&event.kind) {
            true => self.is_in_own(&data, at),
            false => {
                let fields = self.user_fields.iter().filter(|(kind, _)| *kind == event.kind);
                fields.filter_map(|(_, field)| lookup(&event.data, field)).any(|users| self.is_in(users, true, at))
                    || self.is_in(&data, false, at)
                    || event.sender.iter().chain([&event.target]).any(|id| self.is_name(id, false, at))
            }
        };
        let scrub = |id: &Id| if self.had(id, at) { nobody() } else { id.clone() };
        let (target, sender) = (scrub(&event.target), event.sender.as_ref().map(scrub));
        is_named.then(|| Event { target, sender, data: Default::default(), ..event.clone() })
    }
}
