//! A large audience gets an event once, whatever happens on the way.

use crate::harness::*;
use nix::sys::signal::Signal::SIGKILL;
use serde_json::json;

const FOLLOWERS: usize = 20_000;

/// `per_user` leaves room for a second coupon, so that one would show.
async fn begin(api: &Api, followers: usize) {
    api.campaign("c", json!({"per_user": 3}), &["nobody"]).await;
    follow(api, &users(followers), "s1").await;
    api.put("/v1/recipes/r", recipe(json!([push("Hello"), {"grant": {"type": "c"}}]), json!({}))).await.is(201);
    api.put("/v1/events/e", json!({"kind": "news", "target": "s1"})).await.is(202);
}

async fn sends_past(api: &Api, least: usize) -> usize {
    let mut sends = 0;
    eventually("more are sent", async || {
        sends = api.get("/v1/recipes/r/results").await.body["variants"][0]["sends"].as_u64().unwrap() as usize;
        sends > least
    })
    .await;
    sends
}

async fn assert_once_each(api: &Api, followers: usize) {
    api.shows("/v1/events/e", json!({"status": "done", "recipes": [{"reached": followers}]})).await;
    let counts = json!({"users": followers, "sends": followers, "coupons_granted": followers});
    api.get("/v1/recipes/r/results").await.has(json!({"variants": [counts]}));
    api.shows("/v1/statistics", json!({"items": [{"issued": followers + 1}]})).await;
    for user in users(followers).iter().step_by(followers / 100) {
        assert_eq!(
            (inbox(api, user).await.as_array().unwrap().len(), api.statuses(user).await.len()),
            (1, 1),
            "{user}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn across_kill_9() {
    let data = tempfile::tempdir().unwrap();
    let (mut server, mut sends) = (Process::serve(data.path()).await, Vec::new());
    begin(&server, FOLLOWERS).await;
    for least in [300, FOLLOWERS / 2] {
        sends.push(sends_past(&server, least).await);
        server.end_by(SIGKILL).await;
        server = Process::serve(data.path()).await;
    }
    assert!(sends[0] < FOLLOWERS, "it was done before the first kill");
    assert_once_each(&server, FOLLOWERS).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn across_store_faults_a_drain_and_the_loss_of_its_node() {
    let ([a, b, c], followers) = (Deployment::new().cluster(["a", "b", "c"]).await, FOLLOWERS / 4);
    begin(&a, followers).await;
    [&a, &b, &c].iter().for_each(|node| node.faults.set_rate(0.03));
    for user in users(followers).iter().step_by(followers / 100) {
        c.price(user, basket(5_000)).await.is(200);
    }
    c.act("/v1/cluster/nodes/b/drain").await.is(200);
    a.server.halt().await;
    assert_once_each(&c, followers).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unless_its_recipe_is_paused_meanwhile() {
    let node = single_node().await;
    node.put(
        "/v1/recipes/small",
        recipe(json!([push("Hi")]), json!({"on": "small", "audience": {"relation": null, "user": "to"}})),
    )
    .await
    .is(201);
    follow(&node, &users(1_000), "s1").await;
    node.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({}))).await.is(201);
    // Only bulk work waits for a saturated store, so the first page goes out and the rest stays.
    node.faults.set_saturated(true);
    node.put("/v1/events/e", json!({"kind": "news", "target": "s1"})).await.is(202);
    let sends = sends_past(&node, 0).await;
    node.put("/v1/events/s", json!({"kind": "small", "target": "x", "data": {"to": ["ayse", 7, "ayse"]}}))
        .await
        .is(202);
    node.shows("/v1/events/s", json!({"status": "done", "recipes": [{"reached": 2}]})).await;
    node.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({"paused": true}))).await.is(200);
    node.faults.set_saturated(false);
    node.shows("/v1/events/e", json!({"status": "done"})).await;
    assert!((sends..=256).contains(&sends_past(&node, 0).await));
}
