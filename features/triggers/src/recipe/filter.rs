//! A recipe's chain of filters. Some judge the event once, and the others each user.

use super::Event;
use kupon_domain::template::{Fields, as_text, lookup};
use kupon_domain::{Id, Invalid, Timestamp, coupon_type::Schedule, time_zone};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::OnceLock;
use utoipa::ToSchema;

/// The kind of relation that puts a user on a list. Its target is the list's name.
pub const SUPPRESS: &str = "suppress";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Data(DataTest),
    RelationAge(RelationAge),
    Suppressed(Suppressed),
    QuietHours(QuietHours),
}

/// Lets the event pass if its field meets all that is given. A list passes if one of its items does.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a field and a test")]
pub struct DataTest {
    field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    equals: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    one_of: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    none_of: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_most: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    present: Option<bool>,
}

/// Lets those pass whose relation was this old when the event happened.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with min_seconds or max_seconds")]
pub struct RelationAge {
    #[serde(skip_serializing_if = "Option::is_none")]
    min_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_seconds: Option<u32>,
}

/// Leaves out these users, and those with a `suppress` relation to the list.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with list or user_ids")]
pub struct Suppressed {
    #[serde(skip_serializing_if = "Option::is_none")]
    list: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_ids: Option<Vec<Id>>,
}

/// Leaves out those whose turn comes in these hours.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with from, until and time_zone")]
pub struct QuietHours {
    /// `HH:MM`, inclusive.
    from: String,
    /// `HH:MM`, exclusive.
    until: String,
    time_zone: String,
    #[serde(skip)]
    schedule: OnceLock<Result<Schedule, Invalid>>,
}

/// One of an audience.
pub struct Member<'a> {
    pub user: &'a Id,
    /// `None` for a user whom the event names.
    pub related_at: Option<Timestamp>,
    /// The lists that have the user, of those that recipes name.
    pub lists: &'a [Id],
}

impl Filter {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Data(_) => "data",
            Self::RelationAge(_) => "relation_age",
            Self::Suppressed(_) => "suppressed",
            Self::QuietHours(_) => "quiet_hours",
        }
    }

    pub(super) fn check(&self, has_relation: bool) -> Result<(), Invalid> {
        let refuse = |problem| Err(Invalid::value("", problem));
        let outcome = match self {
            Self::Data(test) => test.check(),
            Self::RelationAge(_) if !has_relation => refuse("the audience is a named user, who has no relation"),
            Self::RelationAge(RelationAge { min_seconds, max_seconds }) => match (min_seconds, max_seconds) {
                (None, None) => refuse("give min_seconds, max_seconds or both"),
                (Some(min), Some(max)) if min > max => Err(Invalid::value("min_seconds", "is above max_seconds")),
                _ => Ok(()),
            },
            Self::Suppressed(Suppressed { list: None, user_ids: None }) => refuse("give list, user_ids or both"),
            Self::Suppressed(_) => Ok(()),
            Self::QuietHours(hours) => hours.schedule().as_ref().map(drop).map_err(Invalid::clone),
        };
        outcome.map_err(|invalid| invalid.within(self.name()))
    }

    pub(super) fn field(&self) -> Option<&str> {
        if let Self::Data(test) = self { Some(&test.field) } else { None }
    }

    pub(super) fn list(&self) -> Option<&Id> {
        if let Self::Suppressed(suppressed) = self { suppressed.list.as_ref() } else { None }
    }

    /// What it saw of an event's data.
    pub(super) fn cause(&self, event: &Event) -> Option<String> {
        self.field().map(|field| match lookup(&event.data, field) {
            Some(value) => format!("{field} is {:.100}", value.to_string()),
            None => format!("the event has no {field}"),
        })
    }

    pub(super) fn stops_event(&self, event: &Event) -> bool {
        matches!(self, Self::Data(test) if !test.passes(&event.data))
    }

    pub(super) fn stops_member(&self, member: &Member, event: &Event, now: Timestamp) -> bool {
        match self {
            Self::Data(_) => false,
            Self::RelationAge(RelationAge { min_seconds, max_seconds }) => {
                let age = member.related_at.map_or(0, |at| event.at.millis().saturating_sub(at.millis()).max(0));
                let millis = |seconds: u32| i64::from(seconds) * 1_000;
                min_seconds.is_some_and(|min| age < millis(min)) || max_seconds.is_some_and(|max| age > millis(max))
            }
            Self::Suppressed(Suppressed { list, user_ids }) => {
                list.as_ref().is_some_and(|list| member.lists.contains(list))
                    || user_ids.as_ref().is_some_and(|users| users.contains(member.user))
            }
            Self::QuietHours(hours) => hours.schedule().as_ref().is_ok_and(|schedule| schedule.is_open(now)),
        }
    }
}

impl QuietHours {
    fn schedule(&self) -> &Result<Schedule, Invalid> {
        self.schedule.get_or_init(|| Schedule::daily(&self.from, &self.until, time_zone(&self.time_zone)?))
    }
}

impl DataTest {
    fn asks_for_a_value(&self) -> bool {
        self.equals.is_some() || self.one_of.is_some() || self.at_least.is_some() || self.at_most.is_some()
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_compound = |value: &Value| value.is_object() || value.is_array() || value.is_null();
        let lists = [("one_of", &self.one_of), ("none_of", &self.none_of)];
        let bad_list =
            lists.iter().find(|(_, it)| it.as_ref().is_some_and(|it| it.is_empty() || it.iter().any(is_compound)));
        let (field, problem) = match bad_list {
            Some((name, _)) => (*name, "needs one or more strings, numbers or booleans"),
            _ if self.field.is_empty() => ("field", "is empty"),
            _ if self.equals.as_ref().is_some_and(is_compound) => ("equals", "must be a string, a number or a boolean"),
            _ if self.at_least.zip(self.at_most).is_some_and(|(min, max)| min > max) => {
                ("at_least", "is above at_most")
            }
            _ if self.present == Some(false) && self.asks_for_a_value() => {
                ("present", "is false beside a test of the value")
            }
            _ if self.asks_for_a_value() || self.none_of.is_some() || self.present.is_some() => return Ok(()),
            _ => ("", "give equals, one_of, none_of, at_least, at_most or present"),
        };
        Err(Invalid::value(field, problem))
    }

    /// Values compare as their text, since `7` and `"7"` are one id, and a request log has only text.
    fn passes(&self, data: &Fields) -> bool {
        let value = lookup(data, &self.field);
        let items = value.map_or(&[][..], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let texts: Vec<_> = items.iter().filter_map(|item| as_text("", item).ok()).collect();
        let is = |text: &String, wanted: &Value| as_text("", wanted).is_ok_and(|wanted| wanted == *text);
        let meets = |text: &String| {
            let number = text.parse::<f64>().unwrap_or(f64::NAN);
            self.equals.as_ref().is_none_or(|wanted| is(text, wanted))
                && self.one_of.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| is(text, wanted)))
                && self.at_least.is_none_or(|least| number >= least)
                && self.at_most.is_none_or(|most| number <= most)
        };
        self.present.is_none_or(|present| present == value.is_some())
            && !self.none_of.iter().flatten().any(|barred| texts.iter().any(|text| is(text, barred)))
            && (!self.asks_for_a_value() || texts.iter().any(meets))
    }
}
