//! Prices a basket against a wallet: which coupons apply, and which set saves most.

mod best;
mod checks;
mod shares;

pub use checks::{Candidate, Holding, Reason, Rejection};
pub use shares::{Applied, Share};

use crate::basket::{Basket, Line, LineKind};
use crate::coupon_type::sieve::{Lines, Sieve};
use crate::{Money, Timestamp, coupon_type::CouponType, money::Currency};
use smallvec::SmallVec;
use std::cmp::Reverse;

#[derive(Debug)]
pub struct Quote<'a> {
    /// Largest discount first.
    pub applicable: Vec<Candidate<'a>>,
    pub inapplicable: Vec<(&'a CouponType, Rejection)>,
    /// The best set, in the order applied.
    pub best: Vec<Applied<'a>>,
    /// False when the search for the best set was cut short.
    pub optimal: bool,
}

/// Which of the coupons that do not apply a quote lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Explain {
    NearMisses,
    Everything,
}

impl Quote<'_> {
    pub fn discount(&self) -> Money {
        self.best.iter().map(|applied| applied.discount).sum()
    }
}

pub fn quote<'a>(
    holdings: impl Iterator<Item = Holding<'a>>,
    basket: &Basket,
    now: Timestamp,
    explain: Explain,
) -> Quote<'a> {
    let mut sieve = Sieve::EMPTY;
    sieve.fill(basket);
    // A pass of its own, in which the processor can wait for many types at once.
    let mut sifted = SmallVec::<[_; 32]>::new();
    sifted.extend(holdings.map(|holding| (sieve.sift(holding.terms.gate), holding)));
    // A coupon without an eligible line is no near miss.
    sifted.retain(|(lines, _)| *lines != Lines::NONE || explain == Explain::Everything);
    let (mut applicable, mut inapplicable) = (Vec::with_capacity(sifted.len()), Vec::new());
    for (lines, holding) in &sifted {
        match holding.judge_among(*lines, basket, now) {
            Ok(candidate) => applicable.push(candidate),
            Err(rejection) if rejection.missing.is_some() || explain == Explain::Everything => {
                inapplicable.push((holding.terms, rejection));
            }
            Err(_) => {}
        }
    }
    sort_for_application(&mut applicable);
    let choice = best::choose(&applicable, basket);
    let best = apply(choice.members.iter().map(|&member| &applicable[member]), basket);
    applicable.sort_unstable_by_key(|candidate| (Reverse(candidate.discount), candidate.urgency()));
    inapplicable.sort_unstable_by_key(|(terms, _)| terms.id());
    Quote { applicable, inapplicable, best, optimal: choice.optimal }
}

pub(crate) fn sort_for_application(candidates: &mut [Candidate]) {
    candidates.sort_unstable_by_key(|candidate| candidate.terms.application_order());
}

/// Applies the coupons in turn, each to what the earlier ones left.
pub(crate) fn apply<'a: 'b, 'b>(
    in_order: impl ExactSizeIterator<Item = &'b Candidate<'a>>,
    basket: &Basket,
) -> Vec<Applied<'a>> {
    if in_order.len() == 0 {
        return Vec::new();
    }
    let mut balance = shares::Balance::new(basket);
    in_order.map(|candidate| balance.apply(candidate)).collect()
}

/// Tells of any type whether it could discount `line`, by the check that a basket makes.
pub fn eligibility_of(line: Line, currency: Currency) -> impl Fn(&CouponType) -> bool {
    let ((channel, payment_method, region, segments, first_order), subtotal) = (Default::default(), line.amount);
    let basket =
        Basket { currency, channel, payment_method, region, segments, first_order, lines: vec![line], subtotal };
    let mut sieve = Sieve::EMPTY;
    sieve.fill(&basket);
    move |terms| {
        sieve.sift(terms.gate) != Lines::NONE && terms.currency == currency && terms.lines.is_eligible(&basket.lines[0])
    }
}

/// What one unit costs with a coupon for which it is eligible. `None` if one unit misses a minimum.
pub fn price_after(terms: &CouponType, price: Money) -> Option<Money> {
    (price >= terms.min_spend && terms.min_quantity <= 1).then(|| match terms.aims_at {
        LineKind::Goods => price - terms.discount.on(price),
        LineKind::Shipping => price,
    })
}

/// A line's position in its basket.
pub type LineIndex = u16;
