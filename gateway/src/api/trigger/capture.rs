use crate::api::jobs::{RowErrorReply, first_errors};
use crate::api::rules::{self, Named};
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Editor, Ids, Query};
use crate::http::paging::{Page, PageQuery};
use crate::{api::Result, wiring::App};
use axum::{Json, extract::State, http::StatusCode, response::Response};
use kupon_domain::{Id, Invalid};
use kupon_triggers::{CaptureReport, CapturedLine, recipe::Event, recipe::capture::CaptureRule};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const MATCHES_SHOWN: usize = 100;

/// By id.
#[utoipa::path(
    get, path = "/v1/capture-rules", tag = "triggers", params(PageQuery),
    responses((status = 200, description = "A page of rules", body = Page<Named<CaptureRule>>)),
)]
pub async fn list_capture_rules(
    State(app): State<App>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<Named<CaptureRule>>>> {
    rules::list(&app.triggers.rules, query, |rule| rule).await
}

#[utoipa::path(
    get, path = "/v1/capture-rules/{id}", tag = "triggers", params(("id" = String, Path)),
    responses((status = 200, description = "The rule", body = Named<CaptureRule>)),
)]
pub async fn get_capture_rule(State(app): State<App>, Ids([id]): Ids<1>) -> Result<Response> {
    Ok(rules::reply(id.clone(), app.triggers.rules.get(&id).await?, |it: CaptureRule| it))
}

#[utoipa::path(
    put, path = "/v1/capture-rules/{id}", tag = "triggers", request_body = CaptureRule, params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = Named<CaptureRule>), (status = 200, description = "Replaced, or the same", body = Named<CaptureRule>)),
)]
pub async fn put_capture_rule(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let rule = body.parse_into(CaptureRule::check).await?;
    Invalid::check_same_id(rule.id.as_ref(), &id)?;
    Ok(rules::reply(id.clone(), app.triggers.rules.put(&id, &editor.edit(), |_, _| rule.clone()).await?, |it| it))
}

#[utoipa::path(
    delete, path = "/v1/capture-rules/{id}", tag = "triggers", params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 204, description = "There is no such rule now")),
)]
pub async fn delete_capture_rule(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    _: NoBody,
) -> Result<StatusCode> {
    rules::delete::<CaptureRule, _>(&app.triggers.rules, &id, &editor).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// Stores nothing, and shows the first 100 matches.
    dry_run: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = CaptureReport)]
pub struct CaptureReply {
    lines: u64,
    /// The lines of which a rule made something.
    matched: usize,
    /// The lines that could not be read, or lacked what a matching rule needs.
    skipped: usize,
    relations: usize,
    events: usize,
    /// The first 100.
    errors: Vec<RowErrorReply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<Vec<MatchReply>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = CaptureMatch)]
pub struct MatchReply {
    row: u64,
    rule: Id,
    #[schema(value_type = Option<Object>)]
    relation: Option<serde_json::Value>,
    event: Option<Event>,
}

impl From<CapturedLine> for MatchReply {
    fn from(CapturedLine { row, rule, relation, event }: CapturedLine) -> Self {
        let relation = relation.map(|(tie, spec)| {
            serde_json::json!({"user_id": tie.user, "kind": tie.kind, "target": tie.target, "expires_at": spec.expires_at})
        });
        Self { row, rule, relation, event }
    }
}

/// Takes NDJSON, plain or gzipped: one request a line, with `method`, `path` and `status`. Posting it again doubles nothing.
#[utoipa::path(
    post, path = "/v1/request-log", tag = "triggers", params(LogQuery),
    request_body(content = String, content_type = "application/x-ndjson"),
    responses((status = 200, description = "What was captured is on disk", body = CaptureReply)),
)]
pub async fn post_request_log(
    State(app): State<App>,
    Query(query): Query<LogQuery>,
    body: JsonBody<64>,
) -> Result<Json<CaptureReply>> {
    let is_dry_run = query.dry_run == Some(true);
    let CaptureReport { lines, matches, errors } = app.triggers.capture.post(body.bytes(), is_dry_run).await?;
    Ok(Json(CaptureReply {
        lines,
        matched: matches.chunk_by(|a, b| a.row == b.row).count(),
        skipped: errors.len(),
        relations: matches.iter().flat_map(|it| &it.relation).count(),
        events: matches.iter().flat_map(|it| &it.event).count(),
        errors: first_errors(errors),
        matches: is_dry_run.then(|| matches.into_iter().take(MATCHES_SHOWN).map(Into::into).collect()),
    }))
}
