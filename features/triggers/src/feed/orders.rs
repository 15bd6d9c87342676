//! The events of orders. The log only names an order; what these say of it never changes, so it is read here.

use super::{Place, Wants};
use crate::recipe::{Event, own};
use foldhash::HashMap;
use kupon_actors::layout::{self, Stored};
use kupon_actors::{Error, event::Event as Item, terms::Types};
use kupon_domain::Id;
use kupon_domain::order::{Funding, Order, OrderCoupon, OrderStatus, Refund};
use kupon_store::{BULK_TIMEOUT, Key, Store, batches, record::Record};
use serde_json::json;
use std::{collections::BTreeSet, sync::Arc};

const SELLERS_NAMED_MAX: usize = 100;

pub(super) struct Orders {
    orders: HashMap<Key, Arc<Order>>,
    refunds: HashMap<Key, Arc<Refund>>,
}

enum Step<'a> {
    Confirm,
    Cancel,
    Refund(&'a Id),
}

/// With its user and its order, if any of its events is wanted.
fn step<'a>(item: &'a Item, wants: Wants) -> Option<(&'a Id, &'a Id, Step<'a>)> {
    match item {
        Item::Order { user, order, is: OrderStatus::Confirmed, .. } => {
            (wants(&own::ORDER_CONFIRMED) || wants(&own::COUPON_USED)).then_some((user, order, Step::Confirm))
        }
        Item::Order { user, order, was: Some(OrderStatus::Confirmed), is: OrderStatus::Cancelled } => {
            wants(&own::COUPON_RETURNED).then_some((user, order, Step::Cancel))
        }
        Item::Refund { user, order, refund } => {
            wants(&own::COUPON_RETURNED).then_some((user, order, Step::Refund(refund)))
        }
        _ => None,
    }
}

pub(super) async fn read(store: &Store, items: &[(Place, Item)], wants: Wants<'_>) -> Result<Orders, Error> {
    let (mut orders, mut refunds) = (Vec::new(), Vec::new());
    for (user, order, step) in items.iter().filter_map(|(_, item)| step(item, wants)) {
        orders.push(layout::order(user, order));
        if let Step::Refund(refund) = step {
            refunds.push(layout::refund(user, order, refund));
        }
    }
    Ok(Orders { orders: read_by_key(store, orders).await?, refunds: read_by_key(store, refunds).await? })
}

async fn read_by_key<T>(store: &Store, keys: Vec<Key>) -> Result<HashMap<Key, Arc<T>>, Error>
where
    Stored<T>: Record,
{
    let records = batches::read::<Stored<T>>(store, &keys, BULK_TIMEOUT).await?;
    Ok(keys.into_iter().zip(records).filter_map(|(key, record)| Some((key, record?.0))).collect())
}

impl Orders {
    pub fn describe(&self, place: Place, item: &Item, types: &Types, wants: Wants) -> Vec<Event> {
        let found = step(item, wants).and_then(|it| Some((self.orders.get(&layout::order(it.0, it.1))?, it)));
        let Some((order, currency, (user, id, step))) =
            found.and_then(|(order, it)| Some((order, order.currency?, it)))
        else {
            return Vec::new();
        };
        let of_coupon = |kind: &own::Kind, coupon: &OrderCoupon, funding: &Funding| {
            let name = types.get(coupon.coupon.type_number).map(|entry| &entry.terms.spec().name);
            let data = json!({"user_id": user, "type": funding.type_id, "name": name, "seller_id": funding.seller,
                "order_id": id, "currency": currency, "amount": funding.amount(), "amount_text": currency.write(funding.amount())});
            kind.event(&(place, &funding.type_id), user, funding.seller.as_ref(), place.at, data)
        };
        match step {
            Step::Confirm => {
                let confirmed = wants(&own::ORDER_CONFIRMED).then(|| {
                    let sellers = BTreeSet::from_iter(order.lines.iter().filter_map(|it| it.line.seller_id.as_ref()));
                    let (discount, total) = (order.discount(), order.subtotal() - order.discount());
                    let data = json!({"user_id": user, "order_id": id, "currency": currency, "discount": discount,
                        "seller_ids": Vec::from_iter(sellers.into_iter().take(SELLERS_NAMED_MAX)),
                        "types": Vec::from_iter(order.coupons.iter().map(|it| &it.funding.type_id)),
                        "total": total, "total_text": currency.write(total)});
                    own::ORDER_CONFIRMED.event(&place, user, None, place.at, data)
                });
                let used = order.coupons.iter().filter(|_| wants(&own::COUPON_USED));
                used.map(|it| of_coupon(&own::COUPON_USED, it, &it.funding)).chain(confirmed).collect()
            }
            Step::Cancel => {
                order.returned_by_cancel().map(|(it, rest)| of_coupon(&own::COUPON_RETURNED, it, &rest)).collect()
            }
            Step::Refund(refund) => {
                let coupons =
                    self.refunds.get(&layout::refund(user, id, refund)).into_iter().flat_map(|it| &it.coupons);
                let returned = coupons.filter(|(_, is_returned)| *is_returned).filter_map(|(back, _)| {
                    Some((order.coupons.iter().find(|it| it.funding.type_id == back.type_id)?, back))
                });
                returned.map(|(it, back)| of_coupon(&own::COUPON_RETURNED, it, back)).collect()
            }
        }
    }
}
