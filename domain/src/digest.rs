//! The one digest by which a request is told from its repeat, and from which ids are derived.
//!
//! Digests are stored, so a release must never change that of a request which an earlier release took. A digest
//! therefore starts from a tuple of the fields that the request had at first, never from its struct. A field that is
//! added later goes in through `with`, which leaves the digest as it was whenever the field is absent.

use serde::Serialize;
use sha2::{Digest as _, Sha256};

pub struct Digest(Vec<u8>);

impl Digest {
    pub fn of(first_fields: &impl Serialize) -> Self {
        Self(Vec::with_capacity(1_024)).and(first_fields)
    }

    /// Adds an optional field of a later release. `name` says where it stands, so that two cannot be confused.
    pub fn with(self, name: impl Serialize, field: Option<impl Serialize>) -> Self {
        match field {
            Some(value) => self.and(&(name, value)),
            None => self,
        }
    }

    fn and(self, fields: &impl Serialize) -> Self {
        Self(postcard::to_extend(fields, self.0).expect("a request can be encoded"))
    }

    /// For a short digest, which must not be easy to make collide.
    pub fn sha256<const N: usize>(self) -> [u8; N] {
        let hash = Sha256::digest(self.0);
        std::array::from_fn(|index| hash[index])
    }

    /// For hot paths.
    pub fn xxh3(self) -> u128 {
        xxhash_rust::xxh3::xxh3_128(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_added_field_changes_a_digest_only_when_it_is_given() {
        let digest = |a: Option<u8>, b: Option<u8>| Digest::of(&("order", 7)).with("a", a).with("b", b).xxh3();
        assert_eq!(digest(None, None), Digest::of(&("order", 7)).xxh3());
        let all = [digest(None, None), digest(Some(1), None), digest(None, Some(1)), digest(Some(1), Some(1))];
        assert_eq!(std::collections::BTreeSet::from(all).len(), all.len());
    }
}
