//! What orders draw on their types and groups, worked out from the orders alone.

use super::close::unrefunded;
use super::{Funding, Order, OrderStatus, Refund};
use crate::Id;
use crate::wallet::{Coupon, CouponState};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Signed, so that a recount that goes wrong can say by how much.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Drawn {
    pub used: i64,
    pub held: i64,
    /// By the used coupons, which is what the ledger has.
    pub paid: i128,
    pub on_hold: i128,
}

/// By type and group.
#[derive(Default)]
pub struct Recount(pub BTreeMap<(Id, Option<Id>), Drawn>);

impl Drawn {
    pub fn add(&mut self, more: Self) {
        let Self { used, held, paid, on_hold } = more;
        *self = Self {
            used: self.used + used,
            held: self.held + held,
            paid: self.paid + paid,
            on_hold: self.on_hold + on_hold,
        };
    }
}

impl Order {
    /// Its coupons that have not gone back, as the wallet must have them.
    pub fn claims(&self) -> impl Iterator<Item = Coupon> {
        let state = if self.status == OrderStatus::Held { CouponState::Held } else { CouponState::Used };
        self.coupons.iter().filter(|it| !it.returned).map(move |it| it.coupon.in_state(state))
    }
}

impl Recount {
    fn note(&mut self, funding: &Funding, status: OrderStatus, uses: i64, sign: i128) {
        let (drawn, money) = (
            self.0.entry((funding.type_id.clone(), funding.group.clone())).or_default(),
            sign * i128::from(funding.amount().0),
        );
        match status {
            OrderStatus::Held => drawn.add(Drawn { held: uses, on_hold: money, ..Drawn::default() }),
            _ => drawn.add(Drawn { used: uses, paid: money, ..Drawn::default() }),
        }
    }

    /// A coupon that has gone back adds nothing, but gets its entry.
    pub fn add(&mut self, order: &Order) {
        for coupon in &order.coupons {
            self.note(
                &unrefunded(coupon, &order.lines),
                order.status,
                (!coupon.returned).into(),
                (!coupon.returned).into(),
            );
        }
    }

    /// Takes back what one step of `order` did, whatever steps followed it.
    pub fn undo_step(&mut self, order: &Order, was: Option<OrderStatus>, is: OrderStatus) {
        if was == Some(OrderStatus::Confirmed) {
            return order.returned_by_cancel().for_each(|(_, rest)| self.note(&rest, OrderStatus::Confirmed, 1, 1));
        }
        for (status, sign) in [(was, 1), (Some(is), -1)] {
            if let Some(status @ (OrderStatus::Held | OrderStatus::Confirmed)) = status {
                order.coupons.iter().for_each(|coupon| self.note(&coupon.funding, status, sign, sign.into()));
            }
        }
    }

    pub fn undo_refund(&mut self, refund: &Refund) {
        for (back, is_returned) in &refund.coupons {
            self.note(back, OrderStatus::Confirmed, (*is_returned).into(), 1);
        }
    }
}
