//! The names that clients give to users, products, coupon types and the rest.

use crate::{digest::Digest, limits::ID_BYTES_MAX};
use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Deserializer, Serialize, de};
use std::{fmt, ops::Deref, str::FromStr};

/// 1 to 128 bytes of UTF-8 without control characters. An integer means its decimal digits.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema)]
#[serde(transparent)]
#[schema(value_type = String)]
pub struct Id(CompactString);

impl Id {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `prefix`, and 32 hex digits that depend on `source` alone.
    pub fn derived(prefix: &str, source: &impl Serialize) -> Self {
        let hash = Digest::of(source).xxh3();
        Self(compact_str::format_compact!("{prefix}{hash:032x}"))
    }

    pub fn heap_bytes(&self) -> usize {
        if self.0.is_heap_allocated() { self.0.capacity() } else { 0 }
    }
}

impl FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > ID_BYTES_MAX {
            return Err(format!("an id is 1 to {ID_BYTES_MAX} bytes, and this one has {}", text.len()));
        }
        if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.chars().any(char::is_control) {
            return Err(format!("an id has no control characters, and {text:?} has one"));
        }
        Ok(Self(text.into()))
    }
}

impl Deref for Id {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() { from.deserialize_any(IdVisitor) } else { from.deserialize_str(IdVisitor) }
    }
}

struct IdVisitor;

impl de::Visitor<'_> for IdVisitor {
    type Value = Id;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an id: a string, or an integer of at most 64 bits")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Id, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Id, E> {
        Ok(Id(number.to_compact_string()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Id, E> {
        Ok(Id(number.to_compact_string()))
    }
}
