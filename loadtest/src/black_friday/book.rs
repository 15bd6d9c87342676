//! What the clients were told about each order, and which endings that allows.

use crate::engine::Outcome;
use kupon_domain::order::OrderStatus::{self, *};
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Place,
    Confirm,
    Cancel,
    Refund,
}

#[derive(Default)]
pub struct Book {
    /// By user and order id.
    pub orders: BTreeMap<(String, String), Entry>,
}

#[derive(Debug, Default)]
pub struct Entry {
    /// The furthest that a reply showed it.
    acknowledged: Option<Told>,
    /// The steps that took effect, or may have.
    possible: Vec<Step>,
    /// Whether the order was refused in a way that shows that it did not exist.
    was_refused: bool,
    /// The coupon for which it was refused.
    pub refused_coupon: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub struct Told {
    pub status: OrderStatus,
    pub discount: u64,
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    coupon: Option<String>,
}

fn progress(told: &Told) -> u8 {
    match told.status {
        Held => 0,
        Confirmed => 1,
        Cancelled | Expired | Refunded => 2,
    }
}

impl Book {
    pub fn note(&mut self, order: (String, String), step: Step, outcome: Outcome) {
        let entry = self.orders.entry(order).or_default();
        let may_have_worked = match outcome {
            Outcome::Answered { status: 200..300, body } => {
                let told = serde_json::from_slice(body).ok();
                entry.acknowledged = entry.acknowledged.into_iter().chain(told).max_by_key(progress);
                true
            }
            Outcome::Answered { status: 409, body } if step == Step::Place => match serde_json::from_slice(body) {
                Ok(Refusal { code, coupon }) if code == "coupon_refused" || code == "price_changed" => {
                    entry.was_refused = true;
                    entry.refused_coupon = coupon;
                    false
                }
                _ => true,
            },
            Outcome::Answered { status: 400..429, .. } | Outcome::Unsent => false,
            _ => true,
        };
        entry.possible.extend(may_have_worked.then_some(step));
    }
}

impl Entry {
    pub fn may_have_refunds(&self) -> bool {
        self.possible.contains(&Step::Refund)
    }

    /// `found` is `None` if there is no such order.
    pub fn allows(&self, found: Option<Told>) -> bool {
        let may = |step| self.possible.contains(&step);
        match (self.acknowledged, found) {
            (Some(_), None) => false,
            (None, Some(_)) => !self.was_refused || may(Step::Place) || may(Step::Cancel),
            (None, None) => true,
            (Some(told), Some(found)) => {
                found.discount == told.discount
                    && match (told.status, found.status) {
                        (Held, Expired) => true,
                        (Held, Confirmed) => may(Step::Confirm),
                        (Held | Confirmed, Cancelled) => may(Step::Cancel),
                        (Held | Confirmed, Refunded) => may(Step::Refund),
                        (told, found) => told == found,
                    }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(steps: &[(Step, u16, &str)]) -> Vec<Option<OrderStatus>> {
        let mut book = Book::default();
        for &(step, status, body) in steps {
            book.note(Default::default(), step, Outcome::Answered { status, body: body.as_bytes() });
        }
        let entry = &book.orders[&Default::default()];
        let endings = [None, Some(Held), Some(Confirmed), Some(Cancelled), Some(Expired)];
        endings.into_iter().filter(|ending| entry.allows(ending.map(|status| Told { status, discount: 5 }))).collect()
    }

    #[test]
    fn an_order_may_end_only_as_its_replies_allow() {
        let held = (Step::Place, 201, r#"{"status": "held", "discount": 5}"#);
        let confirmed = (Step::Confirm, 200, r#"{"status": "confirmed", "discount": 5}"#);
        assert_eq!(allowed(&[held]), [Some(Held), Some(Expired)]);
        assert_eq!(allowed(&[confirmed, held]), [Some(Confirmed)]);
        assert_eq!(allowed(&[held, confirmed, (Step::Cancel, 503, "")]), [Some(Confirmed), Some(Cancelled)]);
        assert_eq!(allowed(&[(Step::Place, 409, r#"{"code": "coupon_refused"}"#)]), [None]);
        assert_eq!(allowed(&[(Step::Place, 201, r#"{"status": "held", "discount": 6}"#)]), []);
        assert_eq!(allowed(&[(Step::Place, 503, "")]).len(), 5);
    }
}
