//! Rankings from orders and purchases.

use crate::harness::*;
use kupon_domain::Timestamp;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const DAY_MILLIS: i64 = 24 * 3_600 * 1_000;

fn days_ago(days: i64) -> Timestamp {
    static TODAY: std::sync::LazyLock<i64> = std::sync::LazyLock::new(|| kupon_actors::Clock::default().now().millis());
    Timestamp::from_millis(*TODAY - days * DAY_MILLIS)
}

/// Each is an id, a product and its age in days.
async fn buy(node: &Api, categories: &[&str], purchases: &[(&str, &str, i64)]) {
    let purchase = |&(id, product, age): &(&str, &str, i64)| json!({"id": id, "product_id": product, "categories": categories, "at": days_ago(age), "user_id": "a-private-name"});
    node.post("/v1/purchases", json!({"purchases": purchases.iter().map(purchase).collect::<Value>()})).await.is(200);
}

async fn has_ranks(node: &Api, query: &str, expected: &[(&str, f64)]) -> bool {
    let items = node.all(&format!("/v1/top-sellers?{query}")).await;
    let is_near = |(found, (_, score)): (&Value, &(&str, f64))| (found.as_f64().unwrap() - score).abs() <= score * 0.01;
    column(&items, "product_id").iter().eq(expected.iter().map(|(id, _)| id))
        && column(&items, "score").iter().zip(expected).all(is_near)
}

pub async fn product_ids(node: &Api, query: &str) -> Vec<Value> {
    column(&node.all(&format!("/v1/top-sellers?{query}")).await, "product_id")
}

async fn ranks(node: &Api, query: &str, expected: &[(&str, f64)]) {
    eventually(&format!("{query} ranks {expected:?}"), async || has_ranks(node, query, expected).await).await;
}

#[tokio::test]
async fn purchases_count_once_however_late_and_order_the_product_list() {
    let [a, b] = Deployment::new().cluster(["a", "b"]).await;
    a.faults.set_rate(0.2);
    buy(&a, &["home", "lamps"], &[("1", "x", 7), ("2", "y", 0), ("3", "x", 14), ("1", "x", 7), ("4", "w", 0)]).await;
    buy(&a, &["home"], &[("2", "y", 0), ("5", "older", 30_001), ("6", "old", 30_000), ("7", "y", 30_000)]).await;
    let file = format!("id,product_id,at\n3,x,{0}\n8,z,{0}\n9,z,{1}", days_ago(21), days_ago(-1));
    let job = a.import("purchases", file).await.has(json!({"accepted": 2, "errors": [{"row": 4}]}));
    assert!(job.body["errors"][0]["detail"].as_str().unwrap().contains("future"));
    let future = json!({"purchases": [{"id": "a", "product_id": "z", "at": days_ago(0)}, {"id": "b", "product_id": "z", "at": days_ago(-1)}]});
    a.post("/v1/purchases", future).await.is(422).says("purchases[1].at");
    a.faults.set_rate(0.0);

    let site = [("y", 1.0), ("w", 1.0), ("x", 0.75), ("z", 0.125), ("old", 0.0), ("older", 0.0)];
    ranks(&b, "limit=4", &site).await;
    ranks(&b, "category=lamps", &site[..3]).await;
    ranks(&b, "category=unknown", &[]).await;
    a.campaign("all", json!({}), &["u"]).await;
    for id in ["a-unsold", "older", "old", "w", "x", "y", "z"] {
        a.put(&format!("/v1/products/{id}"), product(json!({}))).await.is(201);
    }
    let popular = async || column(&b.all("/v1/coupon-types/all/products?limit=1").await, "id");
    eventually("the list has them", async || popular().await == ["y", "w", "x", "z", "old", "older", "a-unsold"]).await;
}

#[tokio::test]
async fn a_confirmed_line_counts_until_it_is_cancelled_or_all_refunded() {
    let node = single_node().await;
    buy(&node, &[], &[("1", "a", 700)]).await;
    let line = |id: &str, quantity: u32| json!({"id": id, "product_id": id, "categories": ["c"], "unit_price": 5, "quantity": quantity});
    let lines = [line("a", 3), line("b", 1), json!({"id": "s", "kind": "shipping", "product_id": "s", "total": 5})];
    let order = |hold: Option<u32>| json!({"basket": {"currency": "TRY", "lines": lines}, "hold_seconds": hold});
    for (id, hold) in [("now", None), ("now", None), ("later", Some(900)), ("never", Some(900))] {
        node.place("u", id, order(hold)).await;
    }
    node.act("/v1/users/u/orders/never/cancel").await.is(200);
    ranks(&node, "category=c", &[("a", 1.0), ("b", 1.0)]).await;
    node.act("/v1/users/u/orders/later/confirm").await.is(200);
    let refund = async |id: &str, lines: Value| {
        node.put(&format!("/v1/users/u/orders/now/refunds/{id}"), json!({"lines": lines})).await
    };
    refund("1", json!([{"id": "a", "quantity": 2}, {"id": "b", "quantity": 1}])).await.is(201);
    ranks(&node, "", &[("a", 2.0), ("b", 1.0)]).await;
    for id in ["now", "later", "later"] {
        node.act(&format!("/v1/users/u/orders/{id}/cancel")).await.is(200);
    }
    ranks(&node, "", &[("a", 0.5_f64.powi(100))]).await;
    ranks(&node, "category=c", &[]).await;
}

#[tokio::test]
async fn a_product_ranks_where_the_catalog_has_it() {
    let node = single_node().await;
    buy(&node, &[], &[("1", "p", 0)]).await;
    node.put("/v1/products/p", product(json!({"categories": ["wrong"]}))).await.is(201);
    buy(&node, &["wrong"], &[("2", "p", 0)]).await;
    ranks(&node, "category=wrong", &[("p", 2.0)]).await;
    node.put("/v1/products/p", product(json!({"categories": ["right"]}))).await.is(200);
    buy(&node, &["wrong"], &[("3", "p", 0)]).await;
    ranks(&node, "category=right", &[("p", 3.0)]).await;
    assert!(has_ranks(&node, "category=wrong", &[]).await);
}

#[tokio::test]
async fn rankings_are_warm_at_the_start_and_follow_the_stored_half_life() {
    let folder = tempfile::tempdir().unwrap();
    let (mut node, file) = (Process::serve(folder.path()).await, folder.path().join("derived/rankings"));
    let filler: String = (0..50_000).map(|id| format!("f{id},old,{},c,a-private-name\n", days_ago(7_000))).collect();
    node.import("purchases", format!("id,product_id,at,categories,user_id\n{filler}")).await;
    eventually("they are saved", async || file.exists()).await;
    assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("a-private-name"));
    buy(&node, &["d"], &[("1", "new", 0), ("2", "steady", 7), ("3", "steady", 7), ("4", "steady", 7)]).await;
    let (weekly, daily) = ([("steady", 1.5), ("new", 1.0)], [("new", 1.0), ("steady", 3.0 / 128.0)]);
    let damage = || std::fs::write(&file, b"damaged in the middle").unwrap();
    let starts: [(&dyn Fn(), &[&str], _); _] =
        [(&|| {}, &[], weekly), (&damage, &[], weekly), (&|| {}, &["--half-life", "1d"], daily), (&|| {}, &[], daily)];
    for (harm, flags, expected) in starts {
        node.end_by(Signal::SIGKILL).await;
        harm();
        node = Process::start(Process::serve_command(folder.path()).args(flags)).await;
        node.get("/readyz").await.is(200);
        assert!(has_ranks(&node.once(), "category=d", &expected).await, "{flags:?}");
        node.get("/v1/top-sellers?category=c").await.has(json!({"items": [{"product_id": "old"}]}));
    }
    node.put("/v1/top-sellers/settings", json!({"half_life": "0s"})).await.is(422).says("half_life");
    node.put("/v1/top-sellers/settings", json!({"half_life": "168h"})).await.is(200).has(json!({"half_life": "7d"}));
    ranks(&node, "category=d", &weekly).await;
    node.get("/v1/top-sellers/settings").await.has(json!({"reranking": false}));
}

#[tokio::test]
async fn purchases_that_the_catalog_makes_too_large_for_one_transaction_still_count() {
    let node = single_node().await;
    let long = |kind: usize, id: usize| format!("{kind}{id:0>127}");
    let row = |id| {
        let categories: Vec<_> = (0..8).map(|kind| long(kind, id)).collect();
        format!(
            "{}\n",
            product(json!({"id": id, "seller_id": long(8, id), "brand_id": long(9, id), "categories": categories}))
        )
    };
    node.import("products", (0..2_048).map(row).collect::<String>()).await.has(json!({"accepted": 2_048}));
    let rows: String = (0..2_048).map(|id| format!("{id},{id},{},u\n", days_ago(0))).collect();
    node.import("purchases", format!("id,product_id,at,user_id\n{rows}"))
        .await
        .has(json!({"status": "done", "accepted": 2_048}));
    ranks(&node, &format!("category={}", long(0, 2_047)), &[("2047", 1.0)]).await;
}

#[tokio::test]
async fn the_largest_order_counts_in_the_rankings_and_the_statistics() {
    let node = single_node().await;
    let line = |id: usize| {
        let [seller, category] = ["s", "c"].map(|kind| format!("{kind}{id:0>127}"));
        json!({"id": id, "product_id": id, "seller_id": seller, "categories": [category], "total": 1})
    };
    node.place("u", "o", json!({"basket": {"currency": "TRY", "lines": (0..2_000).map(line).collect::<Value>()}}))
        .await
        .is(201);
    ranks(&node, &format!("category=c{:0>127}", 1_999), &[("1999", 1.0)]).await;
    node.shows(&format!("/v1/statistics?seller_id=s{:0>127}", 1_999), json!({"items": [{"orders": 1}]})).await;
    node.act("/v1/users/u/orders/o/cancel").await.is(200);
    ranks(&node, "", &[]).await;
}
