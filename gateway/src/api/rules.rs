//! What recipes, capture rules, webhooks and delivery sources share: each is a document under an id.

use super::Result;
use crate::http::input::put_status;
use crate::http::paging::{self, Page, PageQuery};
use axum::{Json, http::StatusCode};
use kupon_actors::{Author, Node, Rule};
use kupon_domain::{Id, Invalid};
use serde::Serialize;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Named<T> {
    pub id: Id,
    #[serde(flatten)]
    pub rule: T,
}

/// A body may have an `id`, so that what a `GET` gives can be `PUT`.
pub fn check_id(in_body: &Option<Id>, in_path: &Id) -> Result<()> {
    Ok(Invalid::check_same_id(in_body.as_ref(), in_path)?)
}

pub fn saved<T>(id: Id, rule: T, is_new: bool) -> (StatusCode, Json<Named<T>>) {
    (put_status(is_new), Json(Named { id, rule }))
}

pub async fn list<R: Rule, T>(node: &Node, query: PageQuery, show: fn(R) -> T) -> Result<Json<Page<Named<T>>>> {
    let listing = node.list_rules(&paging::request(query.limit, query.cursor.as_deref())?).await?;
    Ok(Json(listing.map(|(id, rule)| Named { id, rule: show(rule) }).into()))
}

pub async fn delete<R: Rule>(node: &Node, id: &Id, author: &Author) -> Result<StatusCode> {
    Ok(node.delete_rule::<R>(id, author).await.map(|()| StatusCode::NO_CONTENT)?)
}
