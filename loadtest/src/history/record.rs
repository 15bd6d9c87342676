//! What a run knows by itself: each request as its client saw it, and the rules that the deployment was set up with.

use crate::engine;
use kupon_domain::order::OrderStatus;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

/// Times count from the start of the run. `sent` may be early and `answered` late, which only allows more.
#[derive(Debug, Clone, Serialize)]
pub struct Request {
    /// The node that was asked, if the run knows it.
    pub node: Option<usize>,
    #[serde(flatten)]
    pub call: Call,
    pub sent: Duration,
    pub answered: Duration,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Call {
    pub user: String,
    pub step: Step,
    /// The order's id. A basket has an empty one.
    pub order: String,
    /// Present if the run made the order up, so that the history has all of its life.
    pub terms: Option<Terms>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Basket,
    Place,
    Confirm,
    Cancel,
    Refund,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Terms {
    pub coupons: Vec<String>,
    pub hold_seconds: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// With the order, if the reply showed it.
    Succeeded(Option<Told>),
    /// A basket, with the coupons that it showed as used or held.
    Priced { taken: Vec<String>, stale: bool },
    /// With the problem's code, and the coupon that it names.
    Refused { status: u16, code: String, coupon: Option<String> },
    /// A 429, a 5xx or no reply, with what was seen: it may or may not have taken effect.
    Unknown(String),
    /// It never left the client.
    Unsent,
}

/// An order as a reply showed it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub status: OrderStatus,
    pub discount: u64,
}

#[derive(Default)]
pub struct Rules {
    /// The types of which each user has at most one coupon.
    pub coupons: Vec<Coupon>,
    /// Every user, if the history has all that was done with coupons, and each user was given one of each type above.
    /// Wallets and the ledger must then match exactly.
    pub all_users: Option<Vec<String>>,
}

pub struct Coupon {
    pub id: String,
    /// What it takes off every order.
    pub discount: u64,
    /// The uses that its group allows. The group has the same id.
    pub cap: Option<u64>,
    /// Whether the run ended with more demand than the cap, so that no use may be left.
    pub must_sell_out: bool,
}

impl Request {
    /// A request of the load generator, which sends none before it is due.
    pub(crate) fn generated(call: Call, due: Duration, answered: Duration, outcome: engine::Outcome) -> Self {
        let outcome = match outcome {
            engine::Outcome::Answered { status, body } => Outcome::of(call.step, status, body),
            engine::Outcome::Unanswered => Outcome::Unknown("no reply".into()),
            engine::Outcome::Unsent => Outcome::Unsent,
        };
        Self { node: None, call, sent: due, answered, outcome }
    }
}

impl Outcome {
    pub fn of(step: Step, status: u16, body: &[u8]) -> Self {
        let json = || serde_json::from_slice::<Value>(body).unwrap_or_default();
        let text = |value: &Value| value.as_str().map(String::from);
        match status {
            429 | 500.. => Self::Unknown(format!("{status} {}", text(&json()["detail"]).unwrap_or_default())),
            200..300 if step == Step::Basket => {
                let priced = json();
                let inapplicable = priced["inapplicable"].as_array().into_iter().flatten();
                let taken = inapplicable.filter(|coupon| coupon["reason"] == "used" || coupon["reason"] == "held");
                let taken = taken.filter_map(|coupon| text(&coupon["type"])).collect();
                Self::Priced { taken, stale: priced["stale"] == true }
            }
            200..300 => Self::Succeeded(serde_json::from_slice(body).ok()),
            _ => {
                let problem = json();
                Self::Refused {
                    status,
                    code: text(&problem["code"]).unwrap_or_default(),
                    coupon: text(&problem["coupon"]),
                }
            }
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// Whether it was refused because of this coupon.
    pub fn refuses(&self, id: &str) -> bool {
        matches!(self, Self::Refused { coupon: Some(coupon), .. } if coupon == id)
    }
}
