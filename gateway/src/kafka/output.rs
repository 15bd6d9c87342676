//! Sends the product's own events to one topic. The checkpoint moves only once the brokers have them all.

use super::config::{Output, producer_settings};
use crate::wiring::App;
use kupon_cluster::follower::{Batch, Follower};
use kupon_cluster::{Failure, Tasks};
use kupon_domain::Id;
use kupon_store::{StoreError, log::Log};
use kupon_triggers::feed::{self, Feed, envelope, take_page};
use kupon_triggers::recipe::Event;
use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use std::time::Duration;

/// Well within the producer's queue.
const IN_FLIGHT_MAX: usize = 10_000;

#[derive(Clone)]
struct Producer<F> {
    feed: F,
    settings: ClientConfig,
    topic: Id,
    kinds: Vec<String>,
    /// Made anew after a failure, so that nothing which was queued behind it overtakes the events that are sent again.
    connected: Option<FutureProducer>,
}

pub(super) async fn start<F: Feed>(
    app: &App,
    tasks: &Tasks,
    client: &ClientConfig,
    output: &Output,
    feed: F,
) -> Result<(), StoreError> {
    let (topic, kinds, name) =
        (output.topic.clone(), output.kinds.clone(), F::reader_name(&format!("kafka:{}", output.topic)));
    if !kinds.iter().any(|kind| F::has(kind)) {
        return app.followers.release(*F::LOG, &name).await;
    }
    let producer = Producer { feed, settings: producer_settings(client), topic, kinds, connected: None };
    app.followers.follow_shared(&tasks.bulk(), &app.cluster, &name, producer).await
}

impl<F: Feed> Follower for Producer<F> {
    type Event = Vec<F::Item>;

    const LOG: Log<Self::Event> = F::LOG;
    const INTERVAL: Duration = Duration::from_millis(100);
    const ENTRIES_PER_READ: usize = feed::ENTRIES_PER_READ;

    async fn apply(&mut self, batch: &mut Batch<Self::Event>) -> Result<(), Failure> {
        let kinds = &self.kinds;
        let events = self.feed.describe(&take_page::<F>(batch), &|kind| kinds.iter().any(|it| it == kind.name)).await?;
        let producer = self.connected.take().map_or_else(|| self.settings.create(), Ok)?;
        for events in events.chunks(IN_FLIGHT_MAX) {
            let sent = events.iter().map(|(_, event)| send(&producer, &self.topic, event));
            for delivery in sent.collect::<Result<Vec<_>, _>>()? {
                delivery.await?.map_err(|(error, _)| error)?;
            }
            metrics::counter!("kupon_kafka_messages_total", "topic" => self.topic.to_string())
                .increment(events.len() as u64);
        }
        self.connected = Some(producer);
        Ok(())
    }
}

fn send(producer: &FutureProducer, topic: &str, event: &Event) -> Result<DeliveryFuture, Failure> {
    let header = |key, value| Header { key, value: Some(value) };
    let headers =
        OwnedHeaders::new().insert(header("id", event.id.as_str())).insert(header("type", event.kind.as_str()));
    let body = envelope(event);
    let record = FutureRecord::to(topic).key(event.target.as_str()).payload(&body[..]).headers(headers);
    Ok(producer.send_result(record).map_err(|(error, _)| error)?)
}
