//! The property that a product list and a basket never disagree.

use crate::catalog::lists;
use crate::harness::*;
use rand::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};
use std::{cmp::Reverse, collections::BTreeMap};

fn some(rng: &mut StdRng, prefix: &str, among: u32, most: usize) -> Vec<String> {
    let mut ids: Vec<_> =
        (0..rng.random_range(1..=most)).map(|_| format!("{prefix}{}", rng.random_range(0..among))).collect();
    ids.sort();
    ids.dedup();
    ids
}

fn random_product(rng: &mut StdRng, number: u32) -> Value {
    let mut maybe = |prefix, most| rng.random_bool(0.8).then(|| some(rng, prefix, 4, most));
    let [seller, brand, categories, tags] = [maybe("s", 1), maybe("b", 1), maybe("c", 3), maybe("t", 2)];
    product(json!({
        "id": format!("p{number}"), "price": rng.random_range(0..8) * 500, "categories": categories, "tags": tags,
        "seller_id": seller.map(|ids| ids[0].clone()), "brand_id": brand.map(|ids| ids[0].clone()),
        "currency": if rng.random_bool(0.9) { "TRY" } else { "EUR" }, "on_sale": rng.random_bool(0.3),
        "coupons_allowed": rng.random_bool(0.9), "active": rng.random_bool(0.9),
        "listed_at": format!("196{}-01-01T00:00:00Z", rng.random_range(0..5)).replace("1964", "2024"),
    }))
}

fn random_terms(rng: &mut StdRng, id: &str) -> Value {
    let mut terms = json!({
        "seller_id": id.ends_with(['0', '1']).then_some("s1"), "exclude_on_sale": rng.random_bool(0.3),
        "discount": if rng.random() { json!({"amount": 700}) } else { json!({"percent": 33.33, "max": 1_000}) },
        "min_spend": rng.random_bool(0.3).then_some(1_500), "min_quantity": rng.random_range(0..=2),
        "unit_price": {"min": rng.random_bool(0.2).then_some(1_000), "max": rng.random_bool(0.2).then_some(2_500)},
    });
    let lists = [
        ("products", "p", 200, 150),
        ("sellers", "s", 5, 3),
        ("brands", "b", 5, 3),
        ("categories", "c", 5, 3),
        ("tags", "t", 5, 2),
    ];
    for (side, (list, prefix, among, most)) in
        ["include", "exclude"].into_iter().flat_map(|side| lists.map(|list| (side, list)))
    {
        if rng.random_bool(0.2) {
            terms[side][list] = json!(some(rng, prefix, among, most));
        }
    }
    terms
}

/// By type, what a basket of one unit is told of a coupon that finds the line eligible: the price after it.
async fn ask_basket(node: &Api, product: &Value) -> BTreeMap<String, Value> {
    let mut line = json!({"id": "a", "product_id": product["id"], "unit_price": product["price"]});
    for field in ["seller_id", "brand_id", "categories", "tags", "on_sale", "coupons_allowed"] {
        line[field] = product[field].clone();
    }
    let basket = json!({"currency": product["currency"], "lines": [line]});
    let priced = node.post("/v1/users/u/basket?explain=true", basket).await.is(200).body;
    let judged = ["applicable", "inapplicable"].into_iter().flat_map(|list| priced[list].as_array().unwrap());
    let price_after = |coupon: &Value| match coupon["reason"].as_str() {
        Some("currency" | "no_eligible_items") => None,
        Some("min_spend" | "min_quantity") => Some(Value::Null),
        _ => Some(json!(product["price"].as_u64().unwrap() - coupon["discount"].as_u64().unwrap_or(0))),
    };
    let listed = judged.filter(|_| product["active"] == true);
    listed.filter_map(|coupon| Some((coupon["type"].as_str()?.into(), price_after(coupon)?))).collect()
}

fn facet<'a>(ids: impl Iterator<Item = &'a Value>) -> BTreeMap<&'a str, u64> {
    let mut counts = BTreeMap::new();
    ids.filter_map(Value::as_str).for_each(|id| *counts.entry(id).or_default() += 1);
    counts
}

async fn check_list(node: &Api, rng: &mut StdRng, type_id: &str, mut listed: Vec<(&Value, &Value)>) {
    let (sort, least) =
        (*["popular", "newest", "price_asc", "price_desc"].choose(rng).unwrap(), rng.random_range(0..3) * 500);
    let mut path = format!("/v1/coupon-types/{type_id}/products?sort={sort}&limit=7&min_price={least}&max_price=3000");
    listed.retain(|(product, _)| (least..=3_000).contains(&product["price"].as_u64().unwrap()));
    if rng.random_bool(0.3) {
        path += "&category=c1";
        listed.retain(|(product, _)| product["categories"].as_array().is_some_and(|ids| ids.contains(&json!("c1"))));
    }
    if rng.random_bool(0.2) {
        path += "&brand=b2";
        listed.retain(|(product, _)| product["brand_id"] == "b2");
    }
    listed.sort_by_key(|(product, _)| product["id"].as_str());
    match sort {
        "newest" => listed.sort_by_key(|(product, _)| Reverse(product["listed_at"].as_str())),
        "price_asc" => listed.sort_by_key(|(product, _)| product["price"].as_u64()),
        "price_desc" => listed.sort_by_key(|(product, _)| Reverse(product["price"].as_u64())),
        _ => {}
    }
    let expected = listed.iter().map(|(it, after)| json!({"id": it["id"], "price": it["price"], "price_after": after}));
    let (expected, found) = (expected.collect(), node.all(&path).await);
    assert!(contains(&found, &expected), "{path}: wanted {expected}, got {found}");
    let categories = facet(listed.iter().flat_map(|(product, _)| product["categories"].as_array()).flatten());
    let facets =
        json!({"categories": categories, "brands": facet(listed.iter().map(|(product, _)| &product["brand_id"]))});
    assert_eq!(node.get(&path).await.has(json!({"total": listed.len()})).body["facets"], facets);
}

#[tokio::test]
async fn the_lists_agree_with_the_basket_on_random_catalogs_and_types() {
    let (node, rng) = (single_node().await, &mut StdRng::seed_from_u64(5));
    let type_ids: Vec<_> = (0..40).map(|number| format!("t{number}")).collect();
    node.campaign("marker", json!({"currency": "USD"}), &["other"]).await;
    for id in &type_ids {
        node.campaign(id, random_terms(rng, id), &["u"]).await;
    }
    let mut catalog = BTreeMap::new();
    // Later rounds replace and delete some, and so search several segments with holes in them.
    for round in 0..3 {
        let numbers: Vec<u32> = (0..200).filter(|_| rng.random_bool(0.45)).collect();
        let rows: Vec<_> = numbers.iter().map(|&number| random_product(rng, number)).collect();
        node.import("products", ndjson(&rows)).await.has(json!({"rejected": 0}));
        catalog.extend(numbers.into_iter().zip(rows));
        let gone = catalog.pop_first().unwrap().0;
        node.send(Method::DELETE, &format!("/v1/products/p{gone}"), Vec::new()).await.is(204);
        for id in type_ids.iter().step_by(3).filter(|_| round > 0) {
            node.with_header("if-match", "*")
                .put(&format!("/v1/coupon-types/{id}"), terms(random_terms(rng, id)))
                .await
                .is(200);
        }
        node.put("/v1/products/marker", product(json!({"currency": "USD", "price": round}))).await;
        lists(&node, "marker", &format!("min_price={round}"), &["marker"]).await;

        let mut told = Vec::new();
        for product in catalog.values() {
            let types = ask_basket(&node, product).await;
            let found =
                node.all(&format!("/v1/products/{}/coupon-types?limit=9", product["id"].as_str().unwrap())).await;
            assert!(contains(
                &found,
                &types.iter().map(|(id, after)| json!({"type": id, "price_after": after})).collect()
            ));
            told.push((product, types));
        }
        assert!(told.iter().map(|(_, types)| types.len()).sum::<usize>() > 300);
        for id in &type_ids {
            check_list(&node, rng, id, told.iter().filter_map(|(it, types)| Some((*it, types.get(id)?))).collect())
                .await;
        }
    }
}
