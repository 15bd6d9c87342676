//! Confirming, cancelling and expiring. Each returns `None` when there is nothing left to do.

use super::{Effects, EntryKind, Fingerprint, Order, OrderRefusal, OrderStatus};
use crate::Timestamp;
use crate::group::Movement;
use crate::wallet::{CouponState, Wallet};

impl Order {
    /// The record of cancelling an unknown id, which keeps a late order out.
    pub fn cancelled_unseen(now: Timestamp) -> Self {
        Self {
            status: OrderStatus::Cancelled,
            fingerprint: Fingerprint::default(),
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

    fn reverse_uses(&mut self, wallet: &mut Wallet) -> Effects {
        let mut effects = Effects::default();
        for coupon in self.coupons.iter_mut().filter(|coupon| !coupon.returned) {
            let lines = &self.lines;
            let rest =
                coupon.funding.part(|share| share.discount - lines[usize::from(share.line)].back(share.discount));
            wallet.transition(coupon.coupon.in_state(CouponState::Used), CouponState::Unused);
            effects.draw(&rest, Movement::GiveBack { spend: rest.amount(), with_use: true });
            effects.ledger.push((EntryKind::Cancel, rest));
            coupon.returned = true;
        }
        effects
    }
}
