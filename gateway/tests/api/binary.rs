//! The real binary: its commands, its data folder, and kill -9.

use crate::harness::*;
use crate::races::{ledger_total, rush};
use futures::{StreamExt, stream};
use kupon_store::{Priority, tuple::pack};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::{os::unix::fs::PermissionsExt, path::Path};

#[tokio::test(flavor = "multi_thread")]
async fn acknowledged_orders_and_limits_survive_kill_9() {
    let (data, shoppers) = (tempfile::tempdir().unwrap(), users(1_200));
    let mut server = Process::serve(data.path()).await;
    server.put("/v1/groups/g", json!({"limit": 1_000})).await.is(201);
    server.put("/v1/groups/money", json!({"budget": 1_100_000, "currency": "TRY"})).await.is(201);
    server.campaign("c", json!({"group": "g"}), &shoppers).await;
    server.campaign("s", json!({"group": "money", "seller_id": "s1"}), &shoppers).await;
    for wave in shoppers.chunks(400) {
        let api = server.once();
        let orders =
            stream::iter(wave).map(|user| async { (user.clone(), api.place(user, "rush", order(&["c", "s"])).await) });
        let (mut replies, mut acknowledged) = (orders.buffer_unordered(100), Vec::new());
        while let Some((user, reply)) = replies.next().await {
            if reply.succeeded() {
                acknowledged.push((user, reply.body));
                if acknowledged.len() == 150 {
                    server.signal(SIGKILL);
                }
            }
        }
        server.end_by(SIGKILL).await;
        server = Process::serve(data.path()).await;
        assert!((150..400).contains(&acknowledged.len()));
        for (user, placed) in acknowledged {
            assert_eq!(server.get(&format!("/v1/users/{user}/orders/rush")).await.body, placed);
            server.place(&user, "another", order(&["c"])).await.refuses("used");
        }
    }
    assert_eq!(rush(&[&server], &shoppers, |_| order(&["c", "s"]), "sold_out").await.len(), 1_000);
    for group in ["g", "money"] {
        server.get(&format!("/v1/groups/{group}")).await.has(json!({"used": 1_000, "spent": 1_000_000}));
        assert_eq!(ledger_total(&server, group).await, (1_000, 1_000_000));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_and_repeated_orders_hold_across_kill_9() {
    let (data, shoppers) = (tempfile::tempdir().unwrap(), users(240));
    let server = Process::serve(data.path()).await;
    server.put("/v1/groups/money", json!({"budget": 200_500, "currency": "TRY"})).await.is(201);
    server.campaign("s", json!({"group": "money"}), &shoppers).await;
    server.put("/v1/groups/g", json!({"limit": 100})).await.is(201);
    server.campaign("c", json!({"group": "g"}), &["greedy", "repeater"]).await;
    // Among the rush, one user spends one coupon on 40 orders, and another sends one order 40 times.
    let mut requests = Vec::new();
    for (round, some) in shoppers.chunks(6).enumerate() {
        requests.extend(some.iter().map(|user| (user.as_str(), "rush".to_owned(), "s")));
        requests.extend([("greedy", format!("o{round}"), "c"), ("repeater", "same".into(), "c")]);
    }
    let mut placed = BTreeMap::new();
    let mut send_all = async |server: &Process, kill_at: Option<usize>| {
        let api = if kill_at.is_some() { server.once() } else { Api::clone(server) };
        let place = async |(user, id, coupon): &(&str, String, &str)| {
            ((user.to_string(), id.clone()), api.place(user, id, order(&[coupon])).await)
        };
        let mut replies = stream::iter(&requests).map(place).buffer_unordered(60);
        let mut succeeded = BTreeSet::new();
        while let Some((key, reply)) = replies.next().await {
            if reply.succeeded() {
                assert_eq!(*placed.entry(key.clone()).or_insert(reply.body.clone()), reply.body);
                if succeeded.insert(key) && Some(succeeded.len()) == kill_at {
                    server.signal(SIGKILL);
                }
            }
        }
        succeeded
    };
    let before = send_all(&server, Some(30)).await;
    server.end_by(SIGKILL).await;
    let server = Process::serve(data.path()).await;
    let after = send_all(&server, None).await;
    assert!(before.len() < 200 && before.is_subset(&after));
    let orders_of = |name: &str| after.iter().filter(|(user, _)| user == name).count();
    assert_eq!((orders_of("greedy"), orders_of("repeater"), after.len()), (1, 1, 202));
    assert_eq!(ledger_total(&server, "g").await, (2, 2_000));
    assert_eq!(ledger_total(&server, "money").await, (200, 200_000));
}

#[tokio::test]
async fn an_import_resumes_after_kill_9_and_gives_nothing_twice() {
    let data = tempfile::tempdir().unwrap();
    let server = Process::serve(data.path()).await;
    server.put("/v1/coupon-types/c", terms(json!({"per_user": 5}))).await.is(201);
    let job = server.upload("coupons", grants("c", 70_000) + "u,nope").await;
    eventually("the job is under way", async || server.get(&job).await.body["accepted"] != 0).await;
    server.end_by(SIGKILL).await;
    let server = Process::serve(data.path()).await;
    server
        .finished(&job)
        .await
        .has(json!({"status": "done", "accepted": 70_000, "rejected": 1, "errors": [{"row": 70_002}]}));
    assert_one_each(&server, 70_000).await;
}

#[tokio::test]
async fn a_data_folder_has_one_process_and_keeps_its_admin_key_until_that_is_replaced() {
    let data = tempfile::tempdir().unwrap();
    let start = async || Process::start(Process::serve_command(data.path()).env_remove("KUPON_KEY")).await;
    let (server, key_file) = (start().await, data.path().join("admin.key"));
    assert!(server.greeting.contains(key_file.to_str().unwrap()));
    assert_eq!(key_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let key = std::fs::read_to_string(&key_file).unwrap();
    assert!(!server.greeting.contains(key.trim()));
    server.get("/v1/groups").await.is(401);

    assert!(refusal_to_start(&mut Process::serve_command(data.path())).await.contains("in use by another process"));
    server.with_key(Some(key.trim())).put("/v1/groups/g", json!({"limit": 1})).await.is(201);
    assert!(server.end_by(SIGTERM).await.success());
    assert!(refusal_to_start(Process::serve_command(data.path()).args(["--shards", "8"])).await.contains("64 shards"));
    Process::start(Process::serve_command(data.path()).env("KUPON_KEY", key.trim())).await.end_by(SIGTERM).await;
    let server = start().await;
    server.with_key(Some(key.trim())).get("/v1/groups/g").await.is(200);
    server.end_by(SIGTERM).await;
    let with_given_key = Process::serve(data.path()).await;
    with_given_key.with_key(Some(key.trim())).get("/v1/groups/g").await.is(401);
    with_given_key.end_by(SIGTERM).await;
    let server = start().await;
    server.with_key(Some(key.trim())).get("/v1/groups/g").await.is(401);
    server.with_key(Some(std::fs::read_to_string(&key_file).unwrap().trim())).get("/v1/groups/g").await.is(200);
}

#[tokio::test]
async fn the_counters_to_alert_on_start_at_zero() {
    let data = tempfile::tempdir().unwrap();
    let server = Process::serve(data.path()).await;
    let metrics = server.get("/metrics").await.is(200).body;
    for counter in ["kupon_actor_failures_total", "kupon_cluster_evictions_total"] {
        assert!(metrics.as_str().unwrap().contains(&format!("\n{counter} 0\n")), "{metrics}");
    }
}

#[tokio::test]
async fn a_store_of_a_newer_format_is_refused() {
    let data = tempfile::tempdir().unwrap();
    let store = kupon_store::embedded::open(data.path(), &Default::default()).unwrap();
    let transaction = store.begin(Priority::Normal).await.unwrap();
    transaction.save(pack(&("format",)), &(kupon_actors::format::FORMAT_VERSION + 1));
    transaction.commit().await.unwrap();
    drop(store);
    assert!(refusal_to_start(&mut Process::serve_command(data.path())).await.contains("newer release"));
}

#[cfg(not(feature = "fdb"))]
#[tokio::test]
async fn without_the_feature_fdb_says_how_to_get_it() {
    assert!(refusal_to_start(&mut kupon(&["serve", "--fdb", "fdb.cluster"])).await.contains("--features fdb"));
}

#[cfg(feature = "fdb")]
#[tokio::test]
async fn a_missing_or_malformed_cluster_file_is_named() {
    let data = tempfile::tempdir().unwrap();
    std::fs::write(data.path().join("malformed"), "127.0.0.1").unwrap();
    for name in ["missing", "malformed"] {
        let refusal =
            refusal_to_start(Process::serve_command(data.path()).arg("--fdb").arg(data.path().join(name))).await;
        assert!(refusal.contains(&format!("{name} is not a readable cluster file")), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs FoundationDB"]
async fn processes_on_foundationdb_form_one_cluster() {
    let cluster_file = kupon_store::testing::cluster_file();
    let data = tempfile::tempdir().unwrap();
    let start = async |name: &str| {
        let mut command = Process::serve_command(&data.path().join(name));
        command.args(["--fdb", &cluster_file, "--node", name, "--peer-listen", "127.0.0.1:0"]);
        Process::start(command.arg("--fdb-namespace").arg(data.path())).await
    };
    let (a, b, c) = tokio::join!(start("a"), start("b"), start("c"));
    a.settles_at(&[21, 21, 22]).await;
    a.campaign("c", json!({}), &["u"]).await;
    b.place("u", "o", order(&["c"])).await.is(201);
    assert!(c.run(&["cluster", "drain", "a"]).await.0);
    assert_eq!(column(&c.get("/v1/cluster").await.body["nodes"], "shards"), [0, 32, 32]);
    assert!(b.end_by(SIGTERM).await.success());
    c.end_by(SIGKILL).await;
    a.settles_at(&[64]).await;
    assert_eq!(a.statuses("u").await, ["used"]);
    assert!(refusal_to_start(&mut Process::serve_command(&data.path().join("b"))).await.contains("add --fdb"));
}

/// Mounts a small disk that only the server sees; its files are reached through `/proc`.
#[tokio::test]
#[ignore = "needs user namespaces"]
async fn a_disk_that_really_fills_refuses_writes_until_space_is_freed() {
    let data = tempfile::tempdir().unwrap();
    let script = r#"mount -t tmpfs -o size=16m tmpfs "$KUPON_DATA" && exec "$0" serve --listen 127.0.0.1:0"#;
    let mut command = tokio::process::Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_kupon")]);
    let server =
        Process::start(command.env("KUPON_DATA", data.path()).env("KUPON_KEY", ADMIN_KEY).kill_on_drop(true)).await;
    server.campaign("c", json!({}), &["u"]).await;
    let filler = Path::new(&format!("/proc/{}/root{}", server.id(), data.path().display())).join("filler");
    assert!(std::fs::write(&filler, vec![1; 17 << 20]).is_err());
    server.once().place("u", "o", order(&["c"])).await.is(503).has(json!({"code": "disk_full"}));
    assert_eq!(server.statuses("u").await, ["active"]);
    std::fs::remove_file(filler).unwrap();
    server.place("u", "o", order(&["c"])).await.is(201);
}

#[tokio::test]
async fn the_client_commands_report_by_text_and_exit_code() {
    let data = tempfile::tempdir().unwrap();
    let (server, file) = (Process::serve(data.path()).await, data.path().join("rows"));
    let import = async |kind: &str, rows: String| {
        std::fs::write(&file, rows).unwrap();
        server.run(&["import", kind, file.to_str().unwrap()]).await
    };
    let check = |(succeeded, output): (bool, String), success: bool, words: &str| {
        assert!(succeeded == success && output.contains(words), "{output}");
    };
    check(import("coupon-types", terms(json!({"id": "c"})).to_string()).await, true, "1 accepted, 0 rejected");
    check(import("coupons", grants("c", 3) + "u,nope").await, false, "line 5: type");
    check(import("coupons", "name\nu".into()).await, false, "stopped at line 1");
    std::fs::write(&file, grants("c", 5)).unwrap();
    let slow = server.post("/v1/keys", json!({"role": "crm", "rate_limit": 1})).await.body["key"].take();
    let dry_run = ["import", "coupons", file.to_str().unwrap(), "--dry-run", "--key", slow.as_str().unwrap()];
    check(server.run(&dry_run).await, true, "Users: 5. New coupons: 2.\nThey can cost up to 20.00 TRY");
    check(server.run(&["import", "coupons", "no-such-file"]).await, false, "no-such-file");
    check(server.run(&["cluster", "status", "--key", "wrong"]).await, false, "unknown or revoked");
    check(server.run(&["cluster", "status"]).await, true, "CACHE HITS");
    check(server.run(&["cluster", "status", "--json"]).await, true, "\"state\":\"up\",\"shards\":64");
    check(server.run(&["cluster", "rebalance", "--dry-run"]).await, true, "No shard needs to move");
    check(server.run(&["cluster", "drain", "local"]).await, false, "last node");
    check(server.run(&["cluster", "move", "64", "local"]).await, false, "no shard 64");
}

#[tokio::test]
async fn the_demo_prices_a_basket_runs_its_race_and_keeps_serving() {
    let demo = Process::start(kupon(&["demo", "--listen", "127.0.0.1:0"]).stdout(std::process::Stdio::piped())).await;
    for words in ["To pay", "1000 orders placed and on disk, 200 refused", "/console/#key=kupon_"] {
        assert!(demo.greeting.contains(words), "{}", demo.greeting);
    }
    demo.get("/v1/groups/first-1000").await.has(json!({"used": 1_000}));
    demo.get("/console/demo/shop.js").await.is(200);
    demo.verifies().await;
    demo.shows("/v1/statistics?type=midnight", json!({"items": [{"used": 1_000}], "complete_from": ABSENT})).await;
    assert!(!demo.greeting.contains(ADMIN_KEY) && demo.end_by(SIGTERM).await.success());
}

#[tokio::test]
async fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = String::from_utf8(kupon(&["completions", shell]).output().await.unwrap().stdout).unwrap();
        assert!(script.contains("rebalance") && script.contains("peer-listen"), "{shell}");
    }
}

#[tokio::test]
async fn past_its_connections_a_node_answers_429_and_stays_healthy() {
    let data = tempfile::tempdir().unwrap();
    let server = Process::start(Process::serve_command(data.path()).args(["--connections", "1"])).await;
    let only = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    server.once().get("/v1/groups").await.is(429).says("limit of 1 connections");
    server.once().get("/readyz").await.is(200);
    let metrics = server.once().get("/metrics").await.is(200).body;
    assert!(metrics.as_str().unwrap().contains("kupon_http_connections_refused_total 3"));
    drop(only);
    eventually("there is room again", async || server.once().get("/v1/groups").await.succeeded()).await;
}
