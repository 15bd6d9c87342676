use super::messages::OutcomeReply;
use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page};
use crate::{api::Result, http::body::JsonBody, wiring::App};
use axum::{Json, extract::State, http::StatusCode};
use kupon_domain::Id;
use kupon_triggers::recipe::{Event, EventSpec};
use kupon_triggers::{EventHeading, Run, RunState};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
#[schema(as = EventProgress)]
pub struct EventReply {
    #[serde(flatten)]
    event: Event,
    /// `running` or `done`.
    status: &'static str,
    /// One for each recipe that was on this kind when the event came.
    recipes: Vec<RunReply>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Run)]
pub struct RunReply {
    recipe: Id,
    /// `running`, `done` or `stopped`.
    status: &'static str,
    /// The users whose turn has come.
    reached: u64,
    /// Why it stopped.
    detail: Option<String>,
}

impl From<(Event, Vec<Run>)> for EventReply {
    fn from((event, runs): (Event, Vec<Run>)) -> Self {
        let status = if runs.iter().any(Run::is_running) { "running" } else { "done" };
        let recipes = runs.into_iter().map(|Run { recipe, reached, state, .. }| {
            let (status, detail) = match state {
                RunState::Running(_) => ("running", None),
                RunState::Done => ("done", None),
                RunState::Stopped(skip) => ("stopped", Some(skip.to_string())),
            };
            RunReply { recipe, status, reached, detail }
        });
        Self { event, status, recipes: recipes.collect() }
    }
}

/// Each user of each recipe's audience gets it once, however often it is sent.
#[utoipa::path(
    put, path = "/v1/events/{id}", tag = "triggers", request_body = EventSpec, params(("id" = String, Path)),
    responses((status = 202, description = "It is on disk", body = EventReply)),
)]
pub async fn put_event(
    State(app): State<App>,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<EventReply>)> {
    let event = body.parse::<EventSpec>().await?.check(id, app.clock.now())?;
    Ok((StatusCode::ACCEPTED, Json(app.triggers.events.put(&event).await?.into())))
}

#[utoipa::path(
    get, path = "/v1/events/{id}", tag = "triggers", params(("id" = String, Path)),
    responses((status = 200, description = "The event, and how far each recipe is", body = EventReply)),
)]
pub async fn get_event(State(app): State<App>, Ids([id]): Ids<1>) -> Result<Json<EventReply>> {
    Ok(Json(app.triggers.events.get(&id).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    kind: Option<Id>,
    target: Option<Id>,
    recipe: Option<Id>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Newest first. One of the product's own is here only if a recipe was listening.
#[utoipa::path(
    get, path = "/v1/events", tag = "triggers", params(EventQuery),
    responses((status = 200, description = "A page of events", body = Page<Event>)),
)]
pub async fn list_events(State(app): State<App>, Query(query): Query<EventQuery>) -> Result<Json<Page<Event>>> {
    let keep = |event: &EventHeading| {
        query.kind.as_ref().is_none_or(|kind| *kind == event.kind)
            && query.target.as_ref().is_none_or(|target| *target == event.target)
            && query.recipe.as_ref().is_none_or(|recipe| event.recipes.contains(recipe))
    };
    Ok(Json(app.triggers.events.list(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?.into()))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Explanation)]
pub struct ExplanationReply {
    /// All of it in words.
    detail: String,
    recipes: Vec<OutcomeReply>,
}

/// Why the user got something for the event, or did not.
#[utoipa::path(
    get, path = "/v1/events/{id}/users/{user}", tag = "triggers", params(("id" = String, Path), ("user" = String, Path)),
    responses((status = 200, description = "By recipe", body = ExplanationReply)),
)]
pub async fn explain_event(State(app): State<App>, Ids([id, user]): Ids<2>) -> Result<Json<ExplanationReply>> {
    let (event, runs) = app.triggers.inboxes.explain(&id, &user).await?;
    let recipes = Vec::from_iter(
        runs.into_iter().map(|(run, filed)| filed.map_or_else(|| OutcomeReply::absent(&id, run), Into::into)),
    );
    let detail = match recipes.is_empty() {
        true => format!("no recipe was on {:?} when the event came", event.kind),
        false => recipes.iter().map(|it| format!("{}: {}", it.recipe, it.detail)).collect::<Vec<_>>().join(". "),
    };
    Ok(Json(ExplanationReply { detail, recipes }))
}
