//! The load commands, through their binary and at a tiny size. No test here judges a speed.

use axum::Json;
use axum::http::{Method, StatusCode, Uri};
use kupon::{App, Server, listen};
use kupon_actors::{Secret, Settings, Storage};
use kupon_cluster::Config;
use kupon_store::testing;
use loadtest::api::connect;
use serde_json::{Value, json};
use std::path::Path;
use tempfile::TempDir;
use tokio::process::Command;

const KEY: &str = "load-test-key";
const LOADTEST: &str = env!("CARGO_BIN_EXE_loadtest");
const NO_THRESHOLDS: &str = "--max-basket-p99 1h --max-checkout-p99 1h --max-unserved 100 --max-refused 100";

struct Shop {
    url: String,
    folder: TempDir,
    _server: Server,
}

/// Returns whether it succeeded, and all that it printed.
async fn loadtest(folder: &Path, url: &str, arguments: &str) -> (bool, String) {
    // One load at a time, so that none makes another's requests time out.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let (_turn, mut command) = (TURN.lock().await, Command::new(LOADTEST));
    command.args(arguments.split(' ')).env("KUPON_URL", url).env("KUPON_KEY", KEY).current_dir(folder);
    let output = command.kill_on_drop(true).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

impl Shop {
    async fn open() -> Self {
        _ = rlimit::increase_nofile_limit(1 << 16);
        let (folder, settings) = (
            tempfile::tempdir().unwrap(),
            Settings { admin_key: Some(Secret(KEY.into())), archive_after: Default::default(), ..Settings::default() },
        );
        let config = Config { shards: Some(4), ..Config::alone("shop") };
        let storage = Storage {
            archive: testing::fresh_archive(folder.path()),
            live: testing::fresh_store(folder.path()),
            derived_folder: folder.path().join("derived"),
        };
        let node = App::start(storage, config, kupon::Settings { core: settings, ..Default::default() }).await.unwrap();
        let server = Server::start(node, listen(([127, 0, 0, 1], 0).into()).unwrap()).unwrap();
        Self { url: format!("http://{}", server.address), folder, _server: server }
    }

    async fn passes(&self, arguments: &str) -> String {
        let (succeeded, printed) = loadtest(self.folder.path(), &self.url, arguments).await;
        assert!(succeeded, "{printed}");
        printed
    }

    async fn fails(&self, arguments: &str, words: &str) {
        let (succeeded, printed) = loadtest(self.folder.path(), &self.url, arguments).await;
        assert!(!succeeded && printed.contains(words), "{printed}");
    }

    fn record(&self, lines: &[Value]) {
        let text: String = lines.iter().map(|line| format!("{line}\r\n\r\n")).collect();
        std::fs::write(self.folder.path().join("recorded.ndjson"), format!("\u{FEFF}{text}")).unwrap();
    }

    fn report(&self) -> (Value, String) {
        let file = self.folder.path().join("black-friday.html");
        (read_json(&file.with_extension("json")), std::fs::read_to_string(file).unwrap())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seeded_market_goes_through_a_day_with_a_clean_audit() {
    let (shop, day) =
        (Shop::open().await, format!("black-friday --coupons 4k --duration 3s --peak 500 --rush 10 {NO_THRESHOLDS}"));
    shop.fails(&day, "run `loadtest seed --coupons 4000`").await;
    assert!(shop.passes("seed --coupons 4k").await.contains("4000 coupons of 10000 types for 200 users"));
    shop.passes(&day).await;
    let (report, page) = shop.report();
    let promotions = &report["promotions"];
    assert_eq!([&promotions["rush_shoppers"], &promotions["rush_orders"], &promotions["bulk_coupons"]], [50, 10, 200]);
    assert!(
        ["basket", "checkout"].iter().all(|kind| report["requests"][kind]["succeeded"].as_u64() > Some(10)),
        "{report}"
    );
    assert!(report["violations"] == json!([]) && report["orders_audited"].as_u64() > Some(50));
    assert!(report["giveaways"]["collected"].as_u64() > Some(0) && report["giveaways"]["spins"].as_u64() > Some(0));
    assert!(page.matches("<svg").count() >= 3 && !page.contains("src=") && !page.contains("href="));

    for work in ["baskets --rate 50 --duration 100ms", "sellers --count 100 --connections 8", "issue --rate 50"] {
        assert!(shop.passes(&format!("measure {work} --coupons 4k")).await.contains("served a second"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn recorded_requests_are_sent_in_time_order_audited_and_held_to_the_thresholds() {
    let (shop, run) = (Shop::open().await, "black-friday --recorded recorded.ndjson --speed 10");
    let basket = json!({"currency": "TRY", "lines": [{"id": 1, "product_id": "p", "total": 900}]});
    let order = "/v1/users/a%2Fb/orders/1";
    shop.record(&[
        json!({"at": "2027-11-26T03:00:09+03:00", "method": "post", "path": format!("{order}/cancel"), "status": 200}),
        json!({"at": "2027-11-26T00:00:00Z", "method": "PUT", "path": order, "body": {"basket": basket}}),
        json!({"at": "2027-11-26T00:00:01Z", "method": "POST", "path": "/v1/users/7/basket", "body": basket.to_string()}),
        // The ledger's CSV comes in chunks.
        json!({"at": "2027-11-26T00:00:02Z", "method": "GET", "path": "/v1/ledger?format=csv"}),
    ]);
    assert!(shop.passes(&format!("{run} {NO_THRESHOLDS}")).await.contains("The audit of 1 orders is clean"));
    let api = connect(&shop.url, KEY).unwrap();
    assert_eq!(api.get(&["users", "a/b", "orders", "1"]).await.unwrap()["status"], "cancelled");
    assert_eq!(["basket", "other"].map(|kind| shop.report().0["requests"][kind]["succeeded"].clone()), [1, 1]);
    shop.fails(&format!("{run} --max-basket-p99 1ns"), "PAST").await;

    shop.record(&[json!({"at": 0, "method": "POST", "path": "/v1/users/7/basket", "body": {"<script>": 1}})]);
    shop.fails(run, "Shed or failed: 100.00%").await;
    let (report, page) = shop.report();
    assert!(report["passed"] == false && page.contains("&lt;script&gt;") && !page.contains("<script>"));

    shop.record(&[json!({"at": 0, "method": "POST", "path": "/api/v1/users/7/basket", "body": basket})]);
    shop.fails(run, "Refused: 100.00%").await;

    shop.record(&[
        json!({"at": 0, "method": "GET", "path": "/healthz"}),
        json!({"at": 1, "method": "GET", "path": "/ HTTP/1.1\r\nx: y"}),
    ]);
    shop.fails(run, "line 3: path").await;
}

#[tokio::test]
async fn a_stall_counts_against_every_request_that_fell_due_during_it() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), listen(([127, 0, 0, 1], 0).into()).unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let stall = axum::routing::get(async || tokio::time::sleep(std::time::Duration::from_millis(600)).await);
    tokio::spawn(kupon::serve(
        listener,
        axum::Router::new().route("/stall", stall).fallback(async || "{}"),
        Default::default(),
        Default::default(),
    ));
    let line = |at: u8| {
        format!(
            "{}\n",
            json!({"at": f64::from(at) / 100.0, "method": "GET", "path": if at == 0 { "/stall" } else { "/" }})
        )
    };
    std::fs::write(folder.path().join("r.ndjson"), (0..10).map(line).collect::<String>()).unwrap();
    assert!(loadtest(folder.path(), &url, "black-friday --recorded r.ndjson --connections 1").await.0);
    let figures = &read_json(&folder.path().join("black-friday.json"))["requests"]["other"];
    assert!(figures["succeeded"] == 10 && figures["p50_ms"].as_f64() > Some(500.0), "{figures}");
}

#[tokio::test]
async fn the_audit_notices_a_lost_order_a_coupon_used_twice_and_a_short_ledger() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), listen(([127, 0, 0, 1], 0).into()).unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let careless_shop = async |method: Method, uri: Uri| {
        let order =
            json!({"status": "confirmed", "discount": 5, "refunded": 0, "coupons": [{"type": "t", "discount": 5}]});
        match uri.path().rsplit('/').next().unwrap() {
            "lost" if method == Method::GET => (StatusCode::NOT_FOUND, Json(json!({}))),
            "coupons" => (StatusCode::OK, Json(json!({"items": [{"type": "t", "status": "used"}]}))),
            "ledger" => {
                (StatusCode::OK, Json(json!({"items": [{"user_id": "u", "order": "a", "type": "t", "amount": 5}]})))
            }
            _ => (StatusCode::OK, Json(order)),
        }
    };
    tokio::spawn(kupon::serve(
        listener,
        axum::Router::new().fallback(careless_shop),
        Default::default(),
        Default::default(),
    ));
    let line = |id| format!("{}\n", json!({"at": 0, "method": "PUT", "path": format!("/v1/users/u/orders/{id}")}));
    std::fs::write(folder.path().join("r.ndjson"), ["a", "b", "lost"].map(line).concat()).unwrap();
    let (succeeded, printed) =
        loadtest(folder.path(), &url, &format!("black-friday --recorded r.ndjson {NO_THRESHOLDS}")).await;
    let findings = ["3 violations", r#""lost" of "u" is None"#, "2 confirmed orders", r#"lacks 5 for order "b""#];
    assert!(!succeeded && findings.iter().all(|finding| printed.contains(finding)), "{printed}");
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn the_baselines_give_kupons_answers_and_every_target_is_judged() {
    let folder = tempfile::tempdir().unwrap();
    let (succeeded, printed) =
        loadtest(folder.path(), "", "compare --coupons 8k --rounds 1 --duration 20ms --json out.json").await;
    assert!(succeeded, "{printed}");
    let results = read_json(&folder.path().join("out.json"));
    let runs = results["runs"].as_array().unwrap();
    for design in ["Kupon", "ceiling", "Redis", "PostgreSQL"] {
        assert!(runs.iter().any(|run| run["design"] == design && run["per_second"].as_f64() > Some(0.0)), "{printed}");
    }
    assert_eq!(results["targets"].as_array().unwrap().len(), 14);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_catalog_is_timed_and_a_recomputation_notices_what_the_files_lack() {
    let shop = Shop::open().await;
    let files = [
        ("products.csv", "id,name,currency,price,categories\na,A,EUR,5,x|y\nb,B,EUR,4,y\nc,C,EUR,4,z"),
        ("purchases.csv", "id,product_id,categories,at\n1,a,y,2020-01-01T00:00:00Z\n2,b,y,2020-01-02T00:00:00Z"),
        (
            "types.ndjson",
            r#"{"id": "t", "name": "T", "currency": "EUR", "discount": {"amount": 1}, "ends_at": "2045-01-01T00:00:00Z", "exclude": {"categories": ["z"]}}"#,
        ),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(shop.folder.path().join(name), text).unwrap());
    let recompute = "recompute --products products.csv --types types.ndjson --purchases purchases.csv";
    assert!(shop.passes(recompute).await.contains("1 types, 2 entries"));
    let stranger = json!({"name": "D", "currency": "EUR", "price": 1});
    connect(&shop.url, KEY).unwrap().put(&["products", "d"], &stranger).await.unwrap();
    shop.passes("seed --coupons 2k").await;
    let printed = shop.passes("catalog --coupons 2k --products 500 --purchases 500 --duration 50ms").await;
    assert!(printed.contains("500 purchases were imported") && printed.contains("top 100"), "{printed}");
    shop.fails(recompute, "2 differences").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_targeting_is_scored_against_later_baskets_and_the_archive_is_timed() {
    let shop = Shop::open().await;
    let visit = |(user, day): (&str, u8)| {
        let basket = json!({"currency": "USD", "lines": [{"id": 1, "product_id": "p", "seller_id": "s", "total": 5}]});
        json!({"user_id": user, "at": format!("2045-01-0{day}T00:00:00Z"), "basket": basket})
    };
    shop.record(&[("a", 1), ("a", 2), ("b", 3), ("c", 1), ("d", 1), ("a", 6)].map(visit));
    let printed = shop.passes("targeting --baskets recorded.ndjson --split 2045-01-05T00:00:00Z --share 50").await;
    assert!(printed.contains("2 coupons issued") && printed.contains("targeting       50.0%"), "{printed}");
    shop.passes("seed --coupons 2k").await;
    let printed = shop.passes("measure archive --coupons 2k --rate 20 --duration 4s --each 2").await;
    assert!(printed.contains("Archived 200 coupons"), "{printed}");
}

#[tokio::test(flavor = "multi_thread")]
async fn triggers_and_deliveries_are_timed_and_a_recomputation_notices_a_stranger() {
    let shop = Shop::open().await;
    let file = "delivery_no,state,at,city,promised_at\n1,created,2020-01-01T00:00:00Z,Rio,2020-01-02T00:00:00Z\n\
        1,delivered,2020-01-03T00:00:00+03:00,,\n2,shipped,2020-01-01T00:00:00Z,Santos,";
    std::fs::write(shop.folder.path().join("deliveries.csv"), file).unwrap();
    assert!(shop.passes("recompute --deliveries deliveries.csv").await.contains("Compared 2 deliveries"));
    let printed = shop.passes("deliveries --deliveries 300 --events 200 --duration 50ms").await;
    assert!(printed.contains("from 303") && printed.contains("200 events were posted"), "{printed}");
    shop.fails("recompute --deliveries deliveries.csv", "deliveries are listed").await;
    shop.passes("seed --coupons 2k").await;
    let printed = shop.passes("triggers --coupons 2k --followers 400 --rate 20 --duration 50ms --small-events 3").await;
    assert!(printed.contains("400 users got a push and a coupon") && printed.contains("A drop in price"), "{printed}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_soak_places_its_orders_and_samples_the_node() {
    assert!(Path::new(LOADTEST).with_file_name("kupon").exists(), "this test needs --workspace");
    let folder = tempfile::tempdir().unwrap();
    // So short a run cannot level off, so its verdict means nothing.
    let (_, printed) = loadtest(folder.path(), "", "soak --duration 1s --round 100ms --rate 100").await;
    assert!(printed.contains("20 orders, and 0 mismatches") && printed.contains("records of orders"), "{printed}");
}
