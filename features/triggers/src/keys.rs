//! Where relations, events, inboxes, holders and webhooks' outboxes are in the store.

use crate::{recipe::results::Measure, relation::Tie};
use kupon_cluster::ShardId;
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber, wallet::VariantNumber};
use kupon_store::{Key, KeyRange, StoreError, pack, tuple::Versionstamp, unpack};

pub(crate) fn relation(user: &str, kind: &str, target: &str) -> Key {
    pack(&("relation", user, kind, target))
}

pub(crate) fn relations(user: &str, kind: &str) -> KeyRange {
    KeyRange::under(&("relation", user, kind))
}

pub(crate) fn relations_of(user: &str) -> KeyRange {
    KeyRange::under(&("relation", user))
}

pub(crate) fn relation_to(kind: &str, target: &str, shard: ShardId, user: &str) -> Key {
    pack(&("relation-to", kind, target, shard.0, user))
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
    let (_, _, user, kind, target): (String, i64, String, String, String) = unpack(key)?;
    let id = |text: String| text.parse().map_err(StoreError::unreadable);
    Ok(Tie { user: id(user)?, kind: id(kind)?, target: id(target)? })
}

pub(crate) fn event(id: &str) -> Key {
    pack(&("event", id))
}

pub(crate) fn run(event: &str, recipe: &str) -> Key {
    pack(&("event", event, recipe))
}

/// Newest first.
pub(crate) fn event_heading(at: Timestamp, id: &str) -> Key {
    pack(&("event-at", -at.millis(), id))
}

pub(crate) fn event_headings() -> KeyRange {
    KeyRange::under(&("event-at",))
}

pub(crate) fn event_headings_until(last: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("event-at", -last.millis())), ..event_headings() }
}

/// Followed by a versionstamp.
pub(crate) fn run_queue(priority: u16) -> Key {
    pack(&("run-queue", priority))
}

/// The user's outcomes follow it.
pub(crate) fn profile(shard: ShardId, user: &str) -> Key {
    pack(&("inbox", shard.0, user))
}

/// Newest first.
pub(crate) fn outcome(shard: ShardId, user: &str, event_at: Timestamp, run: u64) -> Key {
    pack(&("inbox", shard.0, user, 0, -event_at.millis(), run))
}

pub(crate) fn outcomes(shard: ShardId, user: &str) -> KeyRange {
    KeyRange::under(&("inbox", shard.0, user, 0))
}

/// Followed by a versionstamp. Lists the outcomes that were written at `at`.
pub(crate) fn outcome_list(at: Timestamp) -> Key {
    pack(&("outcomes-at", at.millis()))
}

pub(crate) fn outcome_lists_until(last: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("outcomes-at",)), end: outcome_list(last) }
}

pub(crate) fn variant_counts(variant: VariantNumber) -> Key {
    pack(&("variant", variant.0))
}

pub(crate) fn variant_count(variant: VariantNumber, measure: Measure) -> Key {
    pack(&("variant", variant.0, measure as u16))
}

pub(crate) fn parse_variant_count(key: &[u8]) -> Result<usize, StoreError> {
    Ok(unpack::<(String, u32, u16)>(key)?.2.into())
}

/// Followed by a versionstamp. Lists users who were given the type in that second.
pub(crate) fn holders(number: TypeNumber, issued_at: Timestamp) -> Key {
    pack(&("holders", number.0, issued_at.millis() / 1_000))
}

pub(crate) fn holders_from(number: TypeNumber) -> KeyRange {
    KeyRange { begin: pack(&("holders", number.0)), ..KeyRange::under(&("holders",)) }
}

pub(crate) fn parse_holders(key: &[u8]) -> Result<(TypeNumber, Timestamp), StoreError> {
    let (_, number, second, _): (String, u32, i64, Versionstamp) = unpack(key)?;
    Ok((TypeNumber(number), Timestamp::from_millis(second * 1_000)))
}

pub(crate) fn holder_scan() -> Key {
    pack(&("holder-scan",))
}

pub(crate) fn user_of_relation_to(key: &[u8]) -> Result<(ShardId, Id), StoreError> {
    let (_, _, _, shard, user): (String, String, String, u16, String) = unpack(key)?;
    Ok((ShardId(shard), user.parse().map_err(StoreError::unreadable)?))
}

pub(crate) fn outbox(endpoint: u64) -> Key {
    pack(&("outbox", endpoint))
}

/// Followed by a versionstamp.
pub(crate) fn unsent(endpoint: u64) -> Key {
    pack(&("outbox", endpoint, 0))
}

pub(crate) fn retry(endpoint: u64, due: Timestamp, id: &str) -> Key {
    pack(&("outbox", endpoint, 1, due.millis(), id))
}

pub(crate) fn retries(endpoint: u64, due: std::ops::Range<Timestamp>) -> KeyRange {
    let at = |due: Timestamp| pack(&("outbox", endpoint, 1, due.millis().max(0)));
    KeyRange { begin: at(due.start), end: at(due.end) }
}
