//! `kupon demo`: a throwaway cluster in one process, filled and exercised through its own API.

mod campaigns;
mod history;
mod market;
mod parcels;
mod tour;
mod traffic;

use super::{serve, threads::Threads};
use crate::{Policy, Server, Settings, listen, wiring::App};
use anstream::println;
use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use kupon_actors::{Clock, Secret, Storage};
use kupon_cluster::{Config, Peering};
use market::Market;
use std::net::{Ipv4Addr, SocketAddr};
use std::{path::Path, process::ExitCode, time::Duration};

const SHARDS: u16 = 36;
/// Nobody waits for a dead node here, and a busy laptop should not lose one.
const LEASE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Options {
    /// The address of the HTTP API and the console
    #[arg(long, env = "KUPON_LISTEN", default_value = "127.0.0.1:7340", value_parser = super::socket_address)]
    listen: SocketAddr,
    /// The admin key [default: a new one, printed]
    #[arg(long, env = "KUPON_KEY", hide_env_values = true)]
    key: Option<String>,
    /// How many nodes to run in this process, so that there are shards to move
    #[arg(long, env = "KUPON_NODES", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=6))]
    nodes: u8,
}

pub async fn run(options: Options, threads: &Threads) -> Result<ExitCode> {
    super::logging::start("warn,tantivy=error", false)?;
    let (stop, folder) = (serve::stop_signal()?, tempfile::tempdir()?);
    let listener =
        listen(options.listen).with_context(|| format!("cannot listen on {}; try --listen", options.listen))?;
    let key = serve::admin_key(options.key.as_deref())?.map_or_else(Secret::generate, |key| Secret(key.into()));
    let mut core = kupon_actors::Settings {
        admin_key: Some(key.clone()),
        clock: Clock::behind(history::LENGTH),
        bulk_runtime: Some(threads.bulk.handle().clone()),
        ..Default::default()
    };
    // The history passes in seconds, and no index should have to rebuild meanwhile.
    core.log_caps.age += history::LENGTH;
    let settings = Settings { core, ..Settings::default() };
    let mut nodes = start_nodes(options.nodes, folder.path(), &settings, threads).await?;
    let server = Server::start_with(nodes.remove(0), listener, Policy { is_demo: true, ..Policy::default() })?;
    let outcome = tokio::select! {
        outcome = play(server.address, &key, options.key.is_some(), settings.core.clock) => outcome,
        () = stop => Ok(()),
    };
    tokio::join!(server.halt(), join_all(nodes.iter().map(|app| app.halt())));
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn start_nodes(count: u8, folder: &Path, settings: &Settings, threads: &Threads) -> Result<Vec<App>> {
    std::sync::LazyLock::force(&crate::http::observe::PROMETHEUS);
    let open = |name| kupon_store::embedded::open(&folder.join(name), &Default::default());
    let (live, archive) = (open("live")?, open("archive")?);
    let start = async |letter| {
        let (name, listener) = (format!("node-{letter}"), listen((Ipv4Addr::LOCALHOST, 0).into())?);
        let storage = Storage { live: live.clone(), archive: archive.clone(), derived_folder: folder.join(&name) };
        let peering = (count > 1).then_some(Peering { address: listener.local_addr()?.to_string(), listener });
        let config = Config { shards: Some(SHARDS), lease_duration: LEASE, peering, ..Config::alone(&name) };
        Ok(threads.actors.spawn(App::start(storage, config, settings.clone())).await??)
    };
    try_join_all(('a'..).take(count.into()).map(start)).await
}

/// Ends only by a failure.
async fn play(mut address: SocketAddr, key: &Secret, is_key_given: bool, clock: Clock) -> Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let url = format!("http://{address}");
    let market = Market::new(&url, &key.0, clock)?;
    println!("Opening a marketplace, and playing its first {} days…", market::DAYS);
    history::play(&market).await?;
    tour::show_basket(&market).await?;
    tour::race(&market).await?;
    // A key that was given may be a real one, so it is never printed.
    let made = market.post("keys", serde_json::json!({"role": "admin", "name": "The demo's link"})).await?;
    let link = format!("{url}/console/#key={}", made["key"].as_str().unwrap_or_default());
    let export_key = if is_key_given { String::new() } else { format!(" KUPON_KEY={}", key.0) };
    println!("\nOpen the console and the shop. This link signs you in:\n\n  {link}\n");
    println!("Kupon is listening on {url}. Ctrl-C stops it and deletes the demo's data. For the API:\n");
    println!("  export KUPON_URL={url}{export_key}");
    println!("  curl -H \"Authorization: Bearer $KUPON_KEY\" $KUPON_URL/v1/users/ayse/coupons");
    traffic::keep_going(&market).await;
    Ok(())
}
