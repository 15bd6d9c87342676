//! The audit trail.

use crate::harness::*;
use serde_json::json;

#[tokio::test]
async fn each_change_is_there_once_with_its_key_and_what_it_replaced() {
    let node = single_node().await;
    let key = node.post("/v1/keys", json!({"role": "crm", "name": "Deniz"})).await.is(201).body;
    let (crm, id) = (node.with_key(key["key"].as_str()), key["id"].as_str().unwrap());
    node.faults.set_rate(0.2);
    let demand = json!({"seller_id": "s1", "budget": 9_000, "terms": terms(json!({}))});
    for _ in 0..2 {
        crm.put("/v1/groups/g", json!({"limit": 5})).await;
        crm.import("coupon-types", terms(json!({"id": "t"})).to_string()).await;
        crm.put("/v1/demands/d", demand.clone()).await;
        crm.put("/v1/recipes/r", recipe(json!([push("Hi")]), json!({}))).await;
    }
    for _ in 0..2 {
        crm.patch("/v1/groups/g", json!({"limit": 7})).await.is(200);
        crm.patch("/v1/coupon-types/t", json!({"paused": true})).await.is(200);
        crm.post("/v1/demands/d/reject", json!({"reason": "No"})).await.is(200);
        crm.delete("/v1/recipes/r").await.is(204);
    }
    crm.patch("/v1/groups/g", json!({"limit": null})).await.is(422);
    let changes = [
        ("group", "changed", json!({"limit": 5}), json!({"limit": 7})),
        ("coupon_type", "changed", json!({"paused": false}), json!({"paused": true})),
        ("demand", "changed", json!({"status": "requested"}), json!({"status": "rejected", "reason": "No"})),
    ];
    for (kind, action, before, after) in changes {
        let items = crm.all(&format!("/v1/audit?kind={kind}&key={id}")).await;
        assert!(
            contains(
                &items,
                &json!([{"action": action, "key_name": "Deniz", "role": "crm"}, {"action": "created", "key": id}])
            ),
            "{items}"
        );
        assert_eq!([&items[0]["before"], &items[0]["after"]], [&before, &after]);
    }
    crm.get("/v1/audit?id=r")
        .await
        .has(json!({"items": [{"action": "deleted", "before": {"on": "news"}}, {"action": "created"}]}));
    crm.get("/v1/audit?kind=key").await.is(403);
    crm.get(&format!("/v1/audit?id={id}")).await.has(json!({"items": []}));
    node.delete(&format!("/v1/keys/{id}")).await.is(204);
    let of_key = json!([{"action": "deleted", "role": "admin", "before": {"role": "crm"}}, {"action": "created"}]);
    node.get("/v1/audit?kind=key").await.has(json!({"items": of_key}));
}

#[tokio::test]
async fn it_holds_no_secret_and_takes_the_longest_type() {
    let mut deployment = Deployment::new();
    deployment.settings.triggers.webhook_networks = vec!["127.0.0.0/8".parse().unwrap()];
    let node = deployment.alone().await;
    let key = node.post("/v1/keys", json!({"role": "crm"})).await.is(201).body["key"].take();
    Receiver::subscribed(&node, "w", &["kupon.push.sent"]).await;
    node.put("/v1/coupon-types/t", terms(json!({"include": {"products": users(150_000)}}))).await.is(201);
    let trail = node
        .get("/v1/audit")
        .await
        .has(json!({"items": [{"after": {"name": "Coupon"}}, {"kind": "webhook"}, {}]}))
        .body;
    assert!(trail["items"][0]["after"]["include"].as_str().unwrap().contains("SHA-256"));
    assert!(![SECRET, key.as_str().unwrap(), ADMIN_KEY].iter().any(|secret| trail.to_string().contains(secret)));
}
