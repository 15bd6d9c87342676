use super::Result;
use super::rules::{self, Named};
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Ids, Query};
use crate::http::paging::{Page, PageQuery};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::{Author, Endpoint, Node};
use kupon_domain::webhook::WebhookSpec;

/// By id, without their secrets.
#[utoipa::path(
    get, path = "/v1/webhooks", tag = "webhooks", params(PageQuery),
    responses((status = 200, description = "A page of webhooks", body = Page<Named<WebhookSpec>>)),
)]
pub async fn list_webhooks(
    State(node): State<Node>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<Named<WebhookSpec>>>> {
    rules::list(&node, query, |endpoint: Endpoint| WebhookSpec { secret: None, ..endpoint.spec }).await
}

#[utoipa::path(
    get, path = "/v1/webhooks/{id}", tag = "webhooks", params(("id" = String, Path)),
    responses((status = 200, description = "The webhook, with its secret", body = Named<WebhookSpec>)),
)]
pub async fn get_webhook(State(node): State<Node>, Ids([id]): Ids<1>) -> Result<Json<Named<WebhookSpec>>> {
    Ok(Json(Named { rule: node.rule::<Endpoint>(&id).await?.spec, id }))
}

/// Creates a webhook, or replaces it. Messages that wait go to the new URL.
#[utoipa::path(
    put, path = "/v1/webhooks/{id}", tag = "webhooks", request_body = WebhookSpec, params(("id" = String, Path)),
    responses((status = 201, description = "Created", body = Named<WebhookSpec>), (status = 200, description = "Replaced, or the same", body = Named<WebhookSpec>)),
)]
pub async fn put_webhook(
    State(node): State<Node>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<Named<WebhookSpec>>)> {
    let spec = body.parse_into(WebhookSpec::check).await?;
    rules::check_id(&spec.id, &id)?;
    let (endpoint, is_new) = node.put_webhook(&id, &spec, &author).await?;
    Ok(rules::saved(id, endpoint.spec, is_new))
}

/// With the messages that wait for it.
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}", tag = "webhooks", params(("id" = String, Path)),
    responses((status = 204, description = "There is no such webhook now")),
)]
pub async fn delete_webhook(
    State(node): State<Node>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    _: NoBody,
) -> Result<StatusCode> {
    rules::delete::<Endpoint>(&node, &id, &author).await
}
