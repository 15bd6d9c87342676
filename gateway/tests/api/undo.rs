//! Previews, cancelled jobs and revocations.

use crate::harness::*;
use serde_json::{Value, json};

async fn dry_run(node: &Api, kind: &str, file: impl Into<Vec<u8>>) -> Reply {
    node.import(&format!("{kind}?dry_run=true"), file).await.has(json!({"dry_run": true, "status": "done"}))
}

async fn revoke(node: &Api, type_id: &str, which: Value) -> Reply {
    let job = node.post(&format!("/v1/coupon-types/{type_id}/revoke"), which).await.is(202).body;
    node.finished(&format!("/v1/jobs/{}", job["id"].as_str().unwrap())).await.has(json!({"status": "done"}))
}

fn id_of(job: &str) -> &str {
    job.trim_start_matches("/v1/jobs/")
}

#[tokio::test]
async fn a_preview_of_an_issue_says_what_the_issue_then_does_and_its_worst_cost() {
    let node = single_node().await;
    node.put("/v1/groups/few", json!({"limit": 2})).await.is(201);
    node.put("/v1/groups/poor", json!({"budget": 700, "currency": "TRY"})).await.is(201);
    let cases = [
        (json!({}), json!(3_000)),
        (json!({"group": "few"}), json!(2_000)),
        (json!({"discount": {"percent": 5, "max": 40}}), json!(120)),
        (json!({"discount": {"percent": 5}, "group": "poor"}), json!(700)),
        (json!({"discount": {"percent": 5}}), json!(null)),
    ];
    for (nth, (changes, amount)) in cases.into_iter().enumerate() {
        node.campaign(&nth.to_string(), changes, &["has"]).await;
        let (path, body) =
            (format!("/v1/coupon-types/{nth}/coupons"), json!({"user_ids": ["has", "a", "b", "c", "c"]}));
        let preview = json!({"users": 4, "coupons": 3, "worst_case_cost": [{"currency": "TRY", "amount": amount}]});
        node.post(&format!("{path}?dry_run=true"), body.clone())
            .await
            .has(json!({"issued": 3, "skipped": 2, "preview": preview}));
        assert_eq!(node.statuses("a").await.len(), nth);
        node.with_header("idempotency-key", "k")
            .post(&path, body)
            .await
            .has(json!({"issued": 3, "skipped": 2, "preview": ABSENT}));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_preview_of_an_import_counts_each_user_once_and_changes_nothing() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.campaign("t", json!({"per_user": 2}), &["u0", "u1", "u1"]).await;
    node.faults.set_rate(0.1);
    let file = grants("t", 34_000) + "u0,t\nu0,t\nu2,t\nu3,unknown\n,t\n";
    let preview = json!({"users": 34_000, "coupons": 34_000, "worst_case_cost": [{"amount": 34_000_000}]});
    let errors = json!([{"row": 34_005}, {"row": 34_006}]);
    dry_run(&node, "coupons", file).await.has(json!({"accepted": 34_003, "errors": errors, "preview": preview}));
    let types = [terms(json!({"id": "new"})), terms(json!({"id": "t"})), terms(json!({"id": "x", "group": "none"}))];
    let file = types.map(|terms| format!("{terms}\n")).concat();
    dry_run(&node, "coupon-types", file).await.has(json!({"accepted": 1, "rejected": 2}));
    dry_run(&node, "products", "id,name,currency,price\np,P,TRY,1").await.has(json!({"accepted": 1}));
    dry_run(&node, "relations", "user_id,kind,target\nu,follow,s").await.has(json!({"accepted": 1}));
    for (space, count) in [("w", 2), ("type", 1), ("audit", 1), ("product", 0), ("relation", 0)] {
        assert_eq!(deployment.count(&(space,)).await, count, "{space}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_job_counts_exactly_what_it_gave_and_a_revocation_takes_that_back() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.put("/v1/coupon-types/t", terms(json!({}))).await.is(201);
    let job = node.upload("coupons", grants("t", 400_000)).await;
    eventually("it is under way", async || !node.statuses("u0").await.is_empty()).await;
    node.act(&format!("{job}/cancel")).await.is(200);
    let given = node.finished(&job).await.has(json!({"status": "cancelled"})).body["accepted"].as_u64().unwrap();
    assert!(given < 400_000);
    node.act(&format!("{job}/cancel")).await.has(json!({"status": "cancelled", "accepted": given}));
    node.faults.set_rate(0.05);
    revoke(&node, "t", json!({"job": id_of(&job)})).await.has(json!({"accepted": given}));
    node.faults.set_rate(0.0);
    revoke(&node, "t", json!({"all": true})).await.has(json!({"accepted": 0}));
}

#[tokio::test]
async fn a_job_that_is_cancelled_in_the_queue_loads_nothing() {
    let node = single_node().await;
    let first = node.upload("relations", format!("user_id,kind,target\n{}", "u,follow,s\n".repeat(500_000))).await;
    let second = node.upload("relations", "user_id,kind,target\nv,follow,s").await;
    node.as_role(json!({"role": "crm"})).await.act(&format!("{second}/cancel")).await.is(403);
    for job in [&second, &first] {
        node.act(&format!("{job}/cancel")).await.is(200);
    }
    node.finished(&second).await.has(json!({"status": "cancelled", "accepted": 0}));
    node.get("/v1/users/v/relations/follow").await.has(json!({"items": []}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revocation_takes_only_the_unused_coupons_that_it_names() {
    let [node, other] = Deployment::new().cluster(["a", "b"]).await;
    node.campaign("t", json!({"per_user": 2}), &["earlier"]).await;
    node.campaign("bystander", json!({}), &["plain"]).await;
    let job = node.upload("coupons", "user_id,type\nearlier,t\nearlier,t\nplain,t\nused,t\nheld,t").await;
    node.finished(&job).await;
    node.place("used", "o", order(&["t"])).await.is(201);
    node.place("held", "o", hold(&["t"], 900)).await.is(201);
    assert_eq!(node.statuses("plain").await.len(), 2);

    revoke(&other, "t", json!({"job": id_of(&job)})).await.has(json!({"kind": "revocation", "accepted": 2}));
    for (user, status) in [("earlier", "active"), ("plain", "active"), ("used", "used"), ("held", "held")] {
        assert_eq!(node.statuses(user).await, [status], "{user}");
    }
    node.place("plain", "o", order(&["t"])).await.refuses("not_owned");
    node.act("/v1/users/held/orders/o/cancel").await.is(200);
    revoke(&node, "t", json!({"user_ids": ["held", "held", "unknown"]})).await.has(json!({"accepted": 1}));
    revoke(&node, "t", json!({"all": true})).await.has(json!({"accepted": 1}));
    assert!(node.statuses("earlier").await.is_empty());
    node.verifies().await;
    for bad in [json!({}), json!({"all": false}), json!({"all": true, "user_ids": []}), json!({"job": "none"})] {
        node.post("/v1/coupon-types/t/revoke", bad).await.is(422);
    }
}

#[tokio::test]
async fn a_job_that_cannot_go_on_can_still_be_cancelled() {
    let mut deployment = Deployment::new();
    let node = deployment.alone().await;
    node.campaign("ended", json!({"ends_at": "2020-01-01T00:00:00Z"}), &["u0"]).await;
    node.shows("/v1/users/u0/coupons?status=archived", json!({"items": [{}]})).await;
    node.server.stop().await;
    let other = tempfile::tempdir().unwrap();
    deployment.replace_archive(kupon_store::testing::fresh_archive(other.path()));
    let node = deployment.alone().await;
    let job = node.upload("coupons", grants("ended", 9)).await;
    eventually("it is under way", async || deployment.count(&("w",)).await > 1).await;
    node.act(&format!("{job}/cancel")).await.is(200);
    node.finished(&job).await.has(json!({"status": "cancelled", "errors": [{"row": 1}]}));
}
