//! Erasing a user.

use crate::harness::*;
use serde_json::json;

async fn erase(api: &Api, user: &str) {
    let job = api.delete(&format!("/v1/users/{user}")).await.has(json!({"kind": "erasure"})).body;
    api.finished(&format!("/v1/jobs/{}", job["id"].as_str().unwrap())).await.has(json!({"status": "done"}));
}

/// The keys of all records, in both stores, that have `text` in them.
async fn traces(deployment: &Deployment, text: &str) -> Vec<String> {
    let pairs = [all_pairs(&deployment.store).await, all_pairs(&deployment.archive).await].concat();
    let has = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    pairs.iter().filter(|(key, value)| has(key) || has(value)).map(|(key, _)| key.escape_ascii().to_string()).collect()
}

async fn nothing_stored_names_an_erased_user(mut deployment: Deployment, is_faulty: bool) {
    deployment.settings.triggers.webhook_networks = vec!["127.0.0.0/8".parse().unwrap()];
    let nodes = deployment.cluster(["a", "b"]).await;
    let (node, receiver) = (&nodes[0], Receiver::start().await);
    receiver.answer(500);
    let events = ["kupon.push.sent", "kupon.coupon.used", "kupon.delivery.updated"];
    for (id, waits) in [("queued", 3_600), ("dead", 1)] {
        let webhook = json!({"url": receiver.url, "events": events, "retry_seconds": [waits]});
        node.put(&format!("/v1/webhooks/{id}"), webhook).await.is(201);
    }
    open_shop(node).await;
    visit_shop(node, "ayse-1", "A").await;
    visit_shop(node, "mert-2", "B").await;
    node.import("relations", "user_id,kind,target,at\nmert-2,view,p,\"ayse-1\"").await.has(json!({"rejected": 1}));
    node.import("coupons", "ayse-1,used").await.has(json!({"status": "failed"}));
    let letters = async || node.all("/v1/webhooks/dead/dead-letters?limit=99").await.as_array().unwrap().len();
    eventually("messages die", async || letters().await == 10).await;
    let (before, statement) = (node.all("/v1/ledger?limit=9").await, node.get("/v1/sellers/s1/statement").await.body);

    nodes.iter().filter(|_| is_faulty).for_each(|node| node.faults.set_rate(0.15));
    erase(&nodes[1], "ayse-1").await;
    nodes.iter().for_each(|node| node.faults.set_rate(0.0));
    node.shows("/v1/jobs?status=running", json!({"items": []})).await;
    eventually("the imports' files go", async || deployment.count(&("blob",)).await == 0).await;
    for text in ["ayse-1", "RecipientA"] {
        assert_eq!(traces(&deployment, text).await, [""; 0], "{text}");
    }
    node.get("/v1/users/ayse-1/orders/boughtA").await.is(404);
    assert!(node.statuses("ayse-1").await.is_empty());
    node.shows("/v1/deliveries?q=RecipientA", json!({"total": 0})).await;
    let late =
        json!({"delivery_no": "parcelA", "state": "delivered", "at": "2045-01-02T00:00:00Z", "user_id": "ayse-1"});
    node.post_lines("/v1/delivery-sources/native/events", late.to_string()).await.has(json!({"accepted": 1}));
    node.get("/v1/deliveries/parcelA").await.has(json!({"state": "delivered", "seller_id": "s1", "user_id": null}));

    let mut expected = before;
    for entry in expected.as_array_mut().unwrap().iter_mut().filter(|entry| entry["user_id"] == "ayse-1") {
        entry.as_object_mut().unwrap().remove("user_id");
    }
    assert_eq!(node.all("/v1/ledger?limit=9").await, expected);
    assert_eq!(node.get("/v1/sellers/s1/statement").await.body, statement);
    node.get("/v1/groups/g").await.has(json!({"used": 2, "held": 1, "spent": 2_000}));
    node.verifies().await.has(json!({"orders": 2, "unchecked": 0}));

    assert_eq!((node.statuses("mert-2").await.len(), letters().await), (4, 5));
    node.get("/v1/users/mert-2/coupons?status=archived").await.has(json!({"items": [{"type": "ended"}]}));
    node.get("/v1/users/mert-2/messages").await.has(json!({"items": [{}, {}]}));
    node.get("/v1/events/eB").await.has(json!({"data": {"to": "mert-2"}}));
    node.get("/v1/relations/follow/s1").await.has(json!({"items": [{"user_id": "mert-2"}]}));
    node.get("/v1/delivery-sources/native/dead-letters").await.has(json!({"items": [{}]}));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_stored_names_an_erased_user_and_the_sums_stay() {
    nothing_stored_names_an_erased_user(Deployment::new(), false).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_holds_on_a_faulty_store() {
    nothing_stored_names_an_erased_user(Deployment::new(), true).await;
}

#[tokio::test]
async fn a_user_who_comes_back_during_the_sweep_keeps_what_is_new() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    open_shop(&node).await;
    visit_shop(&node, "u", "old").await;
    deployment.archive_faults.set_cut(true);
    node.delete("/v1/users/u").await.is(202);
    node.campaign("new", json!({}), &["u"]).await;
    node.place("u", "new", order(&["new"])).await.is(201);
    node.shows("/v1/users/u/messages", json!({"items": [{}]})).await;
    // The next start goes through every list again.
    node.server.halt().await;
    deployment.archive_faults.set_cut(false);
    let node = deployment.alone().await;
    node.shows("/v1/jobs?status=running", json!({"items": []})).await;
    node.get("/v1/ledger").await.has(json!({"items": [{"user_id": ABSENT}, {"user_id": ABSENT}, {"user_id": "u"}]}));
    node.get("/v1/users/u/messages").await.has(json!({"items": [{}]}));
    assert_eq!(
        (node.statuses("u").await, keys_under(&deployment.archive, &("parcel",)).await),
        (vec![json!("used")], 0)
    );
    node.verifies().await;
}

#[tokio::test]
async fn an_event_loses_its_data_only_where_the_user_is_meant() {
    let node = single_node().await;
    for (id, audience) in
        [("a", json!({"user": "winner.id"})), ("b", json!({"user": "seller_id", "prefix": "seller:"}))]
    {
        let mut recipe = recipe(json!([push("Hi")]), json!({"on": "k"}));
        recipe["audience"] = audience;
        node.put(&format!("/v1/recipes/{id}"), recipe).await.is(201);
    }
    let kept = [json!({"price": 42, "product": {"id": 42}, "seller_id": 42}), json!({"url": "/p/42"})];
    let lost = [
        json!({"buyer": {"id": 42}}),
        json!({"scores": {"app:ayşe": 1}}),
        json!({"winner": {"id": "42"}}),
        json!({"url": "/api/users/42#cart"}),
        json!({"url": "https://shop.example/?u=app%3Aay%C5%9Fe"}),
        json!({"url": "/app:ayşe/cart"}),
    ];
    for (nth, data) in kept.iter().chain(&lost).enumerate() {
        node.put(&format!("/v1/events/{nth}"), json!({"kind": "k", "target": "42", "data": data})).await.is(202);
    }
    tokio::join!(erase(&node, "42"), erase(&node, "app:ayşe"), erase(&node, "never-seen"));
    for (nth, data) in kept.into_iter().chain(lost.map(|_| json!({}))).enumerate() {
        assert_eq!(node.get(&format!("/v1/events/{nth}")).await.body["data"], data, "{nth}");
    }
}

#[tokio::test]
async fn neither_a_waiting_event_nor_a_demand_brings_an_erased_user_back() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    open_shop(&node).await;
    visit_shop(&node, "ayse-1", "A").await;
    node.put("/v1/users/mert/relations/follow/s1", json!({})).await.is(201);
    let gift = json!({"on": "gift", "audience": {"relation": null, "user": "to"}});
    node.put("/v1/recipes/gift", recipe(json!([{"grant": {"type": "used"}}, push("Hi")]), gift)).await.is(201);
    // A grant of this type has to read the archive, so the event waits; and so does the sweep.
    node.patch("/v1/coupon-types/used", json!({"name": "Changed"})).await.is(200);
    deployment.archive_faults.set_cut(true);
    node.put("/v1/events/gift", json!({"kind": "gift", "target": "t", "data": {"to": "ayse-1"}})).await.is(202);
    node.delete("/v1/users/ayse-1").await.is(202);
    node.put("/v1/demands/d", json!({"seller_id": "s1", "budget": 9_000, "terms": terms(json!({}))})).await.is(201);
    node.act("/v1/demands/d/approve").await.is(200);
    node.shows("/v1/demands/d", json!({"status": "issued", "issued": 1})).await;
    deployment.archive_faults.set_cut(false);
    eventually("no trace is left", async || traces(&deployment, "ayse-1").await.is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_with_more_than_one_step_takes_is_erased_whole() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.put("/v1/groups/g", json!({"limit": 500})).await.is(201);
    node.campaign("t", json!({"per_user": 200, "group": "g"}), &["heavy"; 200]).await;
    for nth in 0..150 {
        node.place("heavy", &nth.to_string(), if nth % 10 == 0 { hold(&["t"], 900) } else { order(&["t"]) })
            .await
            .is(201);
    }
    let lines =
        Vec::from_iter((0..2_000).map(|nth| json!({"id": format!("{nth:0>100}"), "product_id": "p", "total": 9})));
    node.place("heavy", "huge", json!({"basket": {"currency": "TRY", "lines": lines}, "coupons": ["t"]})).await.is(201);
    erase(&node, "heavy").await;
    assert_eq!(traces(&deployment, "heavy").await, [""; 0]);
    node.get("/v1/groups/g").await.has(json!({"used": 136, "held": 0}));
    node.verifies().await.has(json!({"orders": 0, "ledger_entries": 136}));
}
