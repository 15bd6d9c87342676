//! Data folders that earlier releases wrote.

use crate::harness::*;
use crate::top_sellers::product_ids;
use kupon_store::{Transaction, Urgency, tuple::pack};
use nix::sys::signal::Signal;
use serde_json::json;

/// Release 0.1.0 imported `live` for ayse and mert, and `ended` for ayse and zeynep. ayse ordered boots and
/// socks with `live`. mert ordered them twice, then sent back the socks of one order and cancelled the other.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/stores/format-1.tar.gz");

#[tokio::test]
async fn a_store_of_format_1_opens_whole_and_its_orders_count() {
    let folder = tempfile::tempdir().unwrap();
    assert!(std::process::Command::new("tar").args(["xzf", FORMAT_1]).current_dir(&folder).status().unwrap().success());
    Process::serve(folder.path()).await.end_by(Signal::SIGKILL).await;
    let node = Process::serve(folder.path()).await;
    node.get("/v1/groups/g").await.has(json!({"used": 1, "spent": 1_000}));
    node.get("/v1/ledger").await.has(json!({"items": [{"order": "1", "amount": 1_000}]}));
    node.get("/v1/users/mert/orders/2").await.has(json!({"status": "confirmed", "refunded": 1_000}));
    node.price("mert", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
    for user in ["ayse", "zeynep"] {
        node.shows(&format!("/v1/users/{user}/coupons?status=archived"), json!({"items": [{"type": "ended"}]})).await;
    }
    assert_eq!(node.statuses("ayse").await, ["used"]);

    node.put("/v1/demands/d", json!({"seller_id": "s1", "budget": 9_000, "terms": terms(json!({}))})).await.is(201);
    node.act("/v1/demands/d/approve").await.is(200);
    node.shows("/v1/demands/d", json!({"status": "issued", "issued": 2})).await;
    assert_eq!(product_ids(&node, "").await, ["boots", "socks"]);
    node.act("/v1/users/ayse/orders/1/cancel").await.is(200);
    eventually("the socks are taken back", async || product_ids(&node, "").await == ["boots"]).await;
    node.act("/v1/users/mert/orders/2/cancel").await.is(200);
    eventually("the boots are too", async || product_ids(&node, "category=shoes").await.is_empty()).await;
    assert!(node.get("/v1/statistics").await.body["complete_from"].is_string());
}

#[tokio::test]
async fn no_node_migrates_a_store_while_one_of_the_earlier_release_runs() {
    let deployment = Deployment::new();
    let earlier = deployment.join("earlier").await;
    let stamp = |transaction: Transaction| async move {
        transaction.save(pack(&("format",)), &1_u32);
        Ok(())
    };
    deployment.store.transact(Urgency::within(PATIENCE), stamp).await.unwrap();
    let refusal = deployment.start(Deployment::member("later")).await.err().unwrap().to_string();
    assert!(refusal.contains("first stop the nodes of the earlier release: earlier"), "{refusal}");
    earlier.server.halt().await;
    deployment.join("later").await.get("/readyz").await.is(200);
}
