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

/// In both stores.
pub(crate) fn archive_name() -> Key {
    pack(&("archive-name",))
}

pub(crate) fn parcel(user: &str, id: ParcelId) -> Key {
    pack_quickly(&("parcel", user, id.0))
}

pub(crate) fn parcels(user: &str, from: ParcelId) -> KeyRange {
    KeyRange { begin: parcel(user, from), ..KeyRange::under(&("parcel", user)) }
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
