//! The docs say what the code does.

use crate::harness::*;
use serde_json::Value;
use std::path::Path;

/// Runs each `api METHOD PATH 'BODY'` of a guide, and holds the reply against the JSON block after it.
async fn follow_guide(guide: &str) -> usize {
    let (node, mut last, mut checked) = (single_node().await, None::<(Reply, Option<&str>)>, 0);
    for block in guide.split("```").skip(1).step_by(2) {
        if let Some(expected) = block.strip_prefix("json\n") {
            match (last.take().unwrap(), serde_json::from_str::<Value>(expected).unwrap()) {
                ((_, Some(path)), expected) => node.shows(path, expected).await,
                ((reply, None), expected) => _ = reply.has(expected),
            }
            checked += 1;
        }
        for request in block.split("\napi ").skip(1) {
            assert!(last.as_ref().is_none_or(|(reply, _)| reply.succeeded()), "{last:?}");
            let (method, rest) = request.split_once(' ').unwrap();
            let (path, body) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            let (path, body) = (path.trim_matches('\''), body.trim().trim_matches('\''));
            last =
                Some((node.send(method.parse().unwrap(), path, body.into()).await, (method == "GET").then_some(path)));
        }
    }
    assert!(last.is_none_or(|(reply, _)| reply.succeeded()));
    checked
}

#[tokio::test]
async fn the_guides_requests_get_the_replies_shown() {
    assert!(follow_guide(include_str!("../../../docs/getting-started.md")).await >= 6);
    assert_eq!(follow_guide(include_str!("../../../docs/triggers.md")).await, 4);
    assert_eq!(follow_guide(include_str!("../../../docs/finance.md")).await, 4);
    assert_eq!(follow_guide(include_str!("../../../docs/deliveries.md")).await, 2);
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
