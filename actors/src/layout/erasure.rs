//! Erasures, and the ranges that they go through.

use super::unreadable;
use kupon_cluster::ShardId;
use kupon_domain::Id;
use kupon_store::tuple::{Element, pack, unpack};
use kupon_store::{Key, KeyRange, StoreError};

/// Followed by a versionstamp.
pub(crate) fn erasure_queue() -> Key {
    pack(&("erasure",))
}

pub(crate) fn erasure_pass() -> Key {
    pack(&("erasure-pass",))
}

pub(crate) fn erased_draw((type_id, group): &(Id, Option<Id>)) -> Key {
    pack(&("erased-draw", type_id.as_str(), group.as_deref()))
}

/// Every key whose first part is `name`.
pub(crate) fn space(name: &str) -> KeyRange {
    KeyRange::under(&(name,))
}

pub(crate) fn relations_of(user: &str) -> KeyRange {
    KeyRange::under(&("relation", user))
}

pub(crate) fn spins_of(user: &str) -> KeyRange {
    KeyRange::under(&("spin", user))
}

pub(crate) fn inbox(shard: ShardId, user: &str) -> KeyRange {
    KeyRange::under(&("inbox", shard.0, user))
}

/// Each part of a key that is text, in its place.
pub(crate) fn texts_of(key: &[u8]) -> Result<Vec<Option<String>>, StoreError> {
    Ok(unpack::<Vec<Element>>(key).map_err(unreadable)?.iter().map(|part| part.as_str().map(Into::into)).collect())
}
