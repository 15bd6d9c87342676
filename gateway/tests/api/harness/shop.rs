//! A shop in which a user leaves a record of every kind.

use super::{Api, hold, order, product, terms};
use serde_json::json;

pub async fn open_shop(api: &Api) {
    api.put("/v1/groups/g", json!({"limit": 100})).await.is(201);
    for (id, changes) in [
        ("used", json!({"group": "g", "seller_id": "s1", "per_user": 3})),
        ("held", json!({"group": "g"})),
        ("ended", json!({"ends_at": "2020-01-01T00:00:00Z"})),
        ("prize", json!({})),
    ] {
        api.put(&format!("/v1/coupon-types/{id}"), terms(changes)).await.is(201);
    }
    api.put("/v1/products/p", product(json!({"seller_id": "s1", "name": "Boots"}))).await.is(201);
    api.put("/v1/wheels/w", json!({"prizes": [{"type": "prize", "weight": 1}]})).await.is(201);
    let variants = json!([{"name": "a", "weight": 1, "actions": [{"push": {"title": "Hello", "body": "Hello"}}]}]);
    for (id, on, field) in [
        ("own", "kupon.order.confirmed", "user_id"),
        ("named", "news", "to"),
        ("last", "kupon.coupon.expiring", "user_id"),
    ] {
        let recipe = json!({"on": on, "audience": {"user": field}, "variants": variants});
        api.put(&format!("/v1/recipes/{id}"), recipe).await.is(201);
    }
}

/// Its other ids end in `tag`. The user's name is `Recipient` and the tag.
pub async fn visit_shop(api: &Api, user: &str, tag: &str) {
    let rows: String = ["used", "used", "held", "ended"].map(|id| format!("{user},{id}\n")).concat();
    api.import("coupons", format!("user_id,type\n{rows}")).await.has(json!({"accepted": 4}));
    let mut two_units = order(&["used"]);
    two_units["basket"]["lines"][0]["quantity"] = json!(2);
    api.place(user, &format!("bought{tag}"), two_units).await.is(201);
    let refund = json!({"lines": [{"id": "a", "quantity": 1}]});
    api.put(&format!("/v1/users/{user}/orders/bought{tag}/refunds/r"), refund).await.is(201);
    api.place(user, &format!("held{tag}"), hold(&["held"], 3_600)).await.is(201);
    api.spin(user, "w", "first").await.is(201);
    for (relation, body) in [("follow/s1", json!({})), ("favorite/p", json!({"expires_at": "2030-01-01T00:00:00Z"}))] {
        api.put(&format!("/v1/users/{user}/relations/{relation}"), body).await.is(201);
    }
    let event = json!({"kind": "news", "target": user, "data": {"to": user, "name": format!("Recipient{tag}")}});
    api.put(&format!("/v1/events/e{tag}"), event).await.is(202);
    let (no, at) = (format!("parcel{tag}"), "2045-01-01T00:00:00Z");
    for event in [
        json!({"delivery_no": no, "state": "created", "at": at, "recipient": format!("Recipient{tag}")}),
        json!({"delivery_no": no, "state": "shipped", "at": at, "user_id": user, "seller_id": "s1"}),
        json!({"delivery_no": no, "state": "lost", "user_id": user}),
    ] {
        api.post_lines("/v1/delivery-sources/native/events", event.to_string()).await.is(200);
    }
    api.shows(&format!("/v1/users/{user}/messages"), json!({"items": [{}, {}]})).await;
    api.shows(&format!("/v1/users/{user}/coupons?status=archived"), json!({"items": [{"type": "ended"}]})).await;
}
