//! What is wrong with a piece of input, and where.

use crate::Id;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum InvalidKind {
    Unreadable,
    Value,
    TooLarge,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub struct Invalid {
    pub kind: InvalidKind,
    /// A path such as `lines[2].quantity`; empty when the input as a whole is at fault.
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn value(field: impl Display, problem: impl Display) -> Self {
        Self { kind: InvalidKind::Value, field: field.to_string(), problem: problem.to_string() }
    }

    pub fn unreadable(problem: impl Display) -> Self {
        Self { kind: InvalidKind::Unreadable, ..Self::value("", problem) }
    }

    pub fn cursor() -> Self {
        Self::value("cursor", "give the `next` of the page before")
    }

    /// A body may repeat the id in the path, but not name another.
    pub fn check_same_id(in_body: Option<&Id>, in_path: &Id) -> Result<(), Self> {
        match in_body.is_some_and(|given| given != in_path) {
            true => Err(Self::value("id", format!("differs from the id in the path, {in_path:?}"))),
            false => Ok(()),
        }
    }

    /// Refuses `count` when it is past `limit`; `what` completes "the limit is 50 …".
    pub fn check_count(field: &str, count: usize, limit: usize, what: &str) -> Result<(), Self> {
        if count <= limit {
            return Ok(());
        }
        let problem = format!("has {count} entries, and the limit is {limit} {what}");
        Err(Self { kind: InvalidKind::TooLarge, ..Self::value(field, problem) })
    }

    /// The same fault, seen from the object that holds `parent`.
    pub fn within(mut self, parent: impl Display) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        self.field = format!("{parent}{dot}{}", self.field);
        self
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.problem),
            field => write!(f, "{field}: {}", self.problem),
        }
    }
}
