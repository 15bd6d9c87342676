//! Rules, events, inboxes, webhooks' queues, dead letters and deliveries.

use super::{pack_quickly, unreadable};
use kupon_cluster::ShardId;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::trigger::{VariantNumber, results::Measure};
use kupon_domain::{Id, Timestamp};
use kupon_store::tuple::{Versionstamp, pack, unpack};
use kupon_store::{Key, KeyRange, StoreError};

pub(crate) fn rules_head() -> Key {
    pack(&("rules",))
}

pub(crate) fn rule(space: &str, id: &str) -> Key {
    pack(&("rule", space, id))
}

pub(crate) fn rules_of(space: &str) -> KeyRange {
    KeyRange::under(&("rule", space))
}

pub(crate) fn event(id: &str) -> Key {
    pack_quickly(&("event", id))
}

pub(crate) fn run(event: &str, recipe: &str) -> Key {
    pack_quickly(&("event", event, recipe))
}

/// Newest first.
pub(crate) fn event_heading(at: Timestamp, id: &str) -> Key {
    pack_quickly(&("event-at", -at.millis(), id))
}

pub(crate) fn event_headings() -> KeyRange {
    KeyRange::under(&("event-at",))
}

pub(crate) fn event_headings_until(last: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("event-at", -last.millis())), ..event_headings() }
}

/// Followed by a versionstamp.
pub(crate) fn run_queue(lane: u16) -> Key {
    pack(&("run-queue", lane))
}

/// The user's outcomes follow it.
pub(crate) fn profile(shard: ShardId, user: &str) -> Key {
    pack_quickly(&("inbox", shard.0, user))
}

/// Newest first.
pub(crate) fn outcome(shard: ShardId, user: &str, event_at: Timestamp, run: u64) -> Key {
    pack_quickly(&("inbox", shard.0, user, 0, -event_at.millis(), run))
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
    Ok(unpack::<(String, u32, u16)>(key).map_err(unreadable)?.2.into())
}

pub(crate) fn feed_cursor(reader: &str, feed: u16) -> Key {
    pack(&("feed", reader, feed))
}

/// Followed by a versionstamp. Lists users who were given the type in that second.
pub(crate) fn holders(number: TypeNumber, issued_at: Timestamp) -> Key {
    pack(&("holders", number.0, issued_at.millis() / 1_000))
}

pub(crate) fn holders_from(number: TypeNumber) -> KeyRange {
    KeyRange { begin: pack(&("holders", number.0)), ..KeyRange::under(&("holders",)) }
}

pub(crate) fn parse_holders(key: &[u8]) -> Result<(TypeNumber, Timestamp), StoreError> {
    let (_, number, second, _): (String, u32, i64, Versionstamp) = unpack(key).map_err(unreadable)?;
    Ok((TypeNumber(number), Timestamp::from_millis(second * 1_000)))
}

pub(crate) fn holder_scan() -> Key {
    pack(&("holder-scan",))
}

pub(crate) fn wallets() -> KeyRange {
    KeyRange::under(&("w",))
}

pub(crate) fn user_of_wallet(key: &[u8]) -> Result<Id, StoreError> {
    unpack::<(String, u16, String)>(key).map_err(unreadable)?.2.parse().map_err(unreadable)
}

pub(crate) fn user_of_relation_to(key: &[u8]) -> Result<(ShardId, Id), StoreError> {
    let (_, _, _, shard, user): (String, String, String, u16, String) = unpack(key).map_err(unreadable)?;
    Ok((ShardId(shard), user.parse().map_err(unreadable)?))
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

pub(crate) fn dead_letter((kind, name): (u16, &str), id: &str) -> Key {
    pack(&("dead-letter", kind, name, id))
}

pub(crate) fn dead_letters((kind, name): (u16, &str)) -> KeyRange {
    KeyRange::under(&("dead-letter", kind, name))
}

/// Its origin.
pub(crate) fn parse_dead_letter(key: &[u8]) -> Result<(u16, String), StoreError> {
    unpack::<(String, u16, String, String)>(key).map(|(_, kind, name, _)| (kind, name)).map_err(unreadable)
}

pub(crate) fn dead_letter_rest((kind, name): (u16, &str), id: &str) -> Key {
    pack(&("dead-letter-rest", kind, name, id))
}

pub(crate) fn delivery(no: &str) -> Key {
    pack_quickly(&("delivery", no))
}

pub(crate) fn deliveries() -> KeyRange {
    KeyRange::under(&("delivery",))
}
