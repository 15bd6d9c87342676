//! What the server does for the console. The pages themselves are driven in a browser, from `console/tests`.

use crate::harness::*;
use serde_json::{Value, json};

#[tokio::test]
async fn its_files_need_no_key_and_come_with_a_strict_policy() {
    let node = single_node().await;
    let stranger = node.with_key(None);
    for (path, kind) in [("/", "text/html"), ("/console", "text/html"), ("/console/main.js", "text/javascript")] {
        let reply = stranger.get(path).await.is(200);
        let header = |name: &str| reply.headers[name].to_str().unwrap();
        let policy = header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe") && !policy.contains('*'));
        assert!(header("content-type").starts_with(kind) && !reply.headers.contains_key("set-cookie"));
        stranger.with_header("if-none-match", header("etag")).get(path).await.is(304);
    }
    for path in ["demo/shop.js", "demo%5Cshop.js", "ui%2F..%2Fdemo%2Fshop.js", "..%2FCargo.toml", "missing.js"] {
        stranger.get(&format!("/console/{path}")).await.is(404);
    }
    let decimals = json!({"TRY": 2, "JPY": 0, "KWD": 3, "HUF": 2, "IQD": 3});
    stranger.get("/console/setup.json").await.has(json!({"demo": false, "decimals": decimals}));
}

#[tokio::test]
async fn a_key_learns_its_role() {
    let node = single_node().await;
    node.get("/v1/me").await.has(json!({"role": "admin", "seller_id": null}));
    let key = node.post("/v1/keys", json!({"role": "seller", "seller_id": "s1"})).await.is(201).body;
    node.with_key(key["key"].as_str()).get("/v1/me").await.has(json!({"id": key["id"], "seller_id": "s1"}));
}

#[tokio::test]
async fn a_users_orders_are_listed_once_each_whatever_lies_between_them() {
    let node = single_node().await;
    let line = |number| json!({"id": format!("{number:060}"), "product_id": "p", "total": 9, "quantity": 3});
    for (id, lines) in [("1", 1), ("10", 2_000), ("2", 1), ("3", 1)] {
        node.place("u", id, json!({"basket": {"currency": "TRY", "lines": Vec::from_iter((0..lines).map(line))}}))
            .await
            .is(201);
        for refund in ["a", "b"] {
            let body = json!({"lines": [{"id": line(0)["id"], "quantity": 1}]});
            node.put(&format!("/v1/users/u/orders/{id}/refunds/{refund}"), body).await.is(201);
        }
    }
    node.place("u2", "other", order(&[])).await.is(201);
    for limit in [1, 2, 3, 100] {
        let (mut listed, mut cursor) = (Vec::<Value>::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = node.get(&format!("/v1/users/u/orders?limit={limit}&cursor={after}")).await.is(200).body;
            assert!(page["items"].as_array().unwrap().len() <= limit);
            listed.extend(page["items"].as_array().unwrap().clone());
            cursor = page["next"].as_str().map(Into::into);
        }
        assert_eq!(column(&json!(listed), "id"), ["1", "10", "2", "3"]);
        assert!(contains(&listed[0], &json!({"refunded": 6, "lines": [{"total": 9, "refunded_quantity": 2}]})));
        assert_eq!(listed[1]["lines"].as_array().unwrap().len(), 2_000);
    }
}

#[tokio::test]
async fn a_draft_lists_its_sellers_products_and_stores_nothing() {
    let node = single_node().await;
    for (id, seller) in [("a", "s1"), ("b", "s1"), ("c", "s2")] {
        node.put(&format!("/v1/products/{id}"), product(json!({"seller_id": seller}))).await.is(201);
    }
    let seller = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    let preview = async |changes| seller.post("/v1/sellers/s1/preview", json!({"terms": terms(changes)})).await;
    eventually("they are indexed", async || preview(json!({})).await.body["total"] == 2).await;
    // Lists this long are remembered for a stored type.
    for id in ["a", "b"] {
        let listed = [users(100), vec![id.into(), "c".into()]].concat();
        preview(json!({"include": {"products": listed}}))
            .await
            .has(json!({"items": [{"id": id, "price_after": 4_000}]}));
    }
    preview(json!({"min_spnd": 1})).await.is(422).says("min_spnd");
    preview(json!({"seller_id": "s2"})).await.is(422);
    seller.post("/v1/sellers/s2/preview", json!({"terms": terms(json!({}))})).await.is(403);
    node.get("/v1/coupon-types").await.has(json!({"items": []}));
}

#[tokio::test]
async fn a_wallet_marks_the_coupons_that_no_basket_could_use() {
    let node = single_node().await;
    node.put("/v1/groups/g", json!({"limit": 1})).await.is(201);
    let types =
        [json!({}), json!({"starts_at": "2098-01-01T00:00:00Z"}), json!({"paused": true}), json!({"group": "g"})];
    for (id, changes) in ["a", "b", "c", "d"].into_iter().zip(types) {
        node.campaign(id, changes, &["u", "quicker"]).await;
    }
    node.place("quicker", "1", order(&["d"])).await.is(201);
    for (user, last) in [("u", "sold_out"), ("quicker", ABSENT)] {
        let items = [ABSENT, "not_started", "paused", last].map(|mark| json!({"unusable": mark}));
        node.get(&format!("/v1/users/{user}/coupons")).await.has(json!({"items": items}));
    }
}

#[tokio::test]
async fn types_are_found_by_group_and_by_parts_of_words() {
    let node = single_node().await;
    node.put("/v1/groups/g", json!({"limit": 1})).await.is(201);
    node.put("/v1/coupon-types/bf-27", terms(json!({"name": "Kış İndirimi", "group": "g"}))).await.is(201);
    node.put("/v1/coupon-types/other", terms(json!({}))).await.is(201);
    for query in ["group=g", "q=KIS", "q=indir+bf"] {
        node.get(&format!("/v1/coupon-types?{query}")).await.has(json!({"items": [{"id": "bf-27"}]}));
    }
    node.get("/v1/coupon-types?q=kis+other").await.has(json!({"items": []}));
}

#[tokio::test]
async fn an_import_that_names_its_type_needs_only_users() {
    let node = single_node().await;
    for id in ["a", "b"] {
        node.put(&format!("/v1/coupon-types/{id}"), terms(json!({}))).await.is(201);
    }
    let job = json!({"type": "a", "name": "ş.csv", "accepted": 1});
    node.import("coupons?type=a&name=%C5%9F.csv", "user_id\nu1").await.has(job);
    let other_type = json!({"accepted": 2, "errors": [{"detail": "type: is \"b\", and this import gives only \"a\""}]});
    node.import("coupons?type=a", "user_id;type\nu2;a\nu3;\nu4;b").await.has(other_type.clone());
    let rows = [json!({"user_id": "u5"}), json!({"user_id": 6, "type": "a"}), json!({"user_id": "u7", "type": "b"})];
    node.import("coupons?type=a", rows.map(|row| row.to_string()).join("\n")).await.has(other_type);
    node.import("coupons", r#"{"user_id": "u8"}"#).await.has(json!({"errors": [{"detail": "type: is required"}]}));
    for (user, coupons) in [("u1", 1), ("u3", 1), ("u4", 0), ("6", 1), ("u7", 0)] {
        assert_eq!(node.statuses(user).await.len(), coupons, "{user}");
    }
    for target in ["coupons?type=typo", "products?type=a"] {
        node.post_lines(&format!("/v1/imports/{target}"), "user_id\nu").await.is(422).has(json!({"field": "type"}));
    }
}

#[tokio::test]
async fn any_node_shows_the_traffic_of_all() {
    let deployment = Deployment::new();
    let nodes = deployment.cluster(["a", "b"]).await;
    nodes[0].price("u", basket(5)).await.is(200);
    nodes[1].place("u", "1", order(&[])).await.is(201);
    for node in &nodes {
        eventually("both requests show", async || {
            let steps = node.get("/v1/cluster/traffic").await.is(200).body["items"].take();
            ["baskets", "orders"]
                .iter()
                .all(|kind| column(&steps, kind).iter().any(|it| it["p99_ms"].as_f64() > Some(0.0)))
        })
        .await;
    }
}
