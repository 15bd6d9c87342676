//! Refunds by the unit. Every amount is the difference of two running totals, so none is lost to rounding.

use super::{Effects, EntryKind, Fingerprint, Funding, Order, OrderLine, OrderRefusal, OrderStatus, RequestId};
use crate::limits::{BASKET_LINES_MAX, LINE_UNITS_MAX};
use crate::wallet::{CouponState, Wallet};
use crate::{Id, Invalid, Money, digest::Digest, group::Movement, pricing::LineIndex};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "a refund object")]
#[schema(as = RefundRequest)]
pub struct RefundSpec {
    lines: Vec<ReturnedUnits>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with id and quantity")]
pub struct ReturnedUnits {
    id: Id,
    quantity: u32,
}

/// Sorted by line id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RefundRequest(Vec<ReturnedUnits>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refund {
    fingerprint: Fingerprint,
    /// What the shopper gets back on each line, in basket order.
    pub lines: Vec<(LineIndex, Money)>,
    /// What each funder gets back, and whether the coupon returned to the wallet.
    pub coupons: Vec<(Funding, bool)>,
    pub made_by: RequestId,
}

impl RefundSpec {
    pub fn check(mut self) -> Result<RefundRequest, Invalid> {
        Invalid::check_count("lines", self.lines.len(), BASKET_LINES_MAX, "lines a basket")?;
        if self.lines.is_empty() {
            return Err(Invalid::value("lines", "is empty; name the lines that come back"));
        }
        if let Some(index) = self.lines.iter().position(|line| !(1..=LINE_UNITS_MAX).contains(&line.quantity.into())) {
            let problem = format!("must be from 1 to {LINE_UNITS_MAX}");
            return Err(Invalid::value(format!("lines[{index}].quantity"), problem));
        }
        self.lines.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        if let Some(pair) = self.lines.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(Invalid::value("lines", format!("names {:?} twice; add up its quantities", pair[0].id)));
        }
        Ok(RefundRequest(self.lines))
    }
}

impl RefundRequest {
    fn fingerprint(&self) -> Fingerprint {
        Digest::of(&Vec::from_iter(self.0.iter().map(|ReturnedUnits { id, quantity }| (id, quantity)))).into()
    }

    /// Accepts this request as a repeat of the one that made `existing`.
    pub fn check_repeats(&self, existing: &Refund) -> Result<(), OrderRefusal> {
        if existing.fingerprint == self.fingerprint() { Ok(()) } else { Err(OrderRefusal::RefundConflict) }
    }
}

impl Refund {
    pub fn amount(&self) -> Money {
        self.lines.iter().map(|&(_, amount)| amount).sum()
    }
}

impl OrderLine {
    /// How much of `whole`, an amount for the entire line, has come back so far.
    pub(super) fn back(&self, whole: Money) -> Money {
        self.back_after(self.units_refunded, whole)
    }

    fn back_after(&self, units: u32, whole: Money) -> Money {
        whole.portion(units.into(), self.line.quantity.into()).0
    }

    pub(super) fn is_all_back(&self) -> bool {
        self.units_refunded == self.line.quantity
    }
}

impl Order {
    pub fn refund(&mut self, request: &RefundRequest, wallet: &mut Wallet) -> Result<(Refund, Effects), OrderRefusal> {
        match self.status {
            OrderStatus::Confirmed => {}
            OrderStatus::Held => return Err(OrderRefusal::NotConfirmed),
            closed => return Err(OrderRefusal::Closed(closed)),
        }
        let units = self.units_by_line(request)?;
        let paid = self.paid_by_line();
        self.lines.iter_mut().zip(&units).for_each(|(line, units)| line.units_refunded += units);
        let lines = &self.lines;
        let newly_back = |index: LineIndex, whole| {
            let (line, units) = (&lines[usize::from(index)], units[usize::from(index)]);
            line.back(whole) - line.back_after(line.units_refunded - units, whole)
        };

        let (mut effects, mut coupons) = (Effects::default(), Vec::new());
        for coupon in self.coupons.iter_mut().filter(|coupon| !coupon.returned) {
            let back = coupon.funding.part(|share| newly_back(share.line, share.discount));
            coupon.returned = coupon.funding.shares.iter().all(|share| lines[usize::from(share.line)].is_all_back());
            if coupon.returned {
                wallet.transition(coupon.coupon.in_state(CouponState::Used), CouponState::Unused);
            }
            if coupon.returned || !back.shares.is_empty() {
                effects.draw(&back, Movement::GiveBack { spend: back.amount(), with_use: coupon.returned });
                effects.ledger.push((EntryKind::Refund, back.clone()));
                coupons.push((back, coupon.returned));
            }
        }
        let named = (0..).zip(paid).filter(|&(index, _)| units[usize::from(index)] > 0);
        let lines = named.map(|(index, paid)| (index, newly_back(index, paid))).collect();
        if self.lines.iter().all(OrderLine::is_all_back) {
            self.status = OrderStatus::Refunded;
        }
        Ok((Refund { fingerprint: request.fingerprint(), lines, coupons, made_by: RequestId::default() }, effects))
    }

    /// What the shopper has had back so far.
    pub fn refunded(&self) -> Money {
        self.lines.iter().zip(self.paid_by_line()).map(|(line, paid)| line.back(paid)).sum()
    }

    fn paid_by_line(&self) -> Vec<Money> {
        let mut paid: Vec<Money> = self.lines.iter().map(|line| line.line.amount).collect();
        for share in self.coupons.iter().flat_map(|coupon| &coupon.funding.shares) {
            paid[usize::from(share.line)] = paid[usize::from(share.line)] - share.discount;
        }
        paid
    }

    fn units_by_line(&self, request: &RefundRequest) -> Result<Vec<u32>, OrderRefusal> {
        let positions: HashMap<&Id, usize> = self.lines.iter().map(|line| &line.line.id).zip(0..).collect();
        let mut units = vec![0; self.lines.len()];
        for ReturnedUnits { id, quantity } in &request.0 {
            let unknown = || OrderRefusal::Invalid(Invalid::value("lines", format!("the order has no line {id:?}")));
            let position = *positions.get(id).ok_or_else(unknown)?;
            let left = self.lines[position].line.quantity - self.lines[position].units_refunded;
            if *quantity > left {
                return Err(OrderRefusal::RefundTooLarge { line: id.clone(), left });
            }
            units[position] = *quantity;
        }
        Ok(units)
    }
}
