//! Limits under parallel checkouts: on a sound store, on a faulty one, and across three nodes.

use crate::harness::*;
use futures::{StreamExt, future::join_all, stream};
use kupon_store::faulty::Fault;
use serde_json::{Value, json};

const SHOPPERS_AT_ONCE: usize = 300;

/// Returns the replies to the orders that were placed. All others must be refused for `reason`.
pub async fn rush(nodes: &[&Api], shoppers: &[String], order: impl Fn(usize) -> Value, reason: &str) -> Vec<Value> {
    let orders = shoppers
        .iter()
        .enumerate()
        .map(|(number, user)| nodes[number % nodes.len()].place(user, "rush", order(number)));
    let replies: Vec<_> = stream::iter(orders).buffer_unordered(SHOPPERS_AT_ONCE).collect().await;
    let (placed, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Reply::succeeded);
    refused.into_iter().for_each(|reply| _ = reply.refuses(reason));
    placed.into_iter().map(|reply| reply.body).collect()
}

pub async fn ledger_total(node: &Api, group: &str) -> (usize, i64) {
    let amounts = column(&node.all(&format!("/v1/ledger?group={group}&limit=1000")).await, "amount");
    (amounts.len(), amounts.iter().filter_map(Value::as_i64).sum())
}

async fn a_limit_sells_out_exactly(nodes: &[&Api]) {
    let shoppers = users(1_200);
    assert!(nodes[0].put("/v1/groups/first", json!({"limit": 1_000})).await.succeeded());
    nodes[0].campaign("first", json!({"group": "first"}), &shoppers).await;
    assert_eq!(rush(nodes, &shoppers, |_| order(&["first"]), "sold_out").await.len(), 1_000);
    nodes[0]
        .get("/v1/groups/first")
        .await
        .has(json!({"used": 1_000, "held": 0, "spent": 1_000_000, "status": "sold_out"}));
    assert_eq!(ledger_total(nodes[0], "first").await, (1_000, 1_000_000));
}

/// Each order also draws on a seller's group, which a refusal must leave alone.
async fn a_budget_is_never_passed(nodes: &[&Api]) {
    let shoppers: Vec<_> = users(400).iter().map(|user| format!("b-{user}")).collect();
    assert!(nodes[0].put("/v1/groups/money", json!({"budget": 300_500, "currency": "TRY"})).await.succeeded());
    assert!(nodes[0].put("/v1/groups/seller", json!({"limit": 9_999})).await.succeeded());
    nodes[0].campaign("money", json!({"group": "money"}), &shoppers).await;
    nodes[0].campaign("seller", json!({"group": "seller", "seller_id": "s1"}), &shoppers).await;
    assert_eq!(rush(nodes, &shoppers, |_| order(&["money", "seller"]), "budget").await.len(), 300);
    nodes[0].get("/v1/groups/money").await.has(json!({"used": 300, "spent": 300_000}));
    nodes[0].get("/v1/groups/seller").await.has(json!({"used": 300}));
}

async fn one_coupon_and_one_order_count_once(nodes: &[&Api]) {
    assert!(nodes[0].put("/v1/groups/once", json!({"limit": 99})).await.succeeded());
    nodes[0].campaign("once", json!({"group": "once"}), &["many-orders", "one-order"]).await;
    let ids: Vec<_> = (0..40).map(|number| format!("o{number}")).collect();
    let from_all = |user, ids: &Vec<String>| {
        let orders = ids.clone().into_iter().zip(nodes.iter().cycle());
        join_all(orders.map(move |(id, node)| async move { node.place(user, &id, order(&["once"])).await }))
    };
    let (placed, refused): (Vec<_>, Vec<_>) =
        from_all("many-orders", &ids).await.into_iter().partition(Reply::succeeded);
    refused.into_iter().for_each(|reply| _ = reply.refuses("used"));
    assert_eq!(placed.len(), 1);

    let repeats = from_all("one-order", &vec!["same".into(); 40]).await;
    assert!(repeats.iter().all(|reply| reply.succeeded() && reply.body == repeats[0].body));
    assert!(repeats.iter().filter(|reply| reply.status == 201).count() <= 1);
    nodes[0].get("/v1/groups/once").await.has(json!({"used": 2, "spent": 2_000}));
    assert_eq!(ledger_total(nodes[0], "once").await, (2, 2_000));
}

async fn all_races(nodes: &[TestNode], fault_rate: f64) {
    nodes.iter().for_each(|node| node.faults.set_rate(fault_rate));
    let apis: Vec<&Api> = nodes.iter().map(|node| &**node).collect();
    a_limit_sells_out_exactly(&apis).await;
    a_budget_is_never_passed(&apis).await;
    one_coupon_and_one_order_count_once(&apis).await;
    for fault in Fault::ALL {
        assert_eq!(nodes.iter().any(|node| node.faults.injected(fault) > 0), fault_rate > 0.0, "{fault:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_hold() {
    all_races(&[single_node().await], 0.0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_hold_on_a_faulty_store() {
    all_races(&[single_node().await], 0.25).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_hold_across_nodes_on_a_faulty_store() {
    all_races(&Deployment::new().cluster(["a", "b", "c"]).await, 0.15).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cap_can_be_lowered_during_a_rush() {
    let (node, shoppers) = (single_node().await, users(900));
    node.put("/v1/groups/g", json!({"limit": 5_000})).await.is(201);
    node.campaign("c", json!({"group": "g"}), &shoppers).await;
    let place = async |shoppers| rush(&[&*node], shoppers, |_| order(&["c"]), "sold_out").await.len();
    // The late shoppers wait for the new cap, so that the rush cannot pass it first.
    let (early, late) = shoppers.split_at(800);
    let lower = async {
        eventually("the rush begins", async || node.get("/v1/groups/g").await.body["used"].as_u64() > Some(0)).await;
        node.patch("/v1/groups/g", json!({"limit": 880})).await.is(200);
        place(late).await
    };
    let (early, late) = tokio::join!(place(early), lower);
    assert_eq!(early + late, 880);
    node.get("/v1/groups/g").await.has(json!({"used": 880, "status": "sold_out"}));
}
