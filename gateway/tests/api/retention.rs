//! What is left in the stores after a long time.

use crate::harness::*;
use serde_json::json;
use std::collections::BTreeSet;

/// The first parts of the keys that docs/reliability.md keeps for good, or until they are deleted. A new kind of
/// record fails this test until it is here or something deletes it.
const KEPT: &str = "archive-name cluster delivery erased-draw figures first-whole-parcel format group holder-scan \
    inbox key ledger ledger-index log order prizes-won product relation relation-to rule rules spin type type-count \
    type-number type-version variant w wheel";

#[tokio::test(flavor = "multi_thread")]
async fn every_record_that_is_not_kept_for_good_goes() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    open_shop(&node).await;
    visit_shop(&node, "u", "1").await;
    visit_shop(&node, "erased", "2").await;
    node.delete("/v1/users/erased").await;
    node.as_role(json!({"role": "crm"})).await.campaign("issued", json!({}), &["u"]).await;
    node.import("coupons?dry_run=true", "user_id,type\nv,used\nv,unknown").await;
    node.post("/v1/coupon-types/issued/revoke", json!({"user_ids": ["u"]})).await.is(202);
    node.shows("/v1/jobs?status=running", json!({"items": []})).await;

    let (kept, mut reported) = (BTreeSet::from_iter(KEPT.split_whitespace().map(String::from)), BTreeSet::new());
    eventually("only what is kept for good is left", async || {
        // The clock keeps moving, since deleting one record can schedule the deletion of another.
        node.clock.advance(DAY * 366);
        let pairs = [all_pairs(&deployment.store).await, all_pairs(&deployment.archive).await].concat();
        let names = pairs.iter().map(|(key, _)| key[1..].split(|byte| *byte == 0).next().unwrap());
        let mut left = BTreeSet::from_iter(names.map(|name| String::from_utf8_lossy(name).into_owned()));
        for log in ["events", "products", "deliveries", "terms"] {
            left.extend((deployment.count(&("log", log, "entries")).await > 0).then(|| format!("log {log}")));
        }
        if std::mem::replace(&mut reported, left.clone()) != left {
            println!("extra: {:?}, missing: {:?}", &left - &kept, &kept - &left);
        }
        left == kept
    })
    .await;
    assert_eq!(deployment.count(&("inbox",)).await, 1);
    node.verifies().await;
    node.spin("u", "w", "second").await.is(201);
    assert_eq!(deployment.count(&("spin", "u", "w")).await, 2, "the day's count, and the second spin");
}
