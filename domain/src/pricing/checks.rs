//! The chain of checks that decides whether one coupon applies. The first to fail is the reason.

use super::LineIndex;
use crate::basket::{Basket, LineKind};
use crate::coupon_type::{BasketConditions, CouponType};
use crate::wallet::{Coupon, CouponState};
use crate::{Id, Money, Timestamp, coupon_type::sieve::Lines, group::Headroom};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// In the order in which they are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NotOwned,
    Used,
    Held,
    NotStarted,
    Expired,
    Paused,
    Currency,
    Channel,
    PaymentMethod,
    Region,
    Segment,
    FirstOrder,
    Schedule,
    NoEligibleItems,
    SoldOut,
    MinQuantity,
    MinSpend,
    NothingToDiscount,
    Budget,
    NotCombinable,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NotOwned => "the user has no such coupon",
            Self::Used => "another order has used it",
            Self::Held => "another order holds it",
            Self::NotStarted => "it is not valid yet",
            Self::Expired => "it has expired",
            Self::Paused => "its type is paused",
            Self::Currency => "the basket is in another currency",
            Self::Channel => "it is for other channels",
            Self::PaymentMethod => "it is for other payment methods",
            Self::Region => "it is for other regions",
            Self::Segment => "it is for other segments",
            Self::FirstOrder => "it is for a first order",
            Self::Schedule => "it is outside its weekly window",
            Self::NoEligibleItems => "no line is eligible",
            Self::SoldOut => "its group has reached its limit",
            Self::MinQuantity => "the eligible lines have too few units",
            Self::MinSpend => "the eligible lines cost too little",
            Self::NothingToDiscount => "its discount would be 0",
            Self::Budget => "its discount is more than is left of its group's budget",
            Self::NotCombinable => "it is named twice, shares a stack or a group with another, or one is exclusive",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    pub reason: Reason,
    /// The units or the money by which the basket misses a minimum.
    pub missing: Option<u64>,
}

impl From<Reason> for Rejection {
    fn from(reason: Reason) -> Self {
        Self { reason, missing: None }
    }
}

/// All of a user's coupons of one type.
#[derive(Debug, Clone, Copy)]
pub struct Holding<'a> {
    pub terms: &'a CouponType,
    pub coupons: &'a [Coupon],
    pub headroom: Headroom,
}

/// A coupon that applies.
#[derive(Debug, Clone)]
pub struct Candidate<'a> {
    pub terms: &'a CouponType,
    pub coupon: Coupon,
    pub ends_at: Timestamp,
    /// Its discount on its own.
    pub discount: Money,
    pub(crate) targets: SmallVec<[LineIndex; 12]>,
}

impl<'a> Candidate<'a> {
    /// Among equal savings, what ends soonest goes first.
    pub(crate) fn urgency(&self) -> (Timestamp, &'a Id) {
        (self.ends_at, self.terms.id())
    }

    pub(crate) fn combines_with(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.terms, other.terms);
        let same_group = mine.group().is_some() && mine.group() == theirs.group();
        !(mine.exclusive || theirs.exclusive || mine.stack == theirs.stack || same_group)
    }
}

fn require(holds: bool, reason: Reason) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err(reason.into()) }
}

fn require_at_least(have: u64, need: u64, reason: Reason) -> Result<(), Rejection> {
    if have >= need { Ok(()) } else { Err(Rejection { reason, missing: Some(need - have) }) }
}

impl<'a> Holding<'a> {
    pub fn judge(&self, basket: &Basket, now: Timestamp) -> Result<Candidate<'a>, Rejection> {
        self.judge_among(Lines::ALL, basket, now)
    }

    /// `lines` holds every eligible line, and maybe others.
    pub(super) fn judge_among(
        &self,
        lines: Lines,
        basket: &Basket,
        now: Timestamp,
    ) -> Result<Candidate<'a>, Rejection> {
        let terms = self.terms;
        let (coupon, ends_at) = self.next_to_use(now)?;
        require(now >= terms.starts_at, Reason::NotStarted)?;
        require(now < ends_at, Reason::Expired)?;
        require(!terms.paused, Reason::Paused)?;
        require(terms.currency == basket.currency, Reason::Currency)?;
        if let Some(conditions) = &terms.conditions {
            check_conditions(conditions, basket, now)?;
        }
        let eligible = Selection::of(lines, basket, |line| terms.lines.is_eligible(line));
        require(!eligible.lines.is_empty(), Reason::NoEligibleItems)?;
        require(self.headroom.uses > 0, Reason::SoldOut)?;
        require_at_least(eligible.quantity, terms.min_quantity, Reason::MinQuantity)?;
        require_at_least(eligible.amount.0, terms.min_spend.0, Reason::MinSpend)?;
        let targets = match terms.aims_at {
            LineKind::Goods => eligible,
            LineKind::Shipping => Selection::of(Lines::ALL, basket, |line| terms.lines.is_shipping_target(line)),
        };
        let discount = terms.discount.on(targets.amount);
        require(discount > Money::ZERO, Reason::NothingToDiscount)?;
        require(discount <= self.headroom.budget, Reason::Budget)?;
        Ok(Candidate { terms, coupon, ends_at, discount, targets: targets.lines })
    }

    /// The unused coupon that ends soonest, an expired one only if there is no other.
    fn next_to_use(&self, now: Timestamp) -> Result<(Coupon, Timestamp), Reason> {
        let unused = self.coupons.iter().filter(|coupon| coupon.state == CouponState::Unused);
        unused
            .map(|coupon| (*coupon, self.terms.end_of(coupon.issued_at())))
            .min_by_key(|&(_, ends_at)| (ends_at <= now, ends_at))
            .ok_or_else(|| match self.coupons {
                [] => Reason::NotOwned,
                all if all.iter().any(|coupon| coupon.state == CouponState::Held) => Reason::Held,
                _ => Reason::Used,
            })
    }
}

fn check_conditions(conditions: &BasketConditions, basket: &Basket, now: Timestamp) -> Result<(), Rejection> {
    let allows = |listed: &Option<HashSet<Id>>, given: &[Id]| {
        listed.as_ref().is_none_or(|listed| given.iter().any(|id| listed.contains(id)))
    };
    require(allows(&conditions.channels, basket.channel.as_slice()), Reason::Channel)?;
    require(allows(&conditions.payment_methods, basket.payment_method.as_slice()), Reason::PaymentMethod)?;
    require(allows(&conditions.regions, basket.region.as_slice()), Reason::Region)?;
    require(allows(&conditions.segments, &basket.segments), Reason::Segment)?;
    require(basket.first_order || !conditions.first_order, Reason::FirstOrder)?;
    require(conditions.schedule.as_ref().is_none_or(|schedule| schedule.is_open(now)), Reason::Schedule)
}

#[derive(Default)]
struct Selection {
    lines: SmallVec<[LineIndex; 12]>,
    quantity: u64,
    amount: Money,
}

impl Selection {
    fn of(among: Lines, basket: &Basket, selects: impl Fn(&crate::basket::Line) -> bool) -> Self {
        let mut selection = Self::default();
        among.for_each(basket.lines.len(), |index| {
            let line = &basket.lines[index];
            if selects(line) {
                selection.lines.push(index as LineIndex);
                selection.quantity += u64::from(line.quantity);
                selection.amount = selection.amount + line.amount;
            }
        });
        selection
    }
}
