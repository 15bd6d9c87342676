//! Collecting, the wheel, and relations.

use crate::harness::*;
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use std::time::Duration;

async fn offer(node: &Api, id: &str, changes: Value) {
    node.put(&format!("/v1/coupon-types/{id}"), terms(changes)).await.is(201);
}

async fn held_types(node: &Api, user: &str) -> Vec<Value> {
    column(&node.all(&format!("/v1/users/{user}/coupons?")).await, "type")
}

fn count(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status == status).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collect_limit_is_exact_in_a_rush_on_a_faulty_cluster() {
    let (nodes, users) = (Deployment::new().cluster(["a", "b", "c"]).await, users(300));
    offer(&nodes[0], "mega", json!({"collect": {"limit": 100}})).await;
    nodes.iter().for_each(|node| node.faults.set_rate(0.1));
    let replies = join_all(users.iter().zip(nodes.iter().cycle()).map(|(user, node)| node.collect(user, "mega"))).await;
    nodes.iter().for_each(|node| node.faults.set_rate(0.0));
    assert_eq!(count(&replies, 409), 200);
    for (user, reply) in users.iter().zip(replies) {
        assert_eq!(held_types(&nodes[1], user).await.len(), usize::from(reply.succeeded()), "{user}: {reply:?}");
        assert!(reply.succeeded() || reply.body["code"] == "sold_out");
    }
    nodes[0].patch("/v1/coupon-types/mega", json!({"collect": {"limit": 101}})).await.is(200);
    nodes[1].collect("late", "mega").await.is(201);
    nodes[2].collect("later", "mega").await.is(409);
    nodes[2].collect("late", "mega").await.is(200);
    nodes[0].shows("/v1/statistics?by=type", json!({"items": [{"type": "mega", "collected": 101, "issued": 0}]})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_taps_give_one_coupon() {
    let node = single_node().await;
    offer(&node, "one", json!({"collect": {}})).await;
    let taps = join_all((0..64).map(|_| node.collect("u", "one"))).await;
    assert!(count(&taps, 201) <= 1 && count(&taps, 201) + count(&taps, 200) == 64);
    node.price("u", basket(5_000)).await.has(json!({"applicable": [{"type": "one"}]}));

    offer(&node, "two", json!({"collect": {}, "per_user": 2})).await;
    node.collect("u", "two").await.is(422).says("Idempotency-Key");
    let [first, second, third] = ["1", "2", "3"].map(|key| node.with_header("idempotency-key", key));
    assert!(join_all((0..64).map(|_| first.collect("u", "two"))).await.iter().all(Reply::succeeded));
    assert_eq!(held_types(&node, "u").await, ["one", "two"]);
    second.collect("u", "two").await.is(201);
    third.collect("u", "two").await.is(200);
    assert_eq!(held_types(&node, "u").await, ["one", "two", "two"]);
}

#[tokio::test]
async fn only_what_is_offered_can_be_collected_and_is_listed() {
    let node = single_node().await;
    node.put("/v1/groups/none", json!({"limit": 0})).await.is(201);
    let refused = [
        ("private", json!({"collect": null}), "not_collectable"),
        ("paused", json!({"collect": {}, "paused": true}), "not_collectable"),
        ("ended", json!({"collect": {}, "ends_at": "2020-01-01T00:00:00Z"}), "not_collectable"),
        ("soon", json!({"collect": {}, "starts_at": "2098-01-01T00:00:00Z"}), "not_collectable"),
        ("spent", json!({"collect": {}, "group": "none"}), "sold_out"),
        ("store", json!({"collect": {"requires_follow": true}, "seller_id": "s1"}), "follow_required"),
    ];
    for (id, changes, code) in refused {
        offer(&node, id, changes).await;
        node.collect("u", id).await.is(409).has(json!({"code": code}));
    }
    node.collect("u", "unknown").await.is(404);
    node.put("/v1/coupon-types/x", terms(json!({"collect": {"requires_follow": true}})))
        .await
        .is(422)
        .says("seller_id");
    node.send(Method::PUT, "/v1/users/u/relations/follow/s1", Vec::new()).await.is(201);
    node.collect("u", "store").await.is(201);

    offer(&node, "mega", json!({"collect": {"featured": true, "limit": 1}, "include": {"brands": ["b"]}})).await;
    node.put("/v1/products/p", product(json!({"seller_id": "s2", "brand_id": "b"}))).await.is(201);
    let listed = async |query: &str| column(&node.all(&format!("/v1/collectable?limit=1&{query}")).await, "type");
    assert_eq!(listed("").await, ["mega", "store"]);
    assert_eq!(
        [listed("product=p").await, listed("featured=true").await, listed("seller=s1").await],
        [["mega"], ["mega"], ["store"]]
    );
    node.get("/v1/collectable?user=u")
        .await
        .has(json!({"items": [{"collected": false, "left": 1}, {"collected": true}]}));
    node.collect("u", "mega").await.is(201);
    assert_eq!([listed("user=u").await, listed("user=other").await], [vec!["mega", "store"], vec!["store"]]);

    let seller = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    seller.patch("/v1/coupon-types/store", json!({"collect": {"featured": true}})).await.is(403).says("featured");
    seller.patch("/v1/coupon-types/store", json!({"collect": {"featured": false, "limit": 5}})).await.is(200);
    seller.get("/v1/collectable?user=u").await.is(403);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wheel_gives_exactly_its_stock_and_a_repeat_gives_the_same_prize() {
    let (nodes, users) = (Deployment::new().cluster(["a", "b", "c"]).await, users(150));
    for id in ["rare", "common"] {
        offer(&nodes[0], id, json!({})).await;
    }
    let prizes = json!([{"type": "rare", "weight": 1e9, "stock": 20}, {"type": "common", "weight": 1}, {"type": null, "weight": 1}]);
    nodes[0].put("/v1/wheels/w", json!({"prizes": prizes, "spins_per_day": 1})).await.is(201);
    nodes.iter().for_each(|node| node.faults.set_rate(0.1));
    let twice = async |(user, node): (&String, &TestNode)| {
        tokio::join!(node.spin(user, "w", "1"), nodes[0].spin(user, "w", "1"))
    };
    let spins = join_all(users.iter().zip(nodes.iter().cycle()).map(twice)).await;
    nodes.iter().for_each(|node| node.faults.set_rate(0.0));
    for (user, (first, second)) in users.iter().zip(&spins) {
        assert!(first.succeeded() && first.body == second.body, "{first:?}, {second:?}");
        assert_eq!(held_types(&nodes[1], user).await, Vec::from_iter(first.body["prize"].as_str()));
    }
    let won = [0, 1, 2].map(|at| spins.iter().filter(|(spin, _)| spin.body["position"] == at).count());
    assert!(matches!(won, [20, 20..=110, _]), "{won:?}");
    nodes[2].get("/v1/wheels/w").await.has(json!({"prizes": won.map(|won| json!({"won": won}))}));
    let shop = nodes[0].as_role(json!({"role": "storefront"})).await;
    assert_eq!(shop.get("/v1/wheels/w").await.body["prizes"][0], json!({"type": "rare", "name": "Coupon"}));
}

#[tokio::test]
async fn spins_are_counted_by_the_day_and_a_prize_that_cannot_be_given_leaves_the_draw() {
    let node = single_node().await;
    offer(&node, "paused", json!({"paused": true})).await;
    offer(&node, "once", json!({})).await;
    let hour = node.clock.now().millis() / 3_600_000 % 24;
    node.clock.advance(Duration::from_secs((25 - hour as u64) * 3_600));
    let wheel = |stock: u64| json!({"spins_per_day": 2, "prizes": [{"type": "paused", "weight": 1e9}, {"type": "once", "weight": 1, "stock": stock}]});
    node.put("/v1/wheels/w", wheel(2)).await.is(201);
    node.spin("u", "w", "a").await.is(201).has(json!({"prize": "once", "position": 1}));
    let more = join_all(["b", "c", "d"].map(|id| node.spin("u", "w", id))).await;
    assert_eq!(more.iter().filter(|it| it.body["code"] == "no_spins_left").count(), 2);
    node.clock.advance(DAY);
    node.spin("u", "w", "a").await.is(200).has(json!({"prize": "once"}));
    node.spin("u", "w", "e").await.is(201).has(json!({"prize": null, "position": null}));
    node.put("/v1/wheels/w", wheel(1)).await.is(200);
    node.spin("v", "w", "a").await.is(201).has(json!({"prize": null}));
    node.spin("u", "unknown", "a").await.is(404);
    let bad = [
        (json!({"prizes": []}), "prizes"),
        (json!({"prizes": [{"type": "unknown", "weight": 1}]}), "prizes[0].type"),
        (json!({"prizes": [{"weight": -1}]}), "prizes[0].weight"),
        (json!({"prizes": [{"weight": 1}], "time_zone": "Mars"}), "time_zone"),
    ];
    for (wheel, field) in bad {
        node.put("/v1/wheels/bad", wheel).await.is(422).has(json!({"field": field}));
    }
}

#[tokio::test]
async fn relations_are_listed_both_ways_until_they_end() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    let file: String = users(300).iter().map(|user| format!("{user};follow;s1\n")).collect();
    let job = node.import("relations", format!("User ID;Kind;Target\n{file}u0;follow;s1\nu0;follow;s2\nu0;;x")).await;
    job.has(json!({"accepted": 302, "errors": [{"row": 304}]}));
    node.send(Method::DELETE, "/v1/users/u1/relations/follow/s1", Vec::new()).await.is(204);
    let mut followers: Vec<String> =
        serde_json::from_value(column(&node.all("/v1/relations/follow/s1?limit=70").await, "user_id").into()).unwrap();
    followers.sort_by_key(|user| user[1..].parse::<u32>().unwrap());
    assert_eq!(followers, [&users(1), &users(300)[2..]].concat());
    let followed = node
        .get("/v1/users/u0/relations/follow")
        .await
        .has(json!({"items": [{"target": "s1"}, {"target": "s2"}]}))
        .body;

    let (path, end) = ("/v1/users/u0/relations/view/p", node.clock.now().plus(DAY));
    let view = json!({"at": "2020-01-02T00:00:00Z", "expires_at": end, "data": {"page": "<b>"}});
    node.put(path, view.clone()).await.is(201);
    node.put(path, json!({"at": "2020-01-01T00:00:00Z"})).await.is(200).has(view.clone());
    node.get("/v1/relations/view/p").await.has(json!({"items": [view]}));
    node.put("/v1/users/u0/relations/Favourite/p", json!({})).await.is(422).says("\"favorite\"");
    node.put(path, json!({"at": end})).await.is(422).says("future");
    node.put(path, json!({"data": {"long": "x".repeat(3_000)}})).await.is(413).says("data");
    node.clock.advance(2 * DAY);
    node.get("/v1/users/u0/relations/view").await.has(json!({"items": []}));
    node.put("/v1/users/u0/relations/follow/s1", json!({}))
        .await
        .is(200)
        .has(json!({"at": followed["items"][0]["at"]}));
    eventually("it is deleted", async || deployment.count(&("relation-to", "view")).await == 0).await;
    assert_eq!(deployment.count(&("relation", "u0", "view")).await + deployment.count(&("relation-expiry",)).await, 0);
}
