//! The shoppers of a made-up day. Each visit prices its basket a few times, and some then check out.
//! Some also collect a coupon, or spin the wheel.

use super::{Plan, Shape, giveaways::Giveaways, promotions::Promotions};
use crate::engine::{Kind, Outcome, Request, Script};
use crate::history::{self, Call, Step, Terms};
use crate::market::{self, User, scatter};
use rand::prelude::*;
use serde::Deserialize;
use std::{collections::BTreeMap, fmt::Write as _, io::Write as _, time::Duration};

const BASKETS_PER_VISIT: u32 = 5;
/// Fifteen minutes.
const VISITS_PER_DAY: u32 = 96;
const CHECKOUT_SHARE: f64 = 0.2;
const COLLECT_SHARE: f64 = 0.05;
const SPIN_SHARE: f64 = 0.05;
const HOLD_SHARE: f64 = 0.5;
const HOLD_SECONDS: u64 = 10;
const PAYMENT_TIME_MAX: Duration = Duration::from_secs(3);
const RUSH_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Visit {
    number: u64,
    user: User,
    lines: u64,
    next: Next,
}

#[derive(Clone)]
enum Next {
    Basket { left: u32, gap: Duration },
    Place { coupons: Vec<String>, holds: bool },
    Confirm,
    Cancel,
    Collect,
    Spin,
}

#[derive(Deserialize)]
struct Priced {
    best: Best,
}

#[derive(Deserialize)]
struct Best {
    coupons: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    r#type: String,
}

pub struct Day<'a> {
    pub history: Vec<history::Request>,
    pub giveaways: Giveaways,
    plan: &'a Plan,
    shape: Shape,
    /// Order ids start with it.
    name: String,
    rng: StdRng,
    /// Apart, so that the timing of replies does not change who arrives.
    reactions: StdRng,
    visits: u64,
    next_arrival: Option<Duration>,
    /// By when they are due, and the visit's number.
    agenda: BTreeMap<(Duration, u64), Visit>,
}

impl<'a> Day<'a> {
    pub fn new(plan: &'a Plan, shape: Shape, promotions: &Promotions, giveaways: Giveaways) -> Self {
        let (name, rng) = (promotions.rush_id.clone(), StdRng::seed_from_u64(plan.seed));
        let (history, agenda) = Default::default();
        let mut day = Self {
            history,
            giveaways,
            plan,
            shape,
            name,
            rng,
            reactions: StdRng::seed_from_u64(!plan.seed),
            visits: 0,
            next_arrival: None,
            agenda,
        };
        for user in promotions.racers() {
            let due = RUSH_TIME.mul_f64(day.rng.random());
            day.arrive(due, user, Next::Place { coupons: vec![promotions.rush_id.clone()], holds: false });
        }
        day.next_arrival = day.arrival_after(Duration::ZERO);
        day
    }

    /// Random arrivals at the peak's rate, thinned out to each hour's.
    fn arrival_after(&mut self, mut at: Duration) -> Option<Duration> {
        let mean_gap = f64::from(BASKETS_PER_VISIT) / self.plan.peak as f64;
        loop {
            at += Duration::from_secs_f64(-mean_gap * (1.0 - self.rng.random::<f64>()).ln());
            if at >= self.plan.duration {
                return None;
            }
            if self.rng.random_bool(self.shape.at(at.div_duration_f64(self.plan.duration))) {
                return Some(at);
            }
        }
    }

    fn arrive(&mut self, due: Duration, user: User, next: Next) {
        self.visits += 1;
        let lines =
            if self.rng.random_bool(0.02) { self.rng.random_range(10..=60) } else { self.rng.random_range(1..=8) };
        self.schedule(due, Visit { number: self.visits, user, lines, next });
    }

    fn schedule(&mut self, due: Duration, visit: Visit) {
        self.agenda.insert((due, visit.number), visit);
    }

    /// A tenth of the users make nearly half of the visits.
    fn admit_shopper(&mut self, at: Duration) {
        let users = self.plan.market.users();
        let user = User(scatter((self.rng.random::<f64>().powi(3) * users as f64) as u64, users));
        let baskets = self.rng.random_range(1..2 * BASKETS_PER_VISIT);
        self.arrive(at, user, Next::Basket { left: baskets - 1, gap: self.plan.duration / VISITS_PER_DAY / baskets });
        for (share, next) in [(COLLECT_SHARE, Next::Collect), (SPIN_SHARE, Next::Spin)] {
            // An eager shopper taps up to three times at once.
            let taps = if self.rng.random_bool(share) { self.rng.random_range(1..=3) } else { 0 };
            (0..taps).for_each(|_| self.arrive(at, user, next.clone()));
        }
        self.next_arrival = self.arrival_after(at);
    }

    fn order_id(&self, visit: &Visit) -> String {
        format!("{}-{}", self.name, visit.number)
    }

    /// What a shopper does on a success, and how much later.
    fn follow(&mut self, done: &Next, reply: &[u8]) -> Option<(Duration, Next)> {
        let pause = PAYMENT_TIME_MAX.mul_f64(self.reactions.random());
        match *done {
            Next::Basket { left: 0, gap } if self.reactions.random_bool(CHECKOUT_SHARE) => {
                let offers = serde_json::from_slice::<Priced>(reply).ok()?.best.coupons.into_iter();
                let coupons = offers.map(|offer| offer.r#type).filter(|id| !id.starts_with("rush-")).collect();
                Some((gap, Next::Place { coupons, holds: self.reactions.random_bool(HOLD_SHARE) }))
            }
            Next::Place { ref coupons, .. } if coupons.contains(&self.name) => None,
            Next::Place { holds, .. } => match (holds, self.reactions.random_range(0..100)) {
                (true, 0..80) => Some((pause, Next::Confirm)),
                (true, 80..95) | (false, 0..5) => Some((pause, Next::Cancel)),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Script for Day<'_> {
    type Ticket = Visit;

    fn next_due(&mut self, _: Duration) -> Option<Duration> {
        let first = |day: &Self| day.agenda.first_key_value().map(|((due, _), _)| *due);
        if let Some(at) = self.next_arrival.filter(|&at| first(self).is_none_or(|due| at < due)) {
            self.admit_shopper(at);
        }
        first(self)
    }

    fn take(&mut self, request: &mut Request) -> (Kind, Visit) {
        let ((due, _), visit) = self.agenda.pop_first().expect("a request is due");
        let Visit { number, user, lines, .. } = visit;
        request.method = "POST";
        let kind = match &visit.next {
            &Next::Basket { left, gap } => {
                // A shopper comes back whether or not the last basket was answered.
                if let Some(left) = left.checked_sub(1) {
                    self.schedule(due + gap, Visit { next: Next::Basket { left, gap }, ..visit });
                }
                _ = write!(request.path, "/v1/users/{user}/basket");
                market::write_basket(&mut request.body, user, number, lines);
                Kind::Basket
            }
            Next::Place { coupons, holds } => {
                request.method = "PUT";
                _ = write!(request.path, "/v1/users/{user}/orders/{}", self.order_id(&visit));
                let terms = serde_json::json!([coupons, holds.then_some(HOLD_SECONDS)]);
                _ = write!(request.body, r#"{{"coupons":{},"hold_seconds":{},"basket":"#, terms[0], terms[1]);
                market::write_basket(&mut request.body, user, number, lines);
                request.body.push(b'}');
                Kind::Checkout
            }
            Next::Collect => {
                _ = write!(request.path, "/v1/users/{user}/coupons");
                _ = write!(request.body, r#"{{"type":"{}"}}"#, self.giveaways.collect_id);
                Kind::Collect
            }
            Next::Spin => {
                request.method = "PUT";
                _ = write!(request.path, "/v1/users/{user}/wheels/{}/spins/{number}", self.giveaways.prize_id);
                Kind::Spin
            }
            step => {
                let step = if matches!(step, Next::Confirm) { "confirm" } else { "cancel" };
                _ = write!(request.path, "/v1/users/{user}/orders/{}/{step}", self.order_id(&visit));
                Kind::FollowUp
            }
        };
        (kind, visit)
    }

    fn hear(&mut self, visit: Visit, outcome: Outcome, due: Duration, now: Duration) {
        let step = match visit.next {
            Next::Basket { .. } => None,
            Next::Collect => return self.giveaways.note(visit.user, None, outcome),
            Next::Spin => return self.giveaways.note(visit.user, Some(visit.number), outcome),
            Next::Place { .. } => Some(Step::Place),
            Next::Confirm => Some(Step::Confirm),
            Next::Cancel => Some(Step::Cancel),
        };
        if let Some(step) = step {
            let terms = match &visit.next {
                Next::Place { coupons, holds } => {
                    Some(Terms { coupons: coupons.clone(), hold_seconds: holds.then_some(HOLD_SECONDS) })
                }
                _ => None,
            };
            let call = Call { user: visit.user.to_string(), step, order: self.order_id(&visit), terms };
            self.history.push(history::Request::generated(call, due, now, outcome));
        }
        if let Outcome::Answered { status: 200..300, body } = outcome
            && let Some((pause, next)) = self.follow(&visit.next, body)
        {
            self.schedule(now + pause, Visit { next, ..visit });
        }
    }

    fn caption(&self, now: Duration) -> String {
        let minute = (now.div_duration_f64(self.plan.duration).min(1.0) * 24.0 * 60.0) as u32;
        format!("{:02}:{:02}", minute / 60, minute % 60)
    }
}
