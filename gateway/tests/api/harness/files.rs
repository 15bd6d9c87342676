//! Files to import.

use super::{Api, users};
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use std::io::Write;

pub fn ndjson(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// One coupon of `type_id` for each of so many users.
pub fn grants(type_id: &str, count: usize) -> String {
    format!("user_id,type\n{}", users(count).iter().map(|user| format!("{user},{type_id}\n")).collect::<String>())
}

pub async fn assert_one_each(node: &Api, count: usize) {
    for user in users(count).iter().step_by(count / 150) {
        assert_eq!(node.statuses(user).await, ["active"], "{user}");
    }
}
