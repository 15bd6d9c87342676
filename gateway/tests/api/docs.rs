//! The docs say what the code does.

use crate::harness::*;
use serde_json::Value;
use std::path::Path;

/// Runs each `api METHOD PATH 'BODY'` of the guide, and holds the reply against the JSON block after it.
#[tokio::test]
async fn the_getting_started_requests_get_the_replies_shown() {
    let (node, mut reply, mut checked) = (single_node().await, None, 0);
    for block in include_str!("../../../docs/getting-started.md").split("```").skip(1).step_by(2) {
        if let Some(expected) = block.strip_prefix("json\n") {
            Reply::has(reply.take().unwrap(), serde_json::from_str::<Value>(expected).unwrap());
            checked += 1;
        }
        for request in block.split("\napi ").skip(1) {
            assert!(reply.as_ref().is_none_or(Reply::succeeded), "{reply:?}");
            let (line, body) = request.split_once('\'').unwrap_or((request, ""));
            let mut words = line.split_whitespace();
            let (method, path) = (words.next().unwrap().parse().unwrap(), words.next().unwrap());
            reply = Some(node.send(method, path, body.trim().trim_end_matches('\'').into()).await);
        }
    }
    assert!(checked >= 6 && reply.is_none());
}

#[test]
fn the_committed_openapi_file_is_the_generated_one() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/openapi.json");
    let generated = kupon::openapi().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("KUPON_UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run this test with KUPON_UPDATE_OPENAPI=1");
    for reference in generated.split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(kupon::openapi().components.unwrap().schemas.contains_key(name), "no schema {name}");
    }
}
