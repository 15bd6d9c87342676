//! Webhooks, on receivers on loopback.

use crate::harness::*;
use reqwest::Method;
use serde_json::json;
use std::time::Duration;

const PUSHES: &[&str] = &["kupon.push.sent"];

fn allowing_loopback() -> Deployment {
    let mut deployment = Deployment::new();
    deployment.settings.triggers.webhook_networks = vec!["127.0.0.0/8".parse().unwrap()];
    deployment
}

async fn push_to_followers(api: &Api, count: usize) {
    follow(api, &users(count), "s1").await;
    api.put("/v1/recipes/r", recipe(json!([push("Merhaba, dünya")]), json!({}))).await.is(201);
    announce(api, "e", json!({})).await;
}

#[tokio::test]
async fn pushes_and_own_events_arrive_signed_through_the_real_binary() {
    let data = tempfile::tempdir().unwrap();
    let server =
        Process::start(Process::serve_command(data.path()).args(["--webhook-allow", "10.0.0.0/8,127.0.0.1"])).await;
    server.campaign("early", json!({}), &["u0"]).await;
    let kinds = ["kupon.push.sent", "kupon.coupon.issued", "kupon.coupon.used", "kupon.coupon.returned"];
    let receiver = Receiver::subscribed(&server, "w", &kinds).await;
    push_to_followers(&server, 1).await;
    server.campaign("c", json!({}), &["u0"]).await;
    let basket =
        json!({"currency": "TRY", "lines": [{"id": "a", "product_id": "p", "unit_price": 2_500, "quantity": 2}]});
    server.place("u0", "o", json!({"basket": basket, "coupons": ["c"]})).await.is(201);
    server.put("/v1/users/u0/orders/o/refunds/1", json!({"lines": [{"id": "a", "quantity": 1}]})).await.is(201);
    server.act("/v1/users/u0/orders/o/cancel").await.is(200);
    let expected = json!([
        {"type": "kupon.coupon.issued", "data": {"user_id": "u0", "type": "c", "count": 1}},
        {"type": "kupon.coupon.returned", "data": {"order_id": "o", "amount": 500}},
        {"type": "kupon.coupon.used", "data": {"order_id": "o", "amount": 1_000, "amount_text": "10.00 TRY"}},
        {"type": "kupon.push.sent", "data": {"user_id": "u0", "title": "Merhaba, dünya", "event": "e"}},
    ]);
    let events = json!(receiver.events(4).await);
    assert!(contains(&events, &expected), "{events}");
    assert!(receiver.calls().iter().all(|call| call.is_signed_with(SECRET)));

    let next = "whsec_YW5vdGhlciBzZWNyZXQsIG9mIGVub3VnaCBieXRlcw==";
    assert!(!receiver.calls()[0].is_signed_with(next));
    server.put("/v1/webhooks/w", json!({"url": receiver.url, "events": PUSHES, "secret": next})).await.is(200);
    server.get("/v1/webhooks").await.has(json!({"items": [{"id": "w", "secret": ABSENT}]}));
    announce(&server, "e2", json!({})).await;
    receiver.events(5).await;
    assert!(receiver.calls().last().is_some_and(|call| call.is_signed_with(SECRET) && call.is_signed_with(next)));
}

#[tokio::test]
async fn https_goes_only_to_a_certificate_that_is_trusted_for_that_host() {
    let folder = tempfile::tempdir().unwrap();
    let [trusted, unknown, misnamed] = ["127.0.0.1", "127.0.0.1", "shop.example"].map(Identity::of);
    trusted.save_certificate(&folder.path().join("trusted.pem"));
    misnamed.save_certificate(&folder.path().join("misnamed.pem"));
    let mut command = Process::serve_command(&folder.path().join("data"));
    let server =
        Process::start(command.env("SSL_CERT_DIR", folder.path()).args(["--webhook-allow", "127.0.0.1"])).await;
    let receiver = Receiver::start().await;
    for (id, identity) in [("trusted", trusted), ("unknown", unknown), ("misnamed", misnamed)] {
        let url = receiver.url_as(&identity).await;
        let webhook = json!({"url": url, "events": PUSHES, "secret": SECRET, "retry_seconds": []});
        server.put(&format!("/v1/webhooks/{id}"), webhook).await.is(201);
    }
    push_to_followers(&server, 1).await;
    receiver.events(1).await;
    for id in ["unknown", "misnamed"] {
        let path = format!("/v1/webhooks/{id}/dead-letters");
        server.shows(&path, json!({"items": [{}]})).await;
        assert!(server.get(&path).await.body.to_string().contains("invalid peer certificate"), "{id}");
    }
    assert!(matches!(&receiver.calls()[..], [call] if call.is_signed_with(SECRET)));
}

#[tokio::test]
async fn failures_are_retried_then_kept_and_replayed_and_hold_up_no_other_endpoint() {
    let node = allowing_loopback().alone().await;
    let hole = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    node.put("/v1/webhooks/hung", json!({"url": format!("http://{}", hole.local_addr().unwrap()), "events": PUSHES}))
        .await
        .is(201);
    let (healthy, failing) =
        (Receiver::subscribed(&node, "healthy", PUSHES).await, Receiver::subscribed(&node, "failing", PUSHES).await);
    failing.answer(307);
    push_to_followers(&node, 40).await;
    let sent = healthy.events(40).await;
    let letters = async || node.all("/v1/webhooks/failing/dead-letters?limit=9").await;
    eventually("all are dead letters", async || letters().await.as_array().unwrap().len() == 40).await;
    assert!(letters().await[0]["reason"].as_str().unwrap().contains("redirects are not followed"));
    assert_eq!(failing.calls().len(), 3 * 40);

    failing.answer(200);
    node.send(
        Method::DELETE,
        &format!("/v1/webhooks/failing/dead-letters/{}", sent[0]["id"].as_str().unwrap()),
        Vec::new(),
    )
    .await
    .is(204);
    node.act("/v1/webhooks/failing/dead-letters/replay").await.has(json!({"replayed": 39, "next": null}));
    assert_eq!(failing.events(39).await, sent[1..]);
    assert_eq!(letters().await, json!([]));
    node.get("/v1/webhooks/misspelt/dead-letters").await.is(404);
}

#[tokio::test]
async fn a_new_webhook_gets_no_dead_letter_of_an_earlier_one_with_its_id() {
    let node = allowing_loopback().alone().await;
    Receiver::subscribed(&node, "w", PUSHES).await.answer(410);
    push_to_followers(&node, 1).await;
    node.shows("/v1/webhooks/w/dead-letters", json!({"items": [{}]})).await;
    node.send(Method::DELETE, "/v1/webhooks/w", Vec::new()).await.is(204);
    Receiver::subscribed(&node, "w", PUSHES).await;
    node.act("/v1/webhooks/w/dead-letters/replay").await.has(json!({"replayed": 0}));
}

#[tokio::test]
async fn a_message_that_hangs_holds_up_no_other() {
    let node = allowing_loopback().alone().await;
    let receiver = Receiver::start().await;
    receiver.hang_on_next();
    node.put("/v1/webhooks/w", json!({"url": receiver.url, "events": PUSHES, "retry_seconds": []})).await.is(201);
    push_to_followers(&node, 300).await;
    receiver.events(299).await;
    // It would be one by now, had the others waited until it was given up.
    node.get("/v1/webhooks/w/dead-letters").await.has(json!({"items": []}));
    assert_eq!(receiver.calls().len(), 299);
}

#[tokio::test]
async fn messages_outlast_a_crash_and_a_pause_and_go_with_their_webhook() {
    let deployment = allowing_loopback();
    let (node, receiver) = (deployment.alone().await, Receiver::start().await);
    let webhook = |paused| json!({"url": receiver.url, "events": PUSHES, "paused": paused});
    let secret = node.put("/v1/webhooks/w", webhook(true)).await.is(201).body["secret"].take();
    node.put("/v1/webhooks/deleted", webhook(true)).await.is(201);
    push_to_followers(&node, 300).await;
    node.server.halt().await;
    let node = deployment.alone().await;
    assert!(receiver.calls().is_empty());
    node.put("/v1/webhooks/w", webhook(false)).await.is(200).has(json!({"secret": secret}));
    receiver.events(300).await;
    assert!(receiver.calls().iter().all(|call| call.is_signed_with(secret.as_str().unwrap())));
    node.send(Method::DELETE, "/v1/webhooks/deleted", Vec::new()).await.is(204);
    node.clock.advance(Duration::from_secs(120));
    eventually("no outbox is left", async || deployment.count(&("outbox",)).await == 0).await;
}

#[tokio::test]
async fn a_private_address_is_refused_when_saved_and_when_called() {
    let mut deployment = allowing_loopback();
    let (node, receiver) = (deployment.alone().await, Receiver::start().await);
    let webhooks = [receiver.url.clone(), receiver.url.replace("127.0.0.1", "localhost")];
    let webhooks = webhooks.map(|url| json!({"url": url, "events": PUSHES, "retry_seconds": []}));
    for (nth, webhook) in webhooks.iter().enumerate() {
        node.put(&format!("/v1/webhooks/{nth}"), webhook.clone()).await.is(201);
    }
    node.server.stop().await;
    deployment.settings.triggers.webhook_networks.clear();
    let node = deployment.alone().await;
    push_to_followers(&node, 1).await;
    for (nth, webhook) in webhooks.into_iter().enumerate() {
        node.put("/v1/webhooks/new", webhook).await.is(422).has(json!({"field": "url"})).says("--webhook-allow");
        let path = format!("/v1/webhooks/{nth}/dead-letters");
        node.shows(&path, json!({"items": [{}]})).await;
        assert!(node.get(&path).await.body.to_string().contains("is a private address"));
    }
    assert!(receiver.calls().is_empty());
    node.put("/v1/webhooks/new", json!({"url": receiver.url, "events": ["coupon.used"]}))
        .await
        .has(json!({"field": "events[0]"}));
    node.put("/v1/webhooks/new", json!({"url": receiver.url, "events": PUSHES, "secret": "short"}))
        .await
        .has(json!({"field": "secret"}));
}

#[tokio::test]
async fn messages_far_behind_their_schedule_become_dead_letters() {
    let (node, receiver) = (allowing_loopback().alone().await, Receiver::start().await);
    receiver.answer(500);
    for (id, paused) in [("failing", false), ("paused", true)] {
        let webhook = json!({"url": receiver.url, "events": PUSHES, "paused": paused, "retry_seconds": [3_600, 3_600]});
        node.put(&format!("/v1/webhooks/{id}"), webhook).await.is(201);
    }
    push_to_followers(&node, 1).await;
    eventually("the first attempt fails", async || receiver.calls().len() == 1).await;
    node.clock.advance(DAY * 4);
    for id in ["failing", "paused"] {
        eventually(id, async || {
            // The retry may have been scheduled after the jump, so it has yet to come due.
            node.clock.advance(Duration::from_secs(600));
            node.get(&format!("/v1/webhooks/{id}/dead-letters")).await.body.to_string().contains("behind its schedule")
        })
        .await;
    }
}
