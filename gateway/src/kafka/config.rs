//! The configuration file. No error quotes it, since it may hold a password.

use crate::wiring::import_kinds;
use anyhow::{Context, Result, anyhow, bail, ensure};
use kupon_actors::dead_letter::Destination;
use kupon_domain::Id;
use kupon_triggers::recipe::own;
use rdkafka::{ClientConfig, error::KafkaError, producer::BaseProducer};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const USUAL_EVENTS: [own::Kind; 4] =
    [own::COUPON_ISSUED, own::COUPON_USED, own::COUPON_RETURNED, own::DELIVERY_UPDATED];
const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    brokers: Vec<String>,
    group: Option<String>,
    tls: Option<Tls>,
    sasl: Option<Sasl>,
    #[serde(default)]
    librdkafka: BTreeMap<String, String>,
    #[serde(default)]
    r#in: Vec<InputSection>,
    #[serde(default)]
    out: Vec<OutputSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    ca_file: Option<PathBuf>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sasl {
    mechanism: String,
    username: String,
    password: Option<String>,
    password_env: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InputSection {
    topic: Id,
    to: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OutputSection {
    topic: Id,
    events: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Config {
    pub(super) client: ClientConfig,
    pub(super) inputs: Vec<Input>,
    pub(super) outputs: Vec<Output>,
}

pub(super) struct Input {
    pub topic: Id,
    pub group: String,
    pub destination: Destination,
}

pub(super) struct Output {
    pub topic: Id,
    pub kinds: Vec<String>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let file: File = toml::from_str(&text).map_err(|error| {
            let line =
                error.span().map_or(1, |span| text.bytes().take(span.start).filter(|it| *it == b'\n').count() + 1);
            anyhow!("line {line}: {}", error.message())
        })?;
        ensure!(!file.brokers.is_empty(), "brokers: give one or more, as HOST:PORT");
        ensure!(!(file.r#in.is_empty() && file.out.is_empty()), "there is no [[in]] and no [[out]]");
        let mut topics = BTreeSet::new();
        for topic in file.r#in.iter().map(|it| &it.topic).chain(file.out.iter().map(|it| &it.topic)) {
            let is_legal = topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
            ensure!(is_legal, "topic {topic:?}: a name has only letters, digits, and . _ -");
            ensure!(topics.insert(topic), "topic {topic:?} is there twice");
        }
        let (client, group) = (file.client(path.parent().unwrap_or(path))?, file.group.as_deref().unwrap_or("kupon"));
        let inputs = file.r#in.into_iter().map(|section| section.check(group)).collect::<Result<_>>()?;
        Ok(Self { client, inputs, outputs: file.out.into_iter().map(OutputSection::check).collect::<Result<_>>()? })
    }
}

impl File {
    /// Files are found from `folder`.
    fn client(&self, folder: &Path) -> Result<ClientConfig> {
        let mut client = ClientConfig::new();
        let protocol = [["plaintext", "ssl"], ["sasl_plaintext", "sasl_ssl"]];
        client.set("security.protocol", protocol[usize::from(self.sasl.is_some())][usize::from(self.tls.is_some())]);
        client.set("client.id", "kupon").set("topic.metadata.refresh.interval.ms", "30000");
        if let Some(Tls { ca_file, certificate_file, key_file }) = &self.tls {
            ensure!(
                certificate_file.is_some() == key_file.is_some(),
                "tls: give both certificate_file and key_file, or neither"
            );
            for (name, file) in [("ca", ca_file), ("certificate", certificate_file), ("key", key_file)] {
                let Some(file) = file.as_ref().map(|file| folder.join(file)) else { continue };
                std::fs::File::open(&file)
                    .with_context(|| format!("tls.{name}_file: cannot open {}", file.display()))?;
                client.set(format!("ssl.{name}.location"), file.to_string_lossy());
            }
        }
        if let Some(Sasl { mechanism, username, password, password_env }) = &self.sasl {
            let mechanism = mechanism.to_ascii_uppercase();
            ensure!(MECHANISMS.contains(&&*mechanism), "sasl.mechanism: give one of {}", MECHANISMS.join(", "));
            let password = match (password, password_env) {
                (Some(password), None) => password.clone(),
                (None, Some(name)) => {
                    std::env::var(name).ok().with_context(|| format!("sasl.password_env: {name} is not set"))?
                }
                _ => bail!("sasl: give either password or password_env"),
            };
            client.set("sasl.mechanism", mechanism).set("sasl.username", username).set("sasl.password", password);
        }
        client.extend(self.librdkafka.clone());
        // Without brokers it calls nobody, and still reads every setting and certificate.
        producer_settings(&client).set("log_level", "0").create::<BaseProducer>().map_err(|error| match error {
            KafkaError::ClientConfig(_, problem, name, _) => anyhow!("librdkafka.{name}: {problem}"),
            other => anyhow!(other),
        })?;
        client.set("bootstrap.servers", self.brokers.join(","));
        Ok(client)
    }
}

impl InputSection {
    /// Each topic has a group of its own, so that one's rebalance does not stop the others.
    fn check(self, group: &str) -> Result<Input> {
        let Self { topic, to } = self;
        let destination = match (to.as_str(), to.strip_prefix("source:")) {
            ("events", _) => Some(Destination::Events),
            ("request-log", _) => Some(Destination::RequestLog),
            (_, Some(name)) => name.parse().ok().map(Destination::Source),
            (kind, None) => import_kinds().contains(&kind).then(|| Destination::Import(kind.into())),
        };
        let unknown = || {
            format!("topic {topic:?}: `to` is none of {}, events, request-log, source:NAME", import_kinds().join(", "))
        };
        Ok(Input { destination: destination.with_context(unknown)?, group: format!("{group}.{topic}"), topic })
    }
}

impl OutputSection {
    fn check(self) -> Result<Output> {
        let (topic, kinds) =
            (self.topic, self.events.unwrap_or_else(|| USUAL_EVENTS.map(|kind| kind.name.into()).into()));
        ensure!(!kinds.is_empty(), "topic {topic:?}: events is empty");
        for kind in &kinds {
            let kind = own::named("events", kind).with_context(|| format!("topic {topic:?}"))?;
            ensure!(*kind != own::PUSH_SENT, "topic {topic:?}: {} goes only to webhooks", kind.name);
        }
        Ok(Output { topic, kinds })
    }
}

pub(super) fn producer_settings(client: &ClientConfig) -> ClientConfig {
    let mut client = client.clone();
    // Together these keep the order of a key through retries and outages, and the partitions that Java gives it.
    client.set("enable.idempotence", "true").set("enable.gapless.guarantee", "true").set("message.timeout.ms", "0");
    client.set("partitioner", "murmur2_random");
    client.set("queue.buffering.max.messages", "100000").set("queue.buffering.max.kbytes", "1048576");
    client
}
