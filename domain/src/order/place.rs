//! Checkout: all of the named coupons, or none.

use super::{Effects, Fingerprint, Funding, Order, OrderCoupon, OrderLine, OrderRefusal, OrderStatus, RequestId};
use crate::basket::{Basket, BasketSpec, Line};
use crate::limits::{HOLD_SECONDS_MAX, ORDER_COUPONS_MAX};
use crate::pricing::{self, Applied, Candidate, Holding, Reason, Rejection};
use crate::wallet::{CouponState, Wallet};
use crate::{Id, Invalid, Money, Timestamp, digest::Digest, group::Movement};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "an order object")]
#[schema(as = OrderRequest)]
pub struct OrderSpec {
    basket: BasketSpec,
    /// Coupon type ids, in any order.
    coupons: Option<Vec<Id>>,
    /// Holds the coupons this long, awaiting a confirm. Without it the order is confirmed at once.
    hold_seconds: Option<u32>,
    /// Refuses the order unless this is its discount.
    expected_discount: Option<Money>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OrderRequest {
    basket: Basket,
    /// Sorted, so that the order in which they were named changes nothing.
    coupons: Vec<Id>,
    hold_seconds: Option<u32>,
    expected_discount: Option<Money>,
}

impl OrderSpec {
    pub fn check(self) -> Result<OrderRequest, Invalid> {
        let mut coupons = self.coupons.unwrap_or_default();
        Invalid::check_count("coupons", coupons.len(), ORDER_COUPONS_MAX, "coupons an order")?;
        coupons.sort_unstable();
        if self.hold_seconds.is_some_and(|seconds| !(1..=HOLD_SECONDS_MAX).contains(&seconds)) {
            return Err(Invalid::value("hold_seconds", format!("must be from 1 to {HOLD_SECONDS_MAX} (7 days)")));
        }
        let basket = self.basket.check().map_err(|invalid| invalid.within("basket"))?;
        Ok(OrderRequest { basket, coupons, hold_seconds: self.hold_seconds, expected_discount: self.expected_discount })
    }
}

impl OrderRequest {
    pub fn coupons(&self) -> &[Id] {
        &self.coupons
    }

    /// Every field is named, so that a new one does not compile until it is added by `Digest::with`.
    fn fingerprint(&self) -> Fingerprint {
        let Self { basket, coupons, hold_seconds, expected_discount } = self;
        let Basket { currency, channel, payment_method, region, segments, first_order, lines, subtotal } = basket;
        let lines = Vec::from_iter(lines.iter().map(|line| {
            let Line {
                id,
                kind,
                product_id,
                seller_id,
                brand_id,
                categories,
                tags,
                amount,
                quantity,
                on_sale,
                coupons_allowed,
            } = line;
            (id, kind, product_id, seller_id, brand_id, categories, tags, amount, quantity, on_sale, coupons_allowed)
        }));
        let basket = (currency, channel, payment_method, region, segments, first_order, lines, subtotal);
        Digest::of(&(basket, coupons, hold_seconds, expected_discount)).into()
    }

    /// Accepts this request as a repeat of the one that placed `existing`.
    pub fn check_repeats(&self, existing: &Order) -> Result<(), OrderRefusal> {
        match () {
            () if existing.status.is_closed() => Err(OrderRefusal::Closed(existing.status)),
            () if existing.fingerprint != self.fingerprint() => Err(OrderRefusal::Conflict),
            () => Ok(()),
        }
    }
}

/// Places a new order. `holding` finds the user's coupons of a type in `wallet`.
pub fn place<'a>(
    request: &OrderRequest,
    wallet: &Wallet,
    holding: impl Fn(&Id) -> Option<Holding<'a>>,
    now: Timestamp,
) -> Result<(Order, Wallet, Effects), OrderRefusal> {
    let priced = price(request, holding, now)?;
    let hold = request.hold_seconds.is_some();
    let (mut wallet, mut effects, mut coupons) = (wallet.clone(), Effects::default(), Vec::new());
    for (Applied { terms, coupon, discount, shares }, needs) in priced {
        let (seller, group) = (terms.seller().cloned(), terms.group().cloned());
        let funding = Funding { type_id: terms.id().clone(), seller, group, shares };
        wallet.transition(coupon, if hold { CouponState::Held } else { CouponState::Used });
        effects.draw(&funding, Movement::Take { hold, spend: discount, needs });
        if !hold {
            effects.record_use(&funding);
        }
        coupons.push(OrderCoupon { coupon, funding, returned: false });
    }
    let order = Order {
        status: if hold { OrderStatus::Held } else { OrderStatus::Confirmed },
        fingerprint: request.fingerprint(),
        placed_by: RequestId::default(),
        currency: Some(request.basket.currency),
        placed_at: now,
        hold_until: request.hold_seconds.map(|seconds| now.plus(Duration::from_secs(seconds.into()))),
        lines: request.basket.lines.iter().map(|line| OrderLine { line: line.clone(), units_refunded: 0 }).collect(),
        coupons,
    };
    Ok((order, wallet, effects))
}

/// The coupons as applied, each with its discount on its own.
fn price<'a>(
    request: &OrderRequest,
    holding: impl Fn(&Id) -> Option<Holding<'a>>,
    now: Timestamp,
) -> Result<Vec<(Applied<'a>, Money)>, OrderRefusal> {
    let refuse = |coupon: &Id, rejection: Rejection| OrderRefusal::Coupon { coupon: coupon.clone(), rejection };
    let judge = |id| holding(id).ok_or(Reason::NotOwned)?.judge(&request.basket, now);
    let judged = request.coupons.iter().map(|id| judge(id).map_err(|rejection| refuse(id, rejection)));
    let mut candidates: Vec<Candidate> = judged.collect::<Result<_, _>>()?;
    pricing::sort_for_application(&mut candidates);
    for (position, candidate) in candidates.iter().enumerate() {
        if !candidates[..position].iter().all(|earlier| earlier.combines_with(candidate)) {
            return Err(refuse(candidate.terms.id(), Reason::NotCombinable.into()));
        }
    }
    let applied = pricing::apply(candidates.iter(), &request.basket);
    if let Some(idle) = applied.iter().find(|applied| applied.discount == Money::ZERO) {
        return Err(refuse(idle.terms.id(), Reason::NothingToDiscount.into()));
    }
    let discount = applied.iter().map(|applied| applied.discount).sum();
    if let Some(expected) = request.expected_discount.filter(|&expected| expected != discount) {
        return Err(OrderRefusal::PriceChanged { expected, discount });
    }
    Ok(applied.into_iter().zip(candidates.iter().map(|candidate| candidate.discount)).collect())
}
