//! Where everything is in the store. Keys are FoundationDB tuples; values are versioned records.

mod archive;
mod catalog;
mod demands;
mod erasure;
mod finance;
mod shoppers;
mod triggers;

pub(crate) use {archive::*, catalog::*, demands::*, erasure::*, finance::*, shoppers::*, triggers::*};

use kupon_cluster::ShardId;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::order::{Order, Refund};
use kupon_domain::wallet::{GrantId, Parcel, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_domain::{delivery::Delivery, relation::Relation, statistics::Figures, trigger::Profile, wheel::Spins};
use kupon_store::record::{Record, decode_earlier};
use kupon_store::tuple::{TuplePack, pack, pack_into, unpack};
use kupon_store::{Key, KeyRange, StoreError};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A `domain` value as a record.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Stored<T>(pub Arc<T>);

impl Record for Stored<Wallet> {
    const VERSION: u8 = 2;

    /// Version 1 knew no archive.
    fn upgrade(version: u8, payload: &[u8]) -> Result<Self, StoreError> {
        decode_earlier(version, payload)
    }
}

impl Record for Stored<Order> {}
impl Record for Stored<Refund> {}

/// The same for one that nothing shares.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Owned<T>(pub T);

impl Record for Owned<Delivery> {}
impl Record for Owned<Figures> {}
impl Record for Owned<Profile> {}
impl Record for Owned<Parcel> {}
impl Record for Owned<Relation> {}
impl Record for Owned<Spins> {}

/// Kept as the JSON that the API takes, so that a new optional field needs no migration.
#[derive(Clone)]
pub struct Json<T>(pub T);

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(&self.0).map_err(serde::ser::Error::custom)?)
    }
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// As `pack`, with room from the start, for the keys that every order needs.
fn pack_quickly(tuple: &impl TuplePack) -> Key {
    let mut key = Vec::with_capacity(64);
    pack_into(tuple, &mut key);
    key
}

pub(crate) fn format() -> Key {
    pack(&("format",))
}

/// In both stores, from the start of a restore to its end.
pub(crate) fn restoring() -> Key {
    pack(&("restoring",))
}

/// While orders of format 1 are being counted, holds the key of the last one that is.
pub(crate) fn uncounted_orders() -> Key {
    pack(&("uncounted-orders",))
}

/// The shard comes first, so that a shard's bulk writes are neighbours.
pub(crate) fn wallet(shard: ShardId, user: &str) -> Key {
    pack_quickly(&("w", shard.0, user))
}

pub(crate) fn order(user: &str, order: &str) -> Key {
    pack_quickly(&("order", user, order))
}

/// With their refunds.
pub(crate) fn orders() -> KeyRange {
    KeyRange::under(&("order",))
}

pub(crate) fn orders_of(user: &str) -> KeyRange {
    KeyRange::under(&("order", user))
}

/// The user and the order. `None` for a refund's key.
pub(crate) fn parse_order(key: &[u8]) -> Option<(Id, Id)> {
    let (_, user, order): (String, String, String) = unpack(key).ok()?;
    user.parse().ok().zip(order.parse().ok())
}

pub(crate) fn refund(user: &str, order: &str, refund: &str) -> Key {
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
    let (_, _, deadline, user, order): (String, u16, i64, String, String) = unpack(key).map_err(unreadable)?;
    Ok((Timestamp::from_millis(deadline), user.parse().map_err(unreadable)?, order.parse().map_err(unreadable)?))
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
    Ok(TypeNumber(unpack::<(String, Vec<u8>, u32)>(key).map_err(unreadable)?.2))
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> StoreError {
    StoreError::Unreadable(error.to_string())
}
