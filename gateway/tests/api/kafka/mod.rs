//! The real binary against librdkafka's mock cluster, which speaks the real protocol on loopback.

mod config;

use crate::harness::*;
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tempfile::TempDir;

const PARTITIONS: i32 = 3;
const BROKER: i32 = 1;

struct Kafka {
    cluster: MockCluster<'static, DefaultProducerContext>,
    folder: TempDir,
}

impl Kafka {
    /// Each topic with where it goes, or with nothing for one that is written.
    fn new(topics: &[(&str, &str)]) -> Self {
        let kafka = Self { cluster: MockCluster::new(1).unwrap(), folder: tempfile::tempdir().unwrap() };
        let mut config = format!("brokers = [{:?}]\n", kafka.cluster.bootstrap_servers());
        config += "[librdkafka]\n'session.timeout.ms' = '4000'\n'heartbeat.interval.ms' = '300'\n'reconnect.backoff.max.ms' = '300'\n";
        for (topic, to) in topics {
            kafka.cluster.create_topic(topic, PARTITIONS, 1).unwrap();
            config += &if to.is_empty() {
                format!("[[out]]\ntopic = {topic:?}\n")
            } else {
                format!("[[in]]\ntopic = {topic:?}\nto = {to:?}\n")
            };
        }
        std::fs::write(kafka.folder.path().join("kafka.toml"), config).unwrap();
        kafka
    }

    async fn serve(&self) -> Process {
        let mut command = Process::serve_command(&self.folder.path().join("data"));
        // So small that an outage outlasts it at once.
        command.args(["--event-log-size", "1KiB", "--event-log-age", "1s"]);
        Process::start(command.arg("--kafka").arg(self.folder.path().join("kafka.toml"))).await
    }

    fn client(&self, group: &str) -> ClientConfig {
        let settings =
            [("bootstrap.servers", &*self.cluster.bootstrap_servers()), ("group.id", group), ("log_level", "0")];
        let more = [("enable.auto.commit", "false"), ("session.timeout.ms", "4000"), ("heartbeat.interval.ms", "300")];
        settings.into_iter().chain(more).map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// To the partitions in turn.
    fn send(&self, topic: &str, messages: impl IntoIterator<Item = impl ToString>) {
        let producer: BaseProducer = self.client("none").create().unwrap();
        for (message, nth) in messages.into_iter().zip(0..) {
            producer
                .send(BaseRecord::<(), _>::to(topic).partition(nth % PARTITIONS).payload(&message.to_string()))
                .unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }

    fn partitions(topic: &str) -> TopicPartitionList {
        let all = (0..PARTITIONS).map(|partition| ((topic.to_owned(), partition), Offset::Beginning));
        TopicPartitionList::from_topic_map(&all.collect()).unwrap()
    }

    async fn has_committed(&self, topic: &str, count: usize) {
        let consumer: BaseConsumer = self.client(&format!("kupon.{topic}")).create().unwrap();
        eventually(&format!("{count} of {topic} are committed"), async || {
            let offsets = consumer.committed_offsets(Self::partitions(topic), TIMEOUT).unwrap_or_default();
            offsets.elements().iter().filter_map(|it| it.offset().to_raw()).map(|it| it.max(0)).sum::<i64>()
                == count as i64
        })
        .await;
    }

    /// By key, each event once and in the order in which it first came.
    async fn read(&self, topic: &str, count: usize) -> BTreeMap<String, Vec<Value>> {
        let consumer: BaseConsumer = self.client("reader").create().unwrap();
        consumer.assign(&Self::partitions(topic)).unwrap();
        let (mut ids, mut by_key) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        eventually(&format!("{count} events arrive"), async || {
            while let Some(Ok(message)) = consumer.poll(Duration::ZERO) {
                let event: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
                if ids.insert(event["id"].to_string()) {
                    by_key.entry(String::from_utf8(message.key().unwrap().into()).unwrap()).or_default().push(event);
                }
            }
            ids.len() >= count
        })
        .await;
        assert_eq!(ids.len(), count);
        by_key
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_destination_takes_its_topic_and_poison_stops_nothing() {
    let kinds = ["coupon-types", "products", "purchases", "relations", "deliveries", "events", "request-log"];
    let kafka =
        Kafka::new(&Vec::from_iter(kinds.map(|kind| (kind, kind)).into_iter().chain([("team", "source:team")])));
    let (server, at) = (kafka.serve().await, "2026-01-01T00:00:00Z");
    follow(&server, &["ayse"], "s1").await;
    server.put("/v1/recipes/r", recipe(json!([push("Hello")]), json!({}))).await.is(201);
    let view = json!({"user_id": "{user}", "kind": "view", "target": "{id}"});
    server.put("/v1/capture-rules/r", json!({"path": "/{id}", "relation": view})).await.is(201);
    let good = [
        terms(json!({"id": "t"})),
        product(json!({"id": "p"})),
        json!({"id": 1, "product_id": "p", "at": at}),
        json!({"user_id": "mert", "kind": "favorite", "target": "p"}),
        json!({"delivery_no": 1, "state": "created", "at": at}),
        json!({"kind": "news", "target": "s1"}),
        json!({"method": "GET", "path": "/p", "status": 200, "user": "mert"}),
        json!({"no": 2, "at": at}),
    ];
    let poison = ["{".to_owned(), String::new(), json!({"no": null, "pad": "x".repeat(200_000)}).to_string()];
    for (topic, good) in kinds.into_iter().chain(["team"]).zip(good) {
        kafka.send(topic, poison.iter().cloned().chain([format!("{good:#}")]));
    }
    for topic in kinds {
        kafka.has_committed(topic, 4).await;
        server.get(&format!("/v1/kafka/topics/{topic}/dead-letters")).await.has(json!({"items": [{}, {}, {}]}));
    }
    // Its messages have waited for it.
    let fields = json!({"delivery_no": "{no}", "state": "shipped", "at": "{at}"});
    server.put("/v1/delivery-sources/team", json!({"fields": fields})).await.is(201);
    kafka.has_committed("team", 4).await;
    server.get("/v1/delivery-sources/team/dead-letters").await.has(json!({"items": [{}, {}, {}]}));
    for list in
        ["coupon-types/t/products", "top-sellers", "relations/favorite/p", "relations/view/p", "users/ayse/messages"]
    {
        server.shows(&format!("/v1/{list}"), json!({"items": [{}]})).await;
    }
    server.shows("/v1/deliveries", json!({"total": 2})).await;
    assert_eq!(column(&inbox(&server, "ayse").await, "title"), ["Hello"]);
    assert!(server.end_by(SIGTERM).await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_message_gives_one_coupon_whatever_else_the_user_has() {
    let kafka = Kafka::new(&[("coupons", "coupons")]);
    let (server, message) = (kafka.serve().await, json!({"user_id": "ayse", "type": "c"}));
    server.campaign("c", json!({"per_user": 4}), &["ayse"]).await;
    for (more, sent, owned) in [(1, 1, 2), (1, 2, 3), (3, 5, 4)] {
        kafka.send("coupons", vec![&message; more]);
        kafka.has_committed("coupons", sent).await;
        assert_eq!(server.statuses("ayse").await.len(), owned);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_comes_again_after_per_user_was_raised_gives_nothing() {
    let kafka = Kafka::new(&[("coupons", "coupons")]);
    let (server, gift) = (kafka.serve().await, |id| [json!({"user_id": "ayse", "type": id})]);
    for id in ["raised", "next"] {
        server.put(&format!("/v1/coupon-types/{id}"), terms(json!({}))).await.is(201);
    }
    kafka.send("coupons", gift("raised"));
    kafka.has_committed("coupons", 1).await;
    server.patch("/v1/coupon-types/raised", json!({"per_user": 3})).await.is(200);
    server.end_by(SIGKILL).await;
    // A new group reads the topic from its start.
    let file = kafka.folder.path().join("kafka.toml");
    std::fs::write(&file, format!("group = 'again'\n{}", std::fs::read_to_string(&file).unwrap())).unwrap();
    kafka.send("coupons", gift("next"));
    let server = kafka.serve().await;
    let types = async || column(&server.all("/v1/users/ayse/coupons?limit=9").await, "type");
    eventually("the next message is taken", async || types().await.contains(&json!("next"))).await;
    assert_eq!(types().await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_a_rebalance_an_outage_and_a_rewind_lose_and_double_nothing() {
    let (kafka, shoppers) = (Kafka::new(&[("gifts", "coupons")]), users(2_000));
    let mut server = kafka.serve().await;
    server.put("/v1/coupon-types/c", terms(json!({"per_user": 99}))).await.is(201);
    let give = || kafka.send("gifts", shoppers.iter().map(|user| json!({"user_id": user, "type": "c"})));
    give();
    eventually("it has begun", async || !server.statuses("u0").await.is_empty()).await;
    give();
    server.end_by(SIGKILL).await;
    server = kafka.serve().await;
    kafka.has_committed("gifts", 4_000).await;

    let stranger: BaseConsumer = kafka.client("kupon.gifts").create().unwrap();
    stranger.subscribe(&["gifts"]).unwrap();
    eventually("another member has partitions", async || {
        (stranger.poll(Duration::ZERO), stranger.assignment().unwrap()).1.count() > 0
    })
    .await;
    give();
    let mut rewound = stranger.assignment().unwrap();
    rewound.set_all_offsets(Offset::Offset(0)).unwrap();
    stranger.commit(&rewound, rdkafka::consumer::CommitMode::Sync).unwrap();
    // The list holds on to its consumer's partitions, so it has to go first.
    drop((rewound, stranger));
    kafka.has_committed("gifts", 6_000).await;

    give();
    let before = server.printed.borrow().len();
    kafka.cluster.broker_down(BROKER).unwrap();
    eventually("the outage is noticed", async || server.printed.borrow()[before..].contains("cannot consume")).await;
    server.price("u0", basket(5_000)).await.is(200);
    kafka.cluster.broker_up(BROKER).unwrap();
    kafka.send("gifts", [json!({"user_id": "early", "type": "later"})]);
    kafka.has_committed("gifts", 8_001).await;
    server.shows("/v1/statistics", json!({"items": [{"issued": 8_000}]})).await;
    for user in shoppers.iter().step_by(40) {
        assert_eq!(server.statuses(user).await.len(), 4, "{user}");
    }
    server.put("/v1/coupon-types/later", terms(json!({}))).await.is(201);
    server.act("/v1/kafka/topics/gifts/dead-letters/replay").await.has(json!({"replayed": 1, "rejected": 0}));
    assert_eq!(server.statuses("early").await, ["active"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn events_go_out_in_order_through_an_outage_and_a_crash() {
    let (kafka, shoppers) = (Kafka::new(&[("out", "")]), users(30));
    let server = kafka.serve().await;
    let update = async |api: &Api, state: &str| {
        let event = json!({"delivery_no": "D1", "state": state, "at": "2026-01-01T00:00:00Z"});
        api.post_lines("/v1/delivery-sources/native/events", event.to_string()).await.has(json!({"accepted": 1}));
    };
    server.campaign("c", json!({}), &shoppers).await;
    update(&server, "created").await;
    kafka.read("out", 31).await;
    kafka.cluster.broker_down(BROKER).unwrap();
    for user in &shoppers {
        server.place(user, "1", order(&["c"])).await.is(201);
        server
            .put(&format!("/v1/users/{user}/orders/1/refunds/r"), json!({"lines": [{"id": "a", "quantity": 1}]}))
            .await
            .is(201);
    }
    update(&server, "shipped").await;
    server.end_by(SIGKILL).await;
    let server = kafka.serve().await;
    for user in &shoppers {
        server.place(user, "2", order(&["c"])).await.is(201);
    }
    for _ in 0..2 {
        update(&server, "delivered").await;
    }
    kafka.cluster.broker_up(BROKER).unwrap();
    let by_key = kafka.read("out", 4 * 30 + 3).await;
    for user in &shoppers {
        let kinds = ["issued", "used", "returned", "used"].map(|kind| format!("kupon.coupon.{kind}"));
        assert_eq!(column(&json!(by_key[user]), "type"), kinds);
    }
    assert_eq!(Vec::from_iter(by_key["D1"].iter().map(|it| &it["data"]["state"])), ["created", "shipped", "delivered"]);
}
