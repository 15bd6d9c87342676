//! Demands, the interests that their targeting reads, and statistics.

use super::{pack_quickly, unreadable};
use kupon_domain::demand::targeting::Subject;
use kupon_domain::statistics::{Day, Scope};
use kupon_domain::{Currency, Timestamp, wallet::GrantId};
use kupon_store::tuple::{pack, unpack};
use kupon_store::{Key, KeyRange, StoreError};
use std::ops::Range;

pub(crate) fn demand(id: &str) -> Key {
    pack(&("demand", id))
}

pub(crate) fn demands() -> KeyRange {
    KeyRange::under(&("demand",))
}

pub(crate) fn demand_terms(id: &str) -> Key {
    pack(&("demand-terms", id))
}

pub(crate) fn commission(job: GrantId) -> Key {
    pack(&("commission", &job.0[..]))
}

fn subject_parts(subject: &Subject) -> (u16, &str) {
    match subject {
        Subject::Seller(id) => (0, id),
        Subject::Brand(id) => (1, id),
        Subject::Category(id) => (2, id),
    }
}

/// Followed by a versionstamp. The later its latest signal, the earlier it sorts.
pub(crate) fn interest(quarter: i64, subject: &Subject, latest: Timestamp) -> Key {
    let (kind, id) = subject_parts(subject);
    pack_quickly(&("interest", quarter, kind, id, -latest.millis()))
}

pub(crate) fn interest_key_bytes(subject: &Subject) -> usize {
    subject_parts(subject).1.len() + 40
}

pub(crate) fn interests(quarter: i64, subject: &Subject) -> KeyRange {
    let (kind, id) = subject_parts(subject);
    KeyRange::under(&("interest", quarter, kind, id))
}

pub(crate) fn interests_of_quarter(quarter: i64) -> Key {
    pack(&("interest", quarter))
}

pub(crate) fn digest_progress() -> Key {
    pack(&("digest",))
}

const TYPE: u16 = 0;
const FUNDER: u16 = 1;
const ALL: u16 = 2;

fn scope_parts(scope: &Scope) -> (u16, &str) {
    match scope {
        Scope::Type(id) => (TYPE, id),
        Scope::Funder(seller) => (FUNDER, seller.as_deref().unwrap_or_default()),
        Scope::All => (ALL, ""),
    }
}

pub(crate) fn figures(scope: &Scope, day: Day, currency: Currency) -> Key {
    let (kind, id) = scope_parts(scope);
    pack_quickly(&("figures", kind, id, day.0, currency.code()))
}

pub(crate) fn figures_within(scope: &Scope, days: &Range<Day>) -> KeyRange {
    let (kind, id) = scope_parts(scope);
    KeyRange { begin: pack(&("figures", kind, id, days.start.0)), end: pack(&("figures", kind, id, days.end.0)) }
}

pub(crate) fn funders_after(funder: Option<&Scope>) -> KeyRange {
    let all = KeyRange::under(&("figures", FUNDER));
    funder.map_or(all.clone(), |funder| all.after(&KeyRange::under(&("figures", FUNDER, scope_parts(funder).1)).end))
}

pub(crate) fn parse_figures(key: &[u8]) -> Result<(Scope, Day, Currency), StoreError> {
    let (_, kind, id, day, currency): (String, u16, String, i64, String) = unpack(key).map_err(unreadable)?;
    let scope = match kind {
        TYPE => Scope::Type(id.parse().map_err(unreadable)?),
        FUNDER => Scope::Funder(id.parse().ok()),
        _ => Scope::All,
    };
    Ok((scope, Day(day), currency.parse().map_err(unreadable)?))
}
