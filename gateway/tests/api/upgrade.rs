//! Data folders that releases wrote.

use crate::harness::*;
use crate::top_sellers::product_ids;
use kupon_store::{Transaction, Urgency, tuple::pack};
use nix::sys::signal::Signal;
use serde_json::json;

/// Release 0.1.0 imported `live` for ayse and mert, and `ended` for ayse and zeynep. ayse ordered boots and
/// socks with `live`. mert ordered them twice, then sent back the socks of one order and cancelled the other.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/stores/format-1.tar.gz");
/// Release 0.2.0 gave ayse `live` and `ended`, which it archived. She ordered boots with `live`, and spun a wheel.
/// mert collected `live`, follows s1 and favours the boots. s1 has asked for a demand.
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/stores/format-2.tar.gz");
/// Release 0.3.0 ran `visit_shop` for ayse, who confirmed her hold, and for a user whom it then erased. It has a backup too.
const FORMAT_3: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/stores/format-3.tar.gz");
/// Release 0.4.0 made a support key, and imported `audience.csv` as the type `gift` for ayse. mert and zeynep
/// ordered with `live`, and he sent the goods back. It has the recipe `r`.
const FORMAT_4: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/stores/format-4.tar.gz");
/// Release 0.5.0 did the same in a new folder.
const FORMAT_5: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/stores/format-5.tar.gz");

async fn open(archive: &str) -> (Process, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    assert!(std::process::Command::new("tar").args(["xzf", archive]).current_dir(&folder).status().unwrap().success());
    Process::serve(folder.path()).await.end_by(Signal::SIGKILL).await;
    (Process::serve(folder.path()).await, folder)
}

#[tokio::test]
async fn stores_of_formats_4_and_5_open_whole_and_their_followers_go_on() {
    for archive in [FORMAT_4, FORMAT_5] {
        let (node, _folder) = open(archive).await;
        node.get("/v1/keys").await.has(json!({"items": [{"role": "support"}]}));
        assert_eq!(node.statuses("ayse").await, ["active"]);
        node.place("mert", "1", order(&["live"])).await.is(409).has(json!({"code": "order_closed"}));
        node.put("/v1/users/mert/orders/1/refunds/r", json!({"lines": [{"id": "a", "quantity": 1}]})).await.is(200);
        node.place("zeynep", "1", order(&["live"])).await.is(200);
        let read = node.get("/v1/recipes/r").await;
        let as_read = node.with_header("if-match", read.headers["etag"].to_str().unwrap());
        as_read.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({}))).await.is(200);
        node.place("mert", "2", order(&["live"])).await.is(201);
        node.shows("/v1/statistics?type=live&by=type", json!({"items": [{"issued": 2, "used": 2}]})).await;
        node.verifies().await.has(json!({"orders": 3}));
    }
}

#[tokio::test]
async fn a_store_of_format_3_and_its_backup_open_whole() {
    let (node, folder) = open(FORMAT_3).await;
    let mut restore = kupon(&["restore", "backup", "--data", "restored"]);
    assert!(restore.current_dir(&folder).output().await.unwrap().status.success());
    for node in [node, Process::serve(&folder.path().join("restored")).await] {
        node.verifies().await.has(json!({"orders": 2, "ledger_entries": 5}));
        node.get("/v1/groups/g").await.has(json!({"used": 3, "spent": 2_000}));
        let entries = json!([{"user_id": "ayse", "lines": [{"id": "a"}]}, {"refund": "r"}, {"user_id": ABSENT}, {}]);
        node.get("/v1/ledger?funded_by=seller:s1").await.has(json!({"items": entries}));
        node.get("/v1/keys").await.has(json!({"items": [{"role": "crm", "rate_limit": 7}]}));
        node.get("/v1/recipes/own/results").await.has(json!({"variants": [{"sends": 3}]}));
        node.shows("/v1/deliveries", json!({"items": [{"user_id": "ayse"}, {"user_id": null}]})).await;
        node.get("/v1/relations/follow/s1").await.has(json!({"items": [{"user_id": "ayse"}]}));
    }
}

#[tokio::test]
async fn a_store_of_format_2_opens_whole_and_its_followers_get_events() {
    let (node, _folder) = open(FORMAT_2).await;
    node.get("/v1/groups/g").await.has(json!({"used": 1, "spent": 1_000}));
    node.get("/v1/users/ayse/orders/1").await.has(json!({"status": "confirmed"}));
    node.get("/v1/users/ayse/coupons?status=archived").await.has(json!({"items": [{"type": "ended"}]}));
    node.price("mert", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
    node.get("/v1/coupon-types/live/products?q=boots").await.has(json!({"items": [{"id": "boots"}]}));
    assert_eq!(product_ids(&node, "").await, ["boots"]);
    node.verifies().await.has(json!({"orders": 1}));
    node.get("/v1/wheels/w").await.has(json!({"prizes": [{"won": 1}]}));
    node.get("/v1/demands/d").await.has(json!({"status": "requested", "budget": 9_000}));
    node.get("/v1/statistics").await.has(json!({"items": [{"issued": 2, "collected": 1, "used": 1}]}));
    node.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({}))).await.is(201);
    announce(&node, "e", json!({})).await;
    node.get("/v1/users/mert/messages").await.has(json!({"items": [{"title": "Hello"}]}));
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole_and_its_orders_count() {
    let (node, _folder) = open(FORMAT_1).await;
    node.get("/v1/groups/g").await.has(json!({"used": 1, "spent": 1_000}));
    let entry = json!({"order": "1", "amount": 1_000, "lines": [{"id": "a"}, {"id": "b"}]});
    node.get("/v1/ledger?group=g").await.has(json!({"items": [entry]}));
    node.verifies().await;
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
        transaction.save(pack(&("format",)), &2_u32);
        Ok(())
    };
    deployment.store.transact(Urgency::within(TIMEOUT), stamp).await.unwrap();
    let refusal = deployment.start(Deployment::member("later")).await.err().unwrap().to_string();
    assert!(refusal.contains("first stop the nodes of the earlier release: earlier"), "{refusal}");
    earlier.server.halt().await;
    deployment.join("later").await.get("/readyz").await.is(200);
}
