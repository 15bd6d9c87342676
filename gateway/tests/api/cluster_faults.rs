//! Faults that sharded actor systems are known for, each staged exactly.

use crate::harness::*;
use futures::future::join_all;
use kupon_cluster::Config;
use kupon_store::faulty::HeldCommit;
use kupon_store::{KeyRange, StoreError};
use serde_json::json;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};

/// Calls to this member hang: it advertises a port on which nobody accepts.
async fn deaf(name: &str) -> (Config, TcpListener) {
    let (mut config, hole) = (Deployment::member(name), TcpListener::bind("127.0.0.1:0").await.unwrap());
    config.peering.as_mut().unwrap().address = hole.local_addr().unwrap().to_string();
    (config, hole)
}

/// Places an order whose commit is caught on its way, and cuts the node off from the store before it can settle.
async fn strand_a_commit(node: &TestNode, user: &str) -> HeldCommit {
    let (held, impatient) = (node.faults.hold_next_commit(KeyRange::extending(&node.wallet_key(user))), node.once());
    let (reply, held) = tokio::join!(impatient.place(user, "stranded", order(&["t"])), held);
    reply.is(503);
    held.unwrap()
}

#[tokio::test]
async fn a_hand_off_whose_message_is_lost_still_completes() {
    let deployment = Deployment::new();
    let a = deployment.join("a").await;
    a.campaign("t", json!({}), &["u"]).await;
    a.place("u", "o", hold(&["t"], 900)).await.is(201);
    let (config, _hole) = deaf("b").await;
    let b = deployment.start(config).await.unwrap();
    b.act("/v1/cluster/nodes/a/drain").await.is(200);
    b.settles_at(&[0, 12]).await;
    b.act("/v1/users/u/orders/o/confirm").await.is(200);
    assert_eq!(b.statuses("u").await, ["used"]);
}

#[tokio::test]
async fn a_hand_off_does_not_wait_for_a_dead_node_at_either_end() {
    let [giver, taker, survivor] = Deployment::new().cluster(["giver", "taker", "survivor"]).await;
    let user = &giver.resident("u").await;
    survivor.campaign("t", json!({}), &[user]).await;
    let path = format!("/v1/cluster/shards/{}/move", giver.shard_of(user).0);
    taker.server.halt().await;
    survivor.post(&path, json!({"to": "taker"})).await;
    survivor.place(user, "o", hold(&["t"], 900)).await.is(201);
    survivor.settles_at(&[6, 6]).await;

    giver.server.halt().await;
    survivor.act("/v1/cluster/nodes/giver/drain").await;
    survivor.act(&format!("/v1/users/{user}/orders/o/confirm")).await.is(200);
    survivor.settles_at(&[12]).await;
}

#[tokio::test]
async fn of_two_activations_of_a_shard_only_the_later_can_commit() {
    let deployment = Deployment::new();
    // Nobody can tell the old owner that it has been replaced.
    let (config, _hole) = deaf("new").await;
    let (old, new) = (deployment.join("old").await, deployment.start(config).await.unwrap());
    new.settles_at(&[6, 6]).await;
    let user = &old.resident("u").await;
    new.campaign("t", json!({}), &[user]).await;
    old.price(user, basket(5_000)).await.is(200);
    let stranded = strand_a_commit(&old, user).await;
    new.settles_at(&[12]).await;
    assert_eq!(new.statuses(user).await, ["active"]);
    assert_eq!(stranded.deliver().await, Err(StoreError::Conflict), "the wallet is unchanged, so the epoch refused it");

    new.place(user, "o", order(&["t"])).await.is(201);
    old.price(user, basket(5_000)).await.has(json!({"stale": true}));
    old.faults.set_cut(false);
    eventually("the old owner joins again", async || new.act("/v1/cluster/nodes/new/drain").await.succeeded()).await;
    old.place(user, "stranded", order(&["t"])).await.refuses("used");
}

#[tokio::test]
async fn a_write_that_timed_out_leaves_no_wrong_cache_whenever_it_lands() {
    for lands_first in [true, false] {
        let node = single_node().await;
        node.campaign("t", json!({}), &["u"]).await;
        node.price("u", basket(5_000)).await.is(200);
        let mut stranded = Some(strand_a_commit(&node, "u").await);
        node.price("u", basket(5_000)).await.has(json!({"stale": true}));
        if let Some(commit) = stranded.take_if(|_| lands_first) {
            _ = commit.deliver().await;
        }
        node.faults.set_cut(false);
        eventually("the doubt is settled", async || node.price("u", basket(5_000)).await.body["stale"].is_null()).await;
        if let Some(commit) = stranded {
            assert!(commit.deliver().await.is_err());
        }
        let is_placed = node.get("/v1/users/u/orders/stranded").await.succeeded();
        assert_eq!(node.statuses("u").await, [if is_placed { "used" } else { "active" }]);
        assert!(is_placed == lands_first || std::env::var_os(kupon_store::testing::BUGGIFY_VARIABLE).is_some());
    }
}

#[tokio::test]
async fn a_first_order_or_refund_is_answered_as_new_though_its_commit_was_unknown() {
    let node = single_node().await;
    node.campaign("t", json!({}), &["u"]).await;
    let refund = json!({"lines": [{"id": "a", "quantity": 1}]});
    for (path, body) in [("/v1/users/u/orders/o", order(&["t"])), ("/v1/users/u/orders/o/refunds/r", refund)] {
        let (held, once) = (node.faults.hold_next_commit(KeyRange::extending(&node.wallet_key("u"))), node.once());
        let land_late = async {
            _ = held.await.unwrap().deliver().await;
            node.faults.set_cut(false);
        };
        tokio::join!(once.put(path, body.clone()), land_late).0.is(201);
        once.put(path, body).await.is(200);
    }
}

#[tokio::test]
async fn a_hold_that_runs_out_before_its_own_reply_is_answered_as_closed() {
    let node = single_node().await;
    node.campaign("t", json!({}), &["u"]).await;
    let held = node.faults.hold_next_commit(KeyRange::extending(&node.wallet_key("u")));
    let land_late = async {
        let has_landed = held.await.unwrap().deliver().await.is_ok();
        node.clock.advance(Duration::from_secs(2));
        node.faults.set_cut(false);
        has_landed
    };
    let (reply, has_landed) = tokio::join!(node.place("u", "o", hold(&["t"], 1)), land_late);
    if has_landed {
        reply.is(409).has(json!({"code": "order_closed"}));
        node.get("/v1/users/u/orders/o").await.has(json!({"status": "expired"}));
    }
    assert!(has_landed || std::env::var_os(kupon_store::testing::BUGGIFY_VARIABLE).is_some());
}

#[tokio::test]
async fn a_refusal_is_not_final_while_an_unanswered_call_may_still_arrive() {
    let deployment = Deployment::new();
    let (mut config, relay) = (Deployment::member("owner"), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let port =
        std::mem::replace(&mut config.peering.as_mut().unwrap().address, relay.local_addr().unwrap().to_string());
    let owner = deployment.start(config).await.unwrap();
    let other = deployment.join("other").await;
    owner.settles_at(&[6, 6]).await;
    let (user, impatient) = (&owner.resident("u").await, other.once());
    let lose_the_first_calls = tokio::spawn(async move {
        // A few, in case another call was waiting to be accepted.
        for _ in 0..3 {
            drop(relay.accept().await);
        }
        loop {
            let (mut caller, mut callee) = (relay.accept().await.unwrap().0, TcpStream::connect(&port).await.unwrap());
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut caller, &mut callee).await });
        }
    });
    impatient.place(user, "o", order(&["t"])).await.is(503);
    other.place(user, "o", order(&["t"])).await.refuses("not_owned");
    lose_the_first_calls.abort();
}

#[tokio::test]
async fn two_operators_at_odds_end_in_one_plan() {
    let [a, b] = Deployment::new().cluster(["a", "b"]).await;
    let drains = join_all([a.act("/v1/cluster/nodes/a/drain"), b.act("/v1/cluster/nodes/b/drain")]).await;
    assert_eq!(drains.iter().filter(|reply| reply.body["code"] == "last_node").count(), 1);
    a.settles_at(&[0, 12]).await;
    join_all([a.act("/v1/cluster/nodes/b/undrain"), b.act("/v1/cluster/nodes/a/undrain")]).await;
    for shard in 0..12 {
        a.post(&format!("/v1/cluster/shards/{shard}/move"), json!({"to": "a"})).await.is(200);
    }
    let epochs = |status: serde_json::Value| column(&status["shards"], "epoch");
    let before = epochs(a.settles_at(&[0, 12]).await);
    join_all([&a, &b, &a, &b].map(|node| node.act("/v1/cluster/rebalance"))).await;
    let after = epochs(b.settles_at(&[6, 6]).await);
    assert_eq!(before.iter().zip(after).filter(|(before, after)| *before != after).count(), 6);
}

#[tokio::test]
async fn a_node_cut_from_the_store_forwards_to_the_new_owners() {
    let [cut, other] = Deployment::new().cluster(["cut", "other"]).await;
    let user = &cut.resident("u").await;
    cut.campaign("t", json!({}), &[user]).await;
    cut.faults.set_cut(true);
    other.settles_at(&[12]).await;
    assert!(cut.place(user, "o", order(&["t"])).await.succeeded());
    cut.faults.set_cut(false);
    other.settles_at(&[6, 6]).await;
}

#[tokio::test]
async fn an_outage_of_the_store_moves_no_shard() {
    let nodes = Deployment::new().cluster(["a", "b", "c"]).await;
    let epochs = async || column(&nodes[0].settles_at(&[4, 4, 4]).await["shards"], "epoch");
    let before = epochs().await;
    nodes.iter().for_each(|node| node.faults.set_cut(true));
    eventually("the leases run out", async || nodes.iter().all(|node| !node.server.app.cluster.has_lease())).await;
    for node in &nodes {
        node.faults.set_cut(false);
        eventually("the lease is back", async || node.server.app.cluster.has_lease()).await;
    }
    assert_eq!(epochs().await, before);
}

#[tokio::test]
async fn a_node_is_evicted_by_its_own_lease_not_by_anothers() {
    let deployment = Deployment::new();
    let start = async |name, seconds| {
        let config = Config { lease_duration: Duration::from_secs(seconds), ..Deployment::member(name) };
        deployment.start(config).await.unwrap()
    };
    let (slow, quick) = (start("slow", 5).await, start("quick", 2).await);
    quick.settles_at(&[6, 6]).await;
    slow.faults.set_cut(true);
    eventually("it is evicted", async || quick.server.app.cluster.view().member("slow").is_none()).await;
    assert!(!slow.server.app.cluster.has_lease());
}
