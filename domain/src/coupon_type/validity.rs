//! When a coupon type is valid: its start, its end and its weekly window.

use crate::{Invalid, Timestamp};
use jiff::{civil::Date, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

/// An RFC 3339 instant, or a plain date read in `time_zone`. A plain end includes that whole day.
#[derive(Debug, Clone, Copy, PartialEq, ToSchema)]
#[schema(value_type = String)]
pub struct Boundary(Spelling);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Spelling {
    Instant(Timestamp),
    Date(Date),
}

impl Boundary {
    pub(super) fn as_start(self, zone: Option<&TimeZone>) -> Result<Timestamp, Invalid> {
        self.resolve("starts_at", zone, Ok)
    }

    pub(super) fn as_end(self, zone: Option<&TimeZone>) -> Result<Timestamp, Invalid> {
        self.resolve("ends_at", zone, Date::tomorrow)
    }

    fn resolve(
        self,
        field: &str,
        zone: Option<&TimeZone>,
        day: fn(Date) -> Result<Date, jiff::Error>,
    ) -> Result<Timestamp, Invalid> {
        let date = match self.0 {
            Spelling::Instant(instant) => return Ok(instant),
            Spelling::Date(date) => date,
        };
        let zone = zone.ok_or_else(|| Invalid::value("time_zone", format!("required, as {field} is a plain date")))?;
        let midnight = day(date)
            .and_then(|day| zone.to_timestamp(day.into()))
            .map_err(|_| Invalid::value(field, format!("{date} is too far away; use a year below 9999")))?;
        Ok(Timestamp::from_millis(midnight.as_millisecond()))
    }
}

impl Serialize for Boundary {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Spelling::Instant(instant) => to.collect_str(instant),
            Spelling::Date(date) => to.collect_str(date),
        }
    }
}

impl<'de> Deserialize<'de> for Boundary {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        // Parsing a date would accept, and drop, a time of day.
        let spelling = if text.len() <= "2027-11-26".len() {
            let not_a_date = |_| format!("{text:?} is not a date such as 2027-11-26");
            text.parse().map(Spelling::Date).map_err(not_a_date)
        } else {
            text.parse().map(Spelling::Instant)
        };
        spelling.map(Self).map_err(de::Error::custom)
    }
}

/// A window in local time. One that passes midnight belongs to the weekday on which it opens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a schedule object")]
#[schema(as = Schedule)]
pub struct ScheduleSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    weekdays: Option<Vec<Weekday>>,
    /// `HH:MM`, inclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// `HH:MM`, exclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weekday {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

const DAY_MINUTES: u16 = 24 * 60;

#[derive(Debug, Clone)]
pub struct Schedule {
    zone: TimeZone,
    opens_on: [bool; 7],
    from_minute: u16,
    until_minute: u16,
}

impl Schedule {
    /// Every day, from and until a time as `HH:MM`.
    pub fn daily(from: &str, until: &str, zone: TimeZone) -> Result<Self, Invalid> {
        let (from_minute, until_minute) = (minute("from", from)? % DAY_MINUTES, minute("until", until)?);
        match from_minute == until_minute {
            true => Err(Invalid::value("until", "equals from")),
            false => Ok(Self { zone, opens_on: [true; 7], from_minute, until_minute }),
        }
    }

    pub(super) fn new(spec: &ScheduleSpec, zone: Option<&TimeZone>) -> Result<Self, Invalid> {
        let zone = zone.ok_or_else(|| Invalid::value("time_zone", "required, as the type has a schedule"))?;
        let (from_minute, until_minute) = match (&spec.from, &spec.until) {
            (Some(from), Some(until)) => {
                (minute("schedule.from", from)? % DAY_MINUTES, minute("schedule.until", until)?)
            }
            (None, None) if spec.weekdays.is_some() => (0, DAY_MINUTES),
            _ => return Err(Invalid::value("schedule", "give weekdays, or both from and until, or all three")),
        };
        if from_minute == until_minute {
            return Err(Invalid::value("schedule.until", "equals from; leave both out for whole days"));
        }
        let mut opens_on = [spec.weekdays.is_none(); 7];
        for &day in spec.weekdays.iter().flatten() {
            opens_on[day as usize] = true;
        }
        if !opens_on.contains(&true) {
            return Err(Invalid::value("schedule.weekdays", "is empty; leave it out for every day"));
        }
        Ok(Self { zone: zone.clone(), opens_on, from_minute, until_minute })
    }

    pub fn is_open(&self, at: Timestamp) -> bool {
        let local = self.zone.to_datetime(at.to_jiff());
        let minute = local.hour() as u16 * 60 + local.minute() as u16;
        let today = local.weekday().to_monday_zero_offset() as usize;
        if self.from_minute < self.until_minute {
            return self.opens_on[today] && (self.from_minute..self.until_minute).contains(&minute);
        }
        let yesterday = (today + 6) % 7;
        (self.opens_on[today] && minute >= self.from_minute) || (self.opens_on[yesterday] && minute < self.until_minute)
    }
}

fn minute(field: &str, text: &str) -> Result<u16, Invalid> {
    if text == "24:00" {
        return Ok(DAY_MINUTES);
    }
    let time = jiff::civil::Time::strptime("%H:%M", text)
        .map_err(|_| Invalid::value(field, "write a time as HH:MM, such as 20:00"))?;
    Ok(time.hour() as u16 * 60 + time.minute() as u16)
}
