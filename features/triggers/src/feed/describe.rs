//! Each item of a log as the events that it stands for.

use super::{Feed, Place, Wants, orders};
use crate::recipe::{Event, own};
use kupon_actors::Error;
use kupon_actors::event::{EVENTS, Event as Item, ProductNews};
use kupon_actors::terms::{Terms, Types};
use kupon_deliveries::{DELIVERY_CHANGES, DeliveryChange};
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber, statistics::Day, wallet::VariantNumber};
use kupon_store::log::{Cursor, Log};
use kupon_store::{Store, background};
use serde_json::{Value, json};
use std::iter::repeat;

const HOUR_MILLIS: i64 = 3_600_000;

/// Rounded up.
fn hours_between(earlier: Timestamp, later: Timestamp) -> i64 {
    (later.millis() - earlier.millis() + HOUR_MILLIS - 1).div_euclid(HOUR_MILLIS).max(0)
}

fn with(mut data: Value, more: Value) -> Value {
    if let (Value::Object(data), Value::Object(more)) = (&mut data, more) {
        data.extend(more);
    }
    data
}

#[derive(Clone)]
pub struct CouponFeed {
    pub store: Store,
    pub terms: Terms,
}

#[derive(Clone)]
pub struct DeliveryFeed;

impl Feed for CouponFeed {
    type Item = Item;

    const NAME: &str = "coupons";
    const LOG: Log<Vec<Item>> = EVENTS;

    fn has(kind: &str) -> bool {
        !DeliveryFeed::has(kind)
    }

    fn count(item: &Item) -> usize {
        item.count()
    }

    async fn describe(&self, items: &[(Place, Item)], wants: Wants<'_>) -> Result<Vec<(Cursor, Event)>, Error> {
        // After this the node has every type that the items can name.
        let ((), orders) = futures::try_join!(self.terms.catch_up(), orders::read(&self.store, items, wants))?;
        let (types, mut all) = (self.terms.types(), Vec::new());
        for (place, item) in items.iter().inspect(|_| background::step()) {
            let events = of_coupons(*place, item, &types, wants).into_iter().chain(of_shop(*place, item, wants));
            all.extend(events.chain(orders.describe(*place, item, &types, wants)).map(|event| (place.cursor, event)));
        }
        Ok(all)
    }

    fn of_core(items: &[(Place, Item)]) -> &[(Place, Item)] {
        items
    }
}

impl Feed for DeliveryFeed {
    type Item = DeliveryChange;

    const NAME: &str = "deliveries";
    const LOG: Log<Vec<DeliveryChange>> = DELIVERY_CHANGES;

    fn has(kind: &str) -> bool {
        [own::DELIVERY_UPDATED, own::DELIVERED, own::DELIVERY_LATE].iter().any(|it| it.name == kind)
    }

    async fn describe(
        &self,
        changes: &[(Place, DeliveryChange)],
        wants: Wants<'_>,
    ) -> Result<Vec<(Cursor, Event)>, Error> {
        let events = |(place, change): &(Place, _)| repeat(place.cursor).zip(of_delivery(*place, change, wants));
        Ok(changes.iter().inspect(|_| background::step()).flat_map(events).collect())
    }
}

fn of_coupons(place: Place, item: &Item, types: &Types, wants: Wants) -> Vec<Event> {
    let about = |user: &Id, number: TypeNumber| {
        let Some(terms) = types.get(number).map(|entry| &entry.terms) else {
            metrics::counter!("kupon_feed_gaps_total").increment(1);
            return None;
        };
        Some((
            terms,
            json!({"user_id": user, "type": terms.id(), "name": terms.spec().name, "seller_id": terms.seller()}),
        ))
    };
    let issued = |nth: usize, user: &Id, number: TypeNumber, count: u32, via: &str| {
        let (terms, data) = about(user, number)?;
        let ends_at = terms.end_of(Timestamp::from_millis(place.at.millis() / 1_000 * 1_000));
        let data = with(data, json!({"ends_at": ends_at, "count": count, "via": via}));
        Some(own::COUPON_ISSUED.event(&(place, nth), user, terms.seller(), place.at, data))
    };
    match item {
        Item::Issued { grant, coupons } if wants(&own::COUPON_ISSUED) => {
            let via = if VariantNumber::of_grant(*grant).is_some() { "recipe" } else { "issue" };
            let each = coupons.iter().flat_map(|(user, given)| given.iter().map(move |given| (user, given)));
            // An erasure leaves a count of 0, so that the others keep their ids.
            each.enumerate()
                .filter(|(_, (_, (_, count)))| *count > 0)
                .filter_map(|(nth, (user, &(number, count)))| issued(nth, user, number, count, via))
                .collect()
        }
        Item::Won { user, type_number, wheel } if wants(&own::COUPON_ISSUED) => {
            Vec::from_iter(issued(0, user, *type_number, 1, if wheel.is_some() { "wheel" } else { "collect" }))
        }
        Item::Expiring { user, type_number, ends_at } if wants(&own::COUPON_EXPIRING) => {
            Vec::from_iter(about(user, *type_number).map(|(terms, data)| {
                let data = with(data, json!({"ends_at": ends_at, "hours_left": hours_between(place.at, *ends_at)}));
                own::COUPON_EXPIRING.event(&(user, type_number, ends_at), user, terms.seller(), place.at, data)
            }))
        }
        _ => Vec::new(),
    }
}

/// What happens again on the same day is the same event, so a flapping feed or button spams nobody.
fn of_shop(place: Place, item: &Item, wants: Wants) -> Option<Event> {
    let (today, at) = (Day::of(place.at), place.at);
    let about = |ProductNews { id, name, seller, brand, currency, price }: &ProductNews| {
        json!({"product_id": id, "name": name, "seller_id": seller, "brand_id": brand, "currency": currency,
            "price": price, "price_text": currency.write(*price)})
    };
    match item {
        Item::Listed(product) if wants(&own::PRODUCT_LISTED) => {
            let seller = product.seller.as_ref();
            Some(own::PRODUCT_LISTED.event(
                &(&product.id, today),
                seller.unwrap_or(&product.id),
                seller,
                at,
                about(product),
            ))
        }
        Item::PriceDropped { product, was } if wants(&own::PRICE_DROPPED) => {
            let percent = u128::from(was.0 - product.price.0) * 100 / u128::from(was.0);
            let more = json!({"old_price": was, "old_price_text": product.currency.write(*was), "drop_percent": percent as u64});
            let (identity, data) = ((&product.id, product.price, today), with(about(product), more));
            Some(own::PRICE_DROPPED.event(&identity, &product.id, product.seller.as_ref(), at, data))
        }
        Item::Followed { user, seller } if wants(&own::SELLER_FOLLOWED) => {
            let data = json!({"user_id": user, "seller_id": seller});
            Some(own::SELLER_FOLLOWED.event(&(user, seller, today), seller, Some(user), at, data))
        }
        _ => None,
    }
}

fn of_delivery(place: Place, change: &DeliveryChange, wants: Wants) -> Vec<Event> {
    let it = &change.delivery;
    let data = |kind: &own::Kind| {
        let hours_late = it.promised_at.get().zip(it.delivered_at()).map(|(promised, at)| hours_between(*promised, at));
        let data = json!({"delivery_no": it.no, "state": it.state(), "order_id": it.order_id.get(), "user_id": it.user_id.get(),
            "seller_id": it.seller_id.get(), "city": it.city.get(), "region": it.region.get(),
            "carrier": it.carrier.get(), "promised_at": it.promised_at.get(),
            "first_event_at": it.first_event_at(), "delivered_at": it.delivered_at(), "late": it.is_late(),
            "hours_late": hours_late});
        if *kind == own::DELIVERY_UPDATED { with(data, json!({"recipient": it.recipient.get()})) } else { data }
    };
    let kinds = [
        (own::DELIVERY_UPDATED, true, Some(place)),
        (own::DELIVERED, change.is_newly_delivered, None),
        (own::DELIVERY_LATE, change.is_newly_late, None),
    ];
    let due = kinds.into_iter().filter(|(kind, is_due, _)| *is_due && wants(kind));
    due.map(|(kind, _, own_place)| kind.event(&(&it.no, own_place), &it.no, it.seller_id.get(), place.at, data(&kind)))
        .collect()
}
