//! The followers that the logs wait for, and the operator's way out when one never comes back.

use super::Result;
use crate::{http::body::NoBody, http::paging::Page, wiring::App};
use axum::extract::{Path, State, rejection::PathRejection};
use axum::{Json, http::StatusCode};
use kupon_actors::{Conflict, Error};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Follower)]
pub struct FollowerReply {
    name: String,
    /// The age of the first entry that it has not read.
    lag_ms: u64,
}

/// The followers that run once for the whole cluster. A log keeps all that one of them has yet to read.
#[utoipa::path(
    get, path = "/v1/cluster/followers", tag = "operations",
    responses((status = 200, description = "All of them", body = Page<FollowerReply>)),
)]
pub async fn list_followers(State(app): State<App>) -> Result<Json<Page<FollowerReply>>> {
    let followers = app.followers.shared(app.clock.now().millis()).await?.into_iter();
    let items = followers.map(|it| FollowerReply { name: it.name, lag_ms: it.lag.as_millis() as u64 }).collect();
    Ok(Json(Page { items, next: None }))
}

/// Gives up for good every event that the follower has not read, so that its log can be trimmed.
#[utoipa::path(
    post, path = "/v1/cluster/followers/{name}/skip", tag = "operations", params(("name" = String, Path)),
    responses((status = 204, description = "If it still runs, it goes on with new events")),
)]
pub async fn skip_follower(
    State(app): State<App>,
    path: std::result::Result<Path<String>, PathRejection>,
    _: NoBody,
) -> Result<StatusCode> {
    // A name holds a Kafka topic, so it can be longer than an id.
    let name = path.map(|Path(name)| name).unwrap_or_default();
    let follower = app.followers.shared(app.clock.now().millis()).await?.into_iter().find(|it| it.name == name);
    let follower = follower.ok_or_else(|| Error::NotFound(format!("no log waits for a follower {name:?}")))?;
    if !follower.can_skip {
        let problem = format!("the log of {name:?} is never trimmed, so skipping would free nothing");
        return Err(Error::Conflict(Conflict::NotSkippable, problem).into());
    }
    app.followers.skip(&follower).await?;
    tracing::warn!(follower = %name, lag = ?follower.lag, "an operator has skipped its events");
    Ok(StatusCode::NO_CONTENT)
}
