//! Rate limits, slow clients, gzip bombs, TLS, and what the log must not hold.

use crate::harness::*;
use serde_json::json;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Returns the first refusal among many quick requests.
async fn refusal(api: &Api) -> Option<Reply> {
    let api = api.once();
    let replies = futures::future::join_all((0..60).map(|_| api.get("/metrics"))).await;
    replies.into_iter().find(|reply| !reply.succeeded())
}

#[tokio::test]
async fn a_key_past_its_rate_is_refused_and_no_other_key_is() {
    let folder = tempfile::tempdir().unwrap();
    let node = Process::start(Process::serve_command(folder.path()).args(["--rate-limit", "1"])).await;
    let key = node.post("/v1/keys", json!({"role": "storefront", "rate_limit": 2})).await.is(201).body;
    let (limited, path) = (node.with_key(key["key"].as_str()), format!("/v1/keys/{}", key["id"].as_str().unwrap()));
    let refused = refusal(&limited).await.unwrap().is(429).has(json!({"code": "rate_limited"})).says("2 a second");
    assert_eq!(refused.headers["retry-after"], "1");
    assert!(refusal(&node).await.is_none());
    limited.get("/metrics").await.is(200);
    node.patch(&path, json!({"rate_limit": 1_000})).await.has(json!({"rate_limit": 1_000, "role": "storefront"}));
    assert!(refusal(&limited).await.is_none());
    node.patch(&path, json!({"rate_limit": null})).await.is(200);
    refusal(&limited).await.unwrap().says("1 a second");
    for bad in [json!({}), json!({"rate_limit": 0}), json!({"role": "admin"})] {
        node.patch(&path, bad).await.is(422);
    }
}

#[tokio::test]
async fn a_client_that_stalls_or_trickles_loses_its_connection() {
    let folder = tempfile::tempdir().unwrap();
    let node = Process::start(Process::serve_command(folder.path()).args(["--client-timeout", "500ms"])).await;
    let head = format!(
        "POST /v1/imports/coupons HTTP/1.1\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Length: 99999\r\n\r\n"
    );
    let cases = [
        ("", "", ""),
        ("GET /healthz HTTP/1.1\r\n", "A: b\r\n", ""),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "", ""),
        ("GET /healthz HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nA: ", "b", "200 OK"),
        (&head, "", "stalled"),
        (&head, "x", "bytes a second"),
    ];
    let converse = async |(start, drip, answer): (&str, &str, &str)| {
        let (mut from, mut to) = TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap().into_split();
        to.write_all(start.as_bytes()).await.unwrap();
        let (mut reply, mut ticks) = (Vec::new(), tokio::time::interval(Duration::from_millis(100)));
        let dripping = async {
            loop {
                _ = (ticks.tick().await, to.write_all(drip.as_bytes()).await);
            }
        };
        tokio::select! {
            closed = tokio::time::timeout(TIMEOUT, from.read_to_end(&mut reply)) => assert!(closed.is_ok(), "{start}"),
            () = dripping => {}
        }
        assert!(String::from_utf8_lossy(&reply).contains(answer), "{start}");
    };
    futures::future::join_all(cases.map(converse)).await;
    node.get("/v1/jobs").await.has(json!({"items": []}));
}

#[tokio::test]
async fn a_client_that_does_not_read_its_replies_loses_its_connection() {
    let folder = tempfile::tempdir().unwrap();
    let node = Process::start(Process::serve_command(folder.path()).args(["--client-timeout", "500ms"])).await;
    let mut stream = TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap();
    let requests = "GET /openapi.json HTTP/1.1\r\n\r\n".repeat(20);
    eventually("the node closes it", async || stream.write_all(requests.as_bytes()).await.is_err()).await;
    node.get("/healthz").await.is(200);
}

#[tokio::test]
async fn a_gzip_bomb_fails_its_job_by_name() {
    let node = single_node().await;
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut packer, &vec![b'x'; 10 << 20]).unwrap();
    let bomb = [gzip("user_id,type\n"), packer.finish().unwrap().repeat(1_000)].concat();
    let job = node.import("coupons", bomb).await.has(json!({"status": "failed"})).body;
    assert!(job["errors"][0]["detail"].as_str().unwrap().contains("200 times its size"), "{job}");
    assert!(job["bytes_done"].as_u64().unwrap() < 1 << 20);
}

#[tokio::test]
async fn with_a_certificate_the_gateway_speaks_only_tls() {
    let (folder, identity) = (tempfile::tempdir().unwrap(), Identity::of("127.0.0.1"));
    let [chain, key, other] = ["chain.pem", "key.pem", "other.pem"].map(|name| folder.path().join(name));
    identity.save_certificate(&chain);
    identity.save_key(&key);
    Identity::of("127.0.0.1").save_key(&other);
    let serve = |chain, key| {
        let mut command = Process::serve_command(&folder.path().join("data"));
        command.arg("--tls-cert").arg(chain).arg("--tls-key").arg(key);
        command
    };
    assert!(refusal_to_start(&mut serve(&chain, &other)).await.contains("does not go with"));
    assert!(refusal_to_start(&mut serve(&key, &chain)).await.contains("has no certificate"));
    let node = Process::start(&mut serve(&chain, &key)).await;
    let verify = async |url: &str, trusted: &std::path::Path| {
        kupon(&["verify"]).env("KUPON_URL", url).env("SSL_CERT_FILE", trusted).output().await.unwrap().status.success()
    };
    assert!(node.url.starts_with("https://") && verify(&node.url, &chain).await);
    assert!(!verify(&node.url, &other).await && !verify(&node.url.replace("https", "http"), &chain).await);
}

#[tokio::test]
async fn the_finest_log_has_no_key_or_secret() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--log", "trace", "--webhook-allow", "127.0.0.1"];
    let node = Process::start(Process::serve_command(folder.path()).args(flags).env_remove("KUPON_KEY")).await;
    let admin_key = std::fs::read_to_string(folder.path().join("admin.key")).unwrap();
    let (admin, receiver) = (node.with_key(Some(admin_key.trim())), Receiver::start().await);
    let key = admin.post("/v1/keys", json!({"role": "crm"})).await.is(201).body["key"].take();
    let url = format!("{}?token=url-secret", receiver.url.replace("//", "//name:password-secret@"));
    admin.put("/v1/webhooks/refused", json!({"url": url, "events": ["x"], "secret": SECRET})).await.is(422);
    let webhook = json!({"url": format!("{}?token=url-secret", receiver.url), "events": ["kupon.coupon.issued"], "secret": SECRET});
    admin.put("/v1/webhooks/w", webhook).await.is(201);
    receiver.answer(500);
    node.with_key(key.as_str()).campaign("t", json!({}), &["u"]).await;
    node.with_key(Some("wrong-secret")).get("/v1/groups?key=query-secret").await.is(401);
    eventually("a send fails", async || !receiver.calls().is_empty()).await;
    let log = node.log().await;
    assert!(log.contains("answered"));
    for secret in [admin_key.trim(), key.as_str().unwrap(), &SECRET[6..], "-secret"] {
        assert!(!log.contains(secret), "{secret}");
    }
}
