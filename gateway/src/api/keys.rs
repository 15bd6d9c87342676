use super::Result;
use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page, PageQuery};
use crate::{http::body::JsonBody, wiring::App};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::terms::{ApiKey, Role};
use kupon_actors::{Secret, audit::Author};
use kupon_domain::{Id, Invalid, Timestamp};
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;
use utoipa::ToSchema;

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Role)]
pub enum RoleName {
    Admin,
    Crm,
    Storefront,
    Seller,
    Support,
}

impl From<&Role> for RoleName {
    fn from(role: &Role) -> Self {
        match role {
            Role::Admin => Self::Admin,
            Role::Crm => Self::Crm,
            Role::Storefront => Self::Storefront,
            Role::Seller(_) => Self::Seller,
            Role::Support => Self::Support,
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a role")]
pub struct KeyRequest {
    role: RoleName,
    /// For the role `seller`, and only for it.
    seller_id: Option<Id>,
    /// A label for people.
    name: Option<Id>,
    /// Requests a second, on each node.
    #[schema(value_type = Option<u32>, minimum = 1)]
    rate_limit: Option<NonZeroU32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with rate_limit")]
pub struct KeyChange {
    /// Null leaves the key to the node's default.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(value_type = Option<u32>, minimum = 1, required = true)]
    rate_limit: Option<NonZeroU32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub struct KeyReply {
    id: String,
    role: RoleName,
    seller_id: Option<Id>,
    name: Option<String>,
    created_at: Timestamp,
    rate_limit: Option<u32>,
    /// Shown once, at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl From<ApiKey> for KeyReply {
    fn from(key: ApiKey) -> Self {
        Self {
            id: key.id(),
            role: (&key.role).into(),
            seller_id: key.role.seller().cloned(),
            name: key.name,
            created_at: key.created_at,
            rate_limit: key.rate_limit.map(u32::from),
            key: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Caller {
    /// The id of the key.
    id: String,
    role: RoleName,
    seller_id: Option<Id>,
}

/// What the key of this request is. It answers with the store down too.
#[utoipa::path(get, path = "/v1/me", tag = "keys", responses((status = 200, description = "The key", body = Caller)))]
pub async fn get_caller(Extension(role): Extension<Role>, Extension(Author(id)): Extension<Author>) -> Json<Caller> {
    Json(Caller { id: id.unwrap_or_default(), role: (&role).into(), seller_id: role.seller().cloned() })
}

/// Makes a key, and shows its secret this once.
#[utoipa::path(
    post, path = "/v1/keys", tag = "keys", request_body = KeyRequest,
    responses((status = 201, description = "The key, with its secret", body = KeyReply)),
)]
pub async fn create_key(
    State(app): State<App>,
    Extension(author): Extension<Author>,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<KeyReply>)> {
    let request: KeyRequest = body.parse().await?;
    let role = match (request.role, request.seller_id) {
        (RoleName::Seller, Some(seller)) => Role::Seller(seller),
        (RoleName::Admin, None) => Role::Admin,
        (RoleName::Crm, None) => Role::Crm,
        (RoleName::Storefront, None) => Role::Storefront,
        (RoleName::Support, None) => Role::Support,
        _ => return Err(Invalid::value("seller_id", "give it with the role seller, and with no other").into()),
    };
    let secret = Secret::generate();
    let mut key = app.keys.new_key(&secret, role, request.name.map(|name| name.to_string()));
    key.rate_limit = request.rate_limit;
    let key = app.keys.create(&key, &author).await?;
    Ok((StatusCode::CREATED, Json(KeyReply { key: Some(secret.0), ..key.into() })))
}

#[utoipa::path(
    get, path = "/v1/keys", tag = "keys", params(PageQuery),
    responses((status = 200, description = "A page of keys, without their secrets", body = Page<KeyReply>)),
)]
pub async fn list_keys(State(app): State<App>, Query(query): Query<PageQuery>) -> Result<Json<Page<KeyReply>>> {
    Ok(Json(app.keys.list(&paging::request(query.limit, query.cursor.as_deref())?).await?.map(KeyReply::from).into()))
}

/// Sets or removes its rate limit.
#[utoipa::path(
    patch, path = "/v1/keys/{id}", tag = "keys", request_body = KeyChange, params(("id" = String, Path)),
    responses((status = 200, description = "The key as changed", body = KeyReply)),
)]
pub async fn patch_key(
    State(app): State<App>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Json<KeyReply>> {
    let KeyChange { rate_limit } = body.parse().await?;
    Ok(Json(app.keys.limit(&id, rate_limit, &author).await?.into()))
}

/// Takes effect at once on this node, and within a second on the others.
#[utoipa::path(
    delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = 204, description = "Revoked, now or before")),
)]
pub async fn revoke_key(
    State(app): State<App>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
) -> Result<StatusCode> {
    app.keys.revoke(&id, &author).await?;
    Ok(StatusCode::NO_CONTENT)
}
