//! The ledger with its index, and the audit trail.

use crate::ledger::Facet;
use kupon_domain::Timestamp;
use kupon_store::{Key, KeyRange, tuple::pack};

/// Followed by a versionstamp.
pub(crate) fn ledger() -> Key {
    pack(&("ledger",))
}

/// The last entry that the next two cover.
pub(crate) fn ledger_indexed() -> Key {
    pack(&("ledger-index",))
}

/// Followed by the versionstamp of the last entry that it lists.
pub(crate) fn ledger_by(facet: &Facet) -> Key {
    let (kind, id): (u16, &str) = match facet {
        Facet::Funder(seller) => (0, seller.as_deref().unwrap_or_default()),
        Facet::Type(id) => (1, id),
        Facet::Group(id) => (2, id),
    };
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
