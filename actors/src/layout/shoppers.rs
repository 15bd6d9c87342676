//! Collecting, wheels and relations.

use super::{pack_quickly, unreadable};
use kupon_cluster::ShardId;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::{Id, Timestamp, relation::Tie};
use kupon_store::tuple::{pack, unpack};
use kupon_store::{Key, KeyRange, StoreError};

pub(crate) fn collected(number: TypeNumber) -> Key {
    pack(&("collected", number.0))
}

pub(crate) fn wheel(id: &str) -> Key {
    pack(&("wheel", id))
}

pub(crate) fn wheels() -> KeyRange {
    KeyRange::under(&("wheel",))
}

pub(crate) fn prizes_won(wheel: &str, type_id: Option<&Id>, nth: usize) -> Key {
    pack(&("prizes-won", wheel, type_id.map_or("", Id::as_str), nth as u32))
}

pub(crate) fn spins(user: &str, wheel: &str) -> Key {
    pack(&("spin", user, wheel))
}

pub(crate) fn spin(user: &str, wheel: &str, id: &str) -> Key {
    pack(&("spin", user, wheel, id))
}

pub(crate) fn relation(user: &str, kind: &str, target: &str) -> Key {
    pack_quickly(&("relation", user, kind, target))
}

pub(crate) fn relations(user: &str, kind: &str) -> KeyRange {
    KeyRange::under(&("relation", user, kind))
}

pub(crate) fn relation_to(kind: &str, target: &str, shard: ShardId, user: &str) -> Key {
    pack_quickly(&("relation-to", kind, target, shard.0, user))
}

pub(crate) fn relations_to(kind: &str, target: &str) -> KeyRange {
    KeyRange::under(&("relation-to", kind, target))
}

pub(crate) fn relation_expiry(at: Timestamp, Tie { user, kind, target }: &Tie) -> Key {
    pack(&("relation-expiry", at.millis(), user.as_str(), kind.as_str(), target.as_str()))
}

pub(crate) fn relation_expiries_until(last: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("relation-expiry",)), ..KeyRange::under(&("relation-expiry", last.millis())) }
}

pub(crate) fn parse_relation_expiry(key: &[u8]) -> Result<Tie, StoreError> {
    let (_, _, user, kind, target): (String, i64, String, String, String) = unpack(key).map_err(unreadable)?;
    let id = |text: String| text.parse().map_err(unreadable);
    Ok(Tie { user: id(user)?, kind: id(kind)?, target: id(target)? })
}
