//! Confirming, cancelling and expiring. Each returns `None` when there is nothing left to do.

use super::RequestId;
use super::{Effects, EntryKind, Fingerprint, Funding, Order, OrderCoupon, OrderLine, OrderRefusal, OrderStatus};
use crate::wallet::{CouponState, Wallet};
use crate::{Timestamp, group::Movement, pricing::Share};

impl Order {
    /// The record of cancelling an unknown id, which keeps a late order out.
    pub fn cancelled_unseen(now: Timestamp) -> Self {
        Self {
            status: OrderStatus::Cancelled,
            fingerprint: Fingerprint::default(),
            placed_by: RequestId::default(),
            currency: None,
            placed_at: now,
            hold_until: None,
            lines: Vec::new(),
            coupons: Vec::new(),
        }
    }

    /// Honours the held price, whatever became of the types. Call `expire` first.
    pub fn confirm(&mut self, wallet: &mut Wallet) -> Result<Option<Effects>, OrderRefusal> {
        match self.status {
            OrderStatus::Held => self.status = OrderStatus::Confirmed,
            OrderStatus::Confirmed => return Ok(None),
            closed => return Err(OrderRefusal::Closed(closed)),
        }
        let mut effects = Effects::default();
        for coupon in &self.coupons {
            wallet.transition(coupon.coupon.in_state(CouponState::Held), CouponState::Used);
            effects.draw(&coupon.funding, Movement::Confirm);
            effects.record_use(&coupon.funding);
        }
        Ok(Some(effects))
    }

    pub fn expire(&mut self, wallet: &mut Wallet, now: Timestamp) -> Option<Effects> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        self.status = OrderStatus::Expired;
        Some(self.release_holds(wallet))
    }

    pub fn cancel(&mut self, wallet: &mut Wallet) -> Option<Effects> {
        let effects = match self.status {
            OrderStatus::Held => self.release_holds(wallet),
            OrderStatus::Confirmed => self.reverse_uses(wallet),
            _ => return None,
        };
        self.status = OrderStatus::Cancelled;
        Some(effects)
    }

    /// A hold never reached the ledger, so its release does not either.
    fn release_holds(&mut self, wallet: &mut Wallet) -> Effects {
        let mut effects = Effects::default();
        for coupon in &mut self.coupons {
            wallet.transition(coupon.coupon.in_state(CouponState::Held), CouponState::Unused);
            effects.draw(&coupon.funding, Movement::ReleaseHold { spend: coupon.funding.amount() });
            coupon.returned = true;
        }
        effects
    }

    /// What cancelling this order after its confirm gave back: each coupon that no refund had returned before.
    pub fn returned_by_cancel(&self) -> impl Iterator<Item = (&OrderCoupon, Funding)> {
        let is_out = |share: &Share| !self.lines[usize::from(share.line)].is_all_back();
        let is_refunded = self.lines.iter().any(|line| line.units_refunded > 0);
        let coupons = self.coupons.iter().filter(move |it| !is_refunded || it.funding.shares.iter().any(is_out));
        coupons.map(|coupon| (coupon, unrefunded(coupon, &self.lines)))
    }

    fn reverse_uses(&mut self, wallet: &mut Wallet) -> Effects {
        let mut effects = Effects::default();
        for coupon in self.coupons.iter_mut().filter(|coupon| !coupon.returned) {
            let rest = unrefunded(coupon, &self.lines);
            wallet.transition(coupon.coupon.in_state(CouponState::Used), CouponState::Unused);
            effects.draw(&rest, Movement::GiveBack { spend: rest.amount(), with_use: true });
            effects.ledger.push((EntryKind::Cancel, rest));
            coupon.returned = true;
        }
        effects
    }
}

pub(super) fn unrefunded(coupon: &OrderCoupon, lines: &[OrderLine]) -> Funding {
    coupon.funding.part(|share| share.discount - lines[usize::from(share.line)].back(share.discount))
}
