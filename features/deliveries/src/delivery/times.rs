//! Times as each team writes them.

use jiff::{fmt::strtime::BrokenDownTime, tz::TimeZone};
use kupon_domain::Timestamp;

pub(super) const RFC_3339: &str = "rfc3339";
/// A count outside the years 2000 to 2100 is in another unit.
const PLAUSIBLE_MILLIS: std::ops::Range<f64> = 946_684_800_000.0..4_102_444_800_000.0;

/// Which moment of its day a plain date means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlainDate {
    Start,
    End,
}

fn millis_a_unit(format: &str) -> Option<f64> {
    [("unix", 1_000.0), ("unix_ms", 1.0)].into_iter().find(|(name, _)| *name == format).map(|(_, millis)| millis)
}

pub(super) fn read(text: &str, format: &str, zone: Option<&TimeZone>, plain: PlainDate) -> Result<Timestamp, String> {
    if format == RFC_3339 {
        return text.parse();
    }
    if let Some(unit) = millis_a_unit(format) {
        let millis =
            text.parse::<f64>().ok().map(|count| (count * unit).round()).filter(|it| PLAUSIBLE_MILLIS.contains(it));
        return millis.map(|it| Timestamp::from_millis(it as i64)).ok_or("it is no time from 2000 to 2100".into());
    }
    let explain = |error: jiff::Error| error.to_string();
    let parts = BrokenDownTime::parse(format, text).map_err(explain)?;
    // %Y also takes the two digits that a spreadsheet leaves of a year.
    if parts.year().is_some_and(|year| year < 1_900) {
        return Err("its year is too early".into());
    }
    if parts.offset().is_some() || parts.timestamp().is_some() {
        return Ok(Timestamp::from_millis(parts.to_timestamp().map_err(explain)?.as_millisecond()));
    }
    let (local, zone) = (parts.to_datetime().map_err(explain)?, zone.ok_or("it has no offset, so give time_zone")?);
    let is_end = plain == PlainDate::End && parts.hour().is_none();
    let local = if is_end { local.tomorrow().map_err(explain)? } else { local };
    Ok(Timestamp::from_millis(zone.to_timestamp(local).map_err(explain)?.as_millisecond() - i64::from(is_end)))
}

/// A pattern must read back the day that it writes.
pub(super) fn check(format: &str, zone: Option<&TimeZone>) -> Result<(), String> {
    if format == RFC_3339 || millis_a_unit(format).is_some() {
        return Ok(());
    }
    if !format.contains('%') {
        return Err("give rfc3339, unix, unix_ms, or a pattern such as %d.%m.%Y %H:%M".into());
    }
    let sample = Timestamp::from_millis(1_827_230_400_000).to_jiff().to_zoned_datetime(TimeZone::UTC);
    let written = jiff::fmt::strtime::format(format, &sample).map_err(|error| error.to_string())?;
    read(&written, format, zone, PlainDate::Start).map(drop)
}
