//! When each order was surely live and when it may have been, from acknowledgements alone.
//!
//! A request takes effect at some moment between being sent and being answered, or, if its outcome
//! is unknown, at any later moment or never. Only what no such reading explains is a violation.

use crate::chaos::history::{Action, Order, Outcome, Request};
use crate::chaos::market::COUPONS;
use std::collections::{BTreeMap, HashMap};
use std::{ops::Range, time::Duration};

const NEVER: Duration = Duration::MAX;
/// A hold's deadline is in whole milliseconds of another clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
const EXPECTED_REFUSALS: [&str; 3] = ["coupon_refused", "order_closed", "not_found"];

pub struct Timeline {
    pub orders: BTreeMap<u64, Life>,
}

/// Each time is the earliest of its kind, or `NEVER`.
pub struct Life {
    pub user: usize,
    pub order: Order,
    /// Of an attempt that may have taken effect.
    place_sent: Duration,
    place_acknowledged: Duration,
    confirm_sent: Duration,
    confirm_acknowledged: Duration,
    cancel_sent: Duration,
    cancel_acknowledged: Duration,
    requests: Vec<Request>,
}

impl Life {
    fn new(user: usize, order: Order) -> Self {
        let [place_sent, place_acknowledged, confirm_sent, confirm_acknowledged, cancel_sent, cancel_acknowledged] =
            [NEVER; 6];
        Self {
            user,
            order,
            place_sent,
            place_acknowledged,
            confirm_sent,
            confirm_acknowledged,
            cancel_sent,
            cancel_acknowledged,
            requests: Vec::new(),
        }
    }

    fn may_expire_from(&self) -> Duration {
        let hold = self.order.hold_seconds.filter(|_| self.confirm_acknowledged == NEVER);
        hold.map_or(NEVER, |seconds| self.place_sent.saturating_add(Duration::from_secs(seconds) - CLOCK_SLACK))
    }

    fn surely_live(&self) -> Range<Duration> {
        self.place_acknowledged.min(self.confirm_acknowledged)..self.cancel_sent.min(self.may_expire_from())
    }

    fn maybe_live(&self) -> Range<Duration> {
        self.place_sent..self.cancel_acknowledged
    }

    pub fn may_be_live_at_the_end(&self) -> bool {
        self.place_sent != NEVER && self.cancel_acknowledged == NEVER
    }

    /// What is wrong if the order ends in `status`.
    pub fn contradicts(&self, status: Option<&str>) -> Option<String> {
        let (has_hold, is_cancelled) = (self.order.hold_seconds.is_some(), self.cancel_acknowledged != NEVER);
        let is_possible = match status {
            None => self.surely_live().start == NEVER && !is_cancelled,
            Some("held") => self.may_be_live_at_the_end() && has_hold && self.confirm_acknowledged == NEVER,
            Some("confirmed") => self.may_be_live_at_the_end() && (!has_hold || self.confirm_sent != NEVER),
            Some("cancelled") => self.cancel_sent != NEVER,
            Some("expired") => self.may_expire_from() != NEVER,
            Some(_) => false,
        };
        (!is_possible).then(|| {
            format!("order {} of user {} ends as {status:?}, after {:?}", self.order.id, self.user, self.requests)
        })
    }
}

impl Timeline {
    pub fn of(history: &[Request]) -> Self {
        let mut orders = BTreeMap::new();
        for request in history {
            if let Action::Place(order) = &request.action {
                orders.entry(order.id).or_insert_with(|| Life::new(request.user, order.clone()));
            }
        }
        for request in history {
            let (Action::Place(Order { id, .. }) | Action::Confirm(id) | Action::Cancel(id)) = &request.action else {
                continue;
            };
            let Some(life) = orders.get_mut(id) else { continue };
            life.requests.push(request.clone());
            if !may_have_taken_effect(request) {
                continue;
            }
            let (sent, acknowledged) = match request.action {
                Action::Place(_) => (&mut life.place_sent, &mut life.place_acknowledged),
                Action::Confirm(_) => (&mut life.confirm_sent, &mut life.confirm_acknowledged),
                _ => (&mut life.cancel_sent, &mut life.cancel_acknowledged),
            };
            *sent = request.sent.min(*sent);
            if request.outcome == Outcome::Succeeded {
                *acknowledged = request.answered.min(*acknowledged);
            }
        }
        Self { orders }
    }

    pub fn violations(&self, history: &[Request]) -> Vec<String> {
        let mut violations = Vec::new();
        for coupon in &COUPONS {
            let lives = || {
                self.orders.values().filter(|life| life.order.coupons.contains(&coupon.id) && life.place_sent != NEVER)
            };
            if let Some(cap) = coupon.cap.filter(|cap| most_at_once(lives()) > cap.uses()) {
                violations.push(format!(
                    "group {} had {} live orders at once, past its {}",
                    coupon.id,
                    most_at_once(lives()),
                    cap.uses()
                ));
            }
            let mut by_user = HashMap::<usize, Vec<&Life>>::new();
            lives().for_each(|life| by_user.entry(life.user).or_default().push(life));
            let doubled = by_user.iter().filter(|(_, lives)| most_at_once(lives.iter().copied()) > 1);
            violations
                .extend(doubled.map(|(user, _)| format!("user {user}'s {} was in two live orders at once", coupon.id)));
            let lives_of = |user| by_user.get(&user).map_or(&[][..], Vec::as_slice);
            violations
                .extend(history.iter().filter_map(|request| check_basket(request, coupon.id, lives_of(request.user))));
        }
        let is_odd = |request: &&Request| matches!(&request.outcome, Outcome::Refused(code) if !EXPECTED_REFUSALS.contains(&code.as_str()));
        violations.extend(history.iter().filter(is_odd).map(|request| format!("an unexpected refusal: {request:?}")));
        violations
    }
}

/// A slow request can place an order, and only answer once that has expired or been cancelled.
fn may_have_taken_effect(request: &Request) -> bool {
    match (&request.action, &request.outcome) {
        (Action::Place(_), Outcome::Refused(code)) => code == "order_closed",
        (_, outcome) => !matches!(outcome, Outcome::Refused(_)),
    }
}

fn most_at_once<'a>(lives: impl Iterator<Item = &'a Life>) -> u64 {
    let spans = lives.map(Life::surely_live).filter(|span| !span.is_empty());
    let mut edges: Vec<(Duration, i64)> = spans.flat_map(|span| [(span.start, 1), (span.end, -1)]).collect();
    edges.sort_unstable();
    edges.iter().fold((0, 0), |(live, most), (_, step)| (live + step, most.max(live + step))).1 as u64
}

/// `lives` are the user's orders with this coupon.
fn check_basket(request: &Request, coupon: &str, lives: &[&Life]) -> Option<String> {
    let Outcome::Priced { taken, stale: false } = &request.outcome else {
        return None;
    };
    let Request { user, node, sent, answered, .. } = *request;
    let is_wrong = match taken.iter().any(|id| id == coupon) {
        true => !lives.iter().map(|life| life.maybe_live()).any(|span| span.start <= answered && sent <= span.end),
        false => lives.iter().map(|life| life.surely_live()).any(|span| span.start < sent && answered < span.end),
    };
    is_wrong.then(|| {
        format!("at {sent:.3?} node {node} priced user {user}'s basket without an acknowledged change to {coupon}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: u64, user: usize, action: Action, outcome: Outcome) -> Request {
        let sent = Duration::from_secs(second);
        Request { node: 0, user, action, sent, answered: sent + Duration::from_millis(10), outcome }
    }

    fn place(id: u64) -> Action {
        Action::Place(Order { id, coupons: vec!["first"], hold_seconds: None })
    }

    fn violations(history: &[Request]) -> String {
        Timeline::of(history).violations(history).join("\n")
    }

    #[test]
    fn a_second_use_is_a_violation_unless_a_cancel_may_have_come_between() {
        let mut history = vec![at(1, 0, place(1), Outcome::Succeeded), at(3, 0, place(2), Outcome::Succeeded)];
        assert!(violations(&history).contains("two live orders"));
        history.push(at(2, 0, Action::Cancel(1), Outcome::Unknown(String::new())));
        assert_eq!(violations(&history), "");
    }

    #[test]
    fn one_order_past_the_limit_is_a_violation() {
        let history: Vec<_> = (0..31).map(|user| at(1, user, place(user as u64), Outcome::Succeeded)).collect();
        assert_eq!(violations(&history[..30]), "");
        assert!(violations(&history).contains("31 live orders"));
    }

    #[test]
    fn a_basket_must_show_acknowledged_changes_unless_it_is_stale() {
        let changes = [at(1, 0, place(1), Outcome::Succeeded), at(3, 0, Action::Cancel(1), Outcome::Succeeded)];
        for (second, is_taken, stale, is_wrong) in
            [(2, true, false, false), (2, false, false, true), (2, false, true, false), (4, true, false, true)]
        {
            let basket = at(
                second,
                0,
                Action::Basket,
                Outcome::Priced { taken: is_taken.then(|| "first".into()).into_iter().collect(), stale },
            );
            assert_eq!(!violations(&[&changes[..], &[basket]].concat()).is_empty(), is_wrong);
        }
    }

    #[test]
    fn an_order_found_closed_may_have_expired_but_a_confirmed_one_may_not() {
        let hold = |id| Action::Place(Order { id, coupons: vec!["first"], hold_seconds: Some(1) });
        let timeline = Timeline::of(&[
            at(1, 0, hold(1), Outcome::Refused("order_closed".into())),
            at(1, 1, hold(2), Outcome::Refused("coupon_refused".into())),
            at(1, 2, hold(3), Outcome::Succeeded),
            at(1, 2, Action::Confirm(3), Outcome::Succeeded),
        ]);
        assert_eq!(
            [1, 2, 3].map(|id| timeline.orders[&id].contradicts(Some("expired")).is_some()),
            [false, true, true]
        );
    }

    #[test]
    fn an_acknowledged_order_must_be_there_and_a_refused_one_must_not() {
        let timeline = Timeline::of(&[
            at(1, 0, place(1), Outcome::Succeeded),
            at(1, 1, place(2), Outcome::Refused("coupon_refused".into())),
        ]);
        let is_wrong = |id, status| timeline.orders[&id].contradicts(status).is_some();
        assert_eq!(
            [None, Some("confirmed")].map(|status| (is_wrong(1, status), is_wrong(2, status))),
            [(true, false), (false, true)]
        );
    }
}
