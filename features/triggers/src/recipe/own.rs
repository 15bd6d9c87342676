//! The kinds of event that the product makes itself, and the fields of their data.

use super::Event;
use super::event::{ID_PREFIX, PREFIX};
use kupon_domain::{Id, Invalid, Timestamp};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    fields: &'static str,
}

macro_rules! kinds {
    ($($constant:ident $name:literal $fields:expr;)*) => {
        $(pub const $constant: Kind = Kind { name: $name, fields: $fields };)*
        pub const KINDS: &[Kind] = &[$($constant),*];
    };
}

const COUPON_USE: &str = "user_id type name seller_id order_id currency amount amount_text";
/// Without the recipient, since whoever writes recipes may read their events, but not deliveries.
const ARRIVAL: &str = "delivery_no state order_id user_id seller_id city region carrier promised_at first_event_at \
    delivered_at late hours_late";

kinds! {
    PRODUCT_LISTED "kupon.product.listed" "product_id name seller_id brand_id currency price price_text";
    PRICE_DROPPED "kupon.product.price_dropped"
        "product_id name seller_id brand_id currency price price_text old_price old_price_text drop_percent";
    SELLER_FOLLOWED "kupon.seller.followed" "user_id seller_id";
    COUPON_ISSUED "kupon.coupon.issued" "user_id type name seller_id ends_at count via";
    COUPON_EXPIRING "kupon.coupon.expiring" "user_id type name seller_id ends_at hours_left";
    COUPON_USED "kupon.coupon.used" COUPON_USE;
    COUPON_RETURNED "kupon.coupon.returned" COUPON_USE;
    ORDER_CONFIRMED "kupon.order.confirmed" "user_id order_id seller_ids types currency discount total total_text";
    DELIVERY_UPDATED "kupon.delivery.updated" "delivery_no state order_id user_id seller_id city region recipient \
        carrier promised_at first_event_at delivered_at late hours_late";
    DELIVERED "kupon.delivery.delivered" ARRIVAL;
    DELIVERY_LATE "kupon.delivery.late" ARRIVAL;
    PUSH_SENT "kupon.push.sent" "user_id message_id recipe variant event title body";
}

pub fn is_own(kind: &str) -> bool {
    kind.starts_with(PREFIX)
}

/// Refuses a field's name that cannot be one of `kind`'s, or of any event's.
pub(super) fn check_field(kind: Option<&Kind>, key: &str, field: &str) -> Result<(), Invalid> {
    match kind {
        _ if field.trim().is_empty() => Err(Invalid::value(key, "is empty")),
        _ if field.contains(['{', '}']) => Err(Invalid::value(key, "name the field without braces")),
        Some(kind) => kind.check_field(key, field),
        None => Ok(()),
    }
}

/// `None` for a kind that the shop made up.
pub(super) fn find(field: &str, name: &str) -> Result<Option<&'static Kind>, Invalid> {
    name.to_ascii_lowercase().starts_with(PREFIX).then(|| named(field, name)).transpose()
}

pub fn named(field: &str, name: &str) -> Result<&'static Kind, Invalid> {
    KINDS.iter().find(|kind| kind.name == name).ok_or_else(|| {
        let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
        Invalid::value(field, format!("{name:?} is none of the product's own events: {}", names.join(", ")))
    })
}

impl Kind {
    /// A push would set off the next, and a delivery changes too often.
    pub fn is_for_recipes(&self) -> bool {
        ![PUSH_SENT.name, DELIVERY_UPDATED.name].contains(&self.name)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.fields.split_whitespace()
    }

    pub(super) fn check_field(&self, at: &str, name: &str) -> Result<(), Invalid> {
        // None is an object, so a dot can only lead into a list.
        let whole = name.split_once('.').filter(|(_, nth)| nth.parse::<usize>().is_ok()).map_or(name, |it| it.0);
        if self.fields().any(|field| field == whole) {
            return Ok(());
        }
        let known = self.fields().collect::<Vec<_>>().join(", ");
        Err(Invalid::value(at, format!("{} has no field {name:?}; it has {known}", self.name)))
    }

    /// The same `identity` gives the same id, by which a repeat is known.
    pub fn event(
        &self,
        identity: &impl Serialize,
        target: &Id,
        sender: Option<&Id>,
        at: Timestamp,
        data: Value,
    ) -> Event {
        let Value::Object(data) = data else { unreachable!("an event's data is an object") };
        debug_assert!(self.fields().all(|field| data.contains_key(field)) && self.fields().count() == data.len());
        let id = Id::derived(ID_PREFIX, &(self.name, identity));
        let kind = self.name.parse().expect("a kind's name is an id");
        Event { id, kind, target: target.clone(), sender: sender.cloned(), at, data }
    }
}
