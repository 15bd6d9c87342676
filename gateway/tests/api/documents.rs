//! What all versioned documents have in common.

use crate::harness::*;
use serde_json::{Value, json};

/// Each with a change to it.
fn documents() -> [(&'static str, Value, Value); 9] {
    let demand = json!({"seller_id": "s1", "budget": 9_000, "terms": terms(json!({}))});
    let webhook = json!({"url": "https://shop.example/a", "events": ["kupon.coupon.used"]});
    let relation = json!({"user_id": "{user}", "kind": "view", "target": "{id}"});
    let source =
        json!({"fields": {"delivery_no": "{no}", "state": "{status}", "at": "{at}"}, "states": {"10": "shipped"}});
    [
        ("groups/g", json!({"limit": 5}), json!({"limit": 6})),
        ("coupon-types/c", terms(json!({"group": "g"})), json!({"name": "Other"})),
        ("demands/d", demand, json!({"budget": 8_000})),
        ("wheels/w", json!({"prizes": [{"type": "c", "weight": 1}]}), json!({"prizes": [{"type": "c", "weight": 2}]})),
        ("recipes/r", recipe(json!([push("Hello")]), json!({})), json!({"on": "other"})),
        ("webhooks/h", webhook, json!({"url": "https://shop.example/b"})),
        ("fatigue", json!({"user": {"max": 3, "per_seconds": 60}}), json!({"user": {"max": 4, "per_seconds": 60}})),
        ("capture-rules/r", json!({"path": "/p/{id}", "relation": relation}), json!({"path": "/q/{id}"})),
        ("delivery-sources/s", source, json!({"states": {"10": "approved"}})),
    ]
}

#[tokio::test]
async fn every_document_honours_if_match_and_can_be_copied_from_a_get() {
    let (node, elsewhere) = (single_node().await, single_node().await);
    for (path, mut document, change) in documents() {
        let path = &format!("/v1/{path}");
        assert!(node.put(path, document.clone()).await.succeeded(), "{path}");
        let read = node.get(path).await.is(200);
        let copy = elsewhere.put(path, read.body.clone()).await;
        assert!(copy.succeeded(), "{path}: {}", copy.body);

        let as_read = node.with_header("if-match", read.headers["etag"].to_str().unwrap());
        document.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let changed = as_read.put(path, document).await.is(200);
        assert_ne!(changed.headers["etag"], read.headers["etag"], "{path}");
        as_read.put(path, read.body).await.has(json!({"code": "version_conflict"}));
        if ["recipes", "webhooks", "rules", "sources"].iter().any(|kind| path.contains(kind)) {
            as_read.delete(path).await.has(json!({"code": "version_conflict"}));
        }
        assert_eq!(node.get(path).await.headers["etag"], changed.headers["etag"], "{path}");
    }
}
