//! Splits a discount among lines by the largest-remainder method.

use super::{Candidate, LineIndex};
use crate::{Money, basket::Basket, coupon_type::CouponType, wallet::Coupon};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::cmp::Reverse;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub line: LineIndex,
    pub discount: Money,
}

/// A coupon's part in a set.
#[derive(Debug, Clone)]
pub struct Applied<'a> {
    pub terms: &'a CouponType,
    pub coupon: Coupon,
    pub discount: Money,
    /// One for every target line, in basket order; some may be zero.
    pub shares: Vec<Share>,
}

/// What is still to pay on each line.
pub(super) struct Balance {
    left: SmallVec<[Money; 16]>,
    remainders: SmallVec<[(Reverse<u64>, LineIndex); 16]>,
}

impl Balance {
    pub fn new(basket: &Basket) -> Self {
        Self { left: basket.lines.iter().map(|line| line.amount).collect(), remainders: SmallVec::new() }
    }

    pub fn left(&self, line: LineIndex) -> Money {
        self.left[usize::from(line)]
    }

    pub fn base(&self, candidate: &Candidate) -> Money {
        candidate.targets.iter().map(|&line| self.left(line)).sum()
    }

    /// Undoes every discount on the candidate's lines.
    pub fn restore(&mut self, candidate: &Candidate, basket: &Basket) {
        for line in candidate.targets.iter().map(|&line| usize::from(line)) {
            self.left[line] = basket.lines[line].amount;
        }
    }

    pub fn apply<'a>(&mut self, candidate: &Candidate<'a>) -> Applied<'a> {
        let mut shares: Vec<_> =
            candidate.targets.iter().map(|&line| Share { line, discount: self.left(line) }).collect();
        let discount = self.deduct(candidate);
        for share in &mut shares {
            share.discount = share.discount - self.left(share.line);
        }
        Applied { terms: candidate.terms, coupon: candidate.coupon, discount, shares }
    }

    /// Takes the candidate's discount off its lines, and returns it.
    pub fn deduct(&mut self, candidate: &Candidate) -> Money {
        let base = self.base(candidate);
        let discount = candidate.terms.discount.on(base);
        if discount == Money::ZERO {
            return discount;
        }
        self.remainders.clear();
        let mut units_left = discount;
        for &line in &candidate.targets {
            let left = &mut self.left[usize::from(line)];
            let (floor, remainder) = discount.portion(left.0, base.0);
            (*left, units_left) = (*left - floor, units_left - floor);
            self.remainders.push((Reverse(remainder), line));
        }
        // Fewer units are left than there are lines with a remainder, so none goes below zero.
        let (winners, ..) = self.remainders.select_nth_unstable(units_left.0 as usize);
        for &(_, line) in &*winners {
            let left = &mut self.left[usize::from(line)];
            *left = *left - Money(1);
        }
        discount
    }
}
