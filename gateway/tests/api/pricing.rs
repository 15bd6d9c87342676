//! Baskets: the worked cases, and each condition with its reason.

use crate::harness::*;
use serde_json::{Map, Value, json};
use std::time::Duration;

fn by_type(items: &Value, value: impl Fn(&Value) -> Value) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| (item["type"].as_str().unwrap().into(), value(item)))
        .collect::<Map<_, _>>()
        .into()
}

#[tokio::test]
async fn every_worked_case() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("pricing-cases.json")).unwrap();
    for case in cases {
        let (node, expect, name) = (single_node().await, &case["expect"], &case["name"]);
        for (id, terms) in case["types"].as_object().unwrap() {
            node.campaign(id, terms.clone(), &["u"]).await;
        }
        let path = format!("/v1/users/u/basket?explain=true&at={}", case["at"].as_str().unwrap());
        let priced = node.post(&path, case["basket"].clone()).await.is(200).body;
        let reason = |item: &Value| match item.get("missing") {
            Some(missing) => json!({"reason": item["reason"], "missing": missing}),
            None => json!({"reason": item["reason"]}),
        };
        assert_eq!(priced["subtotal"], expect["subtotal"], "{name}");
        assert_eq!(by_type(&priced["applicable"], |item| item["discount"].clone()), expect["applicable"], "{name}");
        assert_eq!(by_type(&priced["inapplicable"], reason), expect["inapplicable"], "{name}");
        assert_eq!((&priced["best"]["coupons"], &priced["best"]["optimal"]), (&expect["best"], &json!(true)), "{name}");
        node.server.stop().await;
    }
}

#[tokio::test]
async fn each_condition_has_its_reason_in_the_basket_and_at_checkout() {
    let node = single_node().await;
    node.put("/v1/groups/empty", json!({"limit": 0})).await.is(201);
    node.put("/v1/groups/poor", json!({"budget": 999, "currency": "TRY"})).await.is(201);
    let cases = [
        ("not_started", json!({"starts_at": "2098-01-01T00:00:00Z", "paused": true})),
        ("expired", json!({"ends_at": "2020-01-01T00:00:00Z", "paused": true})),
        ("paused", json!({"paused": true, "currency": "USD"})),
        ("currency", json!({"currency": "USD", "channels": ["web"]})),
        ("channel", json!({"channels": ["web"], "payment_methods": ["cash"]})),
        ("payment_method", json!({"channels": ["web", "app"], "payment_methods": ["cash"]})),
        ("region", json!({"regions": ["TR-34"]})),
        ("segment", json!({"segments": ["elite"]})),
        ("first_order", json!({"segments": ["new"], "first_order": true})),
        ("no_eligible_items", json!({"include": {"categories": ["shoes"], "brands": ["other"]}})),
        ("no_eligible_items", json!({"exclude": {"tags": ["winter"]}})),
        ("no_eligible_items", json!({"exclude_on_sale": true})),
        ("no_eligible_items", json!({"unit_price": {"min": 2_501}})),
        ("no_eligible_items", json!({"unit_price": {"max": 2_499}})),
        ("no_eligible_items", json!({"include": {"products": ["barred"]}, "group": "empty"})),
        ("sold_out", json!({"group": "empty", "min_quantity": 9})),
        ("min_quantity", json!({"min_quantity": 3, "min_spend": 9_000, "unit_price": {"min": 2_500, "max": 2_500}})),
        ("min_spend", json!({"min_spend": 5_001, "group": "poor"})),
        ("nothing_to_discount", json!({"discount": {"amount": 5, "on": "shipping"}})),
        ("budget", json!({"group": "poor"})),
    ];
    let basket = json!({"currency": "TRY", "channel": "app", "payment_method": "card", "segments": ["old", "new"], "lines": [
        {"id": "a", "product_id": "p", "brand_id": "acme", "categories": ["shoes"], "tags": ["winter"],
         "unit_price": 2_500, "quantity": 2, "on_sale": true},
        {"id": "b", "product_id": "barred", "total": 7_000, "coupons_allowed": false}]});
    for (number, (reason, changes)) in cases.into_iter().enumerate() {
        let id = &format!("t{number}");
        node.campaign(id, changes, &[id]).await;
        let explained = node.post(&format!("/v1/users/{id}/basket?explain=true"), basket.clone()).await;
        explained.has(json!({"applicable": [], "inapplicable": [{"type": id, "reason": reason}]}));
        let near_misses = node.price(id, basket.clone()).await.body["inapplicable"].as_array().unwrap().len();
        assert_eq!(near_misses, usize::from(reason.starts_with("min_")), "{reason}");
        node.place(id, "o", json!({"basket": basket, "coupons": [id]}))
            .await
            .refuses(reason)
            .has(json!({"coupon": id}));
    }
    node.place("t0", "o", order(&["t1"])).await.refuses("not_owned");
    node.place("t0", "o", order(&["no-such-type"])).await.refuses("not_owned");
}

#[tokio::test]
async fn a_schedule_follows_local_time_across_a_clock_change() {
    let node = single_node().await;
    let schedule = json!({"weekdays": ["sat"], "from": "20:00", "until": "04:00"});
    node.campaign("night", json!({"time_zone": "Europe/Berlin", "schedule": schedule}), &["u"]).await;
    // Clocks go forward on Sunday 26 March 2045.
    let instants = [
        ("25T02:00:00Z", 0),
        ("25T19:59:59+01:00", 0),
        ("25T19:00:00Z", 1_000),
        ("26T01:59:59Z", 1_000),
        ("26T02:00:00Z", 0),
    ];
    for (at, discount) in instants {
        node.post(&format!("/v1/users/u/basket?at=2045-03-{at}"), basket(5_000))
            .await
            .has(json!({"best": {"discount": discount}}));
    }
}

#[tokio::test]
async fn of_several_coupons_the_usable_one_that_ends_first_is_used() {
    let node = single_node().await;
    node.put("/v1/coupon-types/day", terms(json!({"per_user": 3, "valid_for_hours": 24}))).await.is(201);
    for key in ["first", "second", "third"] {
        node.with_header("idempotency-key", key)
            .post("/v1/coupon-types/day/coupons", json!({"user_ids": ["u"]}))
            .await
            .is(200);
        node.clock.advance(Duration::from_secs(10 * 3_600));
    }
    let ends = column(&node.get("/v1/users/u/coupons").await.body["items"], "ends_at");
    node.price("u", basket(5_000)).await.has(json!({"applicable": [{"type": "day", "ends_at": ends[1]}]}));
    node.place("u", "o", order(&["day"])).await.is(201);
    assert_eq!(node.statuses("u").await, ["expired", "used", "active"]);
    assert_eq!(column(&node.all("/v1/users/u/coupons?limit=1").await, "ends_at"), ends);
    node.get("/v1/users/u/coupons?status=used").await.has(json!({"items": [{"ends_at": ends[1]}], "next": null}));
}

#[tokio::test]
async fn coupons_of_one_stack_or_group_or_an_exclusive_one_do_not_combine() {
    let node = single_node().await;
    node.put("/v1/groups/g", json!({"limit": 9})).await.is(201);
    let types = [
        ("site", json!({"group": "g"})),
        ("site-too", json!({})),
        ("same-group", json!({"group": "g", "seller_id": "s1"})),
        ("alone", json!({"exclusive": true, "stack": "x"})),
        ("free", json!({"discount": {"percent": 100}, "stack": "y"})),
    ];
    for (id, changes) in types {
        node.campaign(id, changes, &["u"]).await;
    }
    for other in ["site", "site-too", "same-group", "alone"] {
        node.place("u", "o", order(&["site", other])).await.refuses("not_combinable");
    }
    node.place("u", "o", order(&["site", "free"])).await.refuses("nothing_to_discount").has(json!({"coupon": "site"}));
    node.place("u", "o", order(&["site-too", "same-group"])).await.is(201).has(json!({"discount": 2_000}));
}
