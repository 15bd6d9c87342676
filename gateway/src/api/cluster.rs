use super::Result;
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Ids, Query};
use crate::wiring::App;
use axum::{Json, extract::State};
use kupon_actors::status::{ClusterStatus, NodeReport};
use kupon_cluster::{Member, Move, NodeState, ShardId, View};
use kupon_domain::{Id, Invalid};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Cluster)]
pub struct ClusterReply {
    pub nodes: Vec<NodeStatus>,
    pub shards: Vec<ShardStatus>,
    /// Shards that are not yet where the plan has them.
    pub moving: usize,
    pub store: StoreStatus,
    pub hot_groups: Vec<HotGroup>,
}

/// The measurements are null for a node that did not answer.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct NodeStatus {
    pub name: String,
    pub zone: Option<String>,
    /// `up`, `draining`, `drained`, `leaving` or `unreachable`.
    pub state: String,
    pub shards: usize,
    pub requests_per_second: Option<f64>,
    pub cached_wallets: Option<usize>,
    /// Since the node started; null before its first wallet read.
    pub cache_hit_rate: Option<f64>,
    pub has_lease: Option<bool>,
    /// How far its terms and keys may be behind the store.
    pub log_lag_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShardStatus {
    pub shard: u16,
    pub node: Option<String>,
    /// Where the plan has it.
    pub target: Option<String>,
    pub epoch: u64,
    pub requests_per_second: f64,
    pub cached_wallets: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StoreStatus {
    pub healthy: bool,
    pub error: Option<String>,
    pub read_ms: Option<f64>,
    pub active_region: Option<String>,
    pub log_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HotGroup {
    pub id: Id,
    pub draws_per_second: f64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Moves)]
pub struct MovesReply {
    /// They follow in the background, a few at a time.
    pub moves: Vec<ShardMove>,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShardMove {
    pub shard: u16,
    pub from: Option<String>,
    pub to: String,
}

fn node_status(view: &View, member: &Member, report: Option<&NodeReport>) -> NodeStatus {
    let state = match view.state(member) {
        _ if report.is_none() => "unreachable",
        NodeState::Up => "up",
        NodeState::Draining => "draining",
        NodeState::Drained => "drained",
        NodeState::Leaving => "leaving",
    };
    let hit_rate = |report: &NodeReport| report.cache_hits as f64 / (report.cache_hits + report.cache_misses) as f64;
    NodeStatus {
        name: member.name.clone(),
        zone: member.zone.clone(),
        state: state.into(),
        shards: view.shards_of(member),
        requests_per_second: report
            .map(|report| report.shards.iter().fold(0.0, |sum, shard| sum + shard.requests_per_second)),
        cached_wallets: report.map(|report| report.shards.iter().map(|shard| shard.wallets).sum()),
        cache_hit_rate: report.map(hit_rate).filter(|rate| rate.is_finite()),
        has_lease: report.map(|report| report.has_lease),
        log_lag_ms: report.map(|report| report.log_lag.as_millis() as u64),
    }
}

impl From<ClusterStatus> for ClusterReply {
    fn from(ClusterStatus { view, reports, store, hot_groups }: ClusterStatus) -> Self {
        let shard_status = |shard: ShardId| {
            let load = reports.iter().flatten().flat_map(|report| &report.shards).find(|report| report.shard == shard);
            ShardStatus {
                shard: shard.0,
                node: view.owner(shard).map(|owner| owner.name.clone()),
                target: view.target(shard).map(Into::into),
                epoch: view.epoch(shard).0,
                requests_per_second: load.map_or(0.0, |load| load.requests_per_second),
                cached_wallets: load.map_or(0, |load| load.wallets),
            }
        };
        Self {
            nodes: view
                .members
                .iter()
                .zip(&reports)
                .map(|(member, report)| node_status(&view, member, report.as_ref()))
                .collect(),
            shards: view.shards().map(shard_status).collect(),
            moving: view.unsettled(),
            store: StoreStatus {
                healthy: store.is_ok(),
                error: store.as_ref().err().map(ToString::to_string),
                read_ms: store.as_ref().ok().map(|(took, _)| took.as_micros() as f64 / 1_000.0),
                active_region: view.active_region.clone(),
                log_bytes: store.as_ref().ok().map(|(_, bytes)| *bytes),
            },
            hot_groups: hot_groups
                .into_iter()
                .map(|(id, draws_per_second)| HotGroup { id, draws_per_second })
                .collect(),
        }
    }
}

fn moves(moves: Vec<Move>, dry_run: bool) -> Json<MovesReply> {
    let moves = moves.into_iter().map(|Move { shard, from, to }| ShardMove { shard: shard.0, from, to }).collect();
    Json(MovesReply { moves, dry_run })
}

/// Nodes, shards and their load, and the store's health. It answers with the store down too.
#[utoipa::path(get, path = "/v1/cluster", tag = "operations", responses((status = 200, description = "The cluster", body = ClusterReply)))]
pub async fn get_cluster(State(app): State<App>) -> Json<ClusterReply> {
    Json(app.status.of_cluster().await.into())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RebalanceQuery {
    /// Shows the moves without making them.
    dry_run: Option<bool>,
}

/// Evens out the measured load in as few moves as it can.
#[utoipa::path(
    post, path = "/v1/cluster/rebalance", tag = "operations", params(RebalanceQuery),
    responses((status = 200, description = "The moves", body = MovesReply)),
)]
pub async fn rebalance(
    State(app): State<App>,
    Query(query): Query<RebalanceQuery>,
    _: NoBody,
) -> Result<Json<MovesReply>> {
    let dry_run = query.dry_run.unwrap_or(false);
    Ok(moves(app.status.rebalance(dry_run).await?, dry_run))
}

/// Moves every shard off a node, and gives it none until it is undrained.
#[utoipa::path(
    post, path = "/v1/cluster/nodes/{name}/drain", tag = "operations", params(("name" = String, Path)),
    responses((status = 200, description = "The moves", body = MovesReply)),
)]
pub async fn drain_node(State(app): State<App>, Ids([name]): Ids<1>, _: NoBody) -> Result<Json<MovesReply>> {
    Ok(moves(app.cluster.drain(&name).await?, false))
}

/// Gives a drained node its share again.
#[utoipa::path(
    post, path = "/v1/cluster/nodes/{name}/undrain", tag = "operations", params(("name" = String, Path)),
    responses((status = 200, description = "The moves", body = MovesReply)),
)]
pub async fn undrain_node(State(app): State<App>, Ids([name]): Ids<1>, _: NoBody) -> Result<Json<MovesReply>> {
    Ok(moves(app.cluster.undrain(&name).await?, false))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `to`")]
pub struct MoveRequest {
    /// A node's name.
    to: Id,
}

#[utoipa::path(
    post, path = "/v1/cluster/shards/{n}/move", tag = "operations", params(("n" = u16, Path)), request_body = MoveRequest,
    responses((status = 200, description = "The moves", body = MovesReply)),
)]
pub async fn move_shard(State(app): State<App>, Ids([shard]): Ids<1>, body: JsonBody<1>) -> Result<Json<MovesReply>> {
    let shard = shard.parse().map_err(|_| Invalid::value("n", "must be a shard's number"))?;
    let request: MoveRequest = body.parse().await?;
    Ok(moves(app.cluster.move_shard(ShardId(shard), &request.to).await?, false))
}
