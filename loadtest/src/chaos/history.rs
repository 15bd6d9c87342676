//! Each request as its client saw it. Times are from the start of the run.

use serde::Serialize;
use std::time::Duration;

#[derive(Debug, Clone, Serialize)]
pub struct Request {
    pub node: usize,
    pub user: usize,
    pub action: Action,
    pub sent: Duration,
    pub answered: Duration,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Basket,
    Place(Order),
    Confirm(u64),
    Cancel(u64),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Order {
    pub id: u64,
    pub coupons: Vec<&'static str>,
    pub hold_seconds: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    /// A basket, with the coupons that it showed as used or held.
    Priced {
        taken: Vec<String>,
        stale: bool,
    },
    /// With the problem's code.
    Refused(String),
    /// A 429, a 5xx or no reply, with what was seen: it may or may not have taken effect.
    Unknown(String),
}

impl Outcome {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }
}
