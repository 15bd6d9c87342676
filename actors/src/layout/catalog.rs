//! Products and purchases.

use super::pack_quickly;
use kupon_store::{Key, KeyRange, tuple::pack};

pub(crate) fn product(id: &str) -> Key {
    pack_quickly(&("product", id))
}

pub(crate) fn products() -> KeyRange {
    KeyRange::under(&("product",))
}

/// Empty. It says that the id has been counted.
pub(crate) fn purchase(id: &str) -> Key {
    pack_quickly(&("purchase", id))
}

pub(crate) fn half_life() -> Key {
    pack(&("half-life",))
}
