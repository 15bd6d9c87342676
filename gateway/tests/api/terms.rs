//! Writing and listing coupon types and groups, and issuing coupons.

use crate::harness::*;
use futures::future::join_all;
use serde_json::json;

#[tokio::test]
async fn a_type_changes_only_by_patch_or_with_its_version() {
    let (node, path) = (single_node().await, "/v1/coupon-types/c");
    let created = node.put(path, terms(json!({"description": null}))).await.is(201);
    assert_eq!(created.headers["etag"], "\"1\"");
    node.put(path, terms(json!({"per_user": 1, "exclusive": false}))).await.is(200);
    node.put(path, created.body).await.is(200);
    node.put(path, terms(json!({"min_spend": 1}))).await.is(409).says("If-Match");
    node.post("/v1/coupon-types/c/coupons", json!({"user_ids": ["u"]})).await.is(200);
    node.price("u", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));

    let first_version = node.with_header("if-match", "\"1\"");
    for _ in 0..2 {
        assert_eq!(first_version.put(path, terms(json!({"min_spend": 6_000}))).await.is(200).headers["etag"], "\"2\"");
    }
    node.price("u", basket(5_000)).await.has(json!({"inapplicable": [{"reason": "min_spend", "missing": 1_000}]}));
    first_version.patch(path, json!({"paused": true})).await.is(409).has(json!({"code": "version_conflict"}));
    node.patch(path, json!({"min_spend": null, "ends_at": "2099-06-01", "time_zone": "Asia/Seoul"})).await.is(200);
    node.price("u", basket(5_000)).await.has(json!({"applicable": [{"ends_at": "2099-06-01T15:00:00Z"}]}));

    for group in ["g", "h"] {
        node.put(&format!("/v1/groups/{group}"), json!({"limit": 1})).await.is(201);
    }
    node.patch(path, json!({"group": "g"})).await.is(200);
    for (field, value) in [("currency", "USD"), ("seller_id", "s1"), ("group", "h"), ("status", "paused")] {
        node.patch(path, json!({field: value})).await.is(422).says(field);
    }
    node.patch(path, json!({"min_spnd": null})).await.is(422).says("min_spnd");
    node.patch(path, json!({"discount": {"mx": null}})).await.is(422).says("mx");
    node.patch("/v1/groups/g", json!({"budgett": null})).await.is(422).says("budgett");
    let changed = node.patch(path, json!({"discount": {"amount": null, "percent": 5}})).await.is(200);
    assert_eq!(changed.body["discount"].as_object().unwrap().keys().collect::<Vec<_>>(), ["percent"]);
}

#[tokio::test]
async fn parallel_patches_all_take_effect() {
    let node = single_node().await;
    node.put("/v1/coupon-types/c", terms(json!({}))).await.is(201);
    let patches =
        [json!({"min_spend": 5}), json!({"min_quantity": 6}), json!({"paused": true}), json!({"name": "New"})];
    join_all(patches.clone().map(|patch| node.patch("/v1/coupon-types/c", patch))).await;
    patches.into_iter().fold(node.get("/v1/coupon-types/c").await, Reply::has);
}

#[tokio::test]
async fn a_cap_cannot_go_below_use_and_raising_it_reopens_the_group() {
    let node = single_node().await;
    node.put("/v1/groups/g", json!({"limit": 1})).await.is(201);
    node.campaign("c", json!({"group": "g"}), &["first", "second"]).await;
    node.place("first", "o", hold(&["c"], 900)).await.is(201);
    node.price("second", basket(5_000)).await.has(json!({"applicable": []}));
    node.put("/v1/groups/g", json!({"limit": 2})).await.is(409);
    node.patch("/v1/groups/g", json!({"limit": 0})).await.is(409).has(json!({"code": "cap_below_use"}));
    node.patch("/v1/groups/g", json!({"budget": 999, "currency": "TRY"})).await.is(409).says("budget");
    node.patch("/v1/groups/g", json!({"budget": 9_999, "currency": "USD"})).await.is(422).says("TRY");
    node.patch("/v1/groups/g", json!({"limit": 2})).await.is(200).has(json!({"limit": 2, "held": 1, "version": 2}));
    node.price("second", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
}

#[tokio::test]
async fn types_and_groups_are_listed_by_seller_and_status() {
    let node = single_node().await;
    for (id, seller, is_off) in [("a", "s1", false), ("b", "s2", false), ("c", "s1", true), ("d", "s1", false)] {
        node.put(&format!("/v1/coupon-types/{id}"), terms(json!({"seller_id": seller, "paused": is_off})))
            .await
            .is(201);
        node.put(&format!("/v1/groups/{id}"), json!({"seller_id": seller, "limit": u8::from(!is_off)})).await.is(201);
    }
    for list in ["coupon-types", "groups"] {
        assert_eq!(column(&node.all(&format!("/v1/{list}?limit=3")).await, "id"), ["a", "b", "c", "d"]);
        assert_eq!(
            column(&node.all(&format!("/v1/{list}?limit=1&seller_id=s1&status=active")).await, "id"),
            ["a", "d"]
        );
    }
}

#[tokio::test]
async fn a_type_with_200000_long_ids_survives_a_restart() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    let products: Vec<_> = (0..200_000).map(|number| format!("{number:0>56}")).collect();
    node.campaign("wide", json!({"include": {"products": products}}), &["u"]).await;
    node.put("/v1/coupon-types/wider", terms(json!({"include": {"products": products, "tags": ["x"]}})))
        .await
        .is(413)
        .says("200000");
    node.server.stop().await;
    let basket = json!({"currency": "TRY", "lines": [{"id": 1, "product_id": products[199_999], "total": 700}]});
    deployment.alone().await.price("u", basket).await.has(json!({"best": {"discount": 700}}));
}

#[tokio::test]
async fn issuing_stops_at_per_user_and_a_repeat_gives_nothing_twice() {
    let (node, path) = (single_node().await, "/v1/coupon-types/c/coupons");
    node.post(path, json!({"user_ids": ["u"]})).await.is(404);
    node.put("/v1/coupon-types/c", terms(json!({}))).await.is(201);
    assert_eq!(node.post(path, json!({"user_ids": ["u", 7, "7"]})).await.body, json!({"issued": 2, "skipped": 1}));
    node.place("u", "o", order(&["c"])).await.is(201);
    assert_eq!(node.post(path, json!({"user_ids": ["u"]})).await.body, json!({"issued": 0, "skipped": 1}));

    node.patch("/v1/coupon-types/c", json!({"per_user": 3})).await.is(200);
    node.post(path, json!({"user_ids": ["u"]})).await.is(422).says("Idempotency-Key");
    node.faults.set_rate(0.3);
    let keyed = node.with_header("idempotency-key", "k");
    for reply in join_all((0..8).map(|_| keyed.post(path, json!({"user_ids": ["u", "v"]})))).await {
        assert_eq!(reply.body, json!({"issued": 2, "skipped": 0}));
    }
    keyed.post(path, json!({"user_ids": ["w"]})).await.is(409).has(json!({"code": "idempotency_conflict"}));
    assert_eq!((node.statuses("u").await.len(), node.statuses("v").await.len()), (2, 1));
}

#[tokio::test]
async fn a_wallet_takes_10000_live_coupons() {
    let node = single_node().await;
    node.campaign("many", json!({"per_user": 10_000}), &["full"; 10_000]).await;
    node.put("/v1/coupon-types/more", terms(json!({}))).await.is(201);
    let issue = async |users| node.post("/v1/coupon-types/more/coupons", json!({"user_ids": users})).await;
    issue(vec!["full"]).await.is(409).says("10000 live coupons");
    issue(vec!["full", "other"]).await.has(json!({"issued": 1, "skipped": 0, "wallet_full": ["full"]}));
    node.place("full", "o", order(&["many"])).await.is(201);
    issue(vec!["full"]).await.has(json!({"issued": 1}));
}
