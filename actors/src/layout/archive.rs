//! The expiry index, and the keys of the archive's own store.

use super::{pack_quickly, unreadable};
use kupon_cluster::ShardId;
use kupon_domain::{Timestamp, wallet::ParcelId};
use kupon_store::tuple::{Versionstamp, pack, unpack};
use kupon_store::{Key, KeyRange, StoreError};

/// Followed by a versionstamp. Lists users of whom some coupon ends at `due` or later.
pub(crate) fn expiries(shard: ShardId, due: Timestamp) -> Key {
    pack(&("expiry", shard.0, due.millis()))
}

pub(crate) fn expiries_until(shard: ShardId, last: Timestamp) -> KeyRange {
    KeyRange { begin: pack(&("expiry", shard.0)), ..KeyRange::extending(&expiries(shard, last)) }
}

pub(crate) fn parse_expiry(key: &[u8]) -> Result<Timestamp, StoreError> {
    let (_, _, due, _): (String, u16, i64, Versionstamp) = unpack(key).map_err(unreadable)?;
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

/// Parcels from before this id may be gone: purged, or given up.
pub(crate) fn first_whole_parcel() -> Key {
    pack(&("first-whole-parcel",))
}

pub(crate) fn parcel(user: &str, id: ParcelId) -> Key {
    pack_quickly(&("parcel", user, id.0))
}

pub(crate) fn parcels(user: &str, from: ParcelId) -> KeyRange {
    KeyRange { begin: parcel(user, from), ..KeyRange::under(&("parcel", user)) }
}

pub(crate) fn parse_parcel(key: &[u8]) -> Result<ParcelId, StoreError> {
    Ok(ParcelId(unpack::<(String, String, u64)>(key).map_err(unreadable)?.2))
}

/// The user tells apart two batches that drew the same id.
pub(crate) fn purge(id: ParcelId, first_user: &str) -> Key {
    pack(&("purge", id.0, first_user))
}

pub(crate) fn purges_before(id: ParcelId) -> KeyRange {
    KeyRange { begin: pack(&("purge",)), end: pack(&("purge", id.0)) }
}

pub(crate) fn parse_purge(key: &[u8]) -> Result<ParcelId, StoreError> {
    Ok(ParcelId(unpack::<(String, u64, String)>(key).map_err(unreadable)?.1))
}
