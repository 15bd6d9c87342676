//! The checks. Each returns its violations as sentences.

use super::record::{Call, Coupon, Outcome, Request, Rules, Step};
use super::state::{Group, Order, State, Wallet};
use super::timeline::{Life, lives};
use kupon_domain::order::OrderStatus::{Confirmed, Held};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

const EXPECTED_REFUSALS: [&str; 3] = ["coupon_refused", "order_closed", "not_found"];

/// An order's requests, and the order at the end if it exists.
type Ending<'a> = (&'a Life<'a>, Option<&'a Order>);

/// The history of a counter, for a run that has too many requests to keep.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub acknowledged: u64,
    pub unknown: u64,
}

impl Tally {
    pub fn check(self, what: &str, found: u64) -> Option<String> {
        let Self { acknowledged, unknown } = self;
        (!(acknowledged..=acknowledged + unknown).contains(&found))
            .then(|| format!("there are {found} {what}, after {acknowledged} acknowledged and {unknown} unknown"))
    }
}

/// A limit is never passed, and it is reached exactly if anyone went without.
pub fn check_limit(what: &str, count: u64, limit: u64, must_sell_out: bool) -> Option<String> {
    (count > limit || must_sell_out && count < limit).then(|| format!("there are {count} {what}, not exactly {limit}"))
}

pub fn check(history: &[Request], rules: &Rules, state: &State) -> Vec<String> {
    let lives = lives(history);
    let found = |Call { user, order, .. }: &Call| state.orders.get(&(user.clone(), order.clone()));
    let endings: Vec<Ending> = lives.iter().map(|life| (life, found(life.call()))).collect();
    let mut violations = check_replies(history, &lives, rules);
    violations.extend(endings.iter().filter_map(|ending| check_ending(ending, rules)));
    violations.extend(rules.coupons.iter().flat_map(|coupon| check_group(coupon, state)));
    violations.extend(check_ledger(&endings, state));
    violations.extend(check_wallets(&endings, rules, state));
    violations.extend(state.mismatches.iter().map(|mismatch| format!("kupon verify: {mismatch}")));
    violations
}

/// What the replies contradict among themselves, whatever the state at the end.
pub(super) fn check_replies(history: &[Request], lives: &[Life], rules: &Rules) -> Vec<String> {
    let mut violations = Vec::new();
    for Coupon { id, cap, .. } in &rules.coupons {
        let mut by_user = HashMap::<&str, Vec<&Life>>::new();
        for life in lives.iter().filter(|life| life.may(Step::Place)) {
            if life.terms().is_some_and(|terms| terms.coupons.contains(id)) {
                by_user.entry(&life.call().user).or_default().push(life);
            }
        }
        let most = most_at_once(by_user.values().flatten());
        let passed = cap.filter(|&cap| most > cap);
        violations.extend(passed.map(|cap| format!("group {id} had {most} live orders at once, past its {cap}")));
        let doubled = by_user.iter().filter(|(_, lives)| most_at_once(lives.iter()) > 1);
        violations.extend(doubled.map(|(user, _)| format!("{user}'s {id} was in two live orders at once")));
        let lives_of = |user: &str| by_user.get(user).map_or(&[][..], Vec::as_slice);
        violations.extend(history.iter().filter_map(|request| check_basket(request, id, lives_of(&request.call.user))));
    }
    for request in history.iter().filter(|_| rules.all_users.is_some()) {
        if matches!(&request.outcome, Outcome::Refused { code, .. } if !EXPECTED_REFUSALS.contains(&code.as_str())) {
            violations.push(format!("an unexpected refusal: {request:?}"));
        }
    }
    violations
}

fn most_at_once<'a>(lives: impl Iterator<Item = &'a &'a Life<'a>>) -> u64 {
    let spans = lives.map(|life| life.surely_live()).filter(|span| !span.is_empty());
    let mut edges: Vec<(Duration, i64)> = spans.flat_map(|span| [(span.start, 1), (span.end, -1)]).collect();
    edges.sort_unstable();
    edges.iter().fold((0, 0), |(live, most), (_, step)| (live + step, most.max(live + step))).1 as u64
}

/// `lives` are the user's orders with this coupon.
fn check_basket(request: &Request, coupon: &str, lives: &[&Life]) -> Option<String> {
    let Request { outcome: Outcome::Priced { ref taken, stale: false }, sent, answered, .. } = *request else {
        return None;
    };
    let is_wrong = match taken.iter().any(|id| id == coupon) {
        true => !lives.iter().map(|life| life.maybe_live()).any(|span| span.start <= answered && sent <= span.end),
        false => lives.iter().map(|life| life.surely_live()).any(|span| span.start < sent && answered < span.end),
    };
    is_wrong.then(|| format!("a basket lacks an acknowledged change to {coupon}: {request:?}"))
}

/// The order ends as its requests allow. If it is live, it has the coupons that it asked for, at their worth.
fn check_ending(&(life, found): &Ending, rules: &Rules) -> Option<String> {
    let (Call { user, order, .. }, told) = (life.call(), found.map(|order| order.told));
    if !life.allows(told) {
        return Some(format!("order {order:?} of {user:?} is {told:?}, after {:?}", life.0));
    }
    let (found, asked) = (found.filter(|it| matches!(it.told.status, Held | Confirmed))?, &life.terms()?.coupons);
    let applied = Vec::from_iter(found.coupons.iter().map(|it| (&it.r#type, it.discount)));
    let is_applied = |id: &String| match rules.coupons.iter().find(|coupon| coupon.id == *id) {
        Some(coupon) => applied.contains(&(id, coupon.discount)),
        None => applied.iter().any(|(applied, _)| *applied == id),
    };
    (applied.len() != asked.len() || !asked.iter().all(is_applied))
        .then(|| format!("order {order:?} of {user:?} has {applied:?}, but asked for {asked:?}"))
}

fn check_group(&Coupon { ref id, discount, cap, must_sell_out }: &Coupon, state: &State) -> Vec<String> {
    let Some(cap) = cap else { return Vec::new() };
    let ([used, held], found) = ([Confirmed, Held].map(|status| state.count(status, id)), state.groups.get(id));
    let expected = Group { used, held, spent: (used + held) * discount, in_ledger: (used * discount) as i64 };
    let miscount =
        (found != Some(&expected)).then(|| format!("group {id} is {found:?}, but {expected:?} by the orders"));
    check_limit(&format!("live orders in group {id}"), used + held, cap, must_sell_out)
        .into_iter()
        .chain(miscount)
        .collect()
}

/// A refund may have returned a coupon or a part of its discount, so such an order is not recounted.
fn has_refunds(&(life, found): &Ending) -> bool {
    life.may(Step::Refund) || found.is_some_and(|order| order.refunded > 0)
}

/// The ledger has the discounts of the confirmed orders, and nothing else.
fn check_ledger(endings: &[Ending], state: &State) -> Vec<String> {
    let entries = state.ledger.iter().map(|(key, amount)| (key.each_ref().map(String::as_str), -amount));
    let (mut missing, mut refunded) = (BTreeMap::from_iter(entries), HashSet::new());
    for ending @ (life, found) in endings {
        let (user, order) = (&*life.call().user, &*life.call().order);
        refunded.extend(has_refunds(ending).then_some((user, order)));
        for coupon in found.iter().filter(|order| order.told.status == Confirmed).flat_map(|order| &order.coupons) {
            *missing.entry([user, order, &coupon.r#type]).or_default() += coupon.discount as i64;
        }
    }
    missing.retain(|&[user, order, _], amount| *amount != 0 && !refunded.contains(&(user, order)));
    missing
        .iter()
        .map(|([user, order, id], sum)| format!("the ledger lacks {sum} for order {order:?} of {user:?}: {id}"))
        .collect()
}

/// No coupon is in two orders, and none that an order took can be used again.
fn check_wallets(endings: &[Ending], rules: &Rules, state: &State) -> Vec<String> {
    // By user and type, the statuses that the orders call for.
    let mut claims = HashMap::<&str, HashMap<&str, Vec<&str>>>::new();
    for (life, found) in endings.iter().filter(|ending| !has_refunds(ending)) {
        let Some(order) = found.filter(|order| matches!(order.told.status, Held | Confirmed)) else { continue };
        let (by_type, is_held) = (claims.entry(&life.call().user).or_default(), order.told.status == Held);
        for coupon in &order.coupons {
            by_type.entry(&coupon.r#type).or_default().push(if is_held { "held" } else { "used" });
        }
    }
    let (mut violations, none) = (Vec::new(), HashMap::new());
    let count_used = |statuses: &[&str]| statuses.iter().filter(|status| **status == "used").count();
    for Wallet { user, coupons } in &state.wallets {
        let claims = claims.get(&**user).unwrap_or(&none);
        let shown = |id: &str| Vec::from_iter(coupons.iter().filter(|it| it.0 == id).map(|(_, status)| &**status));
        for (id, uses) in claims.iter().map(|(id, statuses)| (id, count_used(statuses))) {
            if count_used(&shown(id)) < uses {
                violations.push(format!("{user:?} has {uses} confirmed orders with {id:?}, and fewer used coupons"));
            }
        }
        for Coupon { id, .. } in rules.coupons.iter().filter(|_| rules.all_users.is_some()) {
            let (shown, expected) = (shown(id), claims.get(&**id).map_or(&["active"][..], Vec::as_slice));
            if shown != expected {
                violations.push(format!("{user}'s {id} is {shown:?} in the wallet, but {expected:?} by the orders"));
            }
        }
    }
    violations
}
