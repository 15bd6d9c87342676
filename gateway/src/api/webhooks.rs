use super::Result;
use super::rules::{self, Named};
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Editor, Ids, Query};
use crate::http::paging::{Page, PageQuery};
use crate::wiring::App;
use axum::{Json, extract::State, http::StatusCode, response::Response};
use kupon_domain::Invalid;
use kupon_triggers::{Endpoint, webhook::WebhookSpec};

/// By id, without their secrets.
#[utoipa::path(
    get, path = "/v1/webhooks", tag = "webhooks", params(PageQuery),
    responses((status = 200, description = "A page of webhooks", body = Page<Named<WebhookSpec>>)),
)]
pub async fn list_webhooks(
    State(app): State<App>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<Named<WebhookSpec>>>> {
    rules::list(&app.triggers.rules, query, |endpoint: Endpoint| WebhookSpec { secret: None, ..endpoint.spec }).await
}

#[utoipa::path(
    get, path = "/v1/webhooks/{id}", tag = "webhooks", params(("id" = String, Path)),
    responses((status = 200, description = "The webhook, with its secret", body = Named<WebhookSpec>)),
)]
pub async fn get_webhook(State(app): State<App>, Ids([id]): Ids<1>) -> Result<Response> {
    Ok(rules::reply(id.clone(), app.triggers.rules.get(&id).await?, |it: Endpoint| it.spec))
}

/// Creates a webhook, or replaces it. Messages that wait go to the new URL.
#[utoipa::path(
    put, path = "/v1/webhooks/{id}", tag = "webhooks", request_body = WebhookSpec, params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = Named<WebhookSpec>), (status = 200, description = "Replaced, or the same", body = Named<WebhookSpec>)),
)]
pub async fn put_webhook(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let spec = body.parse_into(WebhookSpec::check).await?;
    Invalid::check_same_id(spec.id.as_ref(), &id)?;
    Ok(rules::reply(id.clone(), app.triggers.webhooks.put(&id, &spec, &editor.edit()).await?, |it| it.spec))
}

/// With the messages that wait for it.
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}", tag = "webhooks", params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 204, description = "There is no such webhook now")),
)]
pub async fn delete_webhook(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    _: NoBody,
) -> Result<StatusCode> {
    rules::delete::<Endpoint, _>(&app.triggers.rules, &id, &editor).await
}
