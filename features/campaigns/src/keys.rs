//! Where demands, statistics, collected counts, wheels and spins are in the store.

use kupon_domain::statistics::{Day, Scope};
use kupon_domain::{Currency, Id, coupon_type::TypeNumber, wallet::GrantId};
use kupon_store::{Key, KeyRange, StoreError, pack, unpack};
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

pub(crate) fn collected(number: TypeNumber) -> Key {
    pack(&("collected", number.0))
}

pub(crate) fn wheel(id: &str) -> Key {
    pack(&("wheel", id))
}

pub(crate) fn wheels() -> KeyRange {
    KeyRange::under(&("wheel",))
}

pub(crate) fn prizes_won(wheel: &str, type_id: Option<&Id>, nth: usize) -> Key {
    pack(&("prizes-won", wheel, type_id.map_or("", Id::as_str), nth as u32))
}

pub(crate) fn spins_of(user: &str) -> KeyRange {
    KeyRange::under(&("spin", user))
}

pub(crate) fn spins(user: &str, wheel: &str) -> Key {
    pack(&("spin", user, wheel))
}

pub(crate) fn spin(user: &str, wheel: &str, id: &str) -> Key {
    pack(&("spin", user, wheel, id))
}

/// Set once events have been skipped: what happened before its time may be lacking.
pub(crate) fn statistics_gap() -> Key {
    pack(&("statistics-gap",))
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
    pack(&("figures", kind, id, day.0, currency.code()))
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
    let (_, kind, id, day, currency): (String, u16, String, i64, String) = unpack(key)?;
    let scope = match kind {
        TYPE => Scope::Type(id.parse().map_err(StoreError::unreadable)?),
        FUNDER => Scope::Funder(id.parse().ok()),
        _ => Scope::All,
    };
    Ok((scope, Day(day), currency.parse().map_err(StoreError::unreadable)?))
}
