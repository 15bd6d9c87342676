//! Recounting from the orders.

use crate::harness::*;
use futures::{StreamExt, stream};
use kupon_store::{Transaction, Urgency, tuple::pack};
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[tokio::test]
async fn each_mismatch_is_named_and_the_command_fails() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.put("/v1/groups/g", json!({"limit": 9})).await.is(201);
    node.campaign("t", json!({"group": "g"}), &["fine", "no-order", "no-wallet"]).await;
    for user in ["fine", "no-order", "no-wallet"] {
        node.place(user, "o", order(&["t"])).await.is(201);
    }
    let run = async || kupon(&["verify"]).env("KUPON_URL", &node.url).output().await.unwrap();
    assert!(run().await.status.success());
    let lose = |transaction: Transaction| {
        transaction.clear(pack(&("order", "no-order", "o")));
        transaction.clear(node.wallet_key("no-wallet"));
        async { Ok(()) }
    };
    deployment.store.transact(Urgency::within(TIMEOUT), lose).await.unwrap();
    let output = run().await;
    let expected = r#"wallet "no-wallet": an order has a used coupon of "t" that the wallet lacks
group "g": it has 3 used, 0 held and 3000 spent, but its orders make 2, 0 and 2000
ledger "t": its entries add up to 3000, but its orders make 2000
wallet "no-order": it has a used coupon of "t" that is in no order
Orders: 2. Wallets: 2. Groups: 1. Ledger entries: 3. Mismatches: 4.
"#;
    assert_eq!((output.status.success(), str::from_utf8(&output.stdout).unwrap()), (false, expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_nothing_while_orders_of_every_kind_go_on() {
    let (node, shoppers, is_done) = (single_node().await, users(600), AtomicBool::new(false));
    node.put("/v1/groups/g", json!({"limit": 9_999})).await.is(201);
    node.campaign("t", json!({"group": "g"}), &shoppers).await;
    let shop = async |(nth, user): (usize, &String)| {
        for round in 0..2 {
            let (path, mut body) = (format!("/v1/users/{user}/orders/{round}"), hold(&["t"], 900));
            body["basket"]["lines"][0]["quantity"] = json!(2);
            node.put(&path, body).await.is(201);
            if nth % 4 > 0 {
                node.act(&format!("{path}/confirm")).await.is(200);
            }
            for refund in 1..nth % 4 {
                node.put(&format!("{path}/refunds/{refund}"), json!({"lines": [{"id": "a", "quantity": 1}]}))
                    .await
                    .is(201);
            }
            if round == 0 {
                node.act(&format!("{path}/cancel")).await.is(200);
            }
        }
    };
    let load = async {
        stream::iter(shoppers.iter().enumerate()).for_each_concurrent(32, shop).await;
        is_done.store(true, Relaxed);
    };
    let check = async {
        while !is_done.load(Relaxed) {
            node.verifies().await.has(json!({"groups": 1}));
        }
    };
    tokio::join!(load, check);
    node.verifies().await.has(json!({"orders": 1_200, "wallets": 600, "unchecked": 0}));
}
