//! The ledger as finance reads it.

use crate::harness::*;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::time::Duration;

fn cells(text: &Value) -> Vec<Vec<String>> {
    let text = text.as_str().unwrap().trim_start_matches('\u{FEFF}');
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[tokio::test]
async fn entries_go_down_to_the_line_and_add_up_to_the_statement() {
    let node = single_node().await;
    node.campaign("t", json!({"seller_id": "s1"}), &["u"]).await;
    let lines = json!([
        {"id": "a", "product_id": "p", "seller_id": "s1", "total": 3_000, "quantity": 2},
        {"id": "b", "product_id": "p", "seller_id": "s1", "total": 1_000},
    ]);
    node.place("u", "o", json!({"basket": {"currency": "TRY", "lines": lines}, "coupons": ["t"]})).await.is(201);
    node.put("/v1/users/u/orders/o/refunds/r", json!({"lines": [{"id": "a", "quantity": 1}]})).await.is(201);
    node.clock.advance(DAY);
    node.act("/v1/users/u/orders/o/cancel").await.is(200);
    let entries = json!([
        {"kind": "use", "amount": 1_000, "lines": [{"id": "a", "amount": 750}, {"id": "b", "amount": 250}]},
        {"kind": "refund", "refund": "r", "amount": -375, "lines": [{"id": "a", "amount": -375}]},
        {"kind": "cancel", "amount": -625, "lines": [{"id": "a", "amount": -375}, {"id": "b", "amount": -250}]},
    ]);
    let seller = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    let cancelled_at = seller.get("/v1/ledger").await.has(json!({"items": entries})).body["items"][2]["at"].take();
    let first_day = format!("/v1/sellers/s1/statement?to={}", cancelled_at.as_str().unwrap());
    let sums = json!([{"currency": "TRY", "uses": 1, "used": 1_000, "refunded": -375, "cancels": 0, "amount": 625}]);
    seller.get(&first_day).await.has(json!({"totals": sums, "types": sums}));
    assert_eq!(
        cells(&seller.get("/v1/sellers/s1/statement?format=csv").await.body)[1].join(","),
        "s1,,,TRY,t,1,1,1,1000,-625,-375,0"
    );
    let by_line = cells(&seller.with_header("accept", "text/csv").get("/v1/ledger?lines=true").await.body);
    let ends = by_line.iter().map(|row| [&row[3], &row[10], &row[11]].map(String::as_str).join(" "));
    assert_eq!(Vec::from_iter(ends), ["user_id amount line", " 750 a", " 250 b", " -375 a", " -375 a", " -250 b"]);
    seller.get("/v1/sellers/s2/statement").await.is(403);
    seller.get("/v1/ledger?funded_by=platform").await.is(403);
    node.get("/v1/ledger?cursor=null").await.is(422).says("cursor");
    node.get("/v1/ledger?funded_by=s1").await.is(422).says("funded_by");
}

#[tokio::test]
async fn no_id_becomes_a_formula_in_a_spreadsheet() {
    let node = single_node().await;
    let ids = ["=1+1", "+x", "-x", "@x", " =x", "a;=x", "a,\"b\"", "çay"];
    node.campaign("t", json!({"per_user": 9}), &["u"; 8]).await;
    for id in ids {
        let path = form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>().replace('+', "%20");
        node.place("u", &path, order(&["t"])).await.is(201);
    }
    let reply = node.get("/v1/ledger?format=csv").await.is(200);
    assert_eq!(reply.headers["content-type"], "text/csv; charset=utf-8");
    let orders = Vec::from_iter(cells(&reply.body).into_iter().map(|row| row[4].clone()));
    assert_eq!(orders, ["order", "'=1+1", "'+x", "'-x", "'@x", "' =x", "a;'=x", "a,\"b\"", "çay"]);
    let cursor = node.get("/v1/ledger?format=csv&limit=7").await.headers["next-cursor"].to_str().unwrap().to_owned();
    assert_eq!(cells(&node.get(&format!("/v1/ledger?format=csv&limit=7&cursor={cursor}")).await.body)[1][4], "çay");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_filter_gives_what_a_plain_scan_does_however_much_is_indexed() {
    let deployment = Deployment::new();
    let (node, shoppers) = (deployment.alone().await, users(450));
    node.put("/v1/groups/g", json!({"limit": 9_999})).await.is(201);
    let types = [("a", json!({"seller_id": "s1", "group": "g"})), ("b", json!({"group": "g"})), ("c", json!({}))];
    for (id, mut changes) in types {
        changes["per_user"] = json!(3);
        node.campaign(id, changes, &[&shoppers[..]; 3].concat()).await;
    }
    let mut times = Vec::new();
    for round in 0..3 {
        let place = async |(nth, user): (usize, &String)| {
            let coupons = [&["a"][..], &["a", "c"], &["b"], &["a"]][(nth + round) % 4];
            node.place(user, &round.to_string(), order(coupons)).await.is(201);
        };
        stream::iter(shoppers.iter().enumerate()).for_each_concurrent(64, place).await;
        node.clock.advance(Duration::from_secs(2_500));
        times.push(node.clock.now().minus(Duration::from_secs(1)).to_string());
        if round == 1 {
            eventually("the index begins", async || deployment.count(&("ledger-index", "hour")).await > 0).await;
            // Holds the index where it is.
            node.faults.set_saturated(true);
        }
    }
    let all = node.all("/v1/ledger?limit=1000").await.as_array().unwrap().clone();
    assert!(all.len() > 1_600 && all.is_sorted_by(|a, b| a["id"].as_str() < b["id"].as_str()));
    node.faults.set_rate(0.2);
    for _ in 0..2 {
        let filters = [
            ("kind", "use"),
            ("funded_by", "seller:s1"),
            ("funded_by", "platform"),
            ("type", "c"),
            ("group", "g"),
            ("type", "x"),
        ];
        for (field, value) in filters {
            for (from, to) in
                [("2000-01-01T00:00:00Z", "2099-01-01T00:00:00Z"), (&times[0], &times[1]), (&times[1], &times[2])]
            {
                let filter = if field == "kind" { String::new() } else { format!("&{field}={value}") };
                let is_kept = |it: &&Value| it[field] == value && (from..to).contains(&it["at"].as_str().unwrap());
                let (expected, path) =
                    (Vec::from_iter(all.iter().filter(is_kept)), format!("/v1/ledger?from={from}&to={to}{filter}"));
                assert!(node.all(&format!("{path}&limit=333")).await == json!(expected), "{path}");
                assert_eq!(
                    cells(&node.get(&format!("{path}&format=csv")).await.body).len(),
                    expected.len() + 1,
                    "{path}"
                );
            }
        }
        node.faults.set_saturated(false);
        eventually("the index has every hour", async || deployment.count(&("ledger-index", "hour")).await > 1).await;
    }
}
