//! An order's life: placed, held, confirmed, cancelled, expired and refunded.

use crate::harness::*;
use serde_json::{Value, json};
use std::time::Duration;

async fn shop(node: &Api) {
    node.put("/v1/groups/g", json!({"limit": 10, "budget": 100_000, "currency": "TRY"})).await.is(201);
    node.campaign("c", json!({"group": "g"}), &["u"]).await;
}

async fn ledger(node: &Api) -> Vec<Value> {
    column(&node.all("/v1/ledger?group=g&limit=2").await, "amount")
}

#[tokio::test]
async fn an_order_is_placed_once_and_a_refusal_keeps_nothing() {
    let node = single_node().await;
    shop(&node).await;
    let expecting = |discount: u64| json!({"basket": basket(5_000), "coupons": ["c"], "expected_discount": discount});
    node.place("u", "o", expecting(999)).await.is(409).has(json!({"code": "price_changed", "discount": 1_000}));
    node.place("u", "o", order(&["c", "missing"])).await.refuses("not_owned");
    node.get("/v1/users/u/orders/o").await.is(404);

    let shares =
        json!([{"type": "c", "funded_by": "platform", "discount": 1_000, "lines": [{"id": "a", "discount": 1_000}]}]);
    let expected = json!({"id": "o", "status": "confirmed", "subtotal": 5_000, "discount": 1_000, "total": 4_000, "coupons": shares});
    let placed = node.place("u", "o", expecting(1_000)).await.is(201).has(expected).body;
    assert_eq!(node.place("u", "o", expecting(1_000)).await.is(200).body, placed);
    assert_eq!(node.get("/v1/users/u/orders/o").await.body, placed);
    node.place("u", "o", order(&[])).await.is(409).has(json!({"code": "order_conflict"}));
    node.place("u", "other", order(&["c"])).await.refuses("used");
    node.price("u", basket(5_000)).await.has(json!({"applicable": []}));
    node.get("/v1/groups/g").await.has(json!({"used": 1, "held": 0, "spent": 1_000}));
    assert_eq!(ledger(&node).await, [1_000]);
}

#[tokio::test]
async fn a_confirm_honours_the_held_price_and_a_cancel_gives_everything_back() {
    let node = single_node().await;
    shop(&node).await;
    node.place("u", "o", hold(&["c"], 900)).await.is(201).has(json!({"status": "held"}));
    node.place("u", "other", order(&["c"])).await.refuses("held");
    node.get("/v1/groups/g").await.has(json!({"used": 0, "held": 1, "spent": 1_000}));
    node.put("/v1/users/u/orders/o/refunds/r", json!({"lines": [{"id": "a", "quantity": 1}]})).await.is(409);
    node.patch("/v1/coupon-types/c", json!({"paused": true, "discount": {"amount": 1}})).await.is(200);
    for _ in 0..2 {
        node.act("/v1/users/u/orders/o/confirm").await.is(200).has(json!({"status": "confirmed", "discount": 1_000}));
        node.get("/v1/groups/g").await.has(json!({"used": 1, "held": 0, "spent": 1_000}));
    }
    for _ in 0..2 {
        node.act("/v1/users/u/orders/o/cancel").await.is(200).has(json!({"status": "cancelled"}));
        node.get("/v1/groups/g").await.has(json!({"used": 0, "held": 0, "spent": 0}));
    }
    node.act("/v1/users/u/orders/o/confirm").await.is(409).has(json!({"code": "order_closed"}));
    node.place("u", "o", hold(&["c"], 900)).await.is(409).has(json!({"code": "order_closed"}));
    assert_eq!(
        (node.statuses("u").await, ledger(&node).await),
        (vec![json!("active")], vec![json!(1_000), json!(-1_000)])
    );
}

#[tokio::test]
async fn cancelling_an_unknown_id_keeps_a_late_order_out() {
    let node = single_node().await;
    shop(&node).await;
    node.act("/v1/users/u/orders/late/confirm").await.is(404);
    node.act("/v1/users/u/orders/late/cancel").await.is(200).has(json!({"status": "cancelled", "coupons": []}));
    node.place("u", "late", order(&["c"])).await.is(409).has(json!({"code": "order_closed"}));
    assert_eq!(node.statuses("u").await, ["active"]);
}

#[tokio::test]
async fn holds_expire_by_themselves_after_a_restart_too() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    shop(&node).await;
    node.place("u", "first", hold(&["c"], 900)).await.is(201);
    node.clock.advance(Duration::from_secs(901));
    eventually("the hold ends", async || node.get("/v1/groups/g").await.body["held"] == 0).await;
    node.act("/v1/users/u/orders/first/confirm").await.is(409).has(json!({"code": "order_closed"}));

    node.place("u", "second", hold(&["c"], 900)).await.is(201);
    node.server.halt().await;
    let node = deployment.alone().await;
    node.get("/v1/users/u/orders/second").await.has(json!({"status": "held"}));
    node.clock.advance(Duration::from_secs(901));
    eventually("the hold ends", async || node.get("/v1/users/u/orders/second").await.body["status"] == "expired").await;
    node.get("/v1/groups/g").await.has(json!({"used": 0, "held": 0, "spent": 0}));
    assert_eq!((node.statuses("u").await, ledger(&node).await), (vec![json!("active")], vec![]));
}

#[tokio::test]
async fn a_confirm_past_the_deadline_is_refused_before_any_sweep() {
    let node = single_node().await;
    shop(&node).await;
    node.place("u", "o", hold(&["c"], 900)).await.is(201);
    node.clock.advance(Duration::from_secs(900));
    node.act("/v1/users/u/orders/o/confirm").await.is(409).says("expired");
    assert_eq!(node.statuses("u").await, ["active"]);
}

#[tokio::test]
async fn refunds_come_back_by_the_unit_and_the_coupon_returns_with_its_last_line() {
    let node = single_node().await;
    shop(&node).await;
    let lines = json!([{"id": "a", "product_id": "p", "total": 5_000, "quantity": 3}, {"id": "post", "kind": "shipping", "total": 300}]);
    node.place("u", "o", json!({"basket": {"currency": "TRY", "lines": lines}, "coupons": ["c"]})).await.is(201);
    let refund = async |id: &str, line: &str, quantity: u32| {
        node.put(&format!("/v1/users/u/orders/o/refunds/{id}"), json!({"lines": [{"id": line, "quantity": quantity}]}))
            .await
    };
    let first = json!({"amount": 1_333, "lines": [{"id": "a", "amount": 1_333}], "coupons": [{"discount": 333, "returned": false}]});
    refund("r1", "a", 1).await.is(201).has(first.clone());
    refund("r1", "a", 2).await.is(409).has(json!({"code": "refund_conflict"}));
    refund("r2", "a", 3).await.is(409).says("2 units left");
    refund("r2", "nope", 1).await.is(422).says("nope");
    node.get("/v1/groups/g").await.has(json!({"used": 1, "spent": 667}));

    refund("r2", "a", 2).await.is(201).has(json!({"amount": 2_667, "coupons": [{"discount": 667, "returned": true}]}));
    node.place("u", "again", order(&["c"])).await.is(201);
    refund("r3", "post", 1).await.is(201).has(json!({"amount": 300, "coupons": []}));
    refund("r1", "a", 1).await.is(200).has(first);
    node.act("/v1/users/u/orders/o/cancel").await.is(200).has(json!({"status": "refunded", "refunded": 4_300}));
    node.get("/v1/groups/g").await.has(json!({"used": 1, "spent": 1_000}));
    assert_eq!(node.statuses("u").await, ["used"]);
    assert_eq!(ledger(&node).await, [1_000, -333, -667, 1_000]);
}

#[tokio::test]
async fn the_largest_order_fits() {
    let node = single_node().await;
    let long = |prefix: &str, number: usize| format!("{prefix}{number:0>127}");
    let coupons: Vec<_> = (0..50).map(|number| long("c", number)).collect();
    for coupon in &coupons {
        node.put(&format!("/v1/groups/{coupon}"), json!({"limit": 1})).await.is(201);
        node.campaign(coupon, json!({"stack": coupon, "group": coupon, "discount": {"percent": 1}}), &["u"]).await;
    }
    let line = |number| json!({"id": long("l", number), "product_id": long("p", number), "unit_price": 500_000, "quantity": 1_000_000});
    let basket = json!({"currency": "TRY", "lines": (0..2_000).map(line).collect::<Vec<_>>()});
    let discount =
        node.price("u", basket.clone()).await.has(json!({"subtotal": 10u64.pow(15)})).body["best"]["discount"].take();
    let placed =
        node.place("u", "o", json!({"basket": basket, "coupons": coupons, "expected_discount": discount})).await;
    assert!(placed.succeeded(), "{}", placed.body["detail"]);
    node.act("/v1/users/u/orders/o/cancel").await.is(200);
    assert_eq!(node.statuses("u").await, ["active"; 50]);
}
