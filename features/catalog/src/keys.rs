//! Where the catalog keeps products, purchases and interests in the store.

use kupon_domain::Timestamp;
use kupon_store::{Key, KeyRange, tuple::pack};

pub(crate) fn product(id: &str) -> Key {
    pack(&("product", id))
}

pub(crate) fn products() -> KeyRange {
    KeyRange::under(&("product",))
}

/// Empty. It says that the id has been counted.
pub(crate) fn purchase(id: &str) -> Key {
    pack(&("purchase", id))
}

pub(crate) fn half_life() -> Key {
    pack(&("half-life",))
}

/// Followed by a versionstamp. The later its latest signal, the earlier it sorts.
pub(crate) fn interest(quarter: i64, (kind, id): (u16, &str), latest: Timestamp) -> Key {
    pack(&("interest", quarter, kind, id, -latest.millis()))
}

pub(crate) fn interests(quarter: i64, (kind, id): (u16, &str)) -> KeyRange {
    KeyRange::under(&("interest", quarter, kind, id))
}

pub(crate) fn interests_of_quarter(quarter: i64) -> Key {
    pack(&("interest", quarter))
}

pub(crate) fn all_interests() -> KeyRange {
    KeyRange::under(&("interest",))
}
