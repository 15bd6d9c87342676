//! A/B variants and their results.

use crate::harness::*;
use serde_json::{Value, json};

#[tokio::test]
async fn a_user_keeps_a_variant_and_its_results_add_up() {
    let (node, shoppers) = (single_node().await, users(600));
    node.campaign("c", json!({"per_user": 5}), &["nobody"]).await;
    follow(&node, &shoppers, "s1").await;
    let variants = |weights: [u32; 3]| {
        let actions = [json!([push("A"), {"grant": {"type": "c"}}]), json!([push("B")]), json!([])];
        let each = ["a", "b", "held"].into_iter().zip(weights).zip(actions);
        let variants =
            Vec::from_iter(each.map(|((name, weight), it)| json!({"name": name, "weight": weight, "actions": it})));
        recipe(json!([]), json!({"variants": variants}))
    };
    let results = async || node.get("/v1/recipes/r/results").await.is(200).body["variants"].take();
    node.put("/v1/recipes/r", variants([3, 2, 1])).await.is(201);
    announce(&node, "e1", json!({})).await;
    let sizes = Vec::from_iter(column(&results().await, "users").iter().filter_map(Value::as_u64));
    assert!(sizes.iter().zip([300, 200, 100]).all(|(size, share)| size.abs_diff(share) < 40), "{sizes:?}");
    node.put("/v1/recipes/r", variants([1, 1, 50])).await.is(200);
    announce(&node, "e2", json!({})).await;
    assert_eq!(column(&results().await, "users"), sizes);
    assert_eq!(column(&results().await, "sends"), [2 * sizes[0], 2 * sizes[1], 0]);

    let mut by_variant = std::collections::BTreeMap::new();
    for user in &shoppers[..60] {
        by_variant.insert(why(&node, "e2", user).await.body["variant"].as_str().unwrap().to_owned(), user);
    }
    let (user, held) = (by_variant["a"], by_variant["held"]);
    why(&node, "e1", held).await.has(json!({"outcome": "holdout"}));
    let message = inbox(&node, user).await[0]["id"].as_str().unwrap().to_owned();
    for _ in 0..2 {
        assert!(
            node.act(&format!("/v1/users/{user}/messages/{message}/click")).await.is(200).body["clicked_at"]
                .is_string()
        );
    }
    node.act(&format!("/v1/users/{held}/messages/{message}/click")).await.is(404);
    for (user, id, coupons) in [(user, "1", &["c"][..]), (user, "2", &["c"]), (held, "1", &[])] {
        node.place(user, id, order(coupons)).await.is(201);
    }
    let expected =
        |used| json!({"variants": [{"clicks": 1, "coupons_used": used, "buyers": 1}, {"buyers": 0}, {"buyers": 1}]});
    node.shows("/v1/recipes/r/results", expected(2)).await;
    node.act(&format!("/v1/users/{user}/orders/2/cancel")).await.is(200);
    node.shows("/v1/recipes/r/results", expected(1)).await;
    let rate = results().await[0]["click_through_rate"].take();
    assert!(rate["rate"] == 0.5 / sizes[0] as f64 && rate["low"].as_f64() < rate["rate"].as_f64(), "{rate}");

    node.put("/v1/recipes/r", variants([0, 1, 0])).await.is(200);
    announce(&node, "e3", json!({})).await;
    assert_eq!(results().await[1]["users"], 600);
    for user in &shoppers[..60] {
        node.place(user, "after the move", order(&[])).await.is(201);
    }
    node.shows("/v1/recipes/r/results", json!({"variants": [{"buyers": 1}, {"buyers": 60}, {"buyers": 1}]})).await;
}
