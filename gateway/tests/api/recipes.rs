//! Recipes: audiences, filters, actions, and the answer to "why".

use crate::harness::*;
use reqwest::Method;
use serde_json::{Value, json};
use std::time::Duration;

#[tokio::test]
async fn followers_get_an_event_once_with_its_text_and_its_coupon() {
    let node = single_node().await;
    node.campaign("c", json!({"per_user": 2}), &["nobody"]).await;
    follow(&node, &["ayse", "mert"], "s1").await;
    node.price("ayse", basket(5_000)).await.has(json!({"applicable": []}));
    node.put("/v1/recipes/r", recipe(json!([push("{name} for {who|you}"), {"grant": {"type": "c"}}]), json!({})))
        .await
        .is(201);
    for _ in 0..2 {
        announce(&node, "e1", json!({"data": {"name": "<b>{who}</b>"}})).await;
    }
    node.put("/v1/events/e1", json!({"kind": "news", "target": "s2"}))
        .await
        .is(409)
        .has(json!({"code": "event_conflict"}));
    let message =
        json!({"recipe": "r", "variant": "a", "event": "e1", "title": "<b>{who}</b> for you", "body": "Have a look"});
    node.get("/v1/users/ayse/messages").await.has(json!({"items": [message]}));
    node.price("ayse", basket(5_000)).await.has(json!({"best": {"discount": 1_000}}));
    why(&node, "e1", "ayse").await.has(json!({"outcome": "served"}));
    why(&node, "e1", "zeynep").await.has(json!({"outcome": "not_in_audience"})).says("follow");

    announce(&node, "e2", json!({})).await;
    why(&node, "e2", "mert")
        .await
        .has(json!({"actions": [{"withheld": null}, {"withheld": "missing_field"}]}))
        .says("{name}");
    announce(&node, "e3", json!({"data": {"name": "Boots"}})).await;
    why(&node, "e3", "mert").await.has(json!({"actions": [{"withheld": "at_per_user"}, {"withheld": null}]}));
    node.patch("/v1/coupon-types/c", json!({"paused": true})).await.is(200);
    announce(&node, "e4", json!({"data": {"name": "Boots"}})).await;
    why(&node, "e4", "mert").await.has(json!({"outcome": "withheld", "actions": [{}, {"withheld": "no_coupon"}]}));
    assert_eq!(column(&inbox(&node, "mert").await, "event"), ["e3", "e1"]);
    assert_eq!(node.statuses("mert").await.len(), 2);
    assert_eq!(column(&node.all("/v1/users/mert/outcomes?limit=3").await, "event"), ["e4", "e3", "e2", "e1"]);

    announce(&node, "other", json!({"kind": "unheard"})).await;
    node.get("/v1/events/other/users/ayse").await.says("no recipe");
    assert_eq!(column(&node.all("/v1/events?kind=news&limit=3").await, "id"), ["e4", "e3", "e2", "e1"]);
}

#[tokio::test]
async fn named_users_get_it_past_a_gap_in_their_list_and_under_a_prefix() {
    let node = single_node().await;
    let audience = json!({"relation": null, "user": "to", "prefix": "seller:"});
    node.put("/v1/recipes/r", recipe(json!([push("Sold")]), json!({"audience": audience}))).await.is(201);
    announce(&node, "e", json!({"data": {"to": [17, null, "", "s2"]}})).await;
    for (user, messages) in [("seller:17", 1), ("seller:s2", 1), ("17", 0), ("seller:", 0)] {
        assert_eq!(inbox(&node, user).await.as_array().unwrap().len(), messages, "{user}");
    }
    announce(&node, "none", json!({"data": {"to": [{}]}})).await;
    why(&node, "none", "17").await.has(json!({"outcome": "no_audience"})).says("to holds no id");
}

#[tokio::test]
async fn no_coupon_is_promised_that_ends_before_its_type_starts() {
    let node = single_node().await;
    let starts_at = node.clock.now().plus(Duration::from_secs(7 * 86_400));
    node.campaign("c", json!({"starts_at": starts_at, "valid_for_hours": 48}), &["nobody"]).await;
    follow(&node, &["ayse"], "s1").await;
    node.put("/v1/recipes/r", recipe(json!([{"grant": {"type": "c"}}, push("Yours")]), json!({}))).await.is(201);
    announce(&node, "early", json!({})).await;
    let withheld = json!([{"withheld": "coupon_unavailable"}, {"withheld": "no_coupon"}]);
    why(&node, "early", "ayse").await.has(json!({"actions": withheld}));
    node.clock.advance(Duration::from_secs(6 * 86_400));
    announce(&node, "eve", json!({})).await;
    why(&node, "eve", "ayse").await.has(json!({"actions": [{"withheld": null}, {"withheld": null}]}));
}

#[tokio::test]
async fn each_filter_stops_whom_it_should_and_says_so() {
    let node = single_node().await;
    let (now, crm) = (node.clock.now(), node.as_role(json!({"role": "crm"})).await);
    for (user, days) in [("fresh", 0), ("right", 5), ("stale", 50), ("listed", 5), ("named", 5)] {
        let at = now.minus(Duration::from_secs(days * 86_400));
        node.put(&format!("/v1/users/{user}/relations/follow/s1"), json!({"at": at})).await.is(201);
    }
    crm.put("/v1/users/listed/relations/suppress/no-news", json!({})).await.is(201);
    crm.put("/v1/users/listed/relations/follow/s2", json!({})).await.is(403);
    // Istanbul is three hours ahead.
    let hour = |ahead: i64| format!("{:02}:00", (now.millis() / 3_600_000 + 3 + ahead) % 24);
    let filters = json!([
        {"data": {"field": "percent", "at_least": 10}},
        {"data": {"field": "tags", "one_of": ["shoes", 7], "none_of": ["adult"]}},
        {"relation_age": {"min_seconds": 86_400, "max_seconds": 30 * 86_400}},
        {"suppressed": {"list": "no-news", "user_ids": ["named"]}},
        {"quiet_hours": {"from": hour(3), "until": hour(23), "time_zone": "Europe/Istanbul"}},
    ]);
    let draft = recipe(json!([push("{percent}% off")]), json!({"filters": filters}));
    let data = json!({"percent": 10, "tags": ["new", "7"]});
    let reach = json!({"audience": 5, "exact": true, "filtered": {"2": 2, "3": 2}, "variants": [{"users": 1, "title": "10% off"}]});
    crm.post("/v1/recipes/r/preview", json!({"target": "s1", "data": data, "recipe": draft})).await.has(reach);
    assert_eq!(inbox(&node, "right").await, json!([]));
    crm.put("/v1/recipes/r", draft).await.is(201);
    crm.put("/v1/recipes/r", crm.get("/v1/recipes/r").await.body).await.is(200);

    announce(&crm, "small", json!({"data": {"percent": 9.5, "tags": "shoes"}})).await;
    announce(&crm, "barred", json!({"data": {"percent": 50, "tags": ["shoes", "adult"]}})).await;
    announce(&crm, "day", json!({"data": data})).await;
    node.clock.advance(Duration::from_secs(4 * 3_600));
    announce(&crm, "night", json!({"data": data})).await;
    let stops = [
        ("small", "right"),
        ("barred", "right"),
        ("day", "fresh"),
        ("day", "stale"),
        ("day", "listed"),
        ("day", "named"),
    ];
    for ((event, user), filter) in stops.into_iter().chain([("night", "right")]).zip([0, 1, 2, 2, 3, 3, 4]) {
        why(&crm, event, user).await.has(json!({"outcome": "filtered"})).says(&format!("filters[{filter}]"));
    }
    why(&crm, "small", "right").await.says("percent is 9.5");
    let bare = crm.post("/v1/recipes/r/preview", json!({"target": "s1"})).await;
    bare.has(json!({"skipped": "filters[0] (data) stopped it: the event has no percent"}));
    assert_eq!(column(&inbox(&node, "right").await, "event"), ["day"]);
}

#[tokio::test]
async fn a_bad_recipe_is_refused_by_its_field() {
    let node = single_node().await;
    let filter = |filter: Value| json!({"filters": [filter]});
    let actions = |actions: Value| json!({"variants": [{"name": "a", "actions": actions}]});
    let quiet =
        |until: &str, zone: &str| filter(json!({"quiet_hours": {"from": "22:00", "until": until, "time_zone": zone}}));
    let cases = [
        (json!({"on": "kupon.product.price_droped"}), "on"),
        (json!({"on": "Kupon.product.price_dropped"}), "on"),
        (json!({"on": "kupon.push.sent"}), "on"),
        (json!({"audience": {"prefix": "seller:"}}), "audience"),
        (json!({"on": "kupon.seller.followed", "audience": {"of": "user_id.name"}}), "audience.of"),
        (json!({"audience": {"user": "buyer"}}), "audience"),
        (json!({"audience": {"relation": "Favourite"}}), "audience.relation"),
        (json!({"on": "kupon.order.confirmed", "audience": {"relation": null, "user": "buyer"}}), "audience.user"),
        (json!({"variants": []}), "variants"),
        (json!({"variants": [{"name": "a", "weight": -1}]}), "variants[0].weight"),
        (json!({"variants": [{"name": "a"}, {"name": "a"}]}), "variants[1].name"),
        (actions(json!([{"sms": {}}])), "variants[0].actions[0]"),
        (actions(json!([{"push": {"title": "a"}, "grant": {"type": "c"}}])), "variants[0].actions[0]"),
        (actions(json!([push("{name")])), "variants[0].actions[0].push.title"),
        (actions(json!([push("a"), push("b")])), "variants[0].actions[1].push"),
        (actions(json!([{"grant": {"type": "unknown"}}])), "variants[0].actions[0].grant.type"),
        (json!({"on": "kupon.seller.followed"}), "variants[0].actions[0].push.title"),
        (filter(json!({"data": {"field": "price"}})), "filters[0].data"),
        (filter(json!({"data": {"field": "price", "at_least": "ten"}})), "filters[0].data.at_least"),
        (filter(json!({"relation_age": {"min_seconds": 9, "max_seconds": 1}})), "filters[0].relation_age.min_seconds"),
        (quiet("8 am", "UTC"), "filters[0].quiet_hours.until"),
        (quiet("08:00", "Istanbul"), "filters[0].quiet_hours.time_zone"),
    ];
    for (changes, field) in cases {
        node.put("/v1/recipes/r", recipe(json!([push("{name}")]), changes)).await.is(422).has(json!({"field": field}));
    }
    node.get("/v1/recipes").await.has(json!({"items": []}));
    node.put("/v1/fatigue", json!({"user": {"max": 1, "per_seconds": 0}}))
        .await
        .has(json!({"field": "user.per_seconds"}));
    node.put("/v1/events/e", json!({"kind": "kupon.delivery.late", "target": "x"})).await.has(json!({"field": "kind"}));
    node.put("/v1/events/e", json!({"kind": "a", "target": "x", "data": {"a": "x".repeat(20_000)}})).await.is(413);
}

#[tokio::test]
async fn all_that_an_event_leaves_goes_after_thirty_days() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    follow(&node, &users(300), "s1").await;
    node.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({}))).await.is(201);
    announce(&node, "e", json!({})).await;
    assert_eq!(deployment.count(&("inbox",)).await, 600);
    node.send(Method::DELETE, "/v1/recipes/r", Vec::new()).await.is(204);
    node.clock.advance(Duration::from_secs(31 * 86_400));
    for (space, left) in
        [("inbox", 300), ("event", 0), ("event-at", 0), ("outcomes-at", 0), ("variant", 0), ("run-queue", 0)]
    {
        eventually(space, async || deployment.count(&(space,)).await == left).await;
    }
}
