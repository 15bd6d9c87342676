use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page, PageQuery};
use crate::{api::Result, http::body::NoBody, wiring::App};
use axum::{Json, extract::State};
use kupon_domain::{Id, Timestamp};
use kupon_triggers::recipe::{Message, Outcome, Step, Verdict};
use kupon_triggers::{Filed, Run, RunState};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
pub struct MessageReply {
    id: String,
    recipe: Id,
    variant: Id,
    event: Id,
    title: String,
    body: String,
    at: Timestamp,
    clicked_at: Option<Timestamp>,
}

fn as_message(Filed { id, outcome }: Filed) -> MessageReply {
    let (variant, message) = outcome.message().expect("only outcomes with a message are kept");
    let (variant, Message { title, body, clicked_at }) = (variant.clone(), message.clone());
    let Outcome { event, recipe, at, .. } = outcome;
    MessageReply { id: id.to_string(), recipe, variant, event, title, body, at, clicked_at }
}

/// Newest first.
#[utoipa::path(
    get, path = "/v1/users/{user}/messages", tag = "triggers", params(("user" = String, Path), PageQuery),
    responses((status = 200, description = "A page of the inbox", body = Page<MessageReply>)),
)]
pub async fn list_messages(
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<MessageReply>>> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    Ok(Json(
        app.triggers
            .inboxes
            .outcomes(&user, &page, |outcome| outcome.message().is_some())
            .await?
            .map(as_message)
            .into(),
    ))
}

/// Only the first click counts.
#[utoipa::path(
    post, path = "/v1/users/{user}/messages/{id}/click", tag = "triggers", params(("user" = String, Path), ("id" = String, Path)),
    responses((status = 200, description = "The message", body = MessageReply)),
)]
pub async fn click_message(State(app): State<App>, Ids([user, id]): Ids<2>, _: NoBody) -> Result<Json<MessageReply>> {
    Ok(Json(as_message(app.triggers.inboxes.click(&user, &id).await?)))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Outcome)]
pub struct OutcomeReply {
    event: Id,
    pub recipe: Id,
    /// `served`, `withheld` (every action was), `holdout`, `filtered`, `not_in_audience`, `no_audience`,
    /// `pending`, `paused` or `withdrawn`.
    outcome: &'static str,
    pub detail: String,
    variant: Option<Id>,
    actions: Vec<ActionReply>,
    /// The id of its message.
    message: Option<String>,
    /// When the user's turn came.
    at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ActionOutcome)]
pub struct ActionReply {
    action: String,
    /// Null if it was done. Else `user_fatigue`, `service_fatigue`, `sender_fatigue`, `missing_field`,
    /// `at_per_user`, `coupon_unavailable`, `wallet_full` or `no_coupon`.
    withheld: Option<&'static str>,
}

impl OutcomeReply {
    fn bare(event: Id, recipe: Id, (outcome, detail): (&'static str, String)) -> Self {
        Self { event, recipe, outcome, detail, variant: None, actions: Vec::new(), message: None, at: None }
    }

    /// For a user whose turn has not come.
    pub fn absent(event: &Id, Run { recipe, audience, state, .. }: Run) -> Self {
        let verdict = match state {
            RunState::Running(_) => ("pending", format!("it is still on its way to {audience}")),
            RunState::Done => ("not_in_audience", format!("the user was not among {audience}")),
            RunState::Stopped(skip) => (skip.code(), skip.to_string()),
        };
        Self::bare(event.clone(), recipe, verdict)
    }
}

impl From<Filed> for OutcomeReply {
    fn from(Filed { id, outcome: Outcome { event, recipe, at, verdict } }: Filed) -> Self {
        let (variant, steps, message) = match verdict {
            Verdict::Skipped(skip) => {
                return Self { at: Some(at), ..Self::bare(event, recipe, (skip.code(), skip.to_string())) };
            }
            Verdict::Served { variant, steps, message, .. } => (variant, steps, message),
        };
        let in_words = |Step { action, withheld }: &Step| match withheld {
            Some(reason) => format!("no {action}, as {reason}"),
            None => format!("{action} done"),
        };
        let detail = format!("in variant {variant:?}, {}", steps.iter().map(in_words).collect::<Vec<_>>().join("; "));
        let verdict = match &steps[..] {
            [] => ("holdout", format!("the user is in {variant:?}, which is a holdout")),
            steps if steps.iter().all(|step| step.withheld.is_some()) => ("withheld", detail),
            _ => ("served", detail),
        };
        let actions =
            steps.into_iter().map(|it| ActionReply { action: it.action, withheld: it.withheld.map(|it| it.code()) });
        let (variant, message) = (Some(variant), message.map(|_| id.to_string()));
        Self { variant, actions: actions.collect(), message, at: Some(at), ..Self::bare(event, recipe, verdict) }
    }
}

/// All that recipes have done or left undone for a user in their audience, newest first.
#[utoipa::path(
    get, path = "/v1/users/{user}/outcomes", tag = "triggers", params(("user" = String, Path), PageQuery),
    responses((status = 200, description = "A page of outcomes", body = Page<OutcomeReply>)),
)]
pub async fn list_outcomes(
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<OutcomeReply>>> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    Ok(Json(app.triggers.inboxes.outcomes(&user, &page, |_| true).await?.map(OutcomeReply::from).into()))
}
