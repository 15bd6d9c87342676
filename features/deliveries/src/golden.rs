//! Pins the stored format. A change to the snapshot needs a record version and an upgrade, or a migration.

use crate::delivery::{Delivery, Source};
use crate::records::{self, DeliveryChange};
use kupon_actors::layout;
use kupon_actors::rules::{Rule, Saved};
use kupon_domain::{Id, json};
use kupon_store::log::Cursor;
use kupon_store::record::{Json, encode};
use kupon_store::testing::{Golden, describe_bytes};

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn parsed<T: serde::de::DeserializeOwned>(text: &str) -> T {
    json::parse(text.as_bytes()).unwrap()
}

fn rule<T: Rule>(rule: T) -> Golden {
    let saved = Saved { id: id("r"), since: vec![("k".into(), Cursor::default())], body: Json(rule), replaced: 4 };
    (T::NAME, layout::rule(T::NAME, "r"), encode(&saved))
}

fn delivery_records() -> Vec<Golden> {
    let event = r#"{"delivery_no": "d", "state": "delivered", "at": "2027-01-02T00:00:00Z", "order_id": "o", "user_id": "u",
        "seller_id": "s", "city": "C", "region": "r", "recipient": "R", "carrier": "K", "promised_at": "2027-01-01T00:00:00Z"}"#;
    let delivery = Delivery::merged(None, &parsed(event));
    let change =
        DeliveryChange { delivery: delivery.clone(), is_new: true, is_newly_delivered: false, is_newly_late: true };
    vec![
        rule(parsed::<Source>(r#"{"schema": {}, "fields": {"delivery_no": "{a}", "state": "{b}", "at": "{c}"}}"#)),
        ("delivery", records::key("d"), encode(&delivery)),
        ("delivery changes", Vec::new(), encode(&vec![change])),
    ]
}

#[test]
fn keys_and_records_keep_their_bytes() {
    insta::assert_snapshot!(describe_bytes(delivery_records()));
}
