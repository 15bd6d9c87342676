//! Seeded damage to good files of every kind. `KUPON_FUZZ_FILES` sets how many of each.

use crate::harness::*;
use futures::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

const SPLINTERS: &[&[u8]] = &[
    b"\"",
    b"\"\"",
    b",",
    b";",
    b"\t",
    b"|",
    b"\n",
    b"\r",
    b"\0",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"null",
    b"=\"",
    b"-",
    b"e999",
    b"\xFF\xFE",
    b"\xEF\xBB\xBF",
    b"\x1F\x8B",
    b"\xC3",
    b"\xC4\xB0",
    b"\\ud800",
    b"18446744073709551616",
    b"9999999999999999",
    b"-009999-01-02T01:59:59Z",
    b"9999-12-30T21:59:59Z",
    b"sep=;\n",
];

fn samples() -> Vec<(&'static str, String)> {
    let at = "2024-01-02T03:04:05+03:00";
    let schedule = json!({"id": "n", "time_zone": "Europe/Istanbul", "ends_at": "2099-01-01", "valid_for_hours": 5,
        "discount": {"percent": 12.5, "max": 9}, "include": {"brands": ["b", 7]}, "unit_price": {"min": 1}});
    let delivery = json!({"delivery_no": "d", "state": "delivered", "at": at, "promised_at": at, "city": "İzmir"});
    vec![
        ("imports/coupon-types", terms(schedule).to_string()),
        ("imports/coupons", "user_id,type\r\n\"u\",t\r\n=\"007\",t".into()),
        ("imports/coupons", json!({"user_id": 7, "type": "t"}).to_string()),
        (
            "imports/products",
            format!("id,name,currency,price,categories,on_sale,listed_at\np,\"Çay,\nsiyah\",TRY,129,a|b,yes,{at}"),
        ),
        ("imports/purchases", format!("id;product_id;at;user_id;categories\n1;p;{at};u;a|b")),
        (
            "imports/relations",
            json!({"user_id": "u", "kind": "view", "target": "p", "at": at, "data": {"a": [1]}}).to_string(),
        ),
        ("imports/deliveries", format!("delivery_no\tstate\tat\trecipient\nd\tshipped\t{at}\t\"A\nB\"")),
        ("delivery-sources/native/events", delivery.to_string()),
        (
            "request-log",
            json!({"method": "GET", "path": "/p/1?a=%C3%A7", "status": 200, "user_id": "u", "at": at}).to_string(),
        ),
    ]
}

fn damage(mut bytes: Vec<u8>, random: &mut StdRng) -> Vec<u8> {
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=bytes.len());
        let span = start..bytes.len().min(start + [0, 0, 1, 4, 25][random.random_range(0..5)]);
        let splinter = match random.random_range(0..8) {
            0 => vec![random.random()],
            1 => bytes[span.clone()].repeat(random.random_range(0..200)),
            _ => SPLINTERS.choose(random).unwrap().to_vec(),
        };
        bytes.splice(span, splinter);
    }
    bytes
}

/// The first line stays whole in most, so that the rows are reached.
fn damaged_file(sample: &str, random: &mut StdRng) -> Vec<u8> {
    let (head, rows) = sample.split_once('\n').unwrap_or((sample, sample));
    let rows = Vec::from_iter((0..60).map(|_| damage(rows.into(), random))).join(&b'\n');
    let file = [head.as_bytes(), b"\n", &rows].concat();
    match random.random_range(0..8) {
        0 => damage(sample.into(), random),
        1 => damage(gzip(&String::from_utf8_lossy(&file)), random),
        2 => damage(format!("\u{FEFF}{sample}").encode_utf16().flat_map(u16::to_le_bytes).collect(), random),
        _ => file,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_damaged_file_brings_a_panic_a_500_or_a_job_that_never_ends() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(9));
    let node = Process::serve(folder.path()).await;
    node.put("/v1/coupon-types/t", terms(json!({}))).await.is(201);
    let count = std::env::var("KUPON_FUZZ_FILES").map_or(20, |count| count.parse().unwrap());
    for (route, sample) in samples() {
        let files = Vec::from_iter((0..count).map(|_| damaged_file(&sample, &mut random)));
        let post = async |file: Vec<u8>| {
            let reply = node.post_lines(&format!("/v1/{route}"), file.clone()).await;
            assert!((200..500).contains(&reply.status), "{route} {}: {reply:?}", file.escape_ascii());
            if let Some(id) = reply.body["id"].as_str() {
                node.finished(&format!("/v1/jobs/{id}")).await.is(200);
            }
        };
        stream::iter(files).for_each_concurrent(8, post).await;
    }
    for path in ["coupon-types", "coupon-types/t/products?sort=popular", "deliveries", "top-sellers", "users/u/coupons"]
    {
        node.get(&format!("/v1/{path}")).await.is(200);
    }
    let log = node.log().await;
    assert!(!log.contains("panicked") && !log.contains("ERROR"), "{log}");
}
