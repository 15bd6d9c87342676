//! Whom a recipe is for: those related to a target, or those whom the event names.

use super::{Event, own};
use crate::relation::check_kind;
use kupon_domain::{Id, Invalid, limits::NAMED_USERS_MAX, template::lookup};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Either `relation` or `user`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with relation or user")]
pub struct Audience {
    /// The users with this kind of relation to the event's target.
    #[serde(skip_serializing_if = "Option::is_none")]
    relation: Option<Id>,
    /// A field of the event's data, to stand for its target.
    #[serde(skip_serializing_if = "Option::is_none")]
    of: Option<String>,
    /// A field of the event's data that names a user, or lists some.
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    /// Goes before each id of `user`, to keep a seller's inbox apart from that of a shopper with the same id.
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<Id>,
}

/// Whom one event is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Who {
    Related { kind: Id, target: Id },
    Named(Vec<Id>),
}

impl Audience {
    pub(super) fn check(&self, kind: Option<&own::Kind>) -> Result<(), Invalid> {
        match self {
            Self { relation: Some(relation), of, user: None, prefix: None } => {
                check_kind("audience.relation", relation)?;
                of.as_ref().map_or(Ok(()), |field| own::check_field(kind, "audience.of", field))
            }
            Self { relation: None, of: None, user: Some(field), .. } => own::check_field(kind, "audience.user", field),
            _ => Err(Invalid::value(
                "audience",
                "give either relation, which may have `of`, or user, which may have prefix",
            )),
        }
    }

    pub(super) fn user_field(&self) -> Option<&str> {
        self.user.as_deref().filter(|_| self.prefix.is_none())
    }

    pub(super) fn is_by_relation(&self) -> bool {
        self.relation.is_some()
    }

    /// The error says why it is unknown.
    pub(super) fn of(&self, event: &Event) -> Result<Who, String> {
        match (&self.relation, &self.of) {
            (Some(kind), None) => Ok(Who::Related { kind: kind.clone(), target: event.target.clone() }),
            (Some(kind), Some(field)) => match &self.ids_in(event, field)?[..] {
                [target] => Ok(Who::Related { kind: kind.clone(), target: target.clone() }),
                _ => Err(format!("{field} must hold one id")),
            },
            (None, _) => self.ids_in(event, self.user.as_deref().unwrap_or_default()).map(Who::Named),
        }
    }

    /// An item that is no id names nobody, and costs the others nothing.
    fn ids_in(&self, event: &Event, field: &str) -> Result<Vec<Id>, String> {
        let value = lookup(&event.data, field).ok_or_else(|| format!("the event has no {field}"))?;
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        Invalid::check_count(field, values.len(), NAMED_USERS_MAX, "users").map_err(|it| it.to_string())?;
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let id = |value| format!("{prefix}{}", Id::deserialize(value).ok()?).parse().ok();
        match BTreeSet::<Id>::from_iter(values.iter().filter_map(id)) {
            ids if ids.is_empty() && !values.is_empty() => Err(format!("{field} holds no id")),
            ids => Ok(Vec::from_iter(ids)),
        }
    }
}
