//! When each order was surely live, when it may have been, and how it may end, from its replies alone.
//!
//! A request takes effect at some moment between being sent and being answered, or, if its outcome is unknown, at any
//! later moment or never. Only what no such reading explains is a violation.

use super::record::Step::{self, *};
use super::record::{Call, Outcome, Request, Terms, Told};
use kupon_domain::order::OrderStatus::*;
use std::{collections::BTreeMap, ops::Range, time::Duration};

const NEVER: Duration = Duration::MAX;
/// A hold's deadline is in whole milliseconds of another clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// The requests for one order, of which there is at least one.
pub struct Life<'a>(pub Vec<&'a Request>);

/// The orders of a history, by user and id.
pub fn lives(history: &[Request]) -> Vec<Life<'_>> {
    let mut orders = BTreeMap::<_, Vec<_>>::new();
    for request in history.iter().filter(|request| request.call.step != Basket) {
        orders.entry((&request.call.user, &request.call.order)).or_default().push(request);
    }
    orders.into_values().map(Life).collect()
}

/// Whether the order was refused in a way that shows that it did not exist.
fn is_declined(request: &Request) -> bool {
    matches!(&request.outcome, Outcome::Refused { code, .. } if code == "coupon_refused" || code == "price_changed")
}

fn may_have_taken_effect(request: &Request) -> bool {
    match request.outcome {
        // A slow request can place an order, and only answer once that has expired or been cancelled.
        Outcome::Refused { status, .. } => request.call.step == Place && status == 409 && !is_declined(request),
        Outcome::Unsent => false,
        _ => true,
    }
}

impl<'a> Life<'a> {
    pub fn call(&self) -> &'a Call {
        &self.0[0].call
    }

    pub fn terms(&self) -> Option<&'a Terms> {
        self.0.iter().find_map(|request| request.call.terms.as_ref())
    }

    /// The earliest attempt at `step` that may have taken effect.
    fn sent(&self, step: Step) -> Duration {
        let attempts = self.0.iter().filter(|it| it.call.step == step && may_have_taken_effect(it));
        attempts.map(|it| it.sent).min().unwrap_or(NEVER)
    }

    fn acknowledged(&self, step: Step) -> Duration {
        let successes = self.0.iter().filter(|it| it.call.step == step && matches!(it.outcome, Outcome::Succeeded(_)));
        successes.map(|it| it.answered).min().unwrap_or(NEVER)
    }

    pub fn may(&self, step: Step) -> bool {
        self.sent(step) != NEVER
    }

    /// The furthest that a reply showed the order.
    fn told(&self) -> Option<Told> {
        let told = self.0.iter().filter_map(|it| if let Outcome::Succeeded(told) = it.outcome { told } else { None });
        told.max_by_key(|told| match told.status {
            Held => 0,
            Confirmed => 1,
            Cancelled | Expired | Refunded => 2,
        })
    }

    fn may_expire_from(&self) -> Duration {
        let hold = self.terms().and_then(|terms| terms.hold_seconds).filter(|_| self.acknowledged(Confirm) == NEVER);
        hold.map_or(NEVER, |seconds| self.sent(Place).saturating_add(Duration::from_secs(seconds) - CLOCK_SLACK))
    }

    pub fn surely_live(&self) -> Range<Duration> {
        let end = self.sent(Cancel).min(self.sent(Refund)).min(self.may_expire_from());
        self.acknowledged(Place).min(self.acknowledged(Confirm))..end
    }

    pub fn maybe_live(&self) -> Range<Duration> {
        self.sent(Place)..self.acknowledged(Cancel)
    }

    pub fn may_be_live_at_the_end(&self) -> bool {
        self.may(Place) && self.acknowledged(Cancel) == NEVER
    }

    /// Whether the order may end as `found`, which is `None` if there is no such order.
    pub fn allows(&self, found: Option<Told>) -> bool {
        match found {
            None => !self.0.iter().any(|request| matches!(request.outcome, Outcome::Succeeded(_))),
            Some(found) => self.follows_replies(found) && self.terms().is_none_or(|it| self.follows_steps(found, it)),
        }
    }

    /// This holds even for an order that began before the history did.
    fn follows_replies(&self, found: Told) -> bool {
        let Some(told) = self.told() else {
            return !self.0.iter().any(|it| it.call.step == Place && is_declined(it))
                || self.may(Place)
                || self.may(Cancel);
        };
        found.discount == told.discount
            && match (told.status, found.status) {
                (Held, Expired) => true,
                (Held, Confirmed) => self.may(Confirm),
                (Held | Confirmed, Cancelled) => self.may(Cancel),
                (Held | Confirmed, Refunded) => self.may(Refund),
                (told, found) => told == found,
            }
    }

    /// Where the history has all of an order's life, some step in it must explain the ending.
    fn follows_steps(&self, found: Told, terms: &Terms) -> bool {
        let has_hold = terms.hold_seconds.is_some();
        match found.status {
            Held => self.may_be_live_at_the_end() && has_hold && self.acknowledged(Confirm) == NEVER,
            Confirmed => self.may_be_live_at_the_end() && (!has_hold || self.may(Confirm)),
            Cancelled => self.may(Cancel),
            Expired => self.may_expire_from() != NEVER,
            Refunded => self.may(Refund),
        }
    }
}
