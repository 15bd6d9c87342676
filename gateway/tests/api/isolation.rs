//! A slow follower, a busy seller, a panicking loop and an unreadable type each hold up only themselves.

use crate::harness::*;
use kupon_actors::job::{Job, JobHandler, JobMemory, JobStep};
use kupon_store::log::{Checkpoint, Cursor, ReaderState};
use kupon_store::{Transaction, Urgency, tuple::pack};
use serde_json::json;

const EVENT_LOG: (&str, &str, &str) = ("log", "events", "entries");

#[tokio::test]
async fn no_event_is_lost_however_small_the_log() {
    let mut deployment = Deployment::new();
    deployment.settings.core.log_caps.bytes = 1;
    deployment.settings.core.log_caps.age = std::time::Duration::ZERO;
    deployment.settings.triggers.webhook_networks = vec!["127.0.0.0/8".parse().unwrap()];
    let (node, shoppers) = (deployment.alone().await, users(300));
    let receiver = Receiver::subscribed(&node, "app", &["kupon.coupon.used"]).await;
    node.campaign("c", json!({}), &shoppers).await;
    futures::future::join_all(shoppers.iter().map(async |user| node.place(user, "1", order(&["c"])).await.is(201)))
        .await;
    assert_eq!(receiver.events(300).await.len(), 300);
    node.shows("/v1/statistics", json!({"items": [{"issued": 300, "used": 300}]})).await;
    eventually("the log is trimmed", async || deployment.count(&EVENT_LOG).await == 0).await;
}

#[tokio::test]
async fn a_log_waits_for_a_follower_that_is_gone_until_an_operator_skips_it() {
    let mut deployment = Deployment::new();
    deployment.settings.core.log_caps.age = DAY;
    let node = deployment.alone().await;
    let stand_still = |transaction: Transaction| async move {
        let checkpoint = Checkpoint { cursor: Cursor::at(&transaction), state: ReaderState::Reading };
        transaction.save(kupon_actors::event::EVENTS.checkpoint_key("gone"), &checkpoint);
        Ok(())
    };
    node.campaign("before", json!({}), &["u"]).await;
    deployment.store.transact(Urgency::within(TIMEOUT), stand_still).await.unwrap();
    let before = deployment.count(&EVENT_LOG).await;
    node.campaign("after", json!({}), &["u"]).await;
    let after = deployment.count(&EVENT_LOG).await - before;
    node.clock.advance(2 * DAY);
    eventually("only what it has read is trimmed", async || deployment.count(&EVENT_LOG).await == after).await;
    let followers = node.get("/v1/cluster/followers").await.body["items"].take();
    let gone = followers.as_array().unwrap().iter().find(|it| it["name"] == "gone").unwrap();
    assert!(gone["lag_ms"].as_u64().unwrap() >= 2 * DAY.as_millis() as u64);

    node.act("/v1/cluster/followers/nobody/skip").await.is(404);
    node.act("/v1/cluster/followers/ledger-index/skip").await.is(409).has(json!({"code": "not_skippable"}));
    node.act("/v1/cluster/followers/gone/skip").await.is(204);
    eventually("the rest is trimmed", async || deployment.count(&EVENT_LOG).await == 0).await;
    node.act("/v1/cluster/followers/statistics/skip").await.is(204);
    let names = column(&node.get("/v1/cluster/followers").await.body["items"].take(), "name");
    assert!(names.contains(&json!("statistics")) && !names.contains(&json!("gone")), "{names:?}");
    eventually("statistics say so", async || node.get("/v1/statistics").await.body["complete_from"].is_string()).await;
}

/// A kind of job whose step never ends.
struct Endless;

#[async_trait::async_trait]
impl JobHandler for Endless {
    async fn step(&self, _: &Job, _: &mut JobMemory) -> Result<JobStep, kupon_actors::Error> {
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_sellers_jobs_hold_up_nobody_elses() {
    let node = single_node().await;
    node.campaign("c", json!({}), &["u"]).await;
    let jobs = &node.server.app.jobs;
    jobs.register("endless", std::sync::Arc::new(Endless));
    for _ in 0..400 {
        let mut job = jobs.new_job("endless", &Default::default());
        job.seller = Some("s1".parse().unwrap());
        jobs.start(job, None).await.unwrap();
    }
    node.import("coupons", grants("c", 1)).await.has(json!({"accepted": 1}));
    let revocation = node.post("/v1/coupon-types/c/revoke", json!({"user_ids": ["u"]})).await;
    node.finished(&format!("/v1/jobs/{}", revocation.body["id"].as_str().unwrap())).await.has(json!({"accepted": 1}));
}

#[tokio::test]
async fn a_loop_that_keeps_panicking_is_restarted_and_fails_the_health_check() {
    let node = single_node().await;
    node.get("/healthz").await.is(200);
    node.server.app.tasks.supervise("doomed", (), |()| async { panic!("on purpose") });
    eventually("the node is unhealthy", async || node.once().get("/healthz").await.status == 503).await;
    node.once().get("/healthz").await.has(json!({"code": "task_failed"})).says("doomed");
}

#[tokio::test]
async fn a_type_that_cannot_be_read_stops_only_itself() {
    let deployment = Deployment::new();
    let first = deployment.alone().await;
    for id in ["broken", "sound"] {
        first.campaign(id, json!({"name": id}), &["u"]).await;
    }
    first.server.halt().await;
    let (key, stored) =
        all_pairs(&deployment.store).await.into_iter().find(|(key, _)| key.starts_with(&pack(&("type",)))).unwrap();
    let (key, damaged) =
        (&key, &stored.iter().map(|byte| if *byte == b'{' { b'[' } else { *byte }).collect::<Vec<_>>());
    let damage = |transaction: Transaction| async move {
        transaction.set(key.clone(), damaged.clone());
        Ok(())
    };
    deployment.store.transact(Urgency::within(TIMEOUT), damage).await.unwrap();

    let node = deployment.alone().await;
    node.once().get("/v1/coupon-types/broken").await.is(500).says("broken");
    node.price("u", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
    node.place("u", "1", order(&["sound"])).await.is(201);
    let key = node.post("/v1/keys", json!({"role": "crm"})).await.is(201).body;
    node.delete(&format!("/v1/keys/{}", key["id"].as_str().unwrap())).await.is(204);
    node.with_key(key["key"].as_str()).get("/v1/me").await.is(401);
    node.with_header("if-match", "\"1\"").put("/v1/coupon-types/broken", terms(json!({}))).await.is(200);
    node.place("u", "2", order(&["broken"])).await.is(201);
}
