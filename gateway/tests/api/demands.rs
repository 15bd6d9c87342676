//! Demands from the seller's request to the statistics of their coupons.

use crate::harness::*;
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use std::time::Duration;

fn demand(budget: u64, mut changes: Value) -> Value {
    changes["name"] = Value::Null;
    json!({"seller_id": "s1", "budget": budget, "terms": terms(changes)})
}

/// Returns the id of the type.
async fn issued(node: &Api, id: &str, count: usize) -> String {
    let path = format!("/v1/demands/{id}");
    node.shows(&path, json!({"status": "issued"})).await;
    node.get(&path).await.has(json!({"issued": count})).body["type"].as_str().unwrap().into()
}

async fn holders(node: &Api, type_id: &str, among: &[&str]) -> Vec<String> {
    let mut holders = Vec::new();
    for user in among {
        let types = column(&node.all(&format!("/v1/users/{user}/coupons?")).await, "type");
        holders.extend(types.iter().filter(|held| *held == type_id).map(|_| user.to_string()));
    }
    holders
}

#[tokio::test]
async fn crm_approves_the_version_that_it_read_and_the_seller_pays_no_more_than_the_budget() {
    let node = single_node().await;
    let (seller, crm) =
        (node.as_role(json!({"role": "seller", "seller_id": "s1"})).await, node.as_role(json!({"role": "crm"})).await);
    let (path, approve) = ("/v1/demands/d", "/v1/demands/d/approve");
    seller.put(path, demand(9_000, json!({}))).await.is(201).has(json!({"status": "requested", "type": null}));
    seller.put(path, demand(9_000, json!({"seller_id": "s1", "exclusive": false}))).await.is(200);
    seller.put(path, demand(1, json!({}))).await.is(409).has(json!({"code": "version_conflict"}));
    crm.get("/v1/demands?status=requested").await.has(json!({"items": [{"id": "d", "version": 1}]}));
    crm.post("/v1/demands/d/reject", json!({"reason": "Too much"})).await.is(200);
    crm.post(approve, json!({"name": "Ten"})).await.is(409).has(json!({"code": "demand_closed"}));
    seller.get(path).await.has(json!({"status": "rejected", "reason": "Too much"}));
    seller
        .patch(path, json!({"budget": 3_500, "terms": {"min_spend": 2_000}}))
        .await
        .has(json!({"status": "requested", "version": 2}));

    let approval =
        json!({"name": "Ten", "image_url": "https://example.com/a.png", "user_ids": ([users(10), users(2)].concat())});
    for stale in [&crm, &crm.with_header("if-match", "\"1\"")] {
        stale.act("/v1/demands/d/reject").await.is(409);
        stale.post(approve, approval.clone()).await.is(409).has(json!({"code": "version_conflict"}));
    }
    let crm = crm.with_header("if-match", "\"2\"");
    crm.act(approve).await.is(422).says("name");
    assert!(join_all([(); 4].map(|()| crm.post(approve, approval.clone()))).await.iter().all(Reply::succeeded));
    let id = issued(&seller, "d", 10).await;
    crm.post(approve, json!({"name": "Other"})).await.is(409);
    crm.act("/v1/demands/d/reject").await.is(409);
    seller.patch(path, json!({"budget": 1})).await.is(409).has(json!({"code": "demand_closed"}));
    node.get("/v1/coupon-types")
        .await
        .has(json!({"items": [{"id": id, "name": "Ten", "seller_id": "s1", "group": id}]}));

    seller.patch(&format!("/v1/coupon-types/{id}"), json!({"min_spend": null})).await.is(403);
    seller.patch(&format!("/v1/groups/{id}"), json!({"budget": 99_000})).await.is(403);
    seller.put("/v1/coupon-types/beside", terms(json!({"seller_id": "s1", "group": id}))).await.is(403);
    let orders = join_all(users(10).iter().map(|user| node.place(user, "o", order(&[&id])))).await;
    assert_eq!(orders.iter().filter(|order| order.succeeded()).count(), 3);
    seller.get(&format!("/v1/groups/{id}")).await.has(json!({"budget": 3_500, "spent": 3_000}));
    seller.patch(&format!("/v1/coupon-types/{id}"), json!({"paused": true})).await.is(200);
    let figures =
        json!({"demands": 1, "issued": 10, "used": 3, "usage_ratio": 0.3, "spend": 3_000, "basket_value": 15_000});
    seller.shows("/v1/statistics?by=seller", json!({"items": [figures]})).await;
}

#[tokio::test]
async fn a_demand_that_is_wrong_or_anothers_is_refused() {
    let node = single_node().await;
    let [mine, theirs] = ["s1", "s2"].map(|id| node.as_role(json!({"role": "seller", "seller_id": id})));
    let (mine, theirs) = (mine.await, theirs.await);
    let refused = [
        (json!({"min_spnd": 1}), 422, "terms.min_spnd"),
        (json!({"group": "g"}), 422, "terms.group"),
        (json!({"seller_id": "s2"}), 422, "terms.seller_id"),
        (json!({"stack": "x"}), 403, "stack"),
        (json!({"collect": {"featured": true}}), 403, "featured"),
    ];
    for (changes, status, words) in refused {
        mine.put("/v1/demands/d", demand(5_000, changes)).await.is(status).says(words);
    }
    theirs.put("/v1/demands/d", demand(5_000, json!({}))).await.is(403);
    let long = json!({"discount": {"percent": 5}, "include": {"products": users(30_000)}});
    mine.put("/v1/demands/d", demand(5_000, long)).await.is(201);
    theirs
        .with_header("if-match", "*")
        .put("/v1/demands/d", json!({"budget": 1, "terms": terms(json!({}))}))
        .await
        .is(403);
    theirs.get("/v1/demands/d").await.is(403);
    theirs.get("/v1/demands").await.has(json!({"items": []}));
    mine.get("/v1/demands").await.has(json!({"items": [{"terms": {"include": ABSENT, "currency": "TRY"}}]}));
    node.post("/v1/demands/d/approve", json!({"name": "N"})).await.is(422).says("audience_size");
    node.post("/v1/demands/d/approve", json!({"name": "N", "audience_size": 5})).await.is(200);
    issued(&node, "d", 0).await;
    assert!(mine.get("/v1/demands/d").await.body["reason"].as_str().unwrap().contains("no user"));
    mine.put("/v1/demands/small", demand(999, json!({}))).await.is(201);
    node.post("/v1/demands/small/approve", json!({"name": "N"})).await.is(422).says("budget");
    node.send(Method::POST, "/v1/imports/demand", "{}".into()).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_demand_is_issued_once_through_faults_and_a_crash() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    let file: String = users(3_000).iter().map(|user| format!("{user},follow,s1\n")).collect();
    node.import("relations", format!("user_id,kind,target\n{file}")).await;
    node.put("/v1/demands/d", demand(3_000_000, json!({"per_user": 5}))).await.is(201);
    node.faults.set_rate(0.2);
    let id = node.post("/v1/demands/d/approve", json!({"name": "N"})).await.is(200).body["type"].take();
    node.shows(&format!("/v1/coupon-types/{}", id.as_str().unwrap()), json!({"name": "N"})).await;
    node.server.halt().await;
    let node = deployment.alone().await;
    issued(&node, "d", 3_000).await;
    assert_one_each(&node, 3_000).await;
    node.shows("/v1/statistics?by=type", json!({"items": [{"type": id, "issued": 3_000}]})).await;
}

#[tokio::test]
async fn the_targeting_picks_the_keenest_as_far_as_the_budget_goes() {
    let [a, b] = Deployment::new().cluster(["a", "b"]).await;
    a.put("/v1/products/p", product(json!({"seller_id": "s1", "categories": ["shoes"]}))).await.is(201);
    a.put("/v1/products/q", product(json!({"seller_id": "new", "categories": ["hats"]}))).await.is(201);
    let bought = |id: u32, user: &str, seller: Option<&str>, category: &str, days: u32| {
        let at = a.clock.now().minus(DAY * days);
        json!({"id": id, "product_id": "p", "user_id": user, "seller_id": seller, "categories": [category], "at": at})
    };
    let mut purchases = vec![
        bought(1, "lapsed", Some("s1"), "shoes", 900),
        bought(2, "recent", None, "shoes", 30),
        bought(3, "elsewhere", Some("s2"), "shoes", 1),
        bought(4, "stranger", Some("s2"), "hats", 1),
    ];
    // One visit, however many lines it has.
    let visit = bought(5, "bulk", Some("s1"), "shoes", 300);
    purchases.extend((5..25).map(|id| json!({"id": id, "product_id": "p", "user_id": "bulk", "at": visit["at"]})));
    a.post("/v1/purchases", json!({"purchases": purchases})).await.is(200);
    for (user, relation) in
        [("follower", "follow/s1"), ("fan", "favorite/p"), ("gone", "follow/s1"), ("viewer", "view/p")]
    {
        a.put(&format!("/v1/users/{user}/relations/{relation}"), json!({})).await.is(201);
    }
    a.send(Method::DELETE, "/v1/users/gone/relations/follow/s1", Vec::new()).await.is(204);
    b.place("orderer", "o", order(&[])).await.is(201);

    let keenest = ["follower", "recent", "orderer", "fan", "elsewhere", "bulk", "lapsed"];
    let everyone = [&keenest[..], &["gone", "viewer", "stranger"]].concat();
    for (budget, size) in [(1_999, 1), (3_000, 3), (4_000, 4), (6_000, 6), (1_000_000, 7)] {
        a.put(&format!("/v1/demands/{size}"), demand(budget, json!({}))).await.is(201);
        b.post(&format!("/v1/demands/{size}/approve"), json!({"name": "N"})).await.is(200);
        assert_eq!(holders(&a, &issued(&a, &size.to_string(), size).await, &everyone).await, keenest[..size]);
    }
    a.put("/v1/demands/new", json!({"seller_id": "new", "budget": 9_000, "terms": terms(json!({}))})).await.is(201);
    a.act("/v1/demands/new/approve").await.is(200);
    assert_eq!(holders(&a, &issued(&a, "new", 1).await, &everyone).await, ["stranger"]);
}

#[tokio::test]
async fn statistics_are_net_of_cancels_and_refunds_and_feed_the_recommendation() {
    let node = single_node().await;
    let hour = node.clock.now().millis() / 3_600_000 % 24;
    node.clock.advance(Duration::from_secs((25 - hour as u64) * 3_600));
    let today = node.clock.now().to_string()[..10].to_owned();
    node.campaign("own", json!({"seller_id": "s1"}), &users(4)).await;
    node.campaign("site", json!({"discount": {"amount": 100}}), &users(2)).await;
    node.get("/v1/sellers/s1/recommendation?budget=50000").await.is(422).says("average_basket");
    node.faults.set_rate(0.2);
    let lines = json!([
        {"id": "a", "product_id": "p", "seller_id": "s1", "unit_price": 10_000, "quantity": 2},
        {"id": "b", "product_id": "q", "seller_id": "s2", "unit_price": 7_000},
        {"id": "post", "kind": "shipping", "seller_id": "s1", "total": 900},
    ]);
    let orders: [(_, &[&str], _); _] = [
        ("u0", &["own", "site"], None),
        ("u1", &["own"], None),
        ("u2", &["own"], None),
        ("u3", &["own"], Some(200_000)),
    ];
    for (user, coupons, hold) in orders {
        let order = json!({"basket": {"currency": "TRY", "lines": lines}, "coupons": coupons, "hold_seconds": hold});
        // A commit that was in doubt answers 200.
        assert!(node.place(user, "o", order).await.succeeded());
    }
    node.clock.advance(DAY);
    node.act("/v1/users/u1/orders/o/cancel").await.is(200);
    assert!(
        node.put("/v1/users/u2/orders/o/refunds/r", json!({"lines": [{"id": "a", "quantity": 1}]})).await.succeeded()
    );
    node.faults.set_rate(0.0);

    let all = json!({"day": today, "issued": 6, "used": 3, "spend": 1_600, "basket_value": 44_000, "orders": 2});
    node.shows("/v1/statistics", json!({"items": [all], "complete_from": ABSENT})).await;
    let own =
        json!({"currency": "TRY", "issued": 4, "used": 2, "usage_ratio": 0.5, "spend": 1_500, "basket_value": 30_000});
    let by_type = node.all("/v1/statistics?by=type&limit=1").await;
    assert!(contains(&by_type, &json!([own, {"type": "site", "spend": 100, "basket_value": 27_000}])), "{by_type}");
    let by_seller = node.all("/v1/statistics?by=seller&limit=1").await;
    assert!(contains(
        &by_seller,
        &json!([{"funded_by": "platform", "used": 1}, own, {"seller_id": "s2", "order_value": 14_000}])
    ));
    node.get(&format!("/v1/statistics?type=own&from={today}")).await.has(json!({"items": [own]}));
    node.get(&format!("/v1/statistics?by=type&to={today}")).await.has(json!({"items": []}));
    node.get("/v1/statistics?from=2027-01-01T05:00:00Z").await.is(422).says("whole days");

    let seller = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    seller.get("/v1/statistics?by=type").await.has(json!({"items": [{"type": "own"}]}));
    for path in ["statistics?type=site", "statistics?seller_id=s2", "sellers/s2/recommendation?budget=1"] {
        seller.get(&format!("/v1/{path}")).await.is(403);
    }
    let choice = json!({"min_spend": 19_000, "discount": 1_900, "coupons": 26});
    let advice = seller.get("/v1/sellers/s1/recommendation?budget=50000").await;
    assert_eq!(
        advice.has(json!({"average_basket": 15_000, "orders": 2, "recommended": choice})).body["matrix"][2][1],
        choice
    );
}
