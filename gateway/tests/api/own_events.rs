//! The events that the product makes itself.

use crate::harness::*;
use serde_json::{Value, json};
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3_600);

async fn listen(api: &Api, kind: &str, audience: Value, actions: Value) {
    let mut recipe = recipe(actions, json!({"on": format!("kupon.{kind}")}));
    recipe["audience"] = audience;
    api.put(&format!("/v1/recipes/{kind}"), recipe).await.is(201);
}

/// Events keep their order, so once the last is there, no earlier one is still to come.
async fn shows_titles(api: &Api, user: &str, titles: &[&str]) {
    eventually(titles[0], async || column(&inbox(api, user).await, "title").contains(&titles[0].into())).await;
    assert_eq!(column(&inbox(api, user).await, "title"), titles);
}

#[tokio::test]
async fn the_shop_tells_of_news_and_not_of_history() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["nobody"]).await;
    follow(&node, &["ayse"], "s1").await;
    let write =
        async |id: &str, changes| assert!(node.put(&format!("/v1/products/{id}"), product(changes)).await.succeeded());
    write("early", json!({"seller_id": "s1"})).await;
    listen(&node, "product.listed", json!({"relation": "follow"}), json!([push("New: {name}")])).await;
    node.import("products", "id,name,currency,price,seller_id\nold,Old,TRY,5000,s1").await.has(json!({"accepted": 1}));
    write("dated", json!({"seller_id": "s1", "listed_at": "2020-01-01T00:00:00Z"})).await;
    write("boots", json!({"seller_id": "s1", "name": "Boots", "price": 129_900})).await;
    shows_titles(&node, "ayse", &["New: Boots"]).await;

    node.put("/v1/users/mert/relations/favorite/boots", json!({})).await.is(201);
    let actions = json!([push("{name}: {price_text}, {drop_percent}% off"), {"grant": {"type": "c"}}]);
    listen(&node, "product.price_dropped", json!({"relation": "favorite"}), actions).await;
    listen(&node, "coupon.issued", json!({"user": "user_id"}), json!([push("Yours: {type} by {via}")])).await;
    for price in [139_900, 99_905, 139_900, 99_905] {
        write("boots", json!({"seller_id": "s1", "name": "Boots", "price": price})).await;
    }
    shows_titles(&node, "mert", &["Boots: 999.05 TRY, 28% off"]).await;
    node.campaign("d", json!({}), &["mert"]).await;
    shows_titles(&node, "mert", &["Yours: d by issue", "Boots: 999.05 TRY, 28% off"]).await;
    assert_eq!(node.statuses("mert").await.len(), 2);

    listen(&node, "seller.followed", json!({"user": "seller_id"}), json!([push("{user_id} follows you")])).await;
    listen(&node, "order.confirmed", json!({"user": "seller_ids"}), json!([push("{user_id} paid {total_text}")])).await;
    follow(&node, &["imported"], "s1").await;
    for _ in 0..2 {
        node.put("/v1/users/mert/relations/follow/s1", json!({})).await;
    }
    shows_titles(&node, "s1", &["mert follows you"]).await;
    node.place("mert", "dropped", hold(&[], 600)).await.is(201);
    node.place("mert", "o", hold(&["c"], 600)).await.is(201);
    node.act("/v1/users/mert/orders/o/confirm").await.is(200);
    shows_titles(&node, "s1", &["mert paid 40.00 TRY", "mert follows you"]).await;
}

#[tokio::test]
async fn a_coupon_about_to_expire_is_told_of_once_by_its_current_end() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    let ending = |hours| json!({"ends_at": node.clock.now().plus(HOUR * hours)});
    node.campaign("before", ending(48), &["ayse", "mert", "zeynep"]).await;
    node.place("zeynep", "o", order(&["before"])).await.is(201);
    node.campaign("extended", ending(48), &["ayse"]).await;
    node.campaign("cut", ending(1_000), &["ayse"]).await;
    node.campaign("last chance", json!({"valid_for_hours": 12, "per_user": 9}), &["nobody"]).await;
    let actions = json!([push("{type}: {hours_left} h"), {"grant": {"type": "last chance"}}]);
    listen(&node, "coupon.expiring", json!({"user": "user_id"}), actions).await;
    node.campaign("after", json!({"valid_for_hours": 72}), &["ayse", "mert"]).await;
    node.place("mert", "o", order(&["before"])).await.is(201);
    node.patch("/v1/coupon-types/extended", ending(1_000)).await.is(200);
    eventually("the wallets are scanned", async || deployment.count(&("holders",)).await >= 4).await;
    node.act("/v1/users/zeynep/orders/o/cancel").await.is(200);
    node.clock.advance(HOUR * 30);
    shows_titles(&node, "ayse", &["before: 18 h"]).await;
    shows_titles(&node, "zeynep", &["before: 18 h"]).await;
    node.clock.advance(HOUR * 30);
    shows_titles(&node, "mert", &["after: 12 h"]).await;
    node.patch("/v1/coupon-types/cut", ending(2)).await.is(200);
    shows_titles(&node, "ayse", &["cut: 2 h", "after: 12 h", "before: 18 h"]).await;
    node.clock.advance(HOUR * 1_000);
    eventually("the list of holders empties", async || deployment.count(&("holders",)).await == 0).await;
}

#[tokio::test]
async fn a_late_parcel_earns_one_apology_unless_it_is_history() {
    let node = single_node().await;
    node.campaign("sorry", json!({"per_user": 9}), &["nobody"]).await;
    let actions = json!([push("{delivery_no} was {hours_late} h late"), {"grant": {"type": "sorry"}}]);
    listen(&node, "delivery.late", json!({"user": "user_id"}), actions).await;
    listen(&node, "delivery.delivered", json!({"user": "seller_id"}), json!([push("{delivery_no} is there")])).await;
    let now = node.clock.now();
    let events = |no: &str, hours_ago: u32, promised_hours_ago: u32| {
        let (at, promised_at) = (now.minus(HOUR * hours_ago), now.minus(HOUR * promised_hours_ago));
        let created = json!({"delivery_no": no, "state": "created", "at": at.minus(HOUR * 50), "user_id": "ayse",
            "seller_id": "s1", "recipient": "Ayşe Yılmaz", "promised_at": promised_at});
        [json!({"delivery_no": no, "state": "delivered", "at": at}), created].map(|event| format!("{event}\n"))
    };
    let post = async |query: &str, lines: String| {
        node.post_lines(&format!("/v1/delivery-sources/native/events{query}"), lines).await.has(json!({"rejected": 0}));
    };
    node.import("deliveries", events("imported", 1, 5).concat()).await.has(json!({"accepted": 2}));
    post("", events("imported", 1, 5).concat()).await;
    post("?history=true", events("flagged", 1, 5).concat()).await;
    let fields = |no| json!({"fields": {"delivery_no": no, "state": "{state}", "at": "{at}", "user_id": "{user_id}", "promised_at": "{promised_at}"}});
    node.put("/v1/delivery-sources/team", fields("{number}")).await.is(201);
    node.post_lines("/v1/delivery-sources/team/events?history=true", events("mended", 1, 5).concat()).await;
    node.put("/v1/delivery-sources/team", fields("{delivery_no}")).await.is(200);
    node.act("/v1/delivery-sources/team/dead-letters/replay").await.has(json!({"replayed": 2}));
    post("", events("long ago", 500, 600).concat()).await;
    post("", events("on time", 5, 1).concat()).await;
    shows_titles(&node, "s1", &["on time is there"]).await;
    for line in [events("late", 1, 5), events("late", 0, 5)].concat() {
        post("", line).await;
    }
    shows_titles(&node, "s1", &["late is there", "on time is there"]).await;
    shows_titles(&node, "ayse", &["late was 4 h late"]).await;
    assert_eq!(node.statuses("ayse").await, ["active"]);
    let seen = node.as_role(json!({"role": "crm"})).await.get("/v1/events").await.body.to_string();
    assert!(seen.contains("hours_late") && !seen.contains("Yılmaz"), "{seen}");
}
