//! The most that coupons can cost.

use crate::coupon_type::{CouponType, Discount};
use crate::{Currency, Id, Money, group::Headroom};
use std::collections::BTreeMap;

/// Stands for no bound.
const ENDLESS: u128 = u128::MAX;

/// By currency, if each coupon is used for its largest discount until its group runs out.
/// `None` where a percentage has neither a `max` nor a budget.
pub fn worst_case<'a>(
    coupons: impl IntoIterator<Item = (&'a CouponType, u64)>,
    headroom_of: impl Fn(&Id) -> Headroom,
) -> BTreeMap<Currency, Option<u128>> {
    let mut pots = BTreeMap::<_, Vec<(u128, u64)>>::new();
    for (terms, count) in coupons.into_iter().filter(|(_, count)| *count > 0) {
        let discount = &terms.spec().discount;
        let each = discount.amount.or(discount.max).map_or(ENDLESS, |Money(each)| each.into());
        pots.entry((terms.spec().currency, terms.group())).or_default().push((each, count));
    }
    let mut costs = BTreeMap::<_, u128>::new();
    for ((currency, group), mut coupons) in pots {
        let (Headroom { mut uses, budget }, mut cost) = (group.map_or(Headroom::UNLIMITED, &headroom_of), 0_u128);
        coupons.sort_unstable();
        for (each, count) in coupons.into_iter().rev() {
            cost = cost.saturating_add(each.saturating_mul(count.min(uses).into()));
            uses = uses.saturating_sub(count);
        }
        let cost = if budget == Headroom::UNLIMITED.budget { cost } else { cost.min(budget.0.into()) };
        costs.entry(currency).and_modify(|sum| *sum = sum.saturating_add(cost)).or_insert(cost);
    }
    costs.into_iter().map(|(currency, cost)| (currency, (cost != ENDLESS).then_some(cost))).collect()
}

/// What one coupon costs its funder in a basket of usual size. `None` if nothing says how large that is.
pub fn typical(terms: &CouponType, average_basket: Option<Money>) -> Option<Money> {
    match terms.discount {
        Discount::Amount(amount) | Discount::Percent { max: Some(amount), .. } => Some(amount),
        Discount::Percent { percent, max: None } => Some(percent.of(terms.spec().min_spend.max(average_basket)?)),
    }
}
