//! Delivery sources, the merged record, and search.

use crate::harness::*;
use futures::future::join_all;
use kupon_domain::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom, seq::SliceRandom};
use serde_json::{Value, json};

const NATIVE: &str = "/v1/delivery-sources/native/events";

type Keep<'a> = &'a dyn Fn(&Value) -> bool;

fn example(file: &str) -> String {
    std::fs::read_to_string(format!("{}/../examples/delivery-sources/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

async fn numbers(api: &Api, query: &str) -> Vec<Value> {
    column(&api.all(&format!("/v1/deliveries?limit=17&{query}")).await, "delivery_no")
}

#[tokio::test]
async fn the_three_example_sources_make_one_delivery() {
    let node = single_node().await;
    for name in ["courier-app", "warehouse", "orders"] {
        let path = format!("/v1/delivery-sources/{name}");
        node.put(&path, example(&format!("{name}.json")).parse().unwrap()).await.is(201);
        node.put(&path, node.get(&path).await.body).await.is(200);
        node.post_lines(&format!("{path}/events"), example(&format!("{name}.ndjson")))
            .await
            .has(json!({"rejected": 0}));
    }
    let history = json!([
        {"state": "created", "at": "2026-11-25T20:10:00Z"},
        {"state": "approved", "at": "2026-11-26T06:30:00Z"},
        {"state": "shipped", "at": "2026-11-26T14:05:00Z"},
        {"state": "out_for_delivery", "at": "2026-11-29T07:00:00Z"},
        {"state": "delivered", "at": "2026-11-29T11:00:00Z"},
    ]);
    let delivery = json!({"state": "delivered", "order_id": "A-77", "user_id": "ayse", "seller_id": "s1", "region": "35",
        "recipient": "Ayşe Yılmaz", "promised_at": "2026-11-28T20:59:59.999Z", "late": true, "history": history});
    node.get("/v1/deliveries/KP1001").await.has(delivery.clone());
    node.shows("/v1/deliveries?q=AYSE yilmaz izmir a-77 kp1001 kartal", json!({"items": [delivery], "total": 1})).await;
    node.get("/v1/deliveries?q=ayse ankara").await.has(json!({"total": 0}));
}

#[tokio::test]
async fn a_rejected_event_waits_with_its_reason_until_the_source_is_mended() {
    let (node, path) = (single_node().await, "/v1/delivery-sources/team");
    let mut source = json!({"schema": {"properties": {"weight": {"minimum": 0}}}, "states": {"OUT": "shipped"},
        "fields": {"delivery_no": "{no}", "state": "{status}", "at": "{when}"}, "time_formats": ["unix"]});
    let event = |no: Value, status: &str, when: i64| json!({"no": no, "status": status, "when": when});
    let (now, long) = (1_790_000_000, "9400111899223197428490".parse().unwrap());
    let mut events =
        vec![event(json!(1), "OUT", now), event(json!(2), "DONE", now), event(json!(3), "OUT", now * 1_000)];
    events.extend([event(long, "OUT", now), json!({"weight": -1}), event(Value::Null, "OUT", now)]);
    let tried = node.post(&format!("{path}/preview"), json!({"source": source, "events": events})).await.is(200).body;
    assert_eq!(tried["items"][0]["event"]["at"], "2026-09-21T14:13:20Z");
    let causes = ["\"DONE\" is unknown", "at: ", "as a string", "/weight", "no value for {no}"];
    assert!(
        causes.iter().zip(1..).all(|(it, nth)| tried["items"][nth]["error"].as_str().unwrap().contains(it)),
        "{tried}"
    );
    node.post_lines(&format!("{path}/events"), ndjson(&events)).await.is(404);

    node.put(path, source.clone()).await.is(201);
    let body = [ndjson(&events).as_bytes(), b"not \xFF json\n", &[b'x'; 70_000]].concat();
    for _ in 0..2 {
        node.post_lines(&format!("{path}/events"), body.clone()).await.has(json!({"accepted": 1, "rejected": 7}));
    }
    let letters = async || node.all(&format!("{path}/dead-letters?limit=3")).await.as_array().unwrap().clone();
    assert_eq!(letters().await.len(), 7);
    assert!(
        letters()
            .await
            .iter()
            .any(|it| it["body"] == json!(events[1].to_string()) && it["reason"] == tried["items"][1]["error"])
    );
    json_patch::merge(&mut source, &json!({"states": {"DONE": "delivered"}, "time_formats": ["unix", "unix_ms"]}));
    node.put(path, source.clone()).await.is(200);
    node.act(&format!("{path}/dead-letters/replay")).await.has(json!({"rejected": 5}));
    node.get("/v1/deliveries/2").await.has(json!({"state": "delivered"}));
    node.shows("/v1/deliveries", json!({"total": 3})).await;
    node.clock.advance(std::time::Duration::from_secs(31 * 86_400));
    eventually("they pass their retention", async || letters().await.is_empty()).await;

    let faults = [
        (json!({"schema": {"type": "thing"}}), "schema"),
        (json!({"schema": {"$ref": "file:///nowhere/schema.json"}}), "schema"),
        (json!({"fields": {"delivery_no": "parcel.no"}}), "fields.delivery_no"),
        (json!({"states": {"LOST": "lost"}}), "states.LOST"),
        (json!({"time_formats": ["dd.MM.yyyy"]}), "time_formats[0]"),
        (json!({"time_formats": ["%d.%m.%Y %H:%M"]}), "time_formats[0]"),
        (json!({"time_formats": ["%H:%M"], "time_zone": "UTC"}), "time_formats[0]"),
    ];
    for (changes, field) in faults {
        let mut source = source.clone();
        json_patch::merge(&mut source, &changes);
        node.put(path, source).await.is(422).has(json!({"field": field}));
    }
    node.put("/v1/delivery-sources/native", source).await.is(422).says("built in");
}

#[tokio::test(flavor = "multi_thread")]
async fn searches_agree_with_the_records_after_racing_updates_and_after_a_rebuild() {
    let (deployment, mut random) = (Deployment::new(), StdRng::seed_from_u64(3));
    let node = deployment.alone().await;
    let at = |hour: i64| Timestamp::from_millis(1_700_000_000_000 + hour * 3_600_000);
    let states = ["created", "shipped", "delivered", "returned"];
    let mut events = Vec::from_iter((0..4_500).map(|nth| {
        json!({"delivery_no": nth % 1_500, "state": states.choose(&mut random), "at": at(random.random_range(0..40)),
            "seller_id": random.random_range(0..3), "region": random.random_bool(0.5).then_some("SP"), "carrier": "Correio",
            "city": (["São Paulo", "Iğdır", "서울특별시"].choose(&mut random)), "promised_at": at(20)})
    }));
    events.extend_from_within(..500);
    events.shuffle(&mut random);
    for (nth, wave) in events.chunks(1_000).enumerate() {
        node.faults.set_rate(0.03);
        join_all(wave.chunks(250).map(|part| node.post_lines(NATIVE, ndjson(part))))
            .await
            .into_iter()
            .for_each(|it| _ = it.is(200));
        node.faults.set_rate(0.0);
        node.post_lines(
            NATIVE,
            json!({"delivery_no": "last", "state": "created", "at": at(nth as i64), "user_id": nth}).to_string(),
        )
        .await;
        node.shows(&format!("/v1/deliveries?user_id={nth}"), json!({"total": 1})).await;
    }
    let mut all = node.all("/v1/deliveries?limit=1000").await.as_array().unwrap().clone();
    all.sort_by_key(|it| {
        (std::cmp::Reverse(it["first_event_at"].to_string()), it["delivery_no"].as_str().unwrap().to_owned())
    });
    assert_eq!(all.len(), 1_501);
    let (from, to) = (at(3).to_string(), at(9).to_string());
    let searches: [(String, Keep); 6] = [
        ("q=correio".into(), &|it| it["delivery_no"] != "last"),
        ("state=delivered&late=false".into(), &|it| it["state"] == "delivered" && it["late"] == false),
        ("late=true&region=SP&seller_id=1".into(), &|it| {
            it["late"] == true && it["region"] == "SP" && it["seller_id"] == "1"
        }),
        (format!("from={from}&to={to}"), &|it| (&*from..&*to).contains(&it["first_event_at"].as_str().unwrap())),
        ("q=IGDIR".into(), &|it| it["city"] == "Iğdır"),
        ("q=서울 correio".into(), &|it| it["city"] == "서울특별시"),
    ];
    let check = async |api: &Api| {
        for (query, keep) in &searches {
            let kept = Vec::from_iter(all.iter().filter(|it| keep(it)));
            let returned = kept.iter().filter(|it| it["state"] == "returned").count();
            let returned = if returned > 0 { json!(returned) } else { json!(ABSENT) };
            assert!(kept.len() > 17, "{query}");
            assert_eq!(numbers(api, query).await, column(&json!(kept), "delivery_no"), "{query}");
            api.get(&format!("/v1/deliveries?{query}"))
                .await
                .has(json!({"total": kept.len(), "counts": {"returned": returned}}));
        }
    };
    check(&node).await;
    node.server.halt().await;
    std::fs::remove_dir_all(deployment.derived_folder("alone").join("deliveries")).unwrap();
    check(&*deployment.alone().await).await;
}

#[tokio::test]
async fn a_seller_sees_only_its_own_and_a_storefront_one_shopper() {
    let node = single_node().await;
    let file = "Delivery No;State;At;Seller ID;User ID;City\n007;created;2026-01-01T00:00:00Z;s1;ayse;\"İzmir; Konak\"\n\
        8;created;2026-01-02T00:00:00Z;s2;mert;\n9;lost;2026-01-02T00:00:00Z;;;\n10;shipped;2026-01-03T00:00:00Z;;;\n";
    node.import("deliveries", file).await.has(json!({"accepted": 3, "errors": [{"row": 4}]}));
    node.shows("/v1/deliveries", json!({"total": 3, "counts": {"created": 2, "shipped": 1}})).await;
    let seller = node.as_role(json!({"role": "seller", "seller_id": "s1"})).await;
    seller
        .get("/v1/deliveries")
        .await
        .has(json!({"total": 1, "items": [{"delivery_no": "007", "city": "İzmir; Konak"}]}));
    seller.get("/v1/deliveries?q=8").await.has(json!({"total": 0, "items": []}));
    for path in ["/v1/deliveries?seller_id=s2", "/v1/deliveries/8", "/v1/deliveries/10"] {
        seller.get(path).await.is(403);
    }
    node.post_lines(
        NATIVE,
        r#"{"delivery_no": "007", "state": "approved", "at": "2026-01-05T00:00:00Z", "seller_id": "s2"}"#,
    )
    .await;
    seller.get("/v1/deliveries").await.has(json!({"items": []}));
    let storefront = node.as_role(json!({"role": "storefront"})).await;
    storefront.get("/v1/deliveries").await.is(403).says("user_id");
    assert_eq!(numbers(&storefront, "user_id=mert").await, ["8"]);
    node.get("/v1/deliveries?cursor=AAAA_w").await.is(422);
}
