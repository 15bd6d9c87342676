//! What the tests share.

mod client;
mod files;
mod nodes;
mod process;
mod receiver;
mod shop;
mod tls;
mod triggers;

pub use client::{Api, Reply};
pub use files::{assert_one_each, grants, gzip, ndjson};
pub use nodes::{Deployment, TestNode, all_pairs, keys_under, single_node};
pub use process::{Process, kupon, refusal_to_start};
pub use receiver::{Receiver, SECRET};
pub use shop::{open_shop, visit_shop};
pub use tls::Identity;
pub use triggers::{announce, follow, inbox, push, recipe, why};

use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub const ADMIN_KEY: &str = "test-admin-key";
/// Only a test that is failing waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub const DAY: Duration = Duration::from_secs(24 * 3_600);

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < TIMEOUT, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// A type of 1,000 off, with `changes` merged in.
pub fn terms(changes: Value) -> Value {
    let mut terms = json!({"name": "Coupon", "currency": "TRY", "ends_at": "2099-01-01T00:00:00Z"});
    terms["discount"] = json!({"amount": 1_000});
    terms.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    terms
}

/// A product of 5,000, with `changes` merged in.
pub fn product(changes: Value) -> Value {
    let mut product = json!({"name": "Product", "currency": "TRY", "price": 5_000});
    product.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    product
}

pub fn basket(total: u64) -> Value {
    json!({"currency": "TRY", "lines": [{"id": "a", "product_id": "p", "seller_id": "s1", "total": total}]})
}

pub fn order(coupons: &[&str]) -> Value {
    json!({"basket": basket(5_000), "coupons": coupons})
}

pub fn hold(coupons: &[&str], seconds: u32) -> Value {
    json!({"basket": basket(5_000), "coupons": coupons, "hold_seconds": seconds})
}

pub fn users(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("u{number}")).collect()
}

/// Expects a field to be left out, which is not the same as null.
pub const ABSENT: &str = "(absent)";

/// Whether `actual` has everything that `expected` has. Arrays match in length and order.
pub fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, value)| actual.get(name).map_or(value == ABSENT, |field| contains(field, value)))
        }
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len() && have.iter().zip(want).all(|(a, b)| contains(a, b))
        }
        _ => actual == expected,
    }
}

pub fn column(items: &Value, field: &str) -> Vec<Value> {
    let cell = |item: &Value| item.get(field).unwrap_or_else(|| panic!("no {field} in {item}")).clone();
    items.as_array().unwrap().iter().map(cell).collect()
}
