use super::{Step::*, check::check_replies, *};
use kupon_domain::order::OrderStatus::{self, *};
use std::time::Duration;

fn at(second: u64, user: u64, (step, order): (Step, u64), outcome: Outcome) -> Request {
    let terms = Some(Terms { coupons: vec!["first".into()], hold_seconds: None });
    let (call, sent) =
        (Call { user: user.to_string(), step, order: order.to_string(), terms }, Duration::from_secs(second));
    Request { node: None, call, sent, answered: sent + Duration::from_millis(10), outcome }
}

const DONE: Outcome = Outcome::Succeeded(None);

fn shown(status: OrderStatus, discount: u64) -> Outcome {
    Outcome::Succeeded(Some(Told { status, discount }))
}

fn refused(code: &str) -> Outcome {
    Outcome::of(Place, 409, format!(r#"{{"code": "{code}"}}"#).as_bytes())
}

fn unknown() -> Outcome {
    Outcome::of(Place, 503, b"")
}

fn rules(cap: u64) -> Rules {
    let coupon = Coupon { id: "first".into(), discount: 5, cap: Some(cap), must_sell_out: true };
    Rules { coupons: vec![coupon], all_users: Some(vec!["0".into()]) }
}

fn contradictions(history: &[Request]) -> String {
    check_replies(history, &lives(history), &rules(30)).join("\n")
}

/// `hold` is `None` for an order whose terms the run does not know.
fn endings(hold: Option<Option<u64>>, steps: &[(Step, Outcome)]) -> Vec<Option<OrderStatus>> {
    let mut history = Vec::from_iter(steps.iter().map(|(step, outcome)| at(1, 0, (*step, 1), outcome.clone())));
    history.iter_mut().for_each(|it| it.call.terms = hold.map(|hold_seconds| Terms { coupons: vec![], hold_seconds }));
    let allows = |ending: &Option<_>| lives(&history)[0].allows(ending.map(|status| Told { status, discount: 5 }));
    [None, Some(Held), Some(Confirmed), Some(Cancelled), Some(Expired)].into_iter().filter(allows).collect()
}

#[test]
fn a_second_use_is_a_violation_unless_a_cancel_may_have_come_between() {
    let mut history = vec![at(1, 0, (Place, 1), DONE), at(3, 0, (Place, 2), DONE)];
    assert!(contradictions(&history).contains("two live orders"));
    history.push(at(2, 0, (Cancel, 1), unknown()));
    assert_eq!(contradictions(&history), "");
}

#[test]
fn one_order_past_the_limit_is_a_violation() {
    let history: Vec<_> = (0..31).map(|user| at(1, user, (Place, user), DONE)).collect();
    assert_eq!(contradictions(&history[..30]), "");
    assert!(contradictions(&history).contains("31 live orders"));
}

#[test]
fn a_basket_must_show_acknowledged_changes_unless_it_is_stale() {
    let changes = [at(1, 0, (Place, 1), DONE), at(3, 0, (Cancel, 1), DONE)];
    for (second, is_taken, stale, is_wrong) in
        [(2, true, false, false), (2, false, false, true), (2, false, true, false), (4, true, false, true)]
    {
        let priced = Outcome::Priced { taken: Vec::from_iter(is_taken.then(|| "first".into())), stale };
        let basket = at(second, 0, (Basket, 0), priced);
        assert_eq!(!contradictions(&[&changes[..], &[basket]].concat()).is_empty(), is_wrong);
    }
}

#[test]
fn an_order_may_end_only_as_its_replies_allow() {
    let (held, confirmed) = (|| (Place, shown(Held, 5)), || (Confirm, shown(Confirmed, 5)));
    assert_eq!(endings(None, &[held()]), [Some(Held), Some(Expired)]);
    assert_eq!(endings(None, &[confirmed(), held()]), [Some(Confirmed)]);
    assert_eq!(endings(None, &[held(), confirmed(), (Cancel, unknown())]), [Some(Confirmed), Some(Cancelled)]);
    assert_eq!(endings(None, &[(Place, refused("coupon_refused"))]), [None]);
    assert_eq!(endings(None, &[(Place, shown(Held, 6))]), []);
    assert_eq!(endings(None, &[(Place, unknown())]).len(), 5);
}

#[test]
fn an_order_of_known_terms_may_end_only_as_its_steps_explain() {
    let (plain, hold) = (Some(None), Some(Some(1)));
    assert_eq!(endings(plain, &[(Place, DONE)]), [Some(Confirmed)]);
    assert_eq!(endings(plain, &[(Place, unknown())]), [None, Some(Confirmed)]);
    assert_eq!(endings(hold, &[(Place, refused("order_closed"))]), [None, Some(Held), Some(Expired)]);
    assert_eq!(endings(hold, &[(Place, refused("coupon_refused"))]), [None]);
    assert_eq!(endings(hold, &[(Place, DONE), (Confirm, DONE)]), [Some(Confirmed)]);
}

#[test]
fn each_part_of_the_final_state_is_held_against_the_orders() {
    let violations = |cap, spoil: fn(&mut State)| {
        let coupons = vec![Applied { r#type: "first".into(), discount: 5 }];
        let order = Order { told: Told { status: Confirmed, discount: 5 }, refunded: 0, coupons };
        let mut state = State {
            orders: [(("0".into(), "1".into()), order)].into(),
            wallets: vec![Wallet { user: "0".into(), coupons: vec![("first".into(), "used".into())] }],
            ledger: [(["0", "1", "first"].map(String::from), 5)].into(),
            groups: [("first".into(), Group { used: 1, held: 0, spent: 5, in_ledger: 5 })].into(),
            mismatches: Vec::new(),
        };
        spoil(&mut state);
        check(&[at(1, 0, (Place, 1), DONE)], &rules(cap), &state).join("\n")
    };
    assert_eq!(violations(1, |_| {}), "");
    assert!(violations(2, |_| {}).contains("not exactly 2"));
    assert!(violations(1, |it| it.orders.clear()).contains("is None"));
    assert!(violations(1, |it| it.orders.values_mut().for_each(|it| it.coupons[0].discount = 4)).contains("asked for"));
    assert!(violations(1, |it| it.groups.values_mut().for_each(|it| it.in_ledger = 0)).contains("group first is"));
    assert!(violations(1, |it| it.ledger.clear()).contains("lacks 5"));
    assert!(violations(1, |it| _ = it.ledger.insert(Default::default(), 5)).contains("lacks -5"));
    assert!(violations(1, |it| it.wallets[0].coupons[0].1 = "active".into()).contains("fewer used coupons"));
    assert!(
        violations(1, |it| it.wallets[0].coupons.push(("first".into(), "active".into()))).contains("in the wallet")
    );
}
