//! Several nodes as one system: routing, joining, draining, rebalancing and regions.

use crate::harness::*;
use futures::future::join_all;
use kupon_cluster::Config;
use serde_json::{Value, json};
use std::{cell::Cell, time::Duration};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn any_node_answers_and_a_checkout_is_exact_about_what_another_node_just_did() {
    let [a, b, c] = Deployment::new().cluster(["a", "b", "c"]).await;
    let (user, group) = (&b.resident("u").await, &c.resident("g").await);
    a.put(&format!("/v1/groups/{group}"), json!({"limit": 1})).await.is(201);
    a.campaign("t", json!({"group": group}), &[user.as_str(), "other"]).await;
    let key = a.post("/v1/keys", json!({"role": "storefront"})).await.body;
    let shop = c.with_key(key["key"].as_str());
    eventually("the key works everywhere", async || {
        shop.price(user, basket(5_000)).await.body["best"]["discount"] == 1_000
    })
    .await;

    a.patch("/v1/coupon-types/t", json!({"paused": true})).await.is(200);
    shop.place(user, "o", order(&["t"])).await.refuses("paused");
    a.patch("/v1/coupon-types/t", json!({"paused": false})).await.is(200);
    shop.place(user, "o", order(&["t"])).await.is(201);
    for node in [&a, &b, &c] {
        assert_eq!(node.statuses(user).await, ["used"]);
        node.place("other", "o", order(&["t"])).await.refuses("sold_out");
        eventually("selling out shows", async || {
            node.price("other", basket(5_000)).await.body["applicable"] == json!([])
        })
        .await;
    }
    eventually("the group shows as hot", async || a.get("/v1/cluster").await.body["hot_groups"][0]["id"] == **group)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_drains_moves_and_a_shutdown_under_load_lose_no_order() {
    let (deployment, shoppers) = (Deployment::new(), users(24));
    let [a, b] = deployment.cluster(["a", "b"]).await;
    a.put("/v1/groups/g", json!({"limit": 1_000_000})).await.is(201);
    a.campaign("t", json!({"group": "g"}), &shoppers).await;
    let (api, is_over) = ((*a).clone(), Cell::new(false));
    let shop = async |user: &String| {
        for round in (0..).take_while(|_| !is_over.get()) {
            assert!(api.place(user, &format!("o{round}"), order(&["t"])).await.succeeded());
            let priced = api.price(user, basket(5_000)).await.body;
            assert!(priced["applicable"] == json!([]) || priced["stale"] == true, "{priced}");
            api.act(&format!("/v1/users/{user}/orders/o{round}/cancel")).await.is(200);
        }
    };
    let operate = async {
        let c = deployment.join("c").await;
        a.settles_at(&[4, 4, 4]).await;
        c.act("/v1/cluster/nodes/a/drain").await.is(200);
        assert_eq!(column(&a.settles_at(&[0, 6, 6]).await["nodes"], "state")[0], "drained");
        c.post("/v1/cluster/shards/0/move", json!({"to": "a"})).await.is(409).has(json!({"code": "node_ineligible"}));
        c.act("/v1/cluster/nodes/a/undrain").await.is(200);
        a.settles_at(&[4, 4, 4]).await;
        b.server.stop().await;
        a.settles_at(&[6, 6]).await;
        is_over.set(true);
    };
    tokio::join!(join_all(shoppers.iter().map(shop)), operate);
    a.get("/v1/groups/g").await.has(json!({"used": 0, "spent": 0}));
}

#[tokio::test]
async fn a_moved_shard_arrives_warm_and_a_rebalance_follows_the_load() {
    let [a, b] = Deployment::new().cluster(["a", "b"]).await;
    let user = &a.resident("u").await;
    a.campaign("t", json!({}), &[user]).await;
    a.price(user, basket(5_000)).await.is(200);
    let shard = a.shard_of(user);
    let moved = a.post(&format!("/v1/cluster/shards/{}/move", shard.0), json!({"to": "b"})).await;
    moved.has(json!({"moves": [{"shard": shard.0, "from": "a", "to": "b"}]}));
    let warm = json!({"node": "b", "cached_wallets": 1});
    eventually("the wallet is hot on b", async || {
        contains(&b.get("/v1/cluster").await.body["shards"][shard.index()], &warm)
    })
    .await;

    let planned = async || column(&a.act("/v1/cluster/rebalance?dry_run=true").await.body["moves"], "from");
    assert_eq!(planned().await, ["b"]);
    let status = a.settles_at(&[5, 7]).await;
    let busy: Vec<_> =
        users(60).into_iter().filter(|user| status["shards"][a.shard_of(user).index()]["node"] == "a").collect();
    eventually("load outweighs counts", async || {
        join_all(busy.iter().map(|user| a.price(user, basket(1)))).await;
        planned().await.first() == Some(&json!("a"))
    })
    .await;
}

#[tokio::test]
async fn holds_jobs_and_groups_carry_on_when_their_node_dies() {
    let [a, b] = Deployment::new().cluster(["a", "b"]).await;
    let (user, group) = (&a.resident("holder").await, &a.resident("g").await);
    b.put(&format!("/v1/groups/{group}"), json!({"limit": 1})).await.is(201);
    b.campaign("t", json!({"group": group}), &[user]).await;
    b.place(user, "o", hold(&["t"], 900)).await.is(201);
    b.put("/v1/coupon-types/bulk", terms(json!({"per_user": 2}))).await.is(201);
    let mut job = String::new();
    let status = b.get("/v1/cluster").await.body;
    while job.rsplit_once('/').is_none_or(|(_, id)| status["shards"][a.shard_of(id).index()]["node"] != "a") {
        job = a.upload("coupons", grants("bulk", 3_000)).await;
    }
    a.server.halt().await;
    b.clock.advance(Duration::from_secs(901));
    b.settles_at(&[12]).await;
    b.finished(&job).await.has(json!({"status": "done", "accepted": 3_000}));
    assert_one_each(&b, 3_000).await;
    eventually("the hold ends", async || b.statuses(user).await == ["active"]).await;
    b.place(user, "next", order(&["t"])).await.is(201);
}

#[tokio::test]
async fn owners_follow_the_active_region() {
    let deployment = Deployment::new();
    let start = async |name: &str| {
        deployment.start(Config { zone: Some(name.into()), ..Deployment::member(name) }).await.unwrap()
    };
    let (east, west) = (start("east").await, start("west").await);
    west.campaign("t", json!({}), &["u"]).await;
    for (region, shards) in [("east", [12, 0]), ("west", [0, 12])] {
        [&east, &west].iter().for_each(|node| node.faults.set_active_region(region));
        eventually("the shards follow", async || {
            column(&east.get("/v1/cluster").await.body["nodes"], "shards") == shards
        })
        .await;
        for node in [&east, &west] {
            node.price("u", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
        }
    }
}

#[tokio::test]
async fn a_live_nodes_name_is_refused_and_a_dead_ones_is_taken_over() {
    let deployment = Deployment::new();
    let first = deployment.join("a").await;
    let refusal = deployment.start(Deployment::member("a")).await.err().unwrap();
    assert!(refusal.to_string().contains("already named"));
    first.server.halt().await;
    assert_eq!(deployment.join("a").await.settles_at(&[12]).await["nodes"][0]["state"], Value::from("up"));
}

#[tokio::test]
async fn a_stranger_on_the_peer_port_gets_nothing() {
    let config = Deployment::member("a");
    let address = config.peering.as_ref().unwrap().address.clone();
    let node = Deployment::new().start(config).await.unwrap();
    let mut plain = tokio::net::TcpStream::connect(&address).await.unwrap();
    plain.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    let mut answer = Vec::new();
    _ = plain.read_to_end(&mut answer).await;
    assert!(answer.is_empty() || answer.len() == 7 && answer[0] == 0x15, "only a TLS alert: {answer:?}");

    let trusting = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let without_certificate = trusting.post(format!("https://{address}/1")).body(vec![2]).send().await;
    assert!(format!("{without_certificate:?}").contains("CertificateRequired"), "{without_certificate:?}");

    // A node of another deployment has a certificate, but from another authority.
    let stranger = Deployment::new().join("stranger").await;
    let target = node.server.app.cluster.view().members[0].clone();
    assert!(stranger.server.app.cluster.call(&target, Default::default()).await.is_err());
    assert!(node.server.app.cluster.call(&target, Default::default()).await.is_ok());
}
