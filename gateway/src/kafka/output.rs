//! Sends the product's own events to one topic. The cursor moves only once the brokers have them all.

use super::RETRY_PAUSE;
use super::config::Output;
use anyhow::Result;
use kupon_actors::{Feed, Node, envelope};
use kupon_domain::trigger::Event;
use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use std::time::Duration;
use tokio::time::sleep;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Well within the producer's queue.
const IN_FLIGHT_MAX: usize = 10_000;

pub(super) fn producer_settings(client: &ClientConfig) -> ClientConfig {
    let mut client = client.clone();
    // Together these keep the order of a key through retries and outages, and the partitions that Java gives it.
    client.set("enable.idempotence", "true").set("enable.gapless.guarantee", "true").set("message.timeout.ms", "0");
    client.set("partitioner", "murmur2_random");
    client.set("queue.buffering.max.messages", "100000").set("queue.buffering.max.kbytes", "1048576");
    client
}

pub(super) async fn produce_forever(node: Node, client: ClientConfig, output: Output) {
    let client = producer_settings(&client);
    loop {
        if node.reads_feeds()
            && let Err(error) = produce(&node, &client, &output).await
        {
            tracing::warn!(topic = %output.topic, %error, "producing starts again from the last event that arrived");
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Until another node takes over.
async fn produce(node: &Node, client: &ClientConfig, Output { topic, kinds }: &Output) -> Result<()> {
    let producer: FutureProducer = client.create()?;
    while node.reads_feeds() {
        let mut has_more = false;
        for feed in Feed::ALL.into_iter().filter(|feed| kinds.iter().any(|kind| feed.has(kind))) {
            let page = node.read_feed(format!("kafka:{topic}"), feed, kinds.clone()).await?;
            for events in Vec::from_iter(page.events()).chunks(IN_FLIGHT_MAX) {
                let sent: Vec<_> = events.iter().map(|event| send(&producer, topic, event)).collect::<Result<_>>()?;
                for delivery in sent {
                    delivery.await?.map_err(|(error, _)| error)?;
                }
                metrics::counter!("kupon_kafka_messages_total", "topic" => topic.to_string())
                    .increment(events.len() as u64);
            }
            node.pass_feed(&page).await?;
            has_more |= page.has_more;
        }
        if !has_more {
            sleep(POLL_INTERVAL).await;
        }
    }
    Ok(())
}

fn send(producer: &FutureProducer, topic: &str, event: &Event) -> Result<DeliveryFuture> {
    let header = |key, value| Header { key, value: Some(value) };
    let headers =
        OwnedHeaders::new().insert(header("id", event.id.as_str())).insert(header("type", event.kind.as_str()));
    let body = envelope(event);
    let record = FutureRecord::to(topic).key(event.target.as_str()).payload(&body[..]).headers(headers);
    Ok(producer.send_result(record).map_err(|(error, _)| error)?)
}
