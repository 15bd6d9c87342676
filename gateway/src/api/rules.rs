//! What recipes, capture rules, webhooks and delivery sources share: each is a document under an id.

use super::Result;
use crate::http::input::{Editor, versioned};
use crate::http::paging::{self, Page, PageQuery};
use axum::{Json, http::StatusCode, response::Response};
use kupon_actors::rules::{Rule, RuleSet, Rules, Shelf, Versioned};
use kupon_domain::Id;
use serde::Serialize;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Named<T> {
    pub id: Id,
    #[serde(flatten)]
    pub rule: T,
}

/// One rule as `show` has it, with its version as the ETag.
pub fn reply<R, T: Serialize>(
    id: Id,
    Versioned { version, rule, written }: Versioned<R>,
    show: fn(R) -> T,
) -> Response {
    versioned(written, version, Named { id, rule: show(rule) })
}

pub async fn list<R: Rule, S: RuleSet + AsRef<Shelf<R>>, T>(
    rules: &Rules<S>,
    query: PageQuery,
    show: fn(R) -> T,
) -> Result<Json<Page<Named<T>>>> {
    let listing = rules.list(&paging::request(query.limit, query.cursor.as_deref())?).await?;
    Ok(Json(listing.map(|(id, rule)| Named { id, rule: show(rule) }).into()))
}

pub async fn delete<R: Rule, S: RuleSet>(rules: &Rules<S>, id: &Id, editor: &Editor) -> Result<StatusCode> {
    Ok(rules.delete::<R>(id, &editor.edit()).await.map(|()| StatusCode::NO_CONTENT)?)
}
