//! `kupon backup` and `kupon restore`.

use crate::harness::*;
use crate::top_sellers::product_ids;
use futures::{StreamExt, stream};
use kupon_actors::backup;
use kupon_store::{Transaction, Urgency, tuple::pack};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

async fn restore(file: &Path, flags: &[&str]) -> (bool, String) {
    let output = kupon(&["restore", text(file)]).args(flags).output().await.unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

/// Returns the node, which serves on.
async fn back_up_a_shop(folder: &Path) -> Process {
    let node = Process::serve(&folder.join("first")).await;
    open_shop(&node).await;
    visit_shop(&node, "u", "1").await;
    let (succeeded, output) = node.run(&["backup", text(&folder.join("backup"))]).await;
    assert!(succeeded, "{output}");
    node
}

async fn assert_same_shop(first: &Api, second: &Api) {
    for path in [
        "ledger",
        "audit",
        "groups",
        "users/u/coupons",
        "users/u/coupons?status=archived",
        "users/u/messages",
        "users/u/orders/held1",
    ] {
        assert_eq!(second.get(&format!("/v1/{path}")).await.is(200).body, first.get(&format!("/v1/{path}")).await.body);
    }
    second.shows("/v1/deliveries?q=Recipient1", json!({"total": 1})).await;
    second.shows("/v1/coupon-types/used/products?q=boots", json!({"total": 1})).await;
    assert_eq!(product_ids(second, "").await, ["p"]);
    // All that goes by commit order has to go on after what was restored.
    visit_shop(second, "v", "2").await;
    assert_eq!(column(&second.all("/v1/ledger?type=used").await, "user_id"), ["u", "u", "v", "v"]);
    second.shows("/v1/statistics", json!({"items": [{"won": 2}]})).await;
    second.verifies().await.has(json!({"orders": 4}));
}

#[tokio::test]
async fn a_restored_node_has_everything_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let (first, file, data) =
        (back_up_a_shop(folder.path()).await, folder.path().join("backup"), folder.path().join("second"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(restore(&file, &["--data", text(&data)]).await, (true, String::new()));
    assert!(restore(&file, &["--data", text(&data)]).await.1.contains("has data already"));
    assert!(restore(&file, &["--data", text(folder.path())]).await.1.contains("has other files"));
    assert!(restore(&file, &["--data", text(&folder.path().join("first"))]).await.1.contains("in use"));
    assert_same_shop(&first, &*Process::serve(&data).await).await;
}

#[tokio::test]
#[ignore = "needs FoundationDB"]
async fn a_backup_of_an_embedded_node_restores_into_foundationdb() {
    let cluster_file = kupon_store::testing::cluster_file();
    let (folder, namespace) = (tempfile::tempdir().unwrap(), format!("kupon-test-{:x}", rand::random::<u64>()));
    let (first, flags) = (back_up_a_shop(folder.path()).await, ["--fdb", &cluster_file, "--fdb-namespace", &namespace]);
    assert_eq!(restore(&folder.path().join("backup"), &flags).await, (true, String::new()));
    let mut serve = Process::serve_command(&folder.path().join("second"));
    let second = Process::start(serve.args(flags).args(["--peer-listen", "127.0.0.1:0"])).await;
    assert_same_shop(&first, &second).await;
    assert!(second.run(&["backup", text(&folder.path().join("other"))]).await.1.contains("fdbbackup"));
}

#[tokio::test]
async fn a_cut_off_or_damaged_backup_is_refused_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (_node, file, data) =
        (back_up_a_shop(folder.path()).await, folder.path().join("backup"), folder.path().join("second"));
    let whole = std::fs::read(&file).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let (records, header_bytes) = (backup::inspect(&whole[..]).unwrap().records, 10);
    for at in (header_bytes..whole.len()).step_by(7).chain(whole.len() - 9..whole.len()) {
        assert!(backup::inspect(&whole[..at]).is_err(), "cut at {at}");
        // A flip that passes has changed how the same bytes are packed.
        assert!(backup::inspect(&flipped(at)[..]).ok().is_none_or(|it| it.records == records), "flipped at {at}");
    }
    let cases = [
        (whole[..whole.len() - 1].to_vec(), "cut off or damaged"),
        (flipped(whole.len() / 2), "cut off or damaged"),
        ([&whole[..], b"more"].concat(), "cut off or damaged"),
        (gzip("user_id,type\nsomebody,something"), "not a backup"),
        (Vec::new(), "not a backup"),
        (gzip("kupon backup\n\0\0\0\x05\0\x63\0\0\0"), "use a newer release"),
    ];
    for (bytes, cause) in cases {
        std::fs::write(&file, bytes).unwrap();
        let (succeeded, output) = restore(&file, &["--data", text(&data)]).await;
        assert!(!succeeded && output.contains(cause) && !data.exists(), "{cause}: {output}");
    }
}

#[tokio::test]
async fn no_node_starts_on_half_a_restore_and_another_restore_mends_it() {
    let (folder, deployment) = (tempfile::tempdir().unwrap(), Deployment::new());
    let (first, stores) = (back_up_a_shop(folder.path()).await, [deployment.store.clone(), deployment.archive.clone()]);
    let whole = std::fs::read(folder.path().join("backup")).unwrap();
    assert!(backup::restore(&whole[..whole.len() - 4], &stores).await.is_err());
    let start = async || deployment.start(kupon_cluster::Config::alone("alone")).await;
    assert!(start().await.err().unwrap().to_string().contains("has not finished"));
    backup::restore(&whole[..], &stores).await.unwrap();
    // As if it had stopped between its last two steps.
    let taken_at = backup::inspect(&whole[..]).unwrap().taken_at.millis() as u64;
    let mark = |transaction: Transaction| async move {
        transaction.save(pack(&("restoring",)), &taken_at);
        Ok(())
    };
    deployment.store.transact(Urgency::within(TIMEOUT), mark).await.unwrap();
    backup::restore(&whole[..], &stores).await.unwrap();
    assert_same_shop(&first, &start().await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_amid_orders_and_the_sweep_to_the_archive_is_of_one_moment() {
    let (folder, shoppers) = (tempfile::tempdir().unwrap(), users(1_500));
    let (node, file) = (Process::serve(&folder.path().join("first")).await, folder.path().join("backup"));
    node.put("/v1/groups/g", json!({"limit": 9_999})).await.is(201);
    node.campaign("t", json!({"group": "g"}), &shoppers).await;
    node.put("/v1/coupon-types/ended", terms(json!({"ends_at": "2020-01-01T00:00:00Z"}))).await.is(201);
    node.import("coupons", grants("ended", 30_000)).await;
    let load = stream::iter(&shoppers)
        .for_each_concurrent(4, async |user| _ = node.place(user, "o", order(&["t"])).await.is(201));
    let back_up = async {
        node.shows("/v1/users/u20/orders/o", json!({"status": "confirmed"})).await;
        assert!(node.run(&["backup", text(&file)]).await.0);
    };
    tokio::join!(load, back_up);
    let data = folder.path().join("second");
    assert!(restore(&file, &["--data", text(&data)]).await.0);
    let second = Process::serve(&data).await;
    second.get("/v1/users/u20/orders/o").await.is(200);
    second.verifies().await.has(json!({"wallets": 30_000, "unchecked": 0}));
    for user in users(30_000).iter().step_by(97) {
        second.shows(&format!("/v1/users/{user}/coupons?status=archived"), json!({"items": [{"type": "ended"}]})).await;
    }
}
