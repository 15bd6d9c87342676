//! Where the core keeps everything in the store. Keys are FoundationDB tuples; values are versioned records.
//!
//! Each feature lists its own keys in the same way. No two may start with the same name.

use kupon_cluster::ShardId;
use kupon_domain::order::{Order, Refund};
use kupon_domain::wallet::{ArchiveBatch, ArchiveBatchId, GrantId, Wallet};
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber};
use kupon_store::tuple::{Element, Versionstamp};
use kupon_store::{Key, KeyRange, StoreError, pack, record::Record, unpack};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A `domain` value as a record.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stored<T>(pub Arc<T>);

impl Record for Stored<Wallet> {
    /// Version 1 knew no archive.
    const VERSION: u8 = 2;
}

impl Record for Stored<Order> {
    /// Version 1 did not name the request.
    const VERSION: u8 = 2;
}

impl Record for Stored<Refund> {
    /// Version 1 did not name the request.
    const VERSION: u8 = 2;
}

impl Record for Stored<ArchiveBatch> {}

pub fn format() -> Key {
    pack(&("format",))
}

/// In both stores, from the start of a restore to its end.
pub(crate) fn restoring() -> Key {
    pack(&("restoring",))
}

/// The shard comes first, so that a shard's bulk writes are neighbours.
pub fn wallet(shard: ShardId, user: &str) -> Key {
    pack(&("w", shard.0, user))
}

pub fn order(user: &str, order: &str) -> Key {
    pack(&("order", user, order))
}

/// With their refunds.
pub fn orders() -> KeyRange {
    KeyRange::under(&("order",))
}

pub(crate) fn orders_of(user: &str) -> KeyRange {
    KeyRange::under(&("order", user))
}

/// The user and the order. `None` for a refund's key.
pub fn parse_order(key: &[u8]) -> Option<(Id, Id)> {
    let (_, user, order): (String, String, String) = unpack(key).ok()?;
    user.parse().ok().zip(order.parse().ok())
}

pub fn refund(user: &str, order: &str, refund: &str) -> Key {
    pack(&("order", user, order, refund))
}

pub(crate) fn hold(shard: ShardId, deadline: Timestamp, user: &str, order: &str) -> Key {
    pack(&("hold", shard.0, deadline.millis(), user, order))
}

pub(crate) fn holds_from(shard: ShardId, deadline: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("hold", shard.0, deadline.millis().max(0))), ..KeyRange::under(&("hold", shard.0)) }
}

/// The deadline, the user and the order.
pub(crate) fn parse_hold(key: &[u8]) -> Result<(Timestamp, Id, Id), StoreError> {
    let (_, _, deadline, user, order): (String, u16, i64, String, String) = unpack(key)?;
    Ok((
        Timestamp::from_millis(deadline),
        user.parse().map_err(StoreError::unreadable)?,
        order.parse().map_err(StoreError::unreadable)?,
    ))
}

pub(crate) fn type_count() -> Key {
    pack(&("type-count",))
}

pub(crate) fn type_number(id: &str) -> Key {
    pack(&("type-number", id))
}

/// Apart from the terms, so that a checkout reads a few bytes.
pub(crate) fn type_version(number: TypeNumber) -> Key {
    pack(&("type-version", number.0))
}

pub(crate) fn coupon_type(number: TypeNumber) -> Key {
    pack(&("type", number.0))
}

pub(crate) fn coupon_types() -> KeyRange {
    KeyRange::under(&("type",))
}

pub(crate) fn group(id: &str) -> Key {
    pack(&("group", id))
}

pub(crate) fn groups() -> KeyRange {
    KeyRange::under(&("group",))
}

pub(crate) fn api_key(id: &str) -> Key {
    pack(&("key", id))
}

pub(crate) fn api_keys() -> KeyRange {
    KeyRange::under(&("key",))
}

pub(crate) fn issue_request(grant: GrantId) -> Key {
    pack(&("issue", &grant.0[..]))
}

pub(crate) fn job(id: GrantId) -> Key {
    pack(&("job", &id.0[..]))
}

pub(crate) fn jobs() -> KeyRange {
    KeyRange::under(&("job",))
}

/// Followed by a versionstamp.
pub(crate) fn job_queue() -> Key {
    pack(&("job-queue",))
}

pub(crate) fn job_errors(id: GrantId) -> Key {
    pack(&("job-error", &id.0[..]))
}

pub(crate) fn job_error(id: GrantId, row: u64) -> Key {
    pack(&("job-error", &id.0[..], row))
}

pub(crate) fn job_tallies(id: GrantId) -> Key {
    pack(&("job-tally", &id.0[..]))
}

pub(crate) fn job_tally(id: GrantId, user: &str, number: TypeNumber) -> Key {
    pack(&("job-tally", &id.0[..], user, number.0))
}

/// Of a dry run. They go with the tallies.
pub(crate) fn job_notes(id: GrantId, user: &str) -> Key {
    pack(&("job-tally", &id.0[..], user))
}

pub(crate) fn job_counts(id: GrantId) -> Key {
    pack(&("job-count", &id.0[..]))
}

/// The coupons of a type that a dry run would give, or that a revocation has taken.
pub(crate) fn job_count(id: GrantId, number: TypeNumber) -> Key {
    pack(&("job-count", &id.0[..], number.0))
}

pub(crate) fn parse_job_count(key: &[u8]) -> Result<TypeNumber, StoreError> {
    Ok(TypeNumber(unpack::<(String, Vec<u8>, u32)>(key)?.2))
}

/// Followed by a versionstamp. Lists users of whom some coupon ends at `due` or later.
pub(crate) fn expiries(shard: ShardId, due: Timestamp) -> Key {
    pack(&("expiry", shard.0, due.millis()))
}

pub(crate) fn expiries_until(shard: ShardId, last: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("expiry", shard.0)), ..KeyRange::extending(&expiries(shard, last)) }
}

pub(crate) fn parse_expiry(key: &[u8]) -> Result<Timestamp, StoreError> {
    let (_, _, due, _): (String, u16, i64, Versionstamp) = unpack(key)?;
    Ok(Timestamp::from_millis(due))
}

/// Never set. Clearing it shows whether the live store takes writes.
pub(crate) fn write_probe() -> Key {
    pack(&("write-probe",))
}

/// In both stores.
pub(crate) fn archive_name() -> Key {
    pack(&("archive-name",))
}

/// Batches from before this id may be gone: purged, or given up.
pub(crate) fn first_whole_batch() -> Key {
    pack(&("first-whole-parcel",))
}

pub(crate) fn archive_batch(user: &str, id: ArchiveBatchId) -> Key {
    pack(&("parcel", user, id.0))
}

pub(crate) fn archive_batches(user: &str, from: ArchiveBatchId) -> KeyRange {
    KeyRange { begin: archive_batch(user, from), ..KeyRange::under(&("parcel", user)) }
}

pub(crate) fn parse_archive_batch(key: &[u8]) -> Result<ArchiveBatchId, StoreError> {
    Ok(ArchiveBatchId(unpack::<(String, String, u64)>(key)?.2))
}

/// The user tells apart two batches that drew the same id.
pub(crate) fn purge(id: ArchiveBatchId, first_user: &str) -> Key {
    pack(&("purge", id.0, first_user))
}

pub(crate) fn purges_before(id: ArchiveBatchId) -> KeyRange {
    KeyRange { begin: pack(&("purge",)), end: pack(&("purge", id.0)) }
}

pub(crate) fn parse_purge(key: &[u8]) -> Result<ArchiveBatchId, StoreError> {
    Ok(ArchiveBatchId(unpack::<(String, u64, String)>(key)?.1))
}

/// Followed by the versionstamp of the last entry that it lists.
pub(crate) fn ledger_by(kind: u16, id: &str) -> Key {
    pack(&("ledger-index", "by", kind, id))
}

/// The first and the last entry of the hour of `at`.
pub(crate) fn ledger_hour(at: Timestamp) -> Key {
    pack(&("ledger-index", "hour", at.millis().div_euclid(3_600_000)))
}

/// Followed by a versionstamp. Newest first.
pub(crate) fn audit_entry(at: Timestamp) -> Key {
    pack(&("audit", -at.millis()))
}

pub(crate) fn audit_trail() -> KeyRange {
    KeyRange::under(&("audit",))
}

/// Followed by a versionstamp.
pub(crate) fn erasure_queue() -> Key {
    pack(&("erasure",))
}

pub fn erasure_pass() -> Key {
    pack(&("erasure-pass",))
}

pub(crate) fn erased_draw((type_id, group): &(Id, Option<Id>)) -> Key {
    pack(&("erased-draw", type_id.as_str(), group.as_deref()))
}

/// Every key whose first part is `name`.
pub fn space(name: &str) -> KeyRange {
    KeyRange::under(&(name,))
}

/// Each part of a key that is text, in its place.
pub fn texts_of(key: &[u8]) -> Result<Vec<Option<String>>, StoreError> {
    Ok(unpack::<Vec<Element>>(key)?.iter().map(|part| part.as_str().map(Into::into)).collect())
}

pub fn wallets() -> KeyRange {
    KeyRange::under(&("w",))
}

pub fn user_of_wallet(key: &[u8]) -> Result<Id, StoreError> {
    unpack::<(String, u16, String)>(key)?.2.parse().map_err(StoreError::unreadable)
}

pub(crate) fn parse_coupon_type(key: &[u8]) -> Result<TypeNumber, StoreError> {
    Ok(TypeNumber(unpack::<(String, u32)>(key)?.1))
}

pub(crate) fn rules_head() -> Key {
    pack(&("rules",))
}

pub fn rule(kind: &str, id: &str) -> Key {
    pack(&("rule", kind, id))
}

pub(crate) fn rules_of(kind: &str) -> KeyRange {
    KeyRange::under(&("rule", kind))
}

pub(crate) fn dead_letter((kind, name): (u16, &str), id: &str) -> Key {
    pack(&("dead-letter", kind, name, id))
}

pub(crate) fn dead_letters((kind, name): (u16, &str)) -> KeyRange {
    KeyRange::under(&("dead-letter", kind, name))
}

/// Returns the letter's origin.
pub(crate) fn parse_dead_letter(key: &[u8]) -> Result<(u16, String), StoreError> {
    unpack::<(String, u16, String, String)>(key).map(|(_, kind, name, _)| (kind, name))
}

pub(crate) fn dead_letter_rest((kind, name): (u16, &str), id: &str) -> Key {
    pack(&("dead-letter-rest", kind, name, id))
}
