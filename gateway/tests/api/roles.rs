//! Keys and what each role may reach.

use crate::harness::*;
use reqwest::Method;
use serde_json::json;

/// Every route that takes a key, with the roles beside admin that may call it as it stands.
const ROLES: &[(&str, &str)] = &[
    ("GET /metrics", "crm storefront seller support"),
    ("GET /v1/me", "crm storefront seller support"),
    ("GET /v1/cluster", ""),
    ("GET /v1/cluster/traffic", ""),
    ("GET /v1/cluster/followers", ""),
    ("POST /v1/cluster/followers/{name}/skip", ""),
    ("POST /v1/cluster/nodes/{name}/drain", ""),
    ("POST /v1/cluster/nodes/{name}/undrain", ""),
    ("POST /v1/cluster/rebalance", ""),
    ("POST /v1/cluster/shards/{n}/move", ""),
    ("GET /v1/coupon-types", "crm seller"),
    ("GET /v1/coupon-types/{id}", "crm seller support"),
    ("PATCH /v1/coupon-types/{id}", "crm seller"),
    ("PUT /v1/coupon-types/{id}", "crm seller"),
    ("POST /v1/coupon-types/{id}/coupons", "crm"),
    ("GET /v1/groups", "crm seller"),
    ("GET /v1/groups/{id}", "crm seller"),
    ("PATCH /v1/groups/{id}", "crm seller"),
    ("PUT /v1/groups/{id}", "crm seller"),
    ("POST /v1/imports/{kind}", "crm seller"),
    ("GET /v1/jobs", "crm seller"),
    ("GET /v1/jobs/{id}", "crm seller"),
    ("GET /v1/jobs/{id}/errors", "crm seller"),
    ("GET /v1/keys", ""),
    ("POST /v1/keys", ""),
    ("PATCH /v1/keys/{id}", ""),
    ("DELETE /v1/keys/{id}", ""),
    ("GET /v1/ledger", "seller"),
    ("GET /v1/products/{id}", "crm storefront seller support"),
    ("PUT /v1/products/{id}", "seller"),
    ("DELETE /v1/products/{id}", "seller"),
    ("GET /v1/products/{id}/coupon-types", "crm storefront seller support"),
    ("GET /v1/coupon-types/{id}/products", "crm storefront seller support"),
    ("POST /v1/purchases", "storefront"),
    ("GET /v1/top-sellers", "crm storefront"),
    ("GET /v1/top-sellers/settings", ""),
    ("PUT /v1/top-sellers/settings", ""),
    ("POST /v1/users/{user}/coupons", "storefront"),
    ("GET /v1/collectable", "crm storefront seller"),
    ("GET /v1/wheels", "crm"),
    ("GET /v1/wheels/{id}", "crm storefront"),
    ("PUT /v1/wheels/{id}", "crm"),
    ("PUT /v1/users/{user}/wheels/{id}/spins/{spin}", "storefront"),
    ("PUT /v1/users/{user}/relations/{kind}/{target}", "storefront"),
    ("DELETE /v1/users/{user}/relations/{kind}/{target}", "storefront"),
    ("GET /v1/users/{user}/relations/{kind}", "crm storefront"),
    ("GET /v1/relations/{kind}/{target}", "crm"),
    ("GET /v1/demands", "crm seller"),
    ("GET /v1/demands/{id}", "crm seller"),
    ("PUT /v1/demands/{id}", "crm seller"),
    ("PATCH /v1/demands/{id}", "crm seller"),
    ("POST /v1/demands/{id}/approve", "crm"),
    ("POST /v1/demands/{id}/reject", "crm"),
    ("GET /v1/statistics", "crm seller"),
    ("GET /v1/sellers/{id}/recommendation", "crm seller"),
    ("POST /v1/sellers/{id}/preview", "crm seller"),
    ("GET /v1/users/{user}/orders", "storefront support"),
    ("POST /v1/users/{user}/basket", "storefront support"),
    ("GET /v1/users/{user}/coupons", "crm storefront support"),
    ("GET /v1/users/{user}/orders/{id}", "storefront support"),
    ("PUT /v1/users/{user}/orders/{id}", "storefront"),
    ("POST /v1/users/{user}/orders/{id}/cancel", "storefront"),
    ("POST /v1/users/{user}/orders/{id}/confirm", "storefront"),
    ("PUT /v1/users/{user}/orders/{id}/refunds/{refund}", "storefront"),
    ("GET /v1/recipes", "crm"),
    ("GET /v1/recipes/{id}/results", "crm"),
    ("GET /v1/events", "crm"),
    ("GET /v1/events/{id}/users/{user}", "crm"),
    ("GET /v1/users/{user}/outcomes", "crm support"),
    ("GET /v1/capture-rules", "crm"),
    ("GET /v1/recipes/{id}", "crm"),
    ("PUT /v1/recipes/{id}", "crm"),
    ("DELETE /v1/recipes/{id}", "crm"),
    ("GET /v1/capture-rules/{id}", "crm"),
    ("PUT /v1/capture-rules/{id}", ""),
    ("DELETE /v1/capture-rules/{id}", ""),
    ("GET /v1/fatigue", "crm"),
    ("PUT /v1/fatigue", "crm"),
    ("GET /v1/events/{id}", "crm"),
    ("PUT /v1/events/{id}", "crm"),
    ("POST /v1/recipes/{id}/preview", "crm"),
    ("POST /v1/request-log", "storefront"),
    ("GET /v1/users/{user}/messages", "crm storefront support"),
    ("POST /v1/users/{user}/messages/{id}/click", "storefront"),
    ("GET /v1/webhooks", ""),
    ("GET /v1/webhooks/{id}", ""),
    ("PUT /v1/webhooks/{id}", ""),
    ("DELETE /v1/webhooks/{id}", ""),
    ("GET /v1/delivery-sources", ""),
    ("GET /v1/delivery-sources/{id}", ""),
    ("PUT /v1/delivery-sources/{id}", ""),
    ("DELETE /v1/delivery-sources/{id}", ""),
    ("POST /v1/delivery-sources/{id}/events", ""),
    ("POST /v1/delivery-sources/{id}/preview", ""),
    ("GET /v1/webhooks/{id}/dead-letters", ""),
    ("POST /v1/webhooks/{id}/dead-letters/replay", ""),
    ("DELETE /v1/webhooks/{id}/dead-letters/{letter}", ""),
    ("GET /v1/delivery-sources/{id}/dead-letters", ""),
    ("POST /v1/delivery-sources/{id}/dead-letters/replay", ""),
    ("DELETE /v1/delivery-sources/{id}/dead-letters/{letter}", ""),
    ("GET /v1/kafka/topics/{id}/dead-letters", ""),
    ("POST /v1/kafka/topics/{id}/dead-letters/replay", ""),
    ("DELETE /v1/kafka/topics/{id}/dead-letters/{letter}", ""),
    ("GET /v1/deliveries", "seller support"),
    ("GET /v1/deliveries/{no}", "storefront seller support"),
    ("GET /v1/sellers/{id}/statement", "seller"),
    ("GET /v1/audit", "crm"),
    ("POST /v1/coupon-types/{id}/revoke", "crm"),
    ("POST /v1/jobs/{id}/cancel", "crm seller"),
    ("DELETE /v1/users/{user}", ""),
    ("GET /v1/backup", ""),
    ("POST /v1/verify", ""),
];

#[tokio::test]
async fn every_route_needs_a_key_of_a_granted_role() {
    let node = single_node().await;
    let document = node.with_key(None).get("/openapi.json").await.is(200).body;
    let paths = document["paths"].as_object().unwrap().iter();
    let routes = paths.flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let (mut documented, mut listed): (Vec<_>, Vec<_>) =
        (routes.collect(), ROLES.iter().map(|(route, _)| *route).collect());
    documented.sort_unstable();
    listed.sort_unstable();
    assert_eq!(documented, listed, "each route needs a line in ROLES");

    let mut callers = Vec::new();
    for role in ["crm", "storefront", "seller", "support"] {
        callers
            .push((role, node.as_role(json!({"role": role, "seller_id": (role == "seller").then_some("id")})).await));
    }
    for (route, granted) in ROLES {
        let (method, path) = route.split_once(' ').unwrap();
        let call = async |api: &Api| api.send(method.parse().unwrap(), &path.replace(['{', '}'], ""), Vec::new()).await;
        call(&node.with_key(None)).await.is(401).says("Authorization");
        call(&node.with_key(Some("wrong"))).await.is(401);
        assert!(![401, 403].contains(&call(&node).await.status), "admin: {route}");
        for (role, api) in &callers {
            assert_eq!(call(api).await.status != 403, granted.contains(role), "{role}: {route}");
        }
    }
    for open in ["/healthz", "/readyz", "/console/"] {
        node.with_key(None).get(open).await.is(200);
    }
}

#[tokio::test]
async fn a_seller_reaches_only_its_own() {
    let node = single_node().await;
    let mine = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    let theirs = node.as_role(json!({"role": "seller", "seller_id": "s2"})).await;
    node.put("/v1/groups/platform", json!({"limit": 5})).await.is(201);
    theirs.put("/v1/groups/theirs", json!({"limit": 5})).await.is(201).has(json!({"seller_id": "s2"}));
    let their_type =
        theirs.put("/v1/coupon-types/theirs", terms(json!({"seller_id": "s2", "group": "theirs"}))).await.is(201).body;

    let forcing = mine.with_header("if-match", "*");
    for (path, body) in
        [("/v1/coupon-types/theirs", terms(json!({"seller_id": "s1"}))), ("/v1/groups/theirs", json!({"limit": 5}))]
    {
        mine.get(path).await.is(403);
        forcing.put(path, body).await.is(403);
        mine.patch(path, json!({})).await.is(403);
    }
    let overreach = [
        json!({"seller_id": null}),
        json!({"seller_id": "s2"}),
        json!({"stack": "x"}),
        json!({"group": "theirs"}),
        json!({"group": "platform"}),
    ];
    for changes in overreach {
        let mut own = terms(json!({"id": "mine", "seller_id": "s1"}));
        json_patch::merge(&mut own, &changes);
        mine.put("/v1/coupon-types/mine", own.clone()).await.is(403);
        mine.import("coupon-types", own.to_string()).await.has(json!({"accepted": 0, "rejected": 1}));
    }
    mine.put("/v1/groups/new", json!({"limit": 5, "seller_id": "s2"})).await.is(403);
    mine.send(Method::POST, "/v1/imports/coupons", "user_id,type\nu,theirs".into()).await.is(403);
    theirs.get(&mine.upload("coupon-types", "{}").await).await.is(403);
    theirs.get("/v1/jobs").await.has(json!({"items": []}));
    for list in ["coupon-types", "groups"] {
        mine.get(&format!("/v1/{list}")).await.has(json!({"items": []}));
        mine.get(&format!("/v1/{list}?seller_id=s2")).await.is(403);
    }
    assert_eq!(node.get("/v1/coupon-types/theirs").await.body, their_type);

    node.campaign("mine", json!({"seller_id": "s1", "group": "platform"}), &["u"]).await;
    mine.patch("/v1/coupon-types/mine", json!({"discount": {"amount": 9_999}})).await.is(403).says("platform");
    node.place("u", "o", order(&["mine"])).await.is(201);
    mine.patch("/v1/coupon-types/mine", json!({"paused": true})).await.is(200);
    mine.patch("/v1/coupon-types/mine", json!({"paused": false})).await.is(403);
    mine.get("/v1/ledger").await.has(json!({"items": [{"funded_by": "seller:s1", "user_id": ABSENT}]}));
    theirs.get("/v1/ledger").await.has(json!({"items": []}));
    theirs.get("/v1/ledger?funded_by=seller:s1").await.is(403);
}

#[tokio::test]
async fn a_revoked_key_stops_at_once_and_stays_revoked() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.post("/v1/keys", json!({"role": "seller"})).await.is(422).says("seller_id");
    let key = node.post("/v1/keys", json!({"role": "crm"})).await.is(201).body;
    node.with_key(key["key"].as_str()).get("/v1/groups").await.is(200);
    node.get("/v1/keys").await.has(json!({"items": [{"id": key["id"], "key": ABSENT}]}));
    node.send(Method::DELETE, "/v1/keys/mistyped", Vec::new()).await.is(404);
    for _ in 0..2 {
        node.send(Method::DELETE, &format!("/v1/keys/{}", key["id"].as_str().unwrap()), Vec::new()).await.is(204);
    }
    node.with_key(key["key"].as_str()).get("/v1/groups").await.is(401);
    node.server.stop().await;
    deployment.alone().await.with_key(key["key"].as_str()).get("/v1/groups").await.is(401);
}
