//! Each mistake gets a problem that names it, and changes nothing.

use crate::harness::*;
use reqwest::Method;
use serde_json::{Value, json};

#[tokio::test]
async fn a_bad_type_is_refused_by_its_field() {
    let node = single_node().await;
    node.put("/v1/groups/dollars", json!({"budget": 100, "currency": "USD"})).await.is(201);
    let cases = [
        ("min_spnd", json!({"min_spnd": 5})),
        ("include.product", json!({"include": {"product": ["p"]}})),
        ("include.brands", json!({"include": {"brands": []}})),
        ("channels", json!({"channels": []})),
        ("ends_at", json!({"starts_at": "2099-01-01T00:00:00Z"})),
        ("ends_at", json!({"ends_at": "2099-01-01T10:00:00", "time_zone": "UTC"})),
        ("ends_at", json!({"ends_at": "2099-02-30", "time_zone": "UTC"})),
        ("time_zone", json!({"ends_at": "2099-01-01"})),
        ("time_zone", json!({"time_zone": "Mars/Olympus"})),
        ("time_zone", json!({"schedule": {"weekdays": ["fri"]}})),
        ("schedule.from", json!({"time_zone": "UTC", "schedule": {"from": "25:00", "until": "02:00"}})),
        ("currency", json!({"currency": "TL"})),
        ("discount", json!({"discount": {"amount": 5, "percent": 5}})),
        ("discount.amount", json!({"discount": {"amount": 0}})),
        ("discount.amount", json!({"discount": {"amount": 9.99}})),
        ("discount.percent", json!({"discount": {"percent": 12.345}})),
        ("discount.percent", json!({"discount": {"percent": 100.01}})),
        ("discount", json!({"discount": [null, 10, null, null]})),
        ("unit_price", json!({"unit_price": [1, 2]})),
        ("per_user", json!({"per_user": 0})),
        ("image_url", json!({"image_url": "javascript:alert(1)"})),
        ("group", json!({"group": "nowhere"})),
        ("group", json!({"group": "dollars"})),
    ];
    for (field, changes) in cases {
        let refusal =
            node.put("/v1/coupon-types/c", terms(changes)).await.is(422).says(field).has(json!({"field": field}));
        assert_eq!(refusal.headers["content-type"], "application/problem+json");
    }
    node.get("/v1/coupon-types").await.has(json!({"items": []}));
}

#[tokio::test]
async fn a_bad_basket_is_refused_in_pricing_and_at_checkout() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["u"]).await;
    let line = |changes: Value| {
        let mut line = json!({"id": "a", "product_id": "p", "unit_price": 100});
        json_patch::merge(&mut line, &changes);
        line
    };
    let cases = [
        (422, "lines[0]: invalid type: sequence", vec![json!(["a", "goods"])]),
        (422, "lines[0].quantiy", vec![line(json!({"quantiy": 2}))]),
        (422, "lines[0].unit_price", vec![line(json!({"unit_price": u64::MAX}))]),
        (422, "lines[0].unit_price", vec![line(json!({"unit_price": 10u64.pow(15), "quantity": 1_000_000}))]),
        (422, "lines[0].unit_price", vec![line(json!({"unit_price": -1}))]),
        (422, "lines[0].unit_price", vec![line(json!({"unit_price": "1.00"}))]),
        (422, "exactly one of unit_price and total", vec![line(json!({"total": 100}))]),
        (422, "1000000 units", vec![line(json!({"quantity": 1_000_001}))]),
        (422, "lines[0].product_id", vec![line(json!({"product_id": null}))]),
        (422, "control characters", vec![line(json!({"id": "a\nb"}))]),
        (422, "128 bytes", vec![line(json!({"id": "ğ".repeat(65)}))]),
        (422, "lines[1].id", vec![line(json!({"id": 1})), line(json!({"id": "1"}))]),
        (422, "subtotal", vec![line(json!({"unit_price": 10u64.pow(15)})), line(json!({"id": "b"}))]),
        (413, "2000 lines", (0..2_001).map(|id| line(json!({"id": id}))).collect()),
    ];
    for (status, words, lines) in cases {
        let basket = json!({"currency": "TRY", "lines": lines});
        node.price("u", basket.clone()).await.is(status).says(words);
        node.place("u", "o", json!({"basket": basket, "coupons": ["c"]})).await.is(status).says(words);
    }
    node.place("u", "o", order(&["c"; 51])).await.is(413).says("50 coupons");
    node.place("u", "o", hold(&["c"], 604_801)).await.is(422).says("hold_seconds");
    node.get("/v1/users/u/orders/o").await.is(404);
    assert_eq!(node.statuses("u").await, ["active"]);
}

#[tokio::test]
async fn a_bad_request_is_a_problem_whatever_part_is_wrong() {
    let node = single_node().await;
    let path = "/v1/users/u/basket";
    for unreadable in [&b""[..], b"{\"currency\": 5, ", b"{\"currency\": \"\xFF\"}"] {
        node.send(Method::POST, path, unreadable.into()).await.is(400).has(json!({"code": "unreadable"}));
    }
    node.send(Method::POST, path, vec![b' '; 5 << 20]).await.is(413).says("4 MiB");
    node.send(Method::POST, path, format!("\u{FEFF}{}", basket(1)).into()).await.is(200);
    node.post(&format!("{path}?at=tomorrow"), basket(1)).await.is(422).says("at");
    node.post(&format!("{path}?explian=true"), basket(1)).await.is(422).says("explian");
    node.post("/v1/coupon-types/c/revoke?dry_run=true", json!({"all": true})).await.is(422).says("dry_run");
    node.post("/v1/users/u/orders/o/cancel", json!({"lines": []})).await.is(422).says("lines");
    node.post("/v1/coupon-types/c/coupons", json!({"user_ids": users(100_001)})).await.is(413).says("100000");
    node.price("a%0Ab", basket(1)).await.is(422).says("user");
    node.get("/v1/groups?limit=1001").await.is(422).says("limit");
    node.get("/v1/groups?cursor=***").await.is(422).says("cursor");
    node.put("/v1/groups/g", json!({"budget": 5})).await.is(422).says("currency");
    node.get(path).await.is(405).has(json!({"code": "method_not_allowed"}));
    node.get("/v1/nothing").await.is(404).has(json!({"code": "not_found"}));
}

#[tokio::test]
async fn ids_are_text_whatever_they_hold() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["Ayşe/İ 1%", "007"]).await;
    for (user, coupons) in [("Ay%C5%9Fe%2F%C4%B0%201%25", 1), ("007", 1), ("7", 0)] {
        assert_eq!(node.statuses(user).await.len(), coupons, "{user}");
    }
}

#[tokio::test]
async fn a_full_disk_refuses_writes_and_still_prices_baskets() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["u"]).await;
    node.faults.set_disk_full(true);
    let refusal = node.once().place("u", "o", order(&["c"])).await.is(503).has(json!({"code": "disk_full"}));
    assert!(refusal.headers.contains_key("retry-after"));
    node.once()
        .send(Method::POST, "/v1/imports/coupons", "user_id,type\nv,c".into())
        .await
        .is(503)
        .says("disk is full");
    node.price("u", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
    node.get("/v1/users/u/orders/o").await.is(404);
    node.faults.set_disk_full(false);
    node.place("u", "o", order(&["c"])).await.is(201);
}
