//! Caps on a user's pushes.

use crate::harness::*;
use futures::future::join_all;
use serde_json::{Value, json};
use std::time::Duration;

#[tokio::test(flavor = "multi_thread")]
async fn fatigue_is_exact_under_parallel_events_on_a_shaky_cluster() {
    let deployment = Deployment::new();
    let (nodes, shoppers) = (deployment.cluster(["a", "b", "c"]).await, users(30));
    follow(&nodes[0], &shoppers, "s1").await;
    for service in ["deals", "tips", "alerts"] {
        nodes[0]
            .put(&format!("/v1/recipes/{service}"), recipe(json!([push("Hello")]), json!({"on": service})))
            .await
            .is(201);
    }
    let cap = |max| json!({"max": max, "per_seconds": 3_600});
    let joint = json!([{"services": ["deals", "tips"], "max": 3, "per_seconds": 3_600}]);
    nodes[1].put("/v1/fatigue", json!({"user": cap(9), "sender": cap(2), "services": joint})).await.is(200);
    nodes.iter().for_each(|node| node.faults.set_rate(0.03));
    let wave = async |name: &str, event: fn(usize) -> Value, messages: usize, reason: &str| {
        let ids = Vec::from_iter((0..12).map(|nth| format!("{name}{nth}")));
        join_all(ids.iter().enumerate().map(|(nth, id)| announce(&nodes[nth % 3], id, event(nth)))).await;
        for user in &shoppers {
            assert_eq!(inbox(&nodes[2], user).await.as_array().unwrap().len(), messages, "{name}: {user}");
        }
        assert!(nodes[0].get("/v1/users/u0/outcomes?limit=12").await.body.to_string().contains(reason));
    };
    wave("joint", |nth| json!({"kind": (["deals", "tips"][nth % 2])}), 3, "service_fatigue").await;
    wave("sender", |nth| json!({"kind": "alerts", "sender": nth % 2}), 7, "sender_fatigue").await;
    wave("all", |_| json!({"kind": "alerts"}), 9, "user_fatigue").await;
    nodes[0].clock.advance(Duration::from_secs(3_601));
    wave("later", |_| json!({"kind": "alerts"}), 18, "user_fatigue").await;
    nodes[0]
        .get("/v1/recipes/alerts/results")
        .await
        .has(json!({"variants": [{"sends": 15 * 30, "fatigued": 21 * 30}]}));
}
