use super::Result;
use crate::http::body::JsonBody;
use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page};
use axum::response::{IntoResponse, Response};
use axum::{Json, extract::State, http::HeaderMap};
use kupon_actors::{Listing, Node};
use kupon_domain::wallet::CouponStatus;
use kupon_domain::{Id, Invalid, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with user_ids")]
pub struct IssueRequest {
    /// A user who is listed twice asks for two coupons.
    user_ids: Vec<Id>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Issued)]
pub struct IssueReply {
    issued: u32,
    /// Those at `per_user`.
    skipped: u32,
    /// Users who are at the limit of live coupons. Left out when there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    wallet_full: Vec<Id>,
}

/// Gives a coupon of this type to each user. After a 503, send the same request again.
#[utoipa::path(
    post, path = "/v1/coupon-types/{id}/coupons", tag = "coupons", request_body = IssueRequest,
    params(("id" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "Required when `per_user` is above 1")),
    responses((status = 200, description = "Issued", body = IssueReply)),
)]
pub async fn issue_coupons(
    State(node): State<Node>,
    Ids([id]): Ids<1>,
    headers: HeaderMap,
    body: JsonBody<16>,
) -> Result<Json<IssueReply>> {
    let request: IssueRequest = body.parse().await?;
    let key = headers.get("idempotency-key").map(|key| key.as_bytes());
    if key.is_some_and(<[u8]>::is_empty) {
        return Err(Invalid::value("Idempotency-Key", "is empty; give each request its own").into());
    }
    let outcome = node.issue(&id, request.user_ids, key).await?;
    Ok(Json(IssueReply { issued: outcome.issued, skipped: outcome.skipped, wallet_full: outcome.refused }))
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatusFilter {
    Active,
    Held,
    Used,
    Expired,
    /// No coupon leaves its wallet, so this finds none.
    Archived,
}

impl StatusFilter {
    fn keeps(self, status: CouponStatus) -> bool {
        matches!(
            (self, status),
            (Self::Active, CouponStatus::Active)
                | (Self::Held, CouponStatus::Held)
                | (Self::Used, CouponStatus::Used)
                | (Self::Expired, CouponStatus::Expired)
        )
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WalletQuery {
    status: Option<StatusFilter>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Coupon)]
struct CouponReply<'a> {
    r#type: &'a Id,
    name: &'a str,
    status: CouponStatus,
    issued_at: Timestamp,
    ends_at: Timestamp,
    #[serde(skip)]
    nth_of_type: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Wallet)]
struct WalletReply<'a> {
    items: Vec<CouponReply<'a>>,
    next: Option<String>,
    /// Present when the answer may lack a recent change.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<bool>,
}

/// A user's coupons, by type id.
#[utoipa::path(
    get, path = "/v1/users/{user}/coupons", tag = "coupons", params(("user" = String, Path), WalletQuery),
    responses((status = 200, description = "A page of the wallet", body = WalletReply)),
)]
pub async fn list_coupons(
    State(node): State<Node>,
    Ids([user]): Ids<1>,
    Query(query): Query<WalletQuery>,
) -> Result<Response> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    let parse = |cursor: Vec<u8>| serde_json::from_slice::<(Id, usize)>(&cursor).map_err(|_| paging::bad_cursor());
    let after = page.cursor.map(parse).transpose()?;
    let (wallet, now) = (node.wallet(&user).await?, node.clock.now());
    let mut holdings: Vec<_> = wallet.holdings().collect();
    holdings.sort_unstable_by_key(|holding| holding.terms.id());
    let coupons = holdings.iter().flat_map(|holding| {
        holding.coupons.iter().enumerate().map(|(nth_of_type, coupon)| CouponReply {
            r#type: holding.terms.id(),
            name: &holding.terms.spec().name,
            status: coupon.status(holding.terms, now),
            issued_at: coupon.issued_at(),
            ends_at: holding.terms.end_of(coupon.issued_at()),
            nth_of_type,
        })
    });
    let wanted = coupons
        .filter(|coupon| after.as_ref().is_none_or(|(id, nth)| (coupon.r#type, coupon.nth_of_type) > (id, *nth)))
        .filter(|coupon| query.status.is_none_or(|filter| filter.keeps(coupon.status)));
    let cursor_of = |coupon: &CouponReply| serde_json::to_vec(&(coupon.r#type, coupon.nth_of_type)).unwrap_or_default();
    let Page { items, next } = Listing::of(wanted, page.limit, cursor_of).into();
    Ok(Json(WalletReply { items, next, stale: wallet.stale.then_some(true) }).into_response())
}
