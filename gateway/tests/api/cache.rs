//! The hot wallet cache, admission, supervision, and a store that is down.

use crate::harness::*;
use futures::future::join_all;
use serde_json::{Value, json};
use std::time::Duration;

async fn hot_wallets(node: &Api) -> Value {
    node.get("/v1/cluster").await.body["nodes"][0]["cached_wallets"].take()
}

#[tokio::test]
async fn concurrent_misses_share_one_load_and_an_idle_wallet_leaves() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["u"]).await;
    assert_eq!((hot_wallets(&node).await, node.faults.reads_of(&node.wallet_key("u"))), (json!(0), 0));
    for reply in join_all((0..50).map(|_| node.price("u", basket(5_000)))).await {
        reply.has(json!({"best": {"discount": 1_000}}));
    }
    let loads = node.faults.reads_of(&node.wallet_key("u"));
    assert!(loads == 1 || std::env::var_os(kupon_store::testing::BUGGIFY_VARIABLE).is_some(), "{loads} loads");

    node.campaign("later", json!({"discount": {"amount": 2_000}}), &["u"]).await;
    node.price("u", basket(5_000)).await.has(json!({"best": {"discount": 2_000}}));
    node.clock.advance(Duration::from_secs(31 * 60));
    eventually("the wallet is evicted", async || hot_wallets(&node).await == 0).await;
}

#[tokio::test]
async fn the_cache_stays_under_its_cap() {
    let mut deployment = Deployment::new();
    deployment.settings.core.cache_bytes_max = 6_000;
    let (node, shoppers) = (deployment.alone().await, users(200));
    node.campaign("c", json!({}), &shoppers).await;
    for user in &shoppers {
        node.price(user, basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
    }
    assert!((12..=6_000 / 128).contains(&hot_wallets(&node).await.as_u64().unwrap()));
}

#[tokio::test]
async fn past_the_queue_limit_requests_get_a_429() {
    let mut deployment = Deployment::new();
    deployment.settings.core.requests_waiting_max = 4;
    let (node, shoppers) = (deployment.alone().await, users(20));
    node.place("first", "o", order(&[])).await.is(201);
    node.faults.set_cut(true);
    let impatient = node.once();
    let replies = join_all(shoppers.iter().map(|user| impatient.place(user, "o", order(&[])))).await;
    let shed: Vec<_> =
        replies.iter().filter(|reply| reply.status == 429 && reply.headers.contains_key("retry-after")).collect();
    assert_eq!((shed.len(), replies.iter().filter(|reply| reply.status == 503).count()), (16, 4));
}

#[tokio::test]
async fn a_failed_shard_starts_again_under_a_new_epoch() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["u"]).await;
    node.place("u", "o", hold(&["c"], 900)).await.is(201);
    let epoch = async || node.get("/v1/cluster").await.body["shards"][node.shard_of("u").index()]["epoch"].as_u64();
    let before = epoch().await;
    node.server.app.shards.crash_shard_of("u");
    node.act("/v1/users/u/orders/o/confirm").await.is(200);
    assert!(epoch().await > before);
    assert_eq!(node.statuses("u").await, ["used"]);
    let metrics = node.get("/metrics").await.body;
    for name in ["kupon_actor_failures_total", "kupon_http_request_seconds_bucket", "kupon_order_steps_total"] {
        assert!(metrics.as_str().unwrap().contains(name), "{name}");
    }
}

#[tokio::test]
async fn with_the_store_down_hot_wallets_price_as_stale_and_all_recovers() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["hot", "cold"]).await;
    let shop = node.as_role(json!({"role": "storefront"})).await.once();
    node.price("hot", basket(5_000)).await.is(200);
    node.faults.set_cut(true);
    shop.place("hot", "o", order(&["c"])).await.is(503).has(json!({"code": "unavailable"}));
    shop.price("cold", basket(5_000)).await.is(503);
    shop.price("hot", basket(5_000)).await.is(200).has(json!({"stale": true, "best": {"discount": 1_000}}));
    shop.get("/readyz").await.is(200);
    node.get("/v1/cluster").await.is(200).has(json!({"store": {"healthy": false}}));

    node.faults.set_cut(false);
    assert!(node.place("hot", "o", order(&["c"])).await.succeeded());
    eventually("baskets are fresh", async || {
        contains(&shop.price("hot", basket(5_000)).await.body, &json!({"stale": ABSENT, "applicable": []}))
    })
    .await;
}

#[tokio::test]
async fn a_throttled_grant_holds_up_no_checkout() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["u"]).await;
    node.put("/v1/coupon-types/bulk", terms(json!({}))).await.is(201);
    node.faults.set_saturated(true);
    let shop = async {
        for round in 0..10 {
            node.place("u", &format!("o{round}"), order(&["c"])).await;
            node.act(&format!("/v1/users/u/orders/o{round}/cancel")).await.is(200);
        }
        assert_eq!(node.statuses("u").await, ["active"]);
        node.faults.set_saturated(false);
    };
    let (issued, ()) = tokio::join!(node.post("/v1/coupon-types/bulk/coupons", json!({"user_ids": ["u"]})), shop);
    issued.is(200);
    assert_eq!(node.statuses("u").await, ["active", "active"]);
}
