//! Instants, which are milliseconds when stored and RFC 3339 in JSON, and time zones.

use crate::Invalid;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{fmt, str::FromStr, time::Duration};

/// How far a shop's clock may be ahead of ours.
const CLOCK_LEEWAY: Duration = Duration::from_secs(5);
const NEWS_AGE_MAX: Duration = Duration::from_secs(3 * 24 * 3_600);

/// An RFC 3339 instant. Replies give it in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(i64);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    /// Refuses a time that a client gives for something that has happened, if it lies ahead.
    pub fn check_past(self, field: &str, now: Self) -> Result<(), Invalid> {
        match self <= now.plus(CLOCK_LEEWAY) {
            true => Ok(()),
            false => Err(Invalid::value(field, format!("{self} is in the future; it is now {now}"))),
        }
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        let nearest = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(nearest)
    }
}

/// Older things are history, which is stored but sets nothing off.
pub fn is_news(at: Timestamp, now: Timestamp) -> bool {
    at >= now.minus(NEWS_AGE_MAX)
}

pub fn time_zone(name: &str) -> Result<TimeZone, Invalid> {
    TimeZone::get(name)
        .ok()
        .filter(|zone| !zone.is_unknown())
        .ok_or_else(|| Invalid::value("time_zone", "is unknown; use an IANA name such as Europe/Istanbul"))
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let instant: jiff::Timestamp = text.parse().map_err(|error| match text.starts_with("9999-12-3") {
            true => format!("{text} is too far away; use a year below 9999"),
            false => format!("{text:?} is not an RFC 3339 instant such as 2027-11-26T00:00:00Z: {error}"),
        })?;
        Ok(Self(instant.as_millisecond()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_jiff().fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { to.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return i64::deserialize(from).map(Self);
        }
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}
