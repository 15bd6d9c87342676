//! `kupon serve`

use super::{data_folder::DataFolder, logging, stores::StoreOptions, threads::Threads};
use crate::{CONNECTIONS_DEFAULT, Policy, Server, Settings, http::tls, listen, wiring::App};
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use ipnet::IpNet;
use kupon_actors::{Secret, Storage};
use kupon_catalog::HalfLife;
use kupon_cluster::{Config, Peering, SHARDS_MAX};
use kupon_domain::Id;
use kupon_store::log::Caps;
use std::{net::SocketAddr, ops::RangeInclusive, path::PathBuf, process::ExitCode, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

const LEASE_MIN: Duration = Duration::from_millis(500);
const CLIENT_TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(3_600);

#[derive(clap::Parser)]
pub struct Options {
    /// The address of the HTTP API
    #[arg(long, env = "KUPON_LISTEN", default_value = "127.0.0.1:7340", value_parser = super::socket_address)]
    listen: SocketAddr,
    /// The admin key. Without it, the first start makes one and keeps it in the data folder
    #[arg(long, env = "KUPON_KEY", hide_env_values = true)]
    key: Option<String>,
    /// The number of user shards, fixed at the very first start [default: 64]
    #[arg(long, env = "KUPON_SHARDS", value_parser = clap::value_parser!(u16).range(1..=i64::from(SHARDS_MAX)))]
    shards: Option<u16>,
    /// The memory for hot wallets
    #[arg(long, env = "KUPON_CACHE", default_value = "1GiB")]
    cache: ByteSize,
    /// How long an unused wallet stays hot
    #[arg(long, env = "KUPON_CACHE_IDLE", default_value = "30m", value_parser = humantime::parse_duration)]
    cache_idle: Duration,
    /// How many orders, and how many loads of cold wallets, may wait before more get a 429
    #[arg(long, env = "KUPON_QUEUE", default_value_t = 4_096, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    queue: u32,
    /// How many HTTP connections may be open before more get a 429
    #[arg(long, env = "KUPON_CONNECTIONS", default_value_t = CONNECTIONS_DEFAULT, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    connections: u32,
    /// How long a client may take over a request's head, or stall its body. An idle connection gets four times that
    #[arg(long, env = "KUPON_CLIENT_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration)]
    client_timeout: Duration,
    /// Speak HTTPS with this chain of certificates, in PEM
    #[arg(long, env = "KUPON_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "KUPON_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The requests a second that a key may send to this node, unless it is an admin's or has a limit of its own
    #[arg(long, env = "KUPON_RATE_LIMIT")]
    rate_limit: Option<std::num::NonZeroU32>,
    /// How long the event log keeps an entry that all have read
    #[arg(long, env = "KUPON_EVENT_LOG_AGE", default_value = "3d", value_parser = humantime::parse_duration)]
    event_log_age: Duration,
    /// The most that the event log keeps of what all have read
    #[arg(long, env = "KUPON_EVENT_LOG_SIZE", default_value = "1GiB")]
    event_log_size: ByteSize,
    /// How quickly a purchase fades from the top sellers. It is stored, and a change reranks [default: as stored, or 7d]
    #[arg(long, env = "KUPON_HALF_LIFE", value_parser = crate::api::parse_half_life)]
    half_life: Option<HalfLife>,
    /// How long before its end a coupon is about to expire, for recipes and webhooks
    #[arg(long, env = "KUPON_EXPIRY_NOTICE", default_value = "24h", value_parser = humantime::parse_duration)]
    expiry_notice: Duration,
    /// Private addresses that webhooks may reach, such as 10.0.0.0/8,127.0.0.1
    #[arg(long, env = "KUPON_WEBHOOK_ALLOW", value_delimiter = ',', value_parser = network)]
    webhook_allow: Vec<IpNet>,
    /// A TOML file that names Kafka's brokers, and the topics to read and write
    #[arg(long, env = "KUPON_KAFKA")]
    kafka: Option<PathBuf>,
    /// What to log; `info,kupon::http=debug` adds every request
    #[arg(long, env = "KUPON_LOG", default_value = "warn,kupon=info,tantivy=error")]
    log: String,
    /// Log JSON lines
    #[arg(long, env = "KUPON_LOG_JSON", value_parser = BoolishValueParser::new())]
    log_json: bool,
    #[command(flatten, next_help_heading = "Storage")]
    stores: StoreOptions,
    #[command(flatten, next_help_heading = "Archive")]
    archive: ArchiveOptions,
    #[command(flatten, next_help_heading = "Cluster")]
    cluster: ClusterOptions,
}

#[derive(clap::Args)]
struct ArchiveOptions {
    /// How long after its end a coupon moves to the archive
    #[arg(long, env = "KUPON_ARCHIVE_AFTER", default_value = "30d", value_parser = humantime::parse_duration)]
    archive_after: Duration,
    /// How long it stays there before it is deleted for good
    #[arg(long, env = "KUPON_KEEP_ARCHIVE", default_value = "10years", value_parser = humantime::parse_duration)]
    keep_archive: Duration,
    /// The most coupons that a node moves in a second while it serves shoppers
    #[arg(long, env = "KUPON_ARCHIVE_RATE", default_value_t = 60_000, value_parser = clap::value_parser!(u32).range(1..))]
    archive_rate: u32,
    /// Go on with this archive although it lacks earlier coupons, which are given up
    #[arg(long, env = "KUPON_ADOPT_ARCHIVE", value_parser = clap::builder::BoolishValueParser::new())]
    adopt_archive: bool,
}

#[derive(clap::Args)]
struct ClusterOptions {
    /// The address for calls from other nodes
    #[arg(long, env = "KUPON_PEER_LISTEN", default_value = "127.0.0.1:7341", value_parser = super::socket_address)]
    peer_listen: SocketAddr,
    /// The host:port at which other nodes reach this one [default: --peer-listen]
    #[arg(long, env = "KUPON_PEER_ADVERTISE")]
    peer_advertise: Option<String>,
    /// This node's name, unique in the cluster [default: its peer address, or "local"]
    #[arg(long, env = "KUPON_NODE")]
    node: Option<Id>,
    /// This node's data centre, as FoundationDB's datacenter_id spells it
    #[arg(long, env = "KUPON_ZONE")]
    zone: Option<Id>,
    /// How long a silent node keeps its shards
    #[arg(long, env = "KUPON_LEASE", default_value = "3s", value_parser = humantime::parse_duration)]
    lease: Duration,
}

pub async fn run(options: Options, threads: &Threads) -> Result<ExitCode> {
    logging::start(&options.log, options.log_json)?;
    let mut stop = std::pin::pin!(stop_signal()?);
    ensure!(
        options.kafka.is_none() || cfg!(feature = "kafka"),
        "--kafka: this build has no Kafka support. Build with `cargo build --release --features kafka`"
    );
    #[cfg(feature = "kafka")]
    let kafka = (options.kafka.as_deref())
        .map(|file| crate::kafka::Config::read(file).with_context(|| format!("--kafka {}", file.display())))
        .transpose()?;
    let folder = options.stores.claim_folder()?;
    let scheme = if options.tls_cert.is_some() { "https" } else { "http" };
    let server = tokio::select! {
        server = start(options, &folder, threads) => server?,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };
    tracing::info!(node = server.app.cluster.name(), "listening on {scheme}://{}", server.address);
    tracing::info!("the console is at {scheme}://{}/console/", server.address);
    #[cfg(feature = "kafka")]
    let bridge = crate::kafka::Bridge::start(&server.app, kafka.unwrap_or_default())
        .await
        .context("cannot start Kafka's outputs")?;
    stop.await;
    tracing::info!("shutting down");
    #[cfg(feature = "kafka")]
    bridge.stop().await;
    server.stop().await;
    Ok(ExitCode::SUCCESS)
}

fn network(text: &str) -> Result<IpNet> {
    let network = text.trim().parse().or_else(|_| text.trim().parse::<std::net::IpAddr>().map(IpNet::from));
    network.ok().context("give an address or a network, such as 127.0.0.1 or 10.0.0.0/8")
}

/// Listens from the call on, so that a signal during the start is not lost.
pub(super) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move { _ = futures::future::select(Box::pin(terminate.recv()), Box::pin(interrupt.recv())).await })
}

pub(super) fn admin_key(given: Option<&str>) -> Result<Option<&str>> {
    let key = given.map(str::trim);
    let is_usable = |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(key.is_none_or(is_usable), "KUPON_KEY must be printable ASCII without spaces, and not empty");
    Ok(key)
}

async fn start(options: Options, folder: &DataFolder, threads: &Threads) -> Result<Server> {
    let admin_key = admin_key(options.key.as_deref())?;
    ensure!(options.cluster.lease >= LEASE_MIN, "--lease must be at least {LEASE_MIN:?}");
    ensure!(CLIENT_TIMEOUTS.contains(&options.client_timeout), "--client-timeout must be from 100ms to 1h");
    let tls = options.tls_cert.as_deref().zip(options.tls_key.as_deref()).map(tls::acceptor).transpose()?;
    let policy =
        Policy { connections_max: options.connections, client_timeout: options.client_timeout, tls, is_demo: false };
    let [live, archive] = options.stores.open(options.cluster.zone.as_ref())?;
    let storage = Storage { live, archive, derived_folder: options.stores.data.join("derived") };
    let listener = listen(options.listen).with_context(|| format!("cannot listen on {}", options.listen))?;
    let has_peers = options.stores.fdb.is_some();
    let mut core = kupon_actors::Settings {
        admin_key: admin_key.map(|key| Secret(key.into())),
        rate_limit: options.rate_limit,
        cache_bytes_max: options.cache.as_u64() as usize,
        cache_idle_max: options.cache_idle,
        requests_waiting_max: options.queue as usize,
        log_caps: Caps { age: options.event_log_age, bytes: options.event_log_size.as_u64() },
        archive_after: options.archive.archive_after,
        keep_archive: options.archive.keep_archive,
        archive_rate: options.archive.archive_rate,
        adopts_archive: options.archive.adopt_archive,
        bulk_runtime: Some(threads.bulk.handle().clone()),
        ..Default::default()
    };
    if !has_peers {
        // With no network to wait for, more would only make the writer hold a core for longer.
        core.grants_at_once_max = threads.bulk.metrics().num_workers().clamp(2, core.grants_at_once_max);
    }
    let triggers =
        kupon_triggers::Settings { expiry_notice: options.expiry_notice, webhook_networks: options.webhook_allow };
    let settings = Settings { core, triggers, half_life: options.half_life };
    std::sync::LazyLock::force(&crate::http::observe::PROMETHEUS);
    let (cluster, shards) = (options.cluster, options.shards);
    let starting =
        async move { App::start(storage, cluster.config(shards, has_peers)?, settings).await.context("cannot start") };
    let app = threads.actors.spawn(starting).await??;
    match admin_key {
        Some(given) => folder.replace_admin_key(&app, given).await?,
        None => folder.provide_admin_key(&app).await?,
    }
    Ok(Server::start_with(app, listener, policy)?)
}

impl ClusterOptions {
    fn config(&self, shards: Option<u16>, has_peers: bool) -> Result<Config> {
        let peering = has_peers.then(|| self.peering()).transpose()?;
        let default_name = peering.as_ref().map_or("local", |peering| &peering.address);
        let name = self.node.as_deref().unwrap_or(default_name).into();
        Ok(Config { name, zone: self.zone.as_ref().map(Id::to_string), shards, lease_duration: self.lease, peering })
    }

    fn peering(&self) -> Result<Peering> {
        let listener =
            listen(self.peer_listen).with_context(|| format!("cannot listen for peers on {}", self.peer_listen))?;
        let address = match &self.peer_advertise {
            Some(address) => address.clone(),
            None if self.peer_listen.ip().is_unspecified() => {
                bail!(
                    "--peer-listen {} is no address that others can call; add --peer-advertise HOST:PORT",
                    self.peer_listen
                )
            }
            None => listener.local_addr()?.to_string(),
        };
        let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        ensure!(has_port, "--peer-advertise must be HOST:PORT");
        Ok(Peering { listener, address })
    }
}
