use super::Result;
use crate::http::input::{Ids, Query, idempotency_key, put_status};
use crate::http::paging::{self, Page};
use crate::{http::body::JsonBody, http::guard::seller_filter, http::problem::Problem, wiring::App};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, extract::State};
use kupon_actors::terms::Role;
use kupon_campaigns::CollectableFilter;
use kupon_domain::{Id, coupon_type::Offer};
use kupon_store::Listing;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with type")]
pub struct CollectRequest {
    r#type: Id,
}

/// Puts a coupon of a type with `collect` into the user's wallet.
#[utoipa::path(
    post, path = "/v1/users/{user}/coupons", tag = "coupons", request_body = CollectRequest,
    params(("user" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "Required when `per_user` is above 1")),
    responses(
        (status = 201, description = "Collected", body = CollectRequest),
        (status = 200, description = "The user is at `per_user`, or this is a repeat", body = CollectRequest),
    ),
)]
pub async fn collect_coupon(
    State(app): State<App>,
    Ids([user]): Ids<1>,
    headers: HeaderMap,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<CollectRequest>)> {
    let request: CollectRequest = body.parse().await?;
    let is_new = app.campaigns.collecting.collect(user, request.r#type.clone(), idempotency_key(&headers)?).await?;
    Ok((put_status(is_new), Json(request)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CollectableQuery {
    /// Those that list this product.
    product: Option<Id>,
    /// Those that this seller funds.
    seller: Option<Id>,
    /// `true` gives the Mega Coupons.
    featured: Option<bool>,
    /// Marks those that this user has.
    user: Option<Id>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Collectable)]
struct CollectableReply<'a> {
    #[serde(flatten)]
    offer: Offer<'a>,
    requires_follow: bool,
    featured: bool,
    /// Of its limit; null without one.
    left: Option<u64>,
    /// This and the next come with `user`.
    #[serde(skip_serializing_if = "Option::is_none")]
    collected: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_per_user: Option<bool>,
}

/// The active types with `collect`, by id. Those that have run out are left out, unless `user` has one.
#[utoipa::path(
    get, path = "/v1/collectable", tag = "coupons", params(CollectableQuery),
    responses((status = 200, description = "A page of types", body = Page<CollectableReply>)),
)]
pub async fn list_collectable(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<CollectableQuery>,
) -> Result<Response> {
    let CollectableQuery { product, seller, featured, user, limit, cursor } = query;
    if role.seller().is_some() && user.is_some() {
        return Err(Problem::forbidden("user: a seller's key cannot read wallets"));
    }
    let filter = CollectableFilter { product, seller: seller_filter(&role, seller)?, featured, user };
    let found = app.campaigns.collecting.collectable(filter, &paging::request(limit, cursor.as_deref())?).await?;
    let items = found.items.iter().map(|it| CollectableReply {
        offer: it.entry.terms.offer(),
        requires_follow: it.entry.terms.collect().is_some_and(|collect| collect.requires_follow()),
        featured: it.entry.terms.is_featured(),
        left: it.left,
        collected: it.owned.map(|(has_one, _)| has_one),
        at_per_user: it.owned.map(|(_, has_all)| has_all),
    });
    Ok(Json(Page::from(Listing { items: items.collect(), next: found.next.clone() })).into_response())
}
