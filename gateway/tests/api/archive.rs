//! Expired coupons on their way to the second store, and out of it.

use crate::harness::*;
use kupon_domain::{Timestamp, wallet::ArchiveBatchId};
use kupon_store::{KeyRange, Transaction, Urgency, tuple::pack};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::time::Duration;

fn in_days(node: &TestNode, days: u32) -> Timestamp {
    node.clock.now().plus(DAY * days)
}

/// The types in the wallet, and those in the archive.
async fn whereabouts(node: &Api, user: &str) -> [Vec<Value>; 2] {
    let list =
        async |query: &str| column(&node.all(&format!("/v1/users/{user}/coupons?limit=1000&{query}")).await, "type");
    [list("").await, list("status=archived").await]
}

async fn ends_up(node: &Api, user: &str, live: &[&str], archived: &[&str]) {
    eventually(&format!("{user} has {live:?} and {archived:?}"), async || {
        whereabouts(node, user).await == [live, archived]
    })
    .await;
}

#[tokio::test]
async fn ended_coupons_move_stay_for_the_legal_period_and_are_then_deleted() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    for id in ["extended", "unused", "used"] {
        node.campaign(id, json!({"ends_at": in_days(&node, 1)}), &["u"]).await;
    }
    node.campaign("hourly", json!({"valid_for_hours": 24 * 20}), &["u"]).await;
    node.campaign("far", json!({}), &["bystander"]).await;
    node.place("u", "o", order(&["used"])).await.is(201);
    node.patch("/v1/coupon-types/extended", json!({"ends_at": in_days(&node, 100)})).await.is(200);
    let reads_before = node.faults.reads_of(&node.wallet_key("bystander"));

    node.clock.advance(DAY * 32);
    eventually("the sweep runs unasked", async || keys_under(&deployment.archive, &("parcel",)).await > 0).await;
    ends_up(&node, "u", &["extended", "hourly"], &["unused", "used"]).await;
    let items = json!([{"name": "Coupon", "status": "expired"}, {"status": "used"}]);
    node.get("/v1/users/u/coupons?status=archived").await.has(json!({"items": items}));
    node.place("u", "late", order(&["unused"])).await.refuses("not_owned");
    node.act("/v1/users/u/orders/o/cancel").await.is(200).has(json!({"status": "cancelled"}));
    node.clock.advance(DAY * 20);
    ends_up(&node, "u", &["extended"], &["hourly", "unused", "used"]).await;
    assert_eq!(node.faults.reads_of(&node.wallet_key("bystander")), reads_before);

    node.clock.advance(DAY * 3_640);
    ends_up(&node, "u", &[], &["extended", "hourly"]).await;
    node.clock.advance(DAY * 3_660);
    eventually("nothing is left", async || keys_under(&deployment.archive, &("parcel",)).await == 0).await;
    assert_eq!(keys_under(&deployment.archive, &("purge",)).await, 0);
    ends_up(&node, "u", &[], &[]).await;
}

#[tokio::test]
async fn per_user_counts_an_archived_coupon_by_every_way_to_get_one() {
    let node = single_node().await;
    node.campaign("again", json!({"ends_at": in_days(&node, 1), "collect": {}}), &["u"]).await;
    node.campaign("daily", json!({"valid_for_hours": 24, "per_user": 2}), &["u"]).await;
    node.clock.advance(DAY * 32);
    ends_up(&node, "u", &[], &["again", "daily"]).await;
    node.patch("/v1/coupon-types/again", json!({"ends_at": in_days(&node, 1)})).await.is(200);

    node.post("/v1/coupon-types/again/coupons", json!({"user_ids": ["u"]}))
        .await
        .has(json!({"issued": 0, "skipped": 1}));
    node.import("coupons", "user_id,type\nu,again\nu,daily").await.has(json!({"accepted": 2}));
    node.collect("u", "again").await.is(200);
    node.get("/v1/collectable?user=u").await.has(json!({"items": [{"at_per_user": true}]}));
    node.put("/v1/wheels/w", json!({"prizes": [{"type": "again", "weight": 1}]})).await.is(201);
    node.spin("u", "w", "1").await.has(json!({"prize": null}));
    let issue = async |key| {
        node.with_header("idempotency-key", key)
            .post("/v1/coupon-types/daily/coupons", json!({"user_ids": ["u"]}))
            .await
    };
    issue("campaign").await.is(200);
    assert!(node.statuses("u").await.is_empty());
    issue("second").await.has(json!({"issued": 1}));
    issue("third").await.has(json!({"skipped": 1}));
}

#[tokio::test]
async fn an_event_that_waits_for_the_archive_holds_up_no_other() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.campaign("daily", json!({"valid_for_hours": 24, "per_user": 2}), &["u"]).await;
    node.clock.advance(DAY * 32);
    ends_up(&node, "u", &[], &["daily"]).await;
    follow(&node, &["u"], "s1").await;
    node.put("/v1/recipes/gift", recipe(json!([{"grant": {"type": "daily"}}]), json!({"on": "gift"}))).await.is(201);
    node.put("/v1/recipes/news", recipe(json!([push("Hello")]), json!({}))).await.is(201);
    deployment.archive_faults.set_cut(true);
    for (nth, kind) in ["gift"].into_iter().chain(["news"; 20]).enumerate() {
        node.put(&format!("/v1/events/{nth}"), json!({"kind": kind, "target": "s1"})).await.is(202);
    }
    for nth in 1..=20 {
        node.shows(&format!("/v1/events/{nth}"), json!({"status": "done"})).await;
    }
    node.get("/v1/recipes/news/results").await.has(json!({"variants": [{"sends": 20}]}));
    node.get("/v1/events/0").await.has(json!({"status": "running"}));
    deployment.archive_faults.set_cut(false);
    node.shows("/v1/events/0", json!({"status": "done", "recipes": [{"reached": 1}]})).await;
    ends_up(&node, "u", &["daily"], &["daily"]).await;
}

#[tokio::test]
async fn a_held_coupon_waits_and_one_cut_short_or_collected_goes_too() {
    let mut deployment = Deployment::new();
    deployment.settings.core.archive_after = Duration::ZERO;
    let node = deployment.alone().await;
    for id in ["held", "plain"] {
        node.campaign(id, json!({"ends_at": in_days(&node, 1), "collect": {}}), &["u"]).await;
    }
    node.collect("collector", "plain").await.is(201);
    node.campaign("cut", json!({}), &["v", "absent"]).await;
    node.place("u", "o", hold(&["held"], 7 * 24 * 3_600)).await.is(201);
    node.clock.advance(DAY * 2);
    ends_up(&node, "u", &["held"], &["plain"]).await;
    ends_up(&node, "collector", &[], &["plain"]).await;
    node.act("/v1/users/u/orders/o/confirm").await.is(200);
    ends_up(&node, "u", &[], &["held", "plain"]).await;

    node.patch("/v1/coupon-types/cut", json!({"ends_at": "2020-01-01T00:00:00Z"})).await.is(200);
    ends_up(&node, "v", &[], &["cut"]).await;
    node.clock.advance(DAY * 365);
    eventually("a wallet that nobody reads goes too", async || {
        keys_under(&deployment.archive, &("parcel", "absent")).await > 0
    })
    .await;
    eventually("the index is empty", async || deployment.count(&("expiry",)).await == 0).await;
}

#[tokio::test]
async fn a_crash_or_an_extension_between_the_two_stores_loses_and_doubles_nothing() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    for id in ["a", "b"] {
        node.campaign(id, json!({"ends_at": in_days(&node, 1)}), &["u"]).await;
    }
    node.campaign("earlier", json!({"ends_at": "2020-01-01T00:00:00Z"}), &["other"]).await;
    ends_up(&node, "other", &[], &["earlier"]).await;
    node.faults.set_disk_full(true);
    node.clock.advance(DAY * 32);
    eventually("only the archive is written", async || keys_under(&deployment.archive, &("parcel", "u")).await > 0)
        .await;
    node.server.halt().await;

    // Holds the next sweep between its look at the wallet and its write to the archive.
    deployment.archive_faults.set_saturated(true);
    let node = deployment.alone().await;
    eventually("it has looked", async || node.faults.reads_of(&node.wallet_key("u")) > 0).await;
    assert_eq!(whereabouts(&node, "u").await, [vec!["a", "b"], vec![]]);
    node.patch("/v1/coupon-types/b", json!({"ends_at": in_days(&node, 1)})).await.is(200);
    deployment.archive_faults.set_saturated(false);
    ends_up(&node, "u", &["b"], &["a"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_faulty_cluster_archives_each_coupon_once() {
    let deployment = Deployment::new();
    let [a, b, c] = deployment.cluster(["a", "b", "c"]).await;
    for (id, days) in [("first", 1), ("second", 2), ("stays", 300)] {
        a.put(&format!("/v1/coupon-types/{id}"), terms(json!({"ends_at": in_days(&a, days)}))).await.is(201);
        a.import("coupons", grants(id, 1_500)).await.has(json!({"accepted": 1_500}));
    }
    a.campaign("many", json!({"ends_at": in_days(&a, 1), "per_user": 7_000}), &["hoarder"; 7_000]).await;
    [&a.faults, &b.faults, &c.faults, &deployment.archive_faults].iter().for_each(|faults| faults.set_rate(0.15));
    a.clock.advance(DAY * 31 + DAY / 2);
    ends_up(&a, "u0", &["second", "stays"], &["first"]).await;
    c.server.halt().await;
    a.clock.advance(DAY);
    for user in users(1_500).iter().step_by(15) {
        ends_up(&b, user, &["stays"], &["first", "second"]).await;
    }
    ends_up(&a, "hoarder", &[], &["many"; 7_000]).await;
}

#[tokio::test]
async fn the_archive_has_its_own_folder_and_no_other_passes_for_it() {
    let [data, right, wrong] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let serve = async |archive: &tempfile::TempDir, more: &[&str]| {
        let flags = ["--archive-after", "0s", "--archive-data", archive.path().to_str().unwrap()];
        Process::start(Process::serve_command(data.path()).args(flags).args(more)).await
    };
    let node = serve(&right, &[]).await;
    node.campaign("c", json!({"ends_at": "2020-01-01T00:00:00Z"}), &["u"]).await;
    ends_up(&node, "u", &[], &["c"]).await;
    node.end_by(Signal::SIGKILL).await;

    let node = serve(&wrong, &[]).await;
    node.once().get("/v1/users/u/coupons?status=archived").await.is(503).says("--adopt-archive");
    let is_counted = async || node.get("/metrics").await.body.to_string().contains("kupon_archive_failures_total");
    eventually("the operator can tell", is_counted).await;
    node.campaign("new", json!({}), &["u"]).await;
    node.end_by(Signal::SIGKILL).await;
    let node = serve(&right, &[]).await;
    assert_eq!(whereabouts(&node, "u").await, [["new"], ["c"]]);
    node.end_by(Signal::SIGKILL).await;
    assert_eq!(whereabouts(&*serve(&wrong, &["--adopt-archive"]).await, "u").await, [vec!["new"], vec![]]);
}

#[tokio::test]
async fn an_archive_that_has_lost_coupons_is_not_taken_for_a_shorter_one() {
    let mut deployment = Deployment::new();
    let node = deployment.alone().await;
    node.campaign("kept", json!({"ends_at": "2020-01-01T00:00:00Z"}), &["u"]).await;
    ends_up(&node, "u", &[], &["kept"]).await;
    node.clock.advance(DAY);
    let later = ArchiveBatchId::new(node.clock.now(), 0);
    node.campaign("lost", json!({"ends_at": "2020-01-01T00:00:00Z"}), &["u"]).await;
    ends_up(&node, "u", &[], &["kept", "lost"]).await;
    let lose = |transaction: Transaction| async move {
        transaction.clear_range(KeyRange::under(&("parcel", "u")).after(&pack(&("parcel", "u", later.0))));
        Ok(())
    };
    deployment.archive.transact(Urgency::within(TIMEOUT), lose).await.unwrap();
    eventually("it refuses", async || {
        node.once().get("/v1/users/u/coupons?status=archived").await.body["code"] == "wrong_archive"
    })
    .await;
    node.once().post("/v1/coupon-types/lost/coupons", json!({"user_ids": ["u"]})).await.is(503);
    node.server.stop().await;
    deployment.settings.core.adopts_archive = true;
    ends_up(&*deployment.alone().await, "u", &[], &["kept"]).await;
}
