use crate::api::jobs::{RowErrorReply, first_errors};
use crate::api::rules::{self, Named};
use crate::http::body::{JsonBody, NoBody, compute};
use crate::http::input::{Editor, Ids, Query, versioned};
use crate::http::paging::{Page, PageQuery};
use crate::{api::Result, wiring::App};
use axum::{Json, extract::State, http::StatusCode, response::Response};
use kupon_actors::document::Written;
use kupon_deliveries::{DeliveryEvent, NATIVE_SOURCE, Posted, Source};
use kupon_domain::{Id, Invalid};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const SAMPLE_EVENTS_MAX: usize = 1_000;

fn check_editable(name: &Id) -> Result<()> {
    let built_in =
        || Invalid::value("id", format!("{NATIVE_SOURCE} is built in, and takes the contract as it is")).into();
    (**name != *NATIVE_SOURCE).then_some(()).ok_or_else(built_in)
}

/// By id, without the built-in `native`.
#[utoipa::path(
    get, path = "/v1/delivery-sources", tag = "deliveries", params(PageQuery),
    responses((status = 200, description = "A page of sources", body = Page<Named<Source>>)),
)]
pub async fn list_sources(State(app): State<App>, Query(query): Query<PageQuery>) -> Result<Json<Page<Named<Source>>>> {
    rules::list(&app.deliveries.sources.rules, query, |source| source).await
}

#[utoipa::path(
    get, path = "/v1/delivery-sources/{id}", tag = "deliveries", params(("id" = String, Path)),
    responses((status = 200, description = "The source. `native` has only its id", body = Named<Source>)),
)]
pub async fn get_source(State(app): State<App>, Ids([id]): Ids<1>) -> Result<Response> {
    Ok(match app.deliveries.sources.get(&id).await? {
        Some(saved) => rules::reply(id, saved, |it| it),
        None => versioned(Written::Unchanged, 0, Named { id, rule: None::<Source> }),
    })
}

/// Creates a source, or replaces it. Events that it has taken stay as they were mapped.
#[utoipa::path(
    put, path = "/v1/delivery-sources/{id}", tag = "deliveries", request_body = Source, params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = Named<Source>), (status = 200, description = "Replaced, or the same", body = Named<Source>)),
)]
pub async fn put_source(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    check_editable(&id)?;
    let source = body.parse_into(Source::check).await?;
    Invalid::check_same_id(source.id.as_ref(), &id)?;
    Ok(rules::reply(
        id.clone(),
        app.deliveries.sources.rules.put(&id, &editor.edit(), |_, _| source.clone()).await?,
        |it| it,
    ))
}

#[utoipa::path(
    delete, path = "/v1/delivery-sources/{id}", tag = "deliveries", params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 204, description = "There is no such source now")),
)]
pub async fn delete_source(State(app): State<App>, editor: Editor, Ids([id]): Ids<1>, _: NoBody) -> Result<StatusCode> {
    check_editable(&id)?;
    rules::delete::<Source, _>(&app.deliveries.sources.rules, &id, &editor).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PostQuery {
    /// They set off no recipe, however recent.
    history: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PostedEvents)]
pub struct PostedReply {
    accepted: u64,
    /// They are dead letters now.
    rejected: usize,
    /// The first 100.
    errors: Vec<RowErrorReply>,
}

/// Takes NDJSON, plain or gzipped, in the source's own shape. Posting it again changes nothing.
#[utoipa::path(
    post, path = "/v1/delivery-sources/{id}/events", tag = "deliveries", params(("id" = String, Path), PostQuery),
    request_body(content = String, content_type = "application/x-ndjson"),
    responses((status = 200, description = "Each is on disk", body = PostedReply)),
)]
pub async fn post_events(
    State(app): State<App>,
    Ids([id]): Ids<1>,
    Query(query): Query<PostQuery>,
    body: JsonBody<64>,
) -> Result<Json<PostedReply>> {
    let Posted { accepted, errors } =
        app.deliveries.sources.post(id, body.bytes(), query.history != Some(true)).await?;
    Ok(Json(PostedReply { accepted, rejected: errors.len(), errors: first_errors(errors) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with events")]
#[schema(as = SourceTrial)]
pub struct TrialRequest {
    #[schema(value_type = Vec<Object>)]
    events: Vec<serde_json::Value>,
    /// Tried instead of the saved one, which need not exist.
    source: Option<Source>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SourceTrialResults)]
pub struct TrialReply {
    /// In the order of `events`.
    items: Vec<TriedEvent>,
}

/// With neither, its state is ignored.
#[derive(Serialize, ToSchema)]
pub struct TriedEvent {
    event: Option<DeliveryEvent>,
    error: Option<String>,
}

/// What the source makes of a sample. Nothing is stored.
#[utoipa::path(
    post, path = "/v1/delivery-sources/{id}/preview", tag = "deliveries", request_body = TrialRequest, params(("id" = String, Path)),
    responses((status = 200, description = "Each event in the contract, or why it is rejected", body = TrialReply)),
)]
pub async fn preview_source(State(app): State<App>, Ids([id]): Ids<1>, body: JsonBody<4>) -> Result<Json<TrialReply>> {
    let TrialRequest { events, source } = body.parse().await?;
    Invalid::check_count("events", events.len(), SAMPLE_EVENTS_MAX, "events a sample")?;
    let source = match source {
        Some(source) => Some(source.check().map_err(|invalid| invalid.within("source"))?),
        None => app.deliveries.sources.get(&id).await?.map(|saved| saved.rule),
    };
    let tried = move |event: serde_json::Value| match Source::take(source.as_ref(), event.to_string().as_bytes()) {
        Ok(event) => TriedEvent { event, error: None },
        Err(invalid) => TriedEvent { event: None, error: Some(invalid.to_string()) },
    };
    Ok(Json(TrialReply { items: compute(true, || events.into_iter().map(tried).collect()).await? }))
}
