use super::Result;
use crate::http::body::{JsonBody, compute};
use crate::http::guard::{check_owner, seller_filter};
use crate::http::input::{Editor, Ids, Query, versioned};
use crate::http::paging::{self, Page};
use crate::{http::patch, wiring::App};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, extract::State};
use kupon_actors::document::{Precondition, Written};
use kupon_actors::terms::{Role, TypeEntry};
use kupon_domain::Id;
use kupon_domain::coupon_type::{CouponType, TypeSpec, TypeStatus};
use kupon_search::TextFinder;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use utoipa::{IntoParams, ToSchema};

/// It can be edited and sent back by `PUT`.
#[derive(Serialize)]
struct TypeReply<'a> {
    id: &'a Id,
    #[serde(flatten)]
    terms: &'a TypeSpec,
}

/// A type without its conditions, whose id lists can run to megabytes.
#[derive(Serialize, ToSchema)]
struct TypeSummary {
    id: Id,
    version: u64,
    status: TypeStatus,
    #[serde(flatten)]
    #[schema(inline)]
    headline: kupon_domain::coupon_type::Headline,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TypeQuery {
    seller_id: Option<Id>,
    #[param(inline)]
    status: Option<TypeStatus>,
    group: Option<Id>,
    /// Words, or parts of words, that the id and the name have between them.
    q: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

fn reply(entry: &TypeEntry, written: Written) -> Response {
    versioned(written, entry.version, TypeReply { id: entry.terms.id(), terms: entry.terms.spec() })
}

/// By id.
#[utoipa::path(
    get, path = "/v1/coupon-types", tag = "coupon types", params(TypeQuery),
    responses((status = 200, description = "A page of types", body = Page<TypeSummary>)),
)]
pub async fn list_types(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<TypeQuery>,
) -> Result<Response> {
    let (seller, now) = (seller_filter(&role, query.seller_id)?, app.clock.now());
    let mut finder = query.q.as_deref().map(TextFinder::new).transpose()?;
    let keep = |terms: &CouponType| {
        (seller.is_none() || terms.seller() == seller.as_ref())
            && query.status.is_none_or(|status| terms.status(now) == status)
            && query.group.as_ref().is_none_or(|group| terms.group() == Some(group))
            && finder.as_mut().is_none_or(|finder| finder.finds(&[terms.id(), &terms.spec().name]))
    };
    let listing = app.terms.coupon_types(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    let summaries = listing.map(|entry| TypeSummary {
        id: entry.terms.id().clone(),
        version: entry.version,
        status: entry.terms.status(now),
        headline: entry.terms.spec().headline(),
    });
    Ok(Json(Page::from(summaries)).into_response())
}

#[utoipa::path(
    get, path = "/v1/coupon-types/{id}", tag = "coupon types", params(("id" = String, Path)),
    responses((status = 200, description = "The type, with its version as the ETag", body = TypeSpec)),
)]
pub async fn get_type(State(app): State<App>, Extension(role): Extension<Role>, Ids([id]): Ids<1>) -> Result<Response> {
    let entry = app.terms.coupon_type(&id).await?;
    check_owner(&role, entry.terms.seller())?;
    Ok(reply(&entry, Written::Unchanged))
}

/// Creates a type, or with `If-Match` replaces its terms, for the coupons already issued too.
#[utoipa::path(
    put, path = "/v1/coupon-types/{id}", tag = "coupon types", request_body = TypeSpec,
    params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = TypeSpec), (status = 200, description = "Replaced, or the same", body = TypeSpec)),
)]
pub async fn put_type(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<32>,
) -> Result<Response> {
    let edit = editor.edit_or(Precondition::Absent);
    let (entry, written) =
        app.coupon_types.put(body.parse_into(|spec| CouponType::new(id, spec)).await?, &edit).await?;
    Ok(reply(&entry, written))
}

/// Changes terms by a JSON merge patch, for the coupons already issued too.
#[utoipa::path(
    patch, path = "/v1/coupon-types/{id}", tag = "coupon types",
    request_body(content = Object, content_type = "application/merge-patch+json"),
    params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The type as changed", body = TypeSpec)),
)]
pub async fn patch_type(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<32>,
) -> Result<Response> {
    let changes = Arc::new(body.parse::<serde_json::Value>().await?);
    let attempt = || async {
        let (current, changes) = (app.terms.coupon_type(&id).await?, changes.clone());
        check_owner(&editor.role, current.terms.seller())?;
        let edit = editor.edit_on(current.version);
        let merge =
            move || CouponType::new(current.terms.id().clone(), patch::merged(current.terms.spec(), &changes, &[])?);
        Ok(app.coupon_types.put(compute(true, merge).await??, &edit).await)
    };
    let (entry, written) = patch::until_applied(editor.asked, attempt).await?;
    Ok(reply(&entry, written))
}
