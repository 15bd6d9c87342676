//! Relations and events from a request log.

use crate::harness::*;
use serde_json::json;

#[tokio::test]
async fn rules_make_relations_and_events_and_bad_lines_are_skipped() {
    let node = single_node().await;
    let favorite = |remove| json!({"user_id": "{user}", "kind": "favorite", "target": "{product}", "remove": remove});
    let rules = [
        json!({"method": "post", "path": "/api/*/products/{product}/like", "params": {"on": "1"}, "relation": favorite(false)}),
        json!({"path": "/api/*/products/{product}/like", "params": {"on": "0"}, "status": [200, 404], "relation": favorite(true)}),
        json!({"path": "/restock", "event": {"kind": "news", "target": "{params.id}", "data": {"count": "{body.count}", "x": "{no}"}}}),
    ];
    for (nth, rule) in rules.into_iter().enumerate() {
        node.put(&format!("/v1/capture-rules/{nth}"), rule).await.is(201);
    }
    node.put("/v1/recipes/r", recipe(json!([push("{count} more")]), json!({"audience": {"relation": "favorite"}})))
        .await
        .is(201);
    let like = |user: &str, rest: &str, status| json!({"method": "POST", "path": format!("/api/v2/products/{rest}"), "status": status, "user": user});
    let restock = |at| json!({"method": "PUT", "path": "/restock/", "params": {"id": "çay 1"}, "status": 204, "body": {"count": 5}, "at": at});
    let lines = [
        like("ayse", "%C3%A7ay%201/like?on=1&user=mert", json!("200")).to_string(),
        like("mert", "%C3%A7ay%201/like?on=1", json!(500)).to_string(),
        like("zeynep", "%C3%A7ay%201/like?on=1", json!(200)).to_string(),
        like("zeynep", "%C3%A7ay%201/like?on=0", json!(404)).to_string(),
        like("-", "boots/like?on=1", json!(200)).to_string(),
        "\r\n{\"method\": \"GET\", \"pa".into(),
        json!({"method": "GET", "path": "/"}).to_string(),
        restock(json!(node.clock.now())).to_string(),
        restock(json!("2020-01-01T00:00:00Z")).to_string(),
    ];
    let log = format!("\u{FEFF}{}", lines.join("\r\n"));
    let report =
        json!({"lines": 9, "skipped": 3, "relations": 3, "events": 1, "errors": [{"row": 5}, {"row": 7}, {"row": 8}]});
    let tried = node.post_lines("/v1/request-log?dry_run=true", log.clone()).await.has(report.clone());
    assert_eq!(tried.body["matches"][3]["event"]["data"], json!({"count": 5}));
    node.get("/v1/users/ayse/relations/favorite").await.has(json!({"items": []}));

    for body in [log.clone().into_bytes(), gzip(&log)] {
        node.post_lines("/v1/request-log", body).await.has(report.clone());
    }
    node.get("/v1/relations/favorite/çay 1").await.has(json!({"items": [{"user_id": "ayse"}]}));
    node.shows("/v1/recipes/r/results", json!({"variants": [{"sends": 1}]})).await;
    assert_eq!(column(&inbox(&node, "ayse").await, "title"), ["5 more"]);
    node.get("/v1/events").await.has(json!({"items": [{"target": "çay 1"}]}));
    node.post_lines("/v1/request-log", "[{\"method\": \"GET\"}]").await.is(400).says("NDJSON");
    node.post_lines("/v1/request-log", "\n".repeat(200_001)).await.is(413);
}

#[tokio::test]
async fn a_path_is_read_as_any_server_logs_it_or_else_named_as_the_cause() {
    let node = single_node().await;
    let relation = json!({"user_id": "{params.u}", "kind": "view", "target": "{id}"});
    node.put("/v1/capture-rules/r", json!({"path": "/ürün/{id}", "relation": relation})).await.is(201);
    let post = async |path: &str| {
        let line = json!({"method": "GET", "path": path, "status": 200}).to_string();
        node.post_lines("/v1/request-log?dry_run=true", line).await.is(200)
    };
    for path in ["/ürün/çay 1?u=a", "https://shop.example:443/%C3%BCr%C3%BCn/çay%201?u=a", "//ürün/çay 1/?u=a#top"]
    {
        post(path).await.has(json!({"matches": [{"relation": {"user_id": "a", "target": "çay 1"}}]}));
    }
    let faults = [
        ("GET /ürün/1?u=a HTTP/1.1", "whole URL"),
        ("shop.example:443/ürün/1?u=a", "whole URL"),
        ("/ürün/%E7ay?u=a", "relation.target: is not in UTF-8"),
        ("/ürün/1?u=%FEule", "relation.user_id: is not in UTF-8"),
        ("/ürün/1?u=-", "for none"),
    ];
    for (path, cause) in faults {
        let report = post(path).await.has(json!({"skipped": 1, "matches": []})).body;
        assert!(report["errors"][0]["detail"].as_str().unwrap().contains(cause), "{report}");
    }
}

#[tokio::test]
async fn a_bad_rule_is_refused_by_its_field() {
    let node = single_node().await;
    let cases = [
        (json!({"path": "products"}), "path"),
        (json!({"path": "/p-{id}"}), "path"),
        (json!({"path": "/p/:id"}), "path"),
        (json!({"method": "FETCH"}), "method"),
        (json!({"status": [2]}), "status"),
        (json!({"relation": null}), "relation"),
        (json!({"relation": {"user_id": "user"}}), "relation.user_id"),
        (json!({"relation": {"target": "{id"}}), "relation.target"),
        (json!({"event": {"kind": "kupon.order.confirmed", "target": "x"}}), "event.kind"),
    ];
    for (changes, field) in cases {
        let mut rule = json!({"path": "/{id}", "relation": {"user_id": "{user}", "kind": "view", "target": "{id}"}});
        json_patch::merge(&mut rule, &changes);
        node.put("/v1/capture-rules/r", rule).await.is(422).has(json!({"field": field}));
    }
}

#[tokio::test]
async fn an_older_line_undoes_no_newer_one_and_no_line_holds_up_other_events() {
    let node = single_node().await;
    for (path, remove) in [("like", false), ("unlike", true)] {
        let relation = json!({"user_id": "{user}", "kind": "follow", "target": "s1", "remove": remove});
        node.put(&format!("/v1/capture-rules/{path}"), json!({"path": format!("/{path}"), "relation": relation}))
            .await
            .is(201);
    }
    let line = |user: &str, path: &str, day: u8| {
        format!(
            "{}\n",
            json!({"method": "GET", "path": path, "status": 200, "user": user, "at": format!("2026-01-0{day}T00:00:00Z")})
        )
    };
    node.post_lines(
        "/v1/request-log",
        [line("ayse", "/like", 5), line("mert", "/unlike", 5), line("mert", "/like", 4)].concat(),
    )
    .await;
    node.post_lines("/v1/request-log", line("ayse", "/unlike", 4)).await.has(json!({"matched": 1}));
    node.get("/v1/relations/follow/s1").await.has(json!({"items": [{"user_id": "ayse"}]}));

    node.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({}))).await.is(201);
    let event = json!({"kind": "news", "target": "s1", "data": {"body": "{body}"}});
    node.put("/v1/capture-rules/deep", json!({"path": "/", "event": event})).await.is(201);
    let deep = |depth| {
        format!(
            r#"{{"method": "GET", "path": "/", "status": 200, "body": {}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    node.post_lines("/v1/request-log", [deep(126), deep(125)].join("\n")).await.has(json!({"skipped": 1, "events": 1}));
    node.shows("/v1/users/ayse/messages", json!({"items": [{"title": "Hello"}]})).await;

    node.post_lines("/v1/request-log", gzip(&"x".repeat(65 << 20))).await.is(413);
}
