//! The same three routes for the dead letters of a webhook, a delivery source and a Kafka topic.

use super::Result;
use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page, PageQuery};
use crate::{http::body::NoBody, intake::Replay, wiring::App};
use axum::{Json, extract::State, http::StatusCode};
use kupon_actors::dead_letter::{DeadLetter, Origin};
use kupon_domain::{Id, Timestamp};
use kupon_triggers::Endpoint;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

#[derive(Serialize, ToSchema)]
#[schema(as = DeadLetter)]
pub struct DeadLetterReply {
    id: Id,
    /// Of its first failure.
    at: Timestamp,
    reason: String,
    /// The message as text, up to 65 KiB of it.
    body: String,
    /// The length of the whole.
    bytes: usize,
}

impl From<DeadLetter> for DeadLetterReply {
    fn from(DeadLetter { id, at, reason, body, bytes, .. }: DeadLetter) -> Self {
        Self { id, at, reason, body: String::from_utf8_lossy(&body).into(), bytes }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplayQuery {
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Replay)]
pub struct ReplayReply {
    /// No longer dead letters.
    replayed: u64,
    /// They stay, with their new reasons.
    rejected: u64,
    /// Unless null, more are left: ask again with this `cursor`.
    next: Option<String>,
}

async fn of_webhook(app: &App, id: Id) -> Result<Origin> {
    Ok(app.triggers.rules.get::<Endpoint>(&id).await?.rule.origin(id))
}

/// A misspelt name would look as if all were well.
async fn of_source(app: &App, name: Id) -> Result<Origin> {
    Ok(app.deliveries.sources.get(&name).await.map(|_| Origin::Source(name))?)
}

/// A topic is in no store, and may have left the configuration.
async fn of_topic(_: &App, name: Id) -> Result<Origin> {
    Ok(Origin::Topic(name))
}

macro_rules! dead_letter_routes {
    ($origin:path, $parent:literal, $tag:literal, $list:ident, $replay:ident, $delete:ident) => {{
        /// In a stable order that means nothing.
        #[utoipa::path(
            get, path = concat!($parent, "/dead-letters"), tag = $tag, params(("id" = String, Path), PageQuery),
            responses((status = 200, description = "A page of dead letters", body = Page<DeadLetterReply>)),
        )]
        async fn $list(
            State(app): State<App>,
            Ids([id]): Ids<1>,
            Query(query): Query<PageQuery>,
        ) -> Result<Json<Page<DeadLetterReply>>> {
            let page = paging::request(query.limit, query.cursor.as_deref())?;
            let letters = app.dead_letters.list(&$origin(&app, id).await?, &page).await?;
            Ok(Json(letters.map(DeadLetterReply::from).into()))
        }

        /// Tries them again.
        #[utoipa::path(
            post, path = concat!($parent, "/dead-letters/replay"), tag = $tag, params(("id" = String, Path), ReplayQuery),
            responses((status = 200, description = "How it went", body = ReplayReply)),
        )]
        async fn $replay(
            State(app): State<App>,
            Ids([id]): Ids<1>,
            Query(query): Query<ReplayQuery>,
            _: NoBody,
        ) -> Result<Json<ReplayReply>> {
            let (cursor, origin) = (paging::request(None, query.cursor.as_deref())?.cursor, $origin(&app, id).await?);
            let Replay { replayed, rejected, next } = app.replay_dead_letters(origin, cursor).await?;
            Ok(Json(ReplayReply { replayed, rejected, next: next.as_deref().map(paging::write_cursor) }))
        }

        #[utoipa::path(
            delete, path = concat!($parent, "/dead-letters/{letter}"), tag = $tag,
            params(("id" = String, Path), ("letter" = String, Path)),
            responses((status = 204, description = "There is no such dead letter now")),
        )]
        async fn $delete(State(app): State<App>, Ids([id, letter]): Ids<2>, _: NoBody) -> Result<StatusCode> {
            Ok(app.dead_letters.delete(&$origin(&app, id).await?, &letter).await.map(|()| StatusCode::NO_CONTENT)?)
        }

        OpenApiRouter::new().routes(routes!($list)).routes(routes!($replay)).routes(routes!($delete))
    }};
}

pub fn routes() -> OpenApiRouter<App> {
    let of_webhooks = dead_letter_routes!(
        of_webhook,
        "/v1/webhooks/{id}",
        "webhooks",
        list_webhook_dead_letters,
        replay_webhook_dead_letters,
        delete_webhook_dead_letter
    );
    let of_sources = dead_letter_routes!(
        of_source,
        "/v1/delivery-sources/{id}",
        "deliveries",
        list_source_dead_letters,
        replay_source_dead_letters,
        delete_source_dead_letter
    );
    let of_topics = dead_letter_routes!(
        of_topic,
        "/v1/kafka/topics/{id}",
        "kafka",
        list_topic_dead_letters,
        replay_topic_dead_letters,
        delete_topic_dead_letter
    );
    of_webhooks.merge(of_sources).merge(of_topics)
}
