//! A kind of job, by its name. The set is open, so that a feature adds one without a change here.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::ops::Deref;

/// Format 4 and earlier stored a kind as its position in this list.
const NUMBERED: [&str; 9] =
    ["coupon-types", "coupons", "products", "purchases", "relations", "demand", "deliveries", "revocation", "erasure"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct JobKind(pub String);

impl From<&str> for JobKind {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl Deref for JobKind {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// It is stored as the first number that `NUMBERED` lacks, and then its name.
impl Serialize for JobKind {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (NUMBERED.len(), &self.0).serialize(to)
    }
}

impl<'de> Deserialize<'de> for JobKind {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_tuple(2, KindVisitor)
    }
}

struct KindVisitor;

impl<'de> de::Visitor<'de> for KindVisitor {
    type Value = JobKind;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a kind of job")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut parts: A) -> Result<JobKind, A::Error> {
        let name = match parts.next_element::<usize>()?.and_then(|number| NUMBERED.get(number)) {
            Some(name) => Some(*name),
            None => parts.next_element()?,
        };
        name.map(JobKind::from).ok_or_else(|| de::Error::invalid_length(1, &self))
    }
}
