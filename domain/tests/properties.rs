//! The pricing and refund rules on random wallets and baskets, from a fixed seed.

mod market;

use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::group::{Caps, Usage};
use kupon_domain::order::{EntryKind, OrderStatus, RefundSpec};
use kupon_domain::wallet::{Coupon, CouponState, GrantId, Wallet};
use kupon_domain::{Id, Money, Timestamp};
use market::{Market, parse};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::prelude::*;
use serde_json::json;
use std::cmp::Reverse;

fn ids(quote: &kupon_domain::pricing::Quote) -> Vec<Id> {
    quote.best.iter().map(|applied| applied.terms.id().clone()).collect()
}

/// The discount of adding, again and again, the coupon that raises it most.
fn greedy(market: &Market) -> Money {
    let mut applicable = market.quote().applicable;
    applicable.sort_by_key(|candidate| (candidate.ends_at, candidate.terms.id()));
    let (mut chosen, mut discount) = (Vec::new(), Money::ZERO);
    while chosen.len() < 50 {
        let tried = applicable.iter().filter_map(|candidate| {
            let set = [chosen.as_slice(), std::slice::from_ref(candidate.terms.id())].concat();
            Some((market.place(&set).ok()?.0.discount(), set))
        });
        match tried.min_by_key(|(discount, _)| Reverse(*discount)) {
            Some((greater, set)) if greater > discount => (discount, chosen) = (greater, set),
            _ => break,
        }
    }
    discount
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(1_500) })]

    #[test]
    fn shares_sum_to_the_discount_and_no_line_goes_negative(seed: u64) {
        let market = Market::tangled(seed, 8);
        let mut left: Vec<i128> = market.basket.lines.iter().map(|line| line.amount.0.into()).collect();
        for applied in market.quote().best {
            prop_assert_eq!(applied.shares.iter().map(|share| share.discount).sum::<Money>(), applied.discount);
            let base: i128 = applied.shares.iter().map(|share| left[usize::from(share.line)]).sum();
            for share in applied.shares {
                let line = &mut left[usize::from(share.line)];
                let above_floor = i128::from(share.discount.0) - i128::from(applied.discount.0) * *line / base;
                prop_assert!(above_floor == 0 || above_floor == 1);
                *line -= i128::from(share.discount.0);
                prop_assert!(*line >= 0);
            }
        }
    }

    #[test]
    fn the_best_set_equals_brute_force(seed: u64) {
        let market = Market::tangled(seed, 8);
        let quote = market.quote();
        let subsets = (0..1u32 << quote.applicable.len()).filter_map(|mask| {
            let members = quote.applicable.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
            let mut ends: Vec<_> = members.map(|(_, member)| (member.ends_at, member.terms.id().clone())).collect();
            ends.sort();
            let named: Vec<_> = ends.iter().map(|(_, id)| id.clone()).collect();
            Some((Reverse(market.place(&named).ok()?.0.discount()), ends.len(), ends))
        });
        let (Reverse(discount), _, ends) = subsets.min().unwrap();
        let (mut expected, mut found): (Vec<_>, _) = (ends.into_iter().map(|(_, id)| id).collect(), ids(&quote));
        expected.sort();
        found.sort();
        prop_assert!(quote.optimal);
        prop_assert_eq!((quote.discount(), found), (discount, expected));
    }

    #[test]
    fn checkout_accepts_the_best_set_in_any_order_for_the_same_shares(seed: u64) {
        let market = Market::tangled(seed, 14);
        let quote = market.quote();
        let mut named = ids(&quote);
        named.shuffle(&mut StdRng::seed_from_u64(seed));
        let (order, ..) = market.place(&named).unwrap();
        let placed: Vec<_> = order.coupons.iter().map(|used| (&used.funding.type_id, &used.funding.shares)).collect();
        let quoted: Vec<_> = quote.best.iter().map(|applied| (applied.terms.id(), &applied.shares)).collect();
        prop_assert_eq!(placed, quoted);
    }

    #[test]
    fn refunds_sum_to_what_was_paid_and_everything_returns_once(seed: u64, cancel_midway: bool) {
        let (market, mut rng) = (Market::tangled(seed, 8), StdRng::seed_from_u64(seed));
        let (mut order, mut wallet, placed) = market.place(&ids(&market.quote())).unwrap();
        let (mut steps, mut refunded) = (vec![placed], Money::ZERO);
        while order.status == OrderStatus::Confirmed {
            if cancel_midway && rng.random_bool(0.3) {
                steps.extend(order.cancel(&mut wallet));
                break;
            }
            let open = order.lines.iter().filter(|line| line.units_refunded < line.line.quantity);
            let line = open.choose(&mut rng).unwrap();
            let quantity = rng.random_range(1..=line.line.quantity - line.units_refunded);
            let request = parse::<RefundSpec>(&json!({"lines": [{"id": line.line.id, "quantity": quantity}]}));
            let (refund, effects) = order.refund(&request.check().unwrap(), &mut wallet).unwrap();
            refunded = refunded + refund.amount();
            prop_assert_eq!(refunded, order.refunded());
            steps.push(effects);
        }
        if order.status == OrderStatus::Refunded {
            prop_assert_eq!(refunded, order.subtotal() - order.discount());
        }
        let returned = steps.iter().flat_map(|step| &step.ledger).filter(|(kind, _)| *kind != EntryKind::Use);
        prop_assert_eq!(returned.map(|(_, funding)| funding.amount()).sum::<Money>(), order.discount());
        let uncapped = Caps { limit: None, budget: None, currency: None };
        let mut draws = steps.iter().flat_map(|step| &step.draws);
        let usage = draws.try_fold(Usage::default(), |usage, draw| uncapped.admit(usage, draw.movement));
        prop_assert_eq!(usage, Some(Usage::default()));
        prop_assert!(wallet.coupons().iter().all(|coupon| coupon.state == CouponState::Unused));
    }
}

#[test]
fn a_search_cut_short_is_no_worse_than_greedy() {
    let mut cut_short = 0;
    for seed in 0..6 {
        let market = Market::many_stacks(seed);
        let quote = market.quote();
        cut_short += usize::from(!quote.optimal);
        assert!(quote.discount() >= greedy(&market), "seed {seed}");
        assert_eq!(market.place(&ids(&quote)).unwrap().0.discount(), quote.discount());
    }
    assert!(cut_short > 0, "no case reached the fallback");
}

#[test]
fn marketplace_baskets_far_past_4096_sets_are_proved_optimal() {
    let cut_short = (0..200).filter(|&seed| !Market::of_sellers(seed, 20).quote().optimal).count();
    assert!(cut_short <= 2, "{cut_short} of 200 were cut short");
}

#[test]
fn the_best_set_fits_in_an_order() {
    for seed in 0..5 {
        let market = Market::of_sellers(seed, 70);
        let quote = market.quote();
        assert_eq!(quote.best.len(), 50);
        assert_eq!(market.place(&ids(&quote)).unwrap().0.discount(), quote.discount());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(150) })]

    #[test]
    fn no_shortcut_loses_or_adds_an_eligible_line(seed: u64) {
        let market = Market::of_lists(seed);
        let applicable = market.quote().applicable.into_iter();
        let mut found: Vec<_> = applicable.map(|candidate| (candidate.terms.id().clone(), candidate.discount.0 / 100)).collect();
        let mut expected = market.eligible_lines();
        found.sort();
        expected.sort();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn a_stored_wallet_comes_back_the_same(coupons: Vec<(u32, u8, bool, bool)>) {
        let mut wallet = Wallet::default();
        for (number, state, is_early, is_imported) in coupons {
            let (number, grant) = (TypeNumber(number >> (state % 32)), GrantId([is_imported.into(); 7]));
            let coupon = Coupon::new(number, grant, Timestamp::from_millis(if is_early { 0 } else { 1 << 41 }));
            let states = [CouponState::Unused, CouponState::Held, CouponState::Used];
            wallet.add(coupon.in_state(states[usize::from(state % 3)]), 1 + usize::from(state % 2));
        }
        prop_assert_eq!(postcard::from_bytes::<Wallet>(&postcard::to_stdvec(&wallet).unwrap()).unwrap(), wallet);
    }
}
