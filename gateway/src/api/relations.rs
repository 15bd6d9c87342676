use super::Result;
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Ids, Query, put_status};
use crate::http::paging::{self, Page, PageQuery};
use crate::{http::problem::Problem, wiring::App};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::terms::Role;
use kupon_domain::{Id, Timestamp};
use kupon_triggers::recipe::SUPPRESS;
use kupon_triggers::relation::{Relation, RelationSpec, Tie};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Relation)]
pub struct RelationReply {
    user_id: Id,
    kind: Id,
    target: Id,
    at: Timestamp,
    expires_at: Option<Timestamp>,
    #[schema(value_type = Option<Object>)]
    data: Option<serde_json::Value>,
}

impl From<Relation> for RelationReply {
    fn from(Relation { tie: Tie { user, kind, target }, at, expires_at, data }: Relation) -> Self {
        Self { user_id: user, kind, target, at, expires_at, data: data.and_then(|data| data.parse().ok()) }
    }
}

fn check_role(role: &Role, kind: &Id) -> Result<()> {
    match *role == Role::Crm && **kind != *SUPPRESS {
        true => Err(Problem::forbidden(format!("a crm key writes only relations of the kind {SUPPRESS}"))),
        false => Ok(()),
    }
}

/// Kinds such as `follow` (a seller), `favorite` and `view` (a product). The body may be empty.
#[utoipa::path(
    put, path = "/v1/users/{user}/relations/{kind}/{target}", tag = "relations", request_body = Option<RelationSpec>,
    params(("user" = String, Path), ("kind" = String, Path), ("target" = String, Path)),
    responses((status = 201, description = "Created", body = RelationReply), (status = 200, description = "Replaced, or the same", body = RelationReply)),
)]
pub async fn put_relation(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([user, kind, target]): Ids<3>,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<RelationReply>)> {
    check_role(&role, &kind)?;
    let (relation, is_new) =
        app.triggers.relations.put(&Tie { user, kind, target }, body.parse_or_default().await?).await?;
    Ok((put_status(is_new), Json(relation.into())))
}

#[utoipa::path(
    delete, path = "/v1/users/{user}/relations/{kind}/{target}", tag = "relations",
    params(("user" = String, Path), ("kind" = String, Path), ("target" = String, Path)),
    responses((status = 204, description = "There is no such relation now")),
)]
pub async fn delete_relation(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([user, kind, target]): Ids<3>,
    _: NoBody,
) -> Result<StatusCode> {
    check_role(&role, &kind)?;
    app.triggers.relations.delete(&Tie { user, kind, target }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// By target.
#[utoipa::path(
    get, path = "/v1/users/{user}/relations/{kind}", tag = "relations",
    params(("user" = String, Path), ("kind" = String, Path), PageQuery),
    responses((status = 200, description = "A page of relations", body = Page<RelationReply>)),
)]
pub async fn list_relations_of_user(
    State(app): State<App>,
    Ids([user, kind]): Ids<2>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<RelationReply>>> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    Ok(Json(app.triggers.relations.of_user(&user, &kind, &page).await?.map(RelationReply::from).into()))
}

/// In a stable order that means nothing.
#[utoipa::path(
    get, path = "/v1/relations/{kind}/{target}", tag = "relations",
    params(("kind" = String, Path), ("target" = String, Path), PageQuery),
    responses((status = 200, description = "A page of relations", body = Page<RelationReply>)),
)]
pub async fn list_relations_to_target(
    State(app): State<App>,
    Ids([kind, target]): Ids<2>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<RelationReply>>> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    Ok(Json(app.triggers.relations.to_target(&kind, &target, &page).await?.map(RelationReply::from).into()))
}
