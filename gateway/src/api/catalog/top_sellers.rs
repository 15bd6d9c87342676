use crate::{api::Result, http::body::JsonBody, http::input::Query, http::paging, wiring::App};
use axum::response::{IntoResponse, Response};
use axum::{Json, extract::State, http::header};
use kupon_catalog::{HalfLife, Purchase};
use kupon_domain::{Id, Invalid};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const ITEM_BYTES: usize = 80;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with purchases")]
pub struct PurchasesRequest {
    purchases: Vec<Purchase>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PurchasesAccepted)]
pub struct PurchasesReply {
    /// Repeats too.
    accepted: usize,
}

/// Counts purchases that were not placed as orders here. One that is at fault refuses them all.
#[utoipa::path(
    post, path = "/v1/purchases", tag = "catalog", request_body = PurchasesRequest,
    responses((status = 200, description = "Counted", body = PurchasesReply)),
)]
pub async fn post_purchases(State(app): State<App>, body: JsonBody<32>) -> Result<Json<PurchasesReply>> {
    let PurchasesRequest { purchases } = body.parse().await?;
    let accepted = purchases.len();
    app.catalog.purchases.post(purchases).await?;
    Ok(Json(PurchasesReply { accepted }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TopQuery {
    /// The whole site unless given.
    category: Option<Id>,
    /// A list has at most 100.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TopSeller<'a> {
    product_id: &'a Id,
    /// Its purchases, each halved for every half-life of its age.
    score: f64,
}

#[derive(Serialize, ToSchema)]
struct TopSellers<'a> {
    items: Vec<TopSeller<'a>>,
    next: Option<String>,
    /// Present when the answer may lack a purchase of over two seconds ago.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<bool>,
}

/// Best first; ties by id.
#[utoipa::path(
    get, path = "/v1/top-sellers", tag = "catalog", params(TopQuery),
    responses((status = 200, description = "The top sellers", body = TopSellers)),
)]
pub async fn list_top_sellers(State(app): State<App>, Query(query): Query<TopQuery>) -> Result<Response> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    let shown = match page.cursor.as_deref() {
        None => 0,
        Some(&[shown]) => usize::from(shown),
        Some(_) => return Err(Invalid::cursor().into()),
    };
    let top = app.catalog.rankings.top_sellers(query.category).await?;
    let (now, end) = (top.half_life.moment(app.clock.now()), shown + page.limit);
    let listed = top.products.iter().take(end).skip(shown);
    let items: Vec<_> = listed.map(|(product_id, score)| TopSeller { product_id, score: score.at(now) }).collect();
    let next = (end < top.products.len()).then(|| paging::write_cursor(&[end as u8]));
    let mut body = Vec::with_capacity(ITEM_BYTES * (items.len() + 1));
    serde_json::to_writer(&mut body, &TopSellers { items, next, stale: top.stale.then_some(true) })
        .expect("a reply can be written to memory");
    Ok(([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], body).into_response())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with half_life")]
pub struct RankingSettingsRequest {
    /// Such as `12h` or `7d`.
    half_life: String,
}

#[derive(Serialize, ToSchema)]
pub struct RankingSettings {
    half_life: String,
    /// While true, this node still answers by the half-life before.
    reranking: bool,
}

#[utoipa::path(
    get, path = "/v1/top-sellers/settings", tag = "catalog",
    responses((status = 200, description = "The settings", body = RankingSettings)),
)]
pub async fn get_ranking_settings(State(app): State<App>) -> Result<Json<RankingSettings>> {
    let (half_life, reranking) = app.catalog.rankings.half_life().await?;
    let millis = half_life.duration().as_millis();
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000)];
    let (unit, size) = units.into_iter().find(|(_, size)| millis.is_multiple_of(*size)).unwrap_or(("ms", 1));
    Ok(Json(RankingSettings { half_life: format!("{}{unit}", millis / size), reranking }))
}

/// Every node reranks in the background.
#[utoipa::path(
    put, path = "/v1/top-sellers/settings", tag = "catalog", request_body = RankingSettingsRequest,
    responses((status = 200, description = "Stored", body = RankingSettings)),
)]
pub async fn put_ranking_settings(app: State<App>, body: JsonBody<1>) -> Result<Json<RankingSettings>> {
    app.catalog
        .rankings
        .set_half_life(parse_half_life(&body.parse::<RankingSettingsRequest>().await?.half_life)?)
        .await?;
    get_ranking_settings(app).await
}

pub fn parse_half_life(text: &str) -> std::result::Result<HalfLife, Invalid> {
    let unreadable = |error| Invalid::value("half_life", format!("give a duration such as 12h or 7d: {error}"));
    HalfLife::new(humantime::parse_duration(text).map_err(unreadable)?)
}
