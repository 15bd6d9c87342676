//! Consumes one topic. An offset is committed only once its message is in the store, or is a dead letter.

use super::config::Input;
use crate::{intake::Incoming, wiring::App};
use anyhow::{Result, bail};
use bytes::Bytes;
use kupon_domain::Id;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const POLL_TIMEOUT: Duration = Duration::from_millis(200);
const BATCH_MESSAGES_MAX: usize = 4_096;
const BATCH_BYTES_AIM: usize = 4 << 20;
/// Then the consumer leaves its group: long before it would be put out unawares, and write behind another.
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

/// Tells of each partition that is taken away.
struct Revocations(Sender<i32>);

impl ClientContext for Revocations {}

impl ConsumerContext for Revocations {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance) {
        if let Rebalance::Revoke(partitions) = rebalance {
            partitions.elements().iter().for_each(|it| _ = self.0.send(it.partition()));
        }
    }
}

struct Polled {
    partition: i32,
    offset: i64,
    body: Bytes,
}

struct Session<'a> {
    app: &'a App,
    input: &'a Input,
    stopping: &'a CancellationToken,
    consumer: BaseConsumer<Revocations>,
    revoked: Receiver<i32>,
}

/// Blocks its thread.
pub(super) fn consume_forever(app: &App, client: &ClientConfig, input: &Input, stopping: &CancellationToken) {
    let mut client = client.clone();
    for (name, value) in [("auto.offset.reset", "earliest"), ("session.timeout.ms", "15000")] {
        let value = client.get(name).unwrap_or(value).to_owned();
        client.set(name, value);
    }
    client.set("group.id", &input.group).set("enable.auto.offset.store", "false");
    while !stopping.is_cancelled() {
        let (revocations, revoked) = mpsc::channel();
        let consumer = client.create_with_context(Revocations(revocations)).map_err(Into::into);
        if let Err(error) = consumer.and_then(|consumer| Session { app, input, stopping, consumer, revoked }.run()) {
            tracing::warn!(topic = %input.topic, %error, "consuming starts again from the committed offsets");
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}

impl Session<'_> {
    fn run(self) -> Result<()> {
        self.consumer.subscribe(&[&self.input.topic])?;
        while !self.stopping.is_cancelled() {
            let batch = self.poll()?;
            if !batch.is_empty() && self.store(&batch)? {
                self.commit(&batch)?;
            }
        }
        Ok(())
    }

    fn poll(&self) -> Result<Vec<Polled>> {
        let (mut batch, mut bytes) = (Vec::<Polled>::new(), 0);
        while batch.len() < BATCH_MESSAGES_MAX && bytes < BATCH_BYTES_AIM {
            let polled = self.consumer.poll(if batch.is_empty() { POLL_TIMEOUT } else { Duration::ZERO });
            // Their next owner starts from the committed offsets, and this node must not write behind it.
            self.revoked.try_iter().for_each(|partition| batch.retain(|it| it.partition != partition));
            match (polled, self.consumer.client().fatal_error()) {
                (_, Some((_, cause))) => bail!(cause),
                (Some(Ok(message)), _) => {
                    let body = Bytes::copy_from_slice(message.payload().unwrap_or_default());
                    bytes += body.len();
                    batch.push(Polled { partition: message.partition(), offset: message.offset(), body });
                }
                (Some(Err(error)), _) => {
                    tracing::warn!(topic = %self.input.topic, %error, "cannot consume for now");
                    break;
                }
                (None, _) => break,
            }
        }
        Ok(batch)
    }

    /// False if the node is stopping.
    fn store(&self, batch: &[Polled]) -> Result<bool> {
        let (Input { topic, destination, .. }, started) = (self.input, Instant::now());
        // With its body, since offsets start again when a topic is made anew.
        let incoming = |Polled { partition, offset, body }: &Polled| Incoming {
            id: Id::derived("kafka_", &(topic, partition, offset, body)),
            body: body.clone(),
        };
        loop {
            let storing = self.app.consume(topic.clone(), destination.clone(), batch.iter().map(incoming).collect());
            match Handle::current().block_on(self.stopping.run_until_cancelled(storing)) {
                None => return Ok(false),
                Some(Ok(_)) => return Ok(true),
                Some(Err(error)) if started.elapsed() > STORE_TIMEOUT => return Err(error.into()),
                Some(Err(error)) => tracing::warn!(%topic, %error, "messages wait"),
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    fn commit(&self, batch: &[Polled]) -> Result<()> {
        let (topic, mut offsets) = (&self.input.topic, TopicPartitionList::new());
        for (partition, last) in std::collections::BTreeMap::from_iter(batch.iter().map(|it| (it.partition, it.offset)))
        {
            offsets.add_partition_offset(topic, partition, Offset::Offset(last + 1))?;
        }
        metrics::counter!("kupon_kafka_messages_total", "topic" => topic.to_string()).increment(batch.len() as u64);
        // What is stored is also committed at intervals and on leaving, should this commit fail.
        self.consumer.store_offsets(&offsets)?;
        Ok(self.consumer.commit(&offsets, CommitMode::Async)?)
    }
}
