//! Every type against every product.

use super::split;
use anyhow::{Context, Result};
use kupon_client::Client;
use kupon_domain::{Timestamp, coupon_type::TypeStatus};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};

const PRODUCTS_ASKED: usize = 2_000;
const LISTS: [&str; 5] = ["products", "sellers", "brands", "categories", "tags"];

#[derive(Deserialize)]
pub struct Product {
    id: String,
    currency: String,
    price: u64,
    seller_id: Option<String>,
    brand_id: Option<String>,
    categories: Option<String>,
    tags: Option<String>,
    on_sale: Option<bool>,
    coupons_allowed: Option<bool>,
    active: Option<bool>,
}

/// The products that a type lists, in the order given. `labels` has each one's ids, as `LISTS` names them.
fn listed<'a>(terms: &Value, products: &'a [Product], labels: &[[Vec<&str>; 5]]) -> Vec<&'a Product> {
    let sets = |side: &str| LISTS.map(|list| terms[side][list].as_array().map(|ids| ids.iter().map(text).collect()));
    let (include, exclude): ([Option<HashSet<String>>; 5], _) = (sets("include"), sets("exclude"));
    let (seller, currency) = (Some(&terms["seller_id"]).filter(|id| !id.is_null()).map(text), text(&terms["currency"]));
    let bound = |end: &str| terms["unit_price"][end].as_u64();
    let (prices, excludes_sales) =
        (bound("min").unwrap_or(0)..=bound("max").unwrap_or(u64::MAX), terms["exclude_on_sale"] == true);
    let lists = |(product, labels): &(&Product, &[Vec<&str>; 5])| {
        let meets = |ids: &HashSet<String>, own: &[&str]| own.iter().any(|id| ids.contains(*id));
        product.active != Some(false)
            && product.coupons_allowed != Some(false)
            && product.currency == currency
            && (seller.is_none() || seller == product.seller_id)
            && prices.contains(&product.price)
            && !(excludes_sales && product.on_sale == Some(true))
            && include.iter().zip(*labels).all(|(ids, own)| ids.as_ref().is_none_or(|ids| meets(ids, own)))
            && !exclude.iter().zip(*labels).any(|(ids, own)| ids.as_ref().is_some_and(|ids| meets(ids, own)))
    };
    products.iter().zip(labels).filter(lists).map(|(product, _)| product).collect()
}

/// An id may be written as a number.
fn text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), Into::into)
}

fn count<'a>(ids: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, u64> {
    let mut counts = BTreeMap::new();
    ids.for_each(|id| *counts.entry(id).or_default() += 1);
    counts
}

async fn agrees(api: &Client, id: &str, expected: &[&Product]) -> Result<bool> {
    let path = ["coupon-types", id, "products"];
    let facets = json!({
        "categories": count(expected.iter().flat_map(|product| split(&product.categories))),
        "brands": count(expected.iter().filter_map(|product| product.brand_id.as_deref())),
    });
    let (first, all) = (api.get(&path).await?, api.list(&path, &[("sort", "price_asc")]).await?);
    let are_same = all.iter().map(|item| item["id"].as_str()).eq(expected.iter().map(|product| Some(&*product.id)));
    Ok(are_same && first["total"] == expected.len() && first["facets"] == facets)
}

pub async fn check(api: &Client, mut products: Vec<Product>, mut types: Vec<Value>) -> Result<Vec<String>> {
    products.sort_by(|a, b| (a.price, &a.id).cmp(&(b.price, &b.id)));
    types.sort_by_key(|terms| text(&terms["id"]));
    let labels = products.iter().map(|it| {
        let (seller, brand) = (Vec::from_iter(it.seller_id.as_deref()), Vec::from_iter(it.brand_id.as_deref()));
        [vec![&*it.id], seller, brand, split(&it.categories), split(&it.tags)]
    });
    let (labels, mut differences, mut types_of) =
        (labels.collect::<Vec<_>>(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let compiled: Vec<_> = types.iter().map(crate::market::compile).collect::<Result<_>>()?;
    super::settle(api, &["coupon-types", compiled.first().context("there are no types")?.id(), "products"]).await?;
    for (terms, compiled) in types.iter().zip(&compiled) {
        let (id, expected) = (compiled.id(), listed(terms, &products, &labels));
        differences.extend((!agrees(api, id, &expected).await?).then(|| format!("the products of type {id:?} differ")));
        expected.iter().for_each(|product| types_of.entry(&product.id).or_default().push(compiled));
    }
    let asked: Vec<_> = types_of.iter().step_by(types_of.len() / PRODUCTS_ASKED + 1).collect();
    for (product, listing) in &asked {
        // The last moment of one of its types, whenever the file's dates lie.
        let last_moment = listing.first().context("no type lists it")?.end_of(Timestamp::from_millis(i64::MAX));
        let at = Timestamp::from_millis(last_moment.millis() - 1);
        let found = api.list(&["products", product, "coupon-types"], &[("at", &at.to_string())]).await?;
        let expected = listing.iter().filter(|terms| terms.status(at) == TypeStatus::Active);
        if !found.iter().map(|item| item["type"].as_str()).eq(expected.map(|terms| Some(terms.id().as_str()))) {
            differences.push(format!("the types of product {product:?} differ"));
        }
    }
    let pairs: usize = types_of.values().map(Vec::len).sum();
    println!("Compared the lists of {} types, {pairs} entries, and the types of {} products", types.len(), asked.len());
    Ok(differences)
}
