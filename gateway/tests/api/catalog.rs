//! Products, a type's products and a product's types.

use crate::harness::*;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;
use std::time::Duration;

pub async fn lists(node: &Api, type_id: &str, query: &str, expected: &[&str]) {
    let path = format!("/v1/coupon-types/{type_id}/products?{query}");
    eventually(&format!("{path} lists {expected:?}"), async || column(&node.all(&path).await, "id") == expected).await;
}

#[tokio::test]
async fn a_list_follows_products_and_terms_on_every_node() {
    let [a, b] = Deployment::new().cluster(["a", "b"]).await;
    a.campaign(
        "all",
        json!({"exclude": {"products": ["no"]}, "exclude_on_sale": true, "unit_price": {"max": 9_000}}),
        &["u"],
    )
    .await;
    a.put("/v1/products/no", product(json!({}))).await.is(201);
    let barred = [
        json!({"active": false}),
        json!({"on_sale": true}),
        json!({"coupons_allowed": false}),
        json!({"price": 9_001}),
    ];
    for changes in barred {
        a.put("/v1/products/p", product(json!({}))).await;
        lists(&b, "all", "", &["p"]).await;
        a.put("/v1/products/p", product(changes)).await.is(200);
        lists(&b, "all", "", &[]).await;
    }
    a.patch("/v1/coupon-types/all", json!({"exclude": null})).await.is(200);
    lists(&b, "all", "", &["no"]).await;
    b.get("/v1/products/no/coupon-types").await.has(json!({"items": [{"type": "all", "price_after": 4_000}]}));
    b.get("/v1/products/no/coupon-types?at=2100-01-01T00:00:00Z").await.has(json!({"items": []}));
    b.patch("/v1/coupon-types/all", json!({"paused": true})).await.is(200);
    b.get("/v1/products/no/coupon-types").await.has(json!({"items": []}));
    b.get("/v1/products/unknown/coupon-types").await.is(404);
    b.get("/v1/coupon-types/unknown/products").await.is(404);

    b.faults.set_cut(true);
    let path = "/v1/coupon-types/all/products";
    eventually("it says that it is stale", async || b.get(path).await.has(json!({"total": 1})).body["stale"] == true)
        .await;
}

#[tokio::test]
async fn paging_neither_repeats_nor_skips_while_the_list_changes() {
    let node = single_node().await;
    node.campaign("all", json!({}), &["u"]).await;
    node.import("products", ndjson(&["b", "d", "f", "h"].map(|id| product(json!({"id": id}))))).await;
    lists(&node, "all", "", &["b", "d", "f", "h"]).await;
    let path = "/v1/coupon-types/all/products?limit=2&sort=price_desc";
    let next = node.get(path).await.body["next"].as_str().unwrap().to_owned();
    node.import("products", ndjson(&["a", "e"].map(|id| product(json!({"id": id}))))).await;
    node.send(Method::DELETE, "/v1/products/d", Vec::new()).await.is(204);
    lists(&node, "all", "", &["a", "b", "e", "f", "h"]).await;
    node.get(&format!("{path}&cursor={next}")).await.has(json!({"items": [{"id": "e"}, {"id": "f"}]}));
    node.get(&format!("/v1/coupon-types/all/products?cursor={next}")).await.is(422).says("same sort");
    node.get("/v1/coupon-types/all/products?min_price=12.50").await.is(422).says("minor units");
    node.get("/v1/coupon-types/all/products?sort=cheap").await.is(422).says("price_asc");
}

#[tokio::test]
async fn search_ignores_case_and_accents_and_finds_korean_inside_words() {
    let node = single_node().await;
    node.campaign("all", json!({}), &["u"]).await;
    let names = [
        "KIRMIZI İpek Gömlek",
        "Işıklı ayakkabı",
        "Cre\u{300}me brûlée CAFÉ",
        "나이키 남성운동화 270mm",
        "동화책 운동",
        "Große Nike™ T-Shirt",
        "ΚΑΦΈΣ",
        "ipekli \"şal\" OR -gömlekler",
    ];
    let rows = names.iter().enumerate().map(|(id, name)| product(json!({"id": id, "name": name})));
    node.import("products", ndjson(&rows.collect::<Vec<_>>())).await;
    lists(&node, "all", "q=", &["0", "1", "2", "3", "4", "5", "6", "7"]).await;
    let searches: [(&str, &[&str]); _] = [
        ("kırmızı", &["0"]),
        ("İPEK gomlek", &["0"]),
        ("IPEK", &["0"]),
        ("ipek ayakkabı", &[]),
        ("ISIKLI AYAKKABI", &["1"]),
        ("crème brulee cafe", &["2"]),
        ("운동화", &["3"]),
        ("운동", &["3", "4"]),
        ("책", &["4"]),
        ("나이키운동화", &[]),
        ("\u{1102}\u{1161}\u{110B}\u{1175}\u{110F}\u{1175} 270MM", &["3"]),
        ("GROSSE nike t-shirt", &["5"]),
        ("καφες", &["6"]),
        ("\"sal\" OR", &["7"]),
        ("*", &[]),
        ("name:ipek", &[]),
    ];
    for (text, expected) in searches {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("q", text).finish();
        let found = node.all(&format!("/v1/coupon-types/all/products?{query}")).await;
        assert_eq!(column(&found, "id"), expected, "{text}");
    }
    node.get(&format!("/v1/coupon-types/all/products?q={}", "a".repeat(201))).await.is(422).says("200");
}

#[tokio::test]
async fn an_older_write_is_ignored_and_a_seller_writes_only_its_own() {
    let node = single_node().await;
    let as_of =
        |price: u64, day: u8| product(json!({"price": price, "updated_at": format!("2020-01-0{day}T00:00:00Z")}));
    let first = node.put("/v1/products/p", as_of(1, 2)).await.is(201).body;
    node.put("/v1/products/p", as_of(2, 1)).await.is(200).has(json!({"price": 1, "ignored": true}));
    node.clock.advance(Duration::from_secs(60));
    node.put("/v1/products/p", product(json!({"price": 3})))
        .await
        .has(json!({"price": 3, "listed_at": first["listed_at"]}));
    node.put("/v1/products/p", node.get("/v1/products/p").await.body).await.is(200).has(json!({"ignored": ABSENT}));
    node.send(Method::DELETE, "/v1/products/p", Vec::new()).await.is(204);
    node.put("/v1/products/p", as_of(2, 1)).await.is(200).has(json!({"ignored": true}));
    node.get("/v1/products/p").await.is(404);
    node.put("/v1/products/p", as_of(4, 3)).await.is(201);
    node.put("/v1/products/p", json!({"name": "x", "currency": "TRY"})).await.is(422).says("price");
    node.put("/v1/products/p", product(json!({"tags": users(201)}))).await.is(413).says("tags");

    let seller = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    seller.put("/v1/products/mine", product(json!({}))).await.is(201).has(json!({"seller_id": "s1"}));
    seller.put("/v1/products/mine", product(json!({"seller_id": "s2"}))).await.is(403);
    seller.put("/v1/products/p", product(json!({"seller_id": "s1"}))).await.is(403);
    for (method, path) in [(Method::GET, "p"), (Method::DELETE, "p"), (Method::GET, "p/coupon-types")] {
        seller.send(method, &format!("/v1/products/{path}"), Vec::new()).await.is(403);
    }
    let file = "id,name,currency,price\np,Taken,TRY,1\nnew,New,TRY,1";
    seller.import("products", file).await.has(json!({"accepted": 1, "errors": [{"row": 2}]}));
    seller.send(Method::POST, "/v1/imports/purchases", "{}".into()).await.is(403);
    node.send(Method::DELETE, "/v1/products/p", Vec::new()).await.is(204);
    seller.put("/v1/products/p", product(json!({}))).await.is(403);
    node.campaign("platform", json!({}), &["u"]).await;
    seller.get("/v1/coupon-types/platform/products").await.is(403);
    seller.get("/v1/products/mine/coupon-types").await.has(json!({"items": []}));
}

#[tokio::test]
async fn a_product_file_loads_its_good_rows_in_order_and_names_the_bad() {
    let node = single_node().await;
    let file = [
        "\u{FEFF}Price;ID;Name;Currency;Categories;On Sale;listed_at",
        "100;007;TV 55\" LED;TRY; a | b |a|;TRUE;2020-01-01 03:00:00+03:00",
        "200;two;\"Two \"\"lines\"\"",
        "",
        "of text\";TRY;;;",
        "12.50;cents;x;TRY;;;",
        "1;open;\"Stray;TRY;;;",
        "1;=\"008\";32 inch\";TRY;;;",
        "1;next;\"Quoted\";TRY;;maybe;",
        "1;zone;x;TRY;;;2020-01-01 00:00",
        "1;last;Before;TRY;;;",
        "2;last;After;TRY;;;",
        "3;last;Cut off;TRY",
    ];
    let job = node.import("products", file.join("\r\n")).await.has(json!({"status": "done", "accepted": 5}));
    assert_eq!(column(&job.body["errors"], "row"), [6, 7, 9, 10, 13]);
    let causes = ["minor units", "quote", "on_sale", "listed_at", "cut off"];
    for (detail, words) in column(&job.body["errors"], "detail").iter().zip(causes) {
        assert!(detail.as_str().unwrap().contains(words), "{detail}");
    }
    node.get("/v1/products/008").await.has(json!({"name": "32 inch\""}));
    let first =
        json!({"name": "TV 55\" LED", "categories": ["a", "b"], "on_sale": true, "listed_at": "2020-01-01T00:00:00Z"});
    node.get("/v1/products/007").await.has(first);
    node.get("/v1/products/two").await.has(json!({"name": "Two \"lines\"\n\nof text", "price": 200}));
    node.get("/v1/products/last").await.has(json!({"name": "After"}));
}

#[tokio::test]
async fn a_node_catches_up_or_builds_its_index_again_and_never_answers_short() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (index, mut count) = (folder.path().join("derived/products"), 0);
    let spoil = |extension: &'static str, spoil: fn(&mut Vec<u8>)| {
        for file in std::fs::read_dir(&index).unwrap().map(|entry| entry.unwrap().path()) {
            if file.extension().is_some_and(|own| own == extension) {
                let mut bytes = std::fs::read(&file).unwrap();
                spoil(&mut bytes);
                std::fs::write(file, bytes).unwrap();
            }
        }
    };
    let stranger = Process::serve(other.path()).await;
    stranger.campaign("all", json!({}), &["u"]).await;
    stranger.put("/v1/products/strange", product(json!({}))).await;
    lists(&stranger, "all", "", &["strange"]).await;
    stranger.end_by(Signal::SIGTERM).await;
    let remove = || std::fs::remove_dir_all(&index).unwrap();
    let harms: [&dyn Fn(); _] = [
        &|| {},
        &remove,
        &|| spoil("idx", |bytes| bytes.iter_mut().skip(40).take(1).for_each(|byte| *byte ^= 1)),
        &|| spoil("fast", |bytes| bytes.truncate(10)),
        &|| spoil("json", Vec::clear),
        &|| (remove(), std::fs::rename(other.path().join("derived/products"), &index).unwrap()).0,
    ];
    let mut node = Process::serve(folder.path()).await;
    node.campaign("all", json!({}), &["u"]).await;
    for (round, harm) in harms.iter().enumerate() {
        let rows: Vec<_> = (count..count + 300).map(|id| product(json!({"id": id}))).collect();
        count += 300;
        node.import("products", ndjson(&rows)).await;
        node.end_by(Signal::SIGKILL).await;
        harm();
        node = Process::serve(folder.path()).await;
        assert_eq!(node.get("/v1/coupon-types/all/products").await.is(200).body["total"], count, "harm {round}");
    }
    remove();
    node.put("/v1/products/while-running", product(json!({}))).await.is(201);
    eventually("it shows", async || node.get("/v1/coupon-types/all/products").await.body["total"] == count + 1).await;
}

#[tokio::test]
async fn a_node_that_missed_the_log_builds_its_index_again_and_says_so_meanwhile() {
    let mut deployment = Deployment::new();
    deployment.settings.core.log_caps.age = Duration::from_secs(3_600);
    let [a, b] = deployment.cluster(["a", "b"]).await;
    a.campaign("all", json!({}), &["u"]).await;
    lists(&b, "all", "", &[]).await;
    b.faults.set_cut(true);
    a.put("/v1/products/p", product(json!({}))).await.is(201);
    lists(&a, "all", "", &["p"]).await;
    a.clock.advance(Duration::from_secs(7_200));
    eventually("the log is trimmed", async || deployment.count(&("log", "products", "entries")).await == 0).await;
    b.faults.set_cut(false);
    lists(&b, "all", "", &["p"]).await;

    std::fs::remove_dir_all(deployment.derived_folder("b")).unwrap();
    std::fs::write(deployment.derived_folder("b"), "no folder can be made here").unwrap();
    a.put("/v1/products/q", product(json!({}))).await.is(201);
    let refuses = async || b.once().get("/v1/coupon-types/all/products").await.body["code"] == "rebuilding";
    eventually("it refuses", refuses).await;
    std::fs::remove_file(deployment.derived_folder("b")).unwrap();
    lists(&b, "all", "", &["p", "q"]).await;
}
