//! Upper bounds on what a set can save, given which coupon of the widest stack (the anchor) it has.
//!
//! Two sums bound a set, and each coupon adds a fixed weight to both:
//! - `plain`: every coupon gives at most its discount on its own.
//! - `net`: the anchor gives at most its rate of what the others left on its lines, so each of
//!   them counts less the part that it takes away from the anchor. This one is in basis points.
//!
//! For the usual basket, one coupon a seller under one of the platform's, the lesser is exact.

use super::sets::Field;
use crate::{Money, Percent};
use std::ops::{Add, Sub};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Weight {
    pub plain: u128,
    pub net: u128,
}

const WHOLE: u128 = Percent::WHOLE as u128;

impl Weight {
    /// Compares the bound with `discount`, without dividing.
    pub fn against(self, discount: Money) -> std::cmp::Ordering {
        let discount = u128::from(discount.0);
        let net = (self.net >= (discount + 1) * WHOLE).cmp(&(self.net < discount * WHOLE));
        self.plain.cmp(&discount).min(net)
    }

    pub fn net_binds(self) -> bool {
        self.net < self.plain * WHOLE
    }

    pub fn max(self, other: Self) -> Self {
        Self { plain: self.plain.max(other.plain), net: self.net.max(other.net) }
    }

    fn of(discount: Money) -> Self {
        Self { plain: discount.0.into(), net: u128::from(discount.0) * WHOLE }
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { plain: self.plain + other.plain, net: self.net + other.net }
    }
}

impl Sub for Weight {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { plain: self.plain - other.plain, net: self.net - other.net }
    }
}

/// Weighs the other coupons of a part against one anchor after another.
pub(super) struct Scale {
    /// By candidate: no coupon of another stack comes before it on its lines, so its shares are known.
    undisturbed: Vec<bool>,
    anchor: Option<usize>,
    on_anchor: Vec<bool>,
}

impl Scale {
    pub fn new(field: &Field, part: &[usize], anchor_stack: usize) -> Self {
        const MIXED: usize = usize::MAX;
        let mut stack_on_line = vec![None; field.basket.lines.len()];
        let mut undisturbed = vec![true; field.candidates.len()];
        for &member in part {
            let stack = field.labels[member].stack;
            // An anchor that comes earlier is handled in `weigh`.
            for &line in field.candidates[member].targets.iter().filter(|_| stack != anchor_stack) {
                let seen = stack_on_line[usize::from(line)].get_or_insert(stack);
                if *seen != stack {
                    (*seen, undisturbed[member]) = (MIXED, false);
                }
            }
        }
        Self { undisturbed, anchor: None, on_anchor: vec![false; field.basket.lines.len()] }
    }

    /// Returns the anchor's own weight.
    pub fn set_anchor(&mut self, field: &Field, anchor: Option<usize>) -> Weight {
        self.anchor = anchor;
        let Some(anchor) = anchor.map(|anchor| &field.candidates[anchor]) else {
            return Weight::default();
        };
        self.on_anchor.fill(false);
        anchor.targets.iter().for_each(|&line| self.on_anchor[usize::from(line)] = true);
        let at_rate = u128::from(field.balance.base(anchor).0) * u128::from(anchor.terms.discount.rate_max());
        Weight { plain: anchor.discount.0.into(), net: at_rate + WHOLE / 2 }
    }

    pub fn weigh(&self, field: &mut Field, member: usize) -> Weight {
        let candidate = &field.candidates[member];
        let whole = Weight::of(candidate.discount);
        let Some(anchor) = self.anchor.filter(|&anchor| member < anchor) else {
            return whole;
        };
        let shared = || candidate.targets.iter().filter(|&&line| self.on_anchor[usize::from(line)]);
        let taken_from_anchor = match shared().count() {
            count if count == candidate.targets.len() => candidate.discount,
            count if count > 0 && self.undisturbed[member] => {
                let before: Money = shared().map(|&line| field.balance.left(line)).sum();
                field.balance.deduct(candidate);
                let after = shared().map(|&line| field.balance.left(line)).sum();
                field.balance.restore(candidate, field.basket);
                before - after
            }
            _ => Money::ZERO,
        };
        let rate = field.candidates[anchor].terms.discount.rate_max();
        Weight { net: whole.net - u128::from(taken_from_anchor.0) * u128::from(rate), ..whole }
    }
}
