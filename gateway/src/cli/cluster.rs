//! `kupon cluster`

use super::{client::Connection, printable};
use crate::api::{ClusterReply, MovesReply};
use anstream::println;
use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use comfy_table::{Table, presets::NOTHING};
use kupon_client::Method;
use serde_json::{Value, json};
use std::{collections::BTreeMap, process::ExitCode, time::Duration};

const MOVES_TIMEOUT: Duration = Duration::from_secs(120);
const BUSIEST_SHARDS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    /// Print JSON instead of tables
    #[arg(long, env = "KUPON_JSON", global = true, value_parser = BoolishValueParser::new())]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show nodes, load, the store's health and the hottest groups
    Status {
        /// List every shard, not only the busiest
        #[arg(long, env = "KUPON_ALL_SHARDS", value_parser = BoolishValueParser::new())]
        all_shards: bool,
    },
    /// Even out the measured load in as few moves as possible
    Rebalance {
        /// Show the moves without making them
        #[arg(long, env = "KUPON_DRY_RUN", value_parser = BoolishValueParser::new())]
        dry_run: bool,
    },
    /// Move every shard off a node, and give it none until it is undrained
    Drain { node: String },
    /// Give a drained node its share again
    Undrain { node: String },
    /// Move one shard to a node
    Move {
        /// The shard's number, from 0
        shard: u16,
        /// The name of the node that is to own it
        node: String,
    },
    /// Show how far behind each follower is that the logs wait for
    Followers,
    /// Give up for good the events that a follower has not read, so that its log can be trimmed
    Skip { follower: String },
}

pub async fn run(Options { action, json, connection }: Options) -> Result<ExitCode> {
    let client = connection.client()?;
    let url = |path: &[&str], query: &[_]| client.url(&[&["cluster"], path].concat(), query);
    let (command, body) = match &action {
        Action::Status { all_shards } => {
            let status: ClusterReply = client.send(Method::GET, url(&[], &[]), "").await?.read()?;
            println!("{}", if json { serde_json::to_string(&status)? } else { describe(status, *all_shards) });
            return Ok(ExitCode::SUCCESS);
        }
        Action::Followers => {
            let page: Value = client.send(Method::GET, url(&["followers"], &[]), "").await?.read()?;
            let row = |it: &Value| [printable(it["name"].as_str().unwrap_or_default()), format!("{} ms", it["lag_ms"])];
            let rows = page["items"].as_array().into_iter().flatten().map(row);
            println!("{}", if json { page.to_string() } else { table(["FOLLOWER", "LAG"], rows) });
            return Ok(ExitCode::SUCCESS);
        }
        Action::Skip { follower } => {
            client.act(&["cluster", "followers", follower, "skip"]).await?;
            return Ok(ExitCode::SUCCESS);
        }
        Action::Rebalance { dry_run } => (url(&["rebalance"], dry_run.then_some(("dry_run", "true")).as_slice()), None),
        Action::Drain { node } => (url(&["nodes", node, "drain"], &[]), None),
        Action::Undrain { node } => (url(&["nodes", node, "undrain"], &[]), None),
        Action::Move { shard, node } => {
            (url(&["shards", &shard.to_string(), "move"], &[]), Some(json!({"to": node}).to_string()))
        }
    };
    let plan: MovesReply = client.send(Method::POST, command, body.unwrap_or_default()).await?.read()?;
    if !plan.dry_run {
        let moving = client.poll(url(&[], &[]), MOVES_TIMEOUT, |it: &ClusterReply| it.moving == 0).await?.moving;
        ensure!(moving == 0, "{moving} shards are still moving; see `kupon cluster status`");
    }
    println!("{}", if json { serde_json::to_string(&plan)? } else { describe_moves(&plan) });
    Ok(ExitCode::SUCCESS)
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    Table::new().load_style(NOTHING).set_header(header).add_rows(rows).trim_fmt()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn describe(ClusterReply { nodes, mut shards, moving, store, hot_groups }: ClusterReply, all_shards: bool) -> String {
    let health = match (store.read_ms, store.error) {
        (Some(read_ms), None) => format!("healthy, a read takes {read_ms:.1} ms"),
        (_, error) => format!("DOWN: {}", or_dash(error)),
    };
    let region = store.active_region.map(|region| format!(", active region {region}")).unwrap_or_default();
    let log = store.log_bytes.map(|bytes| format!(", log {}", bytesize::ByteSize(bytes))).unwrap_or_default();
    let mut parts = vec![format!("Store:  {health}{region}{log}\nShards: {}, of which {moving} moving", shards.len())];
    let nodes = nodes.into_iter().map(|node| {
        [
            node.name,
            or_dash(node.zone),
            if node.has_lease == Some(false) { format!("{} (no lease)", node.state) } else { node.state },
            node.shards.to_string(),
            or_dash(node.requests_per_second.map(|rate| format!("{rate:.0}"))),
            or_dash(node.cached_wallets),
            or_dash(node.cache_hit_rate.map(|rate| format!("{:.1}%", rate * 100.0))),
            or_dash(node.log_lag_ms.map(|lag| format!("{lag} ms"))),
        ]
    });
    parts.push(table(["NODE", "ZONE", "STATE", "SHARDS", "REQUESTS/S", "HOT WALLETS", "CACHE HITS", "LOG LAG"], nodes));
    if !all_shards {
        shards.sort_by(|a, b| b.requests_per_second.total_cmp(&a.requests_per_second));
        shards.truncate(BUSIEST_SHARDS_SHOWN);
    }
    let shards = shards.into_iter().map(|shard| {
        let rate = format!("{:.0}", shard.requests_per_second);
        [shard.shard.to_string(), or_dash(shard.node), shard.epoch.to_string(), rate, shard.cached_wallets.to_string()]
    });
    parts.push(table(
        [if all_shards { "SHARD" } else { "BUSIEST SHARD" }, "NODE", "EPOCH", "REQUESTS/S", "HOT WALLETS"],
        shards,
    ));
    if !hot_groups.is_empty() {
        let groups =
            hot_groups.into_iter().map(|group| [group.id.to_string(), format!("{:.1}", group.draws_per_second)]);
        parts.push(table(["HOTTEST GROUP", "DRAWS/S"], groups));
    }
    parts.join("\n\n")
}

fn describe_moves(plan: &MovesReply) -> String {
    if plan.moves.is_empty() {
        return "No shard needs to move.".into();
    }
    let mut routes = BTreeMap::<_, Vec<String>>::new();
    for planned in &plan.moves {
        routes.entry((or_dash(planned.from.as_ref()), planned.to.clone())).or_default().push(planned.shard.to_string());
    }
    let rows = routes.into_iter().map(|((from, to), shards)| [from, to, shards.join(" ")]);
    let verb = if plan.dry_run { "Would move" } else { "Moved" };
    let noun = if plan.moves.len() == 1 { "shard" } else { "shards" };
    format!("{verb} {} {noun}.\n\n{}", plan.moves.len(), table(["FROM", "TO", "SHARDS"], rows))
}
