//! Imports: files as people save them, bad rows, and jobs that outlive their node.

use crate::harness::*;
use kupon_store::{KeyRange, Priority};
use serde_json::json;
use std::time::Duration;

#[tokio::test]
async fn a_file_gives_the_same_result_however_it_was_saved() {
    let node = single_node().await;
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    type Form<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let forms: [Form; 11] = [
        &|t| format!("user_id,type\n007,{t}\n\"Ayşe, Jr\",{t}").into(),
        &|t| format!("\u{FEFF}user_id,type\r\n007,{t}\r\n\r\n\"Ayşe, Jr\",{t}\r\n,\r\n").into(),
        &|t| format!("sep=;\nTYPE;User ID;\n{t};007;\n{t};Ayşe, Jr;\n").into(),
        &|t| format!("\n user_id \t type \n 007 \t {t} \nAyşe, Jr\t{t}\n").into(),
        &|t| format!("user_id, \"type\"\r007, \"{t}\"\r\"Ayşe, Jr\", \"{t}\"\r").into(),
        &|t| format!("\"user_id\";\"type\"\n\"007\";\"{t}\"\n\"Ayşe, Jr\";\"{t}\"\n").into(),
        &|t| utf16(&format!("\u{FEFF}user_id\ttype\r\n007\t{t}\r\nAyşe, Jr\t{t}\r\n")),
        &|t| gzip(&format!("user_id,type\n007,{t}\n\"Ayşe, Jr\",{t}\n")),
        &|t| [gzip(&format!("user_id,type\n007,{t}\n")), gzip(&format!("\"Ayşe, Jr\",{t}\n"))].concat(),
        &|t| format!("{}\n{}", json!({"user_id": "007", "type": t}), json!({"type": t, "user_id": "Ayşe, Jr"})).into(),
        &|t| {
            gzip(&format!(
                "\u{FEFF}{}\r\n\r\n{}\r\n",
                json!({"user_id": "007", "type": t}),
                json!({"type": t, "user_id": "Ayşe, Jr"})
            ))
        },
    ];
    for (number, form) in forms.iter().enumerate() {
        node.put(&format!("/v1/coupon-types/t{number}"), terms(json!({}))).await.is(201);
        let job = node.import("coupons", form(&format!("t{number}"))).await;
        job.has(json!({"status": "done", "accepted": 2, "rejected": 0, "errors": []}));
        for user in ["007", "Ayşe, Jr"] {
            assert_eq!(node.statuses(user).await.len(), number + 1, "form {number}");
        }
    }
}

#[tokio::test]
async fn bad_rows_are_reported_by_line_and_the_good_ones_load() {
    let node = single_node().await;
    let row = |changes| terms(changes).to_string();
    let types = [
        row(json!({"id": "c"})),
        String::new(),
        row(json!({"id": "d", "min_spnd": 1})),
        "{oops".into(),
        row(json!({})),
        row(json!({"id": "c"})),
        row(json!({"id": "c", "name": "Other"})),
    ];
    let job = node
        .import("coupon-types", types.join("\n"))
        .await
        .has(json!({"status": "done", "accepted": 2, "rejected": 4}));
    let expect = |job: Reply, expected: &[(u64, &str)]| {
        assert_eq!(column(&job.body["errors"], "row"), expected.iter().map(|(row, _)| *row).collect::<Vec<_>>());
        for (detail, (_, words)) in column(&job.body["errors"], "detail").iter().zip(expected) {
            assert!(detail.as_str().unwrap().contains(words), "{detail}");
        }
    };
    expect(job, &[(3, "min_spnd"), (4, "JSON"), (5, "id"), (7, "other terms")]);

    let long_line = format!("{},c\n", "x".repeat(100_000));
    let file = [
        b"user_id,type\r\nu1,c\r\n\r\nu2,nope\n,c\n\"u3,c\nu\xFE,c\nu4,c,extra\n1.23457E+11,c\n",
        long_line.as_bytes(),
        b"u5,c",
    ];
    let job = node.import("coupons", file.concat()).await.has(json!({"status": "done", "accepted": 2, "rejected": 7}));
    expect(
        job,
        &[
            (4, "nope"),
            (5, "user_id"),
            (6, "quote"),
            (7, "UTF-8"),
            (8, "no column"),
            (9, "spreadsheet"),
            (10, "longer"),
        ],
    );
    assert_eq!((node.statuses("u1").await.len(), node.statuses("u5").await.len()), (1, 1));

    let job = node.upload("coupons", grants("nope", 1_500)).await;
    assert_eq!(
        node.finished(&job).await.has(json!({"rejected": 1_500})).body["errors"].as_array().unwrap().len(),
        1_000
    );
    assert_eq!(column(&node.all(&format!("{job}/errors?limit=1000")).await, "row"), (2..1_502).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_file_that_cannot_be_read_fails_with_its_cause() {
    let node = single_node().await;
    node.put("/v1/coupon-types/c", terms(json!({}))).await.is(201);
    let whole = gzip(&grants("c", 2_000));
    let cases = [
        ("coupons", b"u1,c\nu2,c".to_vec(), "header"),
        ("coupons", b"user_id,type,amount\nu1,c,5".to_vec(), "amount"),
        ("coupons", b"[{\"user_id\": \"u\"}]".to_vec(), "array"),
        ("coupon-types", b"id,name\nc,Coupon".to_vec(), "NDJSON"),
        ("coupons", whole[..whole.len() - 9].to_vec(), "cut off"),
    ];
    for (kind, file, words) in cases {
        let job = node.import(kind, file).await.has(json!({"status": "failed", "rejected": 0}));
        assert!(job.body["errors"][0]["detail"].as_str().unwrap().contains(words), "{}", job.body);
    }
    assert_eq!(node.all("/v1/jobs?status=failed&limit=2").await.as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn a_file_states_what_users_have_so_importing_it_again_gives_nothing() {
    let node = single_node().await;
    node.faults.set_rate(0.2);
    let types = node.upload("coupon-types", terms(json!({"id": "c", "per_user": 3})).to_string()).await;
    for _ in 0..2 {
        let file = format!("user_id,type\nonce,c\n{}{}", "twice,c\n".repeat(2), "often,c\n".repeat(5));
        node.import("coupons", file).await.has(json!({"accepted": 8, "rejected": 0}));
        for (user, count) in [("once", 1), ("twice", 2), ("often", 3)] {
            assert_eq!(node.statuses(user).await.len(), count, "{user}");
        }
    }
    node.get(&types).await.has(json!({"status": "done", "accepted": 1}));
}

#[tokio::test]
async fn an_upload_is_deleted_after_its_job_and_the_job_after_30_days() {
    let deployment = Deployment::new();
    let node = deployment.alone().await;
    node.put("/v1/coupon-types/c", terms(json!({"per_user": 2}))).await.is(201);
    let job = node.upload("coupons", grants("c", 10) + "u,nope").await;
    node.finished(&job).await.has(json!({"accepted": 10}));
    let is_empty = async |space: &str| {
        let pairs = async { deployment.store.begin(Priority::Normal).await?.scan(KeyRange::under(&(space,))).await };
        pairs.await.is_ok_and(|pairs| pairs.is_empty())
    };
    eventually("the file is deleted", async || is_empty("blob").await).await;
    node.get(&job).await.is(200);
    node.clock.advance(Duration::from_secs(31 * 24 * 3_600));
    for space in ["job", "job-error", "job-tally"] {
        eventually(space, async || is_empty(space).await).await;
    }
    eventually("only the audit trail's mark is left", async || deployment.count(&("trash",)).await == 1).await;
    node.get(&job).await.is(404);
}

#[tokio::test]
async fn a_user_enters_the_expiry_index_again_only_for_an_earlier_end() {
    let deployment = Deployment::new();
    let (node, mut entries) = (deployment.alone().await, Vec::new());
    let now = node.clock.now();
    for days in [20, 30, 20, 10] {
        let ends_at = now.plus(Duration::from_secs(days * 24 * 3_600));
        node.campaign(&format!("c{}", entries.len()), json!({"ends_at": ends_at}), &["u"]).await;
        entries.push(deployment.count(&("expiry",)).await);
    }
    assert_eq!(entries, [1, 1, 1, 2]);
}
