use super::{Result, jobs::PreviewReply, undo::DryRunQuery};
use crate::http::input::{Ids, Query, idempotency_key};
use crate::http::paging::{self, Page};
use crate::{http::body::JsonBody, wiring::App};
use axum::response::{IntoResponse, Response};
use axum::{Json, extract::State, http::HeaderMap};
use kupon_actors::archive::ArchivedCoupon;
use kupon_domain::coupon_type::{CouponType, DiscountSpec, TypeSpec, TypeStatus};
use kupon_domain::pricing::{Holding, Reason};
use kupon_domain::wallet::{Coupon, CouponStatus};
use kupon_domain::{Currency, Id, Invalid, Money, Timestamp};
use kupon_store::Listing;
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
    /// For a dry run, which gives nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<PreviewReply>,
}

/// Gives a coupon of this type to each user. After a 503, send the same request again.
#[utoipa::path(
    post, path = "/v1/coupon-types/{id}/coupons", tag = "coupons", request_body = IssueRequest,
    params(("id" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "Required when `per_user` is above 1"), DryRunQuery),
    responses((status = 200, description = "Issued", body = IssueReply)),
)]
pub async fn issue_coupons(
    State(app): State<App>,
    Ids([id]): Ids<1>,
    Query(query): Query<DryRunQuery>,
    headers: HeaderMap,
    body: JsonBody<16>,
) -> Result<Json<IssueReply>> {
    let request: IssueRequest = body.parse().await?;
    let outcome =
        app.grants.issue(&id, request.user_ids, idempotency_key(&headers)?, query.dry_run == Some(true)).await?;
    let preview = outcome.forecast.map(Into::into);
    Ok(Json(IssueReply { issued: outcome.issued, skipped: outcome.skipped, wallet_full: outcome.refused, preview }))
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatusFilter {
    Active,
    Held,
    Used,
    Expired,
    /// Reads the archive in place of the wallet.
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
                | (Self::Archived, _)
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
    currency: Currency,
    discount: &'a DiscountSpec,
    min_spend: Option<Money>,
    seller_id: Option<&'a Id>,
    status: CouponStatus,
    /// For an active coupon that no basket could use now: `not_started`, `paused` or `sold_out`.
    #[serde(skip_serializing_if = "Option::is_none")]
    unusable: Option<Reason>,
    issued_at: Timestamp,
    ends_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    archived_at: Option<Timestamp>,
    #[serde(skip)]
    nth_of_type: usize,
}

impl<'a> CouponReply<'a> {
    fn new(terms: &'a CouponType, coupon: &Coupon, now: Timestamp) -> Self {
        let (status, issued_at) = (coupon.status(terms, now), coupon.issued_at());
        let (r#type, name, ends_at) = (terms.id(), &terms.spec().name, terms.end_of(issued_at));
        let TypeSpec { currency, ref discount, min_spend, .. } = *terms.spec();
        Self {
            r#type,
            name,
            currency,
            discount,
            min_spend,
            seller_id: terms.seller(),
            status,
            unusable: None,
            issued_at,
            ends_at,
            archived_at: None,
            nth_of_type: 0,
        }
    }

    fn live(holding: &Holding<'a>, coupon: &Coupon, now: Timestamp) -> Self {
        let unusable = match holding.terms.status(now) {
            TypeStatus::Scheduled => Some(Reason::NotStarted),
            TypeStatus::Paused => Some(Reason::Paused),
            _ => holding.headroom.is_none_left().then_some(Reason::SoldOut),
        };
        let reply = Self::new(holding.terms, coupon, now);
        Self { unusable: unusable.filter(|_| reply.status == CouponStatus::Active), ..reply }
    }

    /// As it was when it left the wallet, whatever has become of its type.
    fn archived(ArchivedCoupon { entry, coupon, ends_at, archived_at }: &'a ArchivedCoupon) -> Self {
        let ended = Self::new(&entry.terms, coupon, Timestamp::from_millis(i64::MAX));
        Self { ends_at: *ends_at, archived_at: Some(*archived_at), ..ended }
    }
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
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Query(query): Query<WalletQuery>,
) -> Result<Response> {
    let page = paging::request(query.limit, query.cursor.as_deref())?;
    let parse = |cursor: Vec<u8>| serde_json::from_slice::<(Id, usize)>(&cursor).map_err(|_| Invalid::cursor());
    let after = page.cursor.map(parse).transpose()?;
    let (wallet, now) = (app.archive.swept_wallet(&user).await?, app.clock.now());
    let reads_archive = matches!(query.status, Some(StatusFilter::Archived));
    let archived = if reads_archive { app.archive.batches.coupons(&user, &wallet.wallet).await? } else { Vec::new() };
    let mut coupons: Vec<_> = match reads_archive {
        true => archived.iter().map(CouponReply::archived).collect(),
        false => wallet
            .holdings()
            .flat_map(|it| it.coupons.iter().map(move |coupon| CouponReply::live(&it, coupon, now)))
            .collect(),
    };
    coupons.sort_by_key(|coupon| coupon.r#type);
    for same in coupons.chunk_by_mut(|a, b| a.r#type == b.r#type) {
        same.iter_mut().enumerate().for_each(|(nth, coupon)| coupon.nth_of_type = nth);
    }
    let wanted = coupons
        .into_iter()
        .filter(|coupon| after.as_ref().is_none_or(|(id, nth)| (coupon.r#type, coupon.nth_of_type) > (id, *nth)))
        .filter(|coupon| query.status.is_none_or(|filter| filter.keeps(coupon.status)));
    let cursor_of = |coupon: &CouponReply| serde_json::to_vec(&(coupon.r#type, coupon.nth_of_type)).unwrap_or_default();
    let Page { items, next } = Listing::of(wanted, page.limit, cursor_of).into();
    Ok(Json(WalletReply { items, next, stale: wallet.stale.then_some(true) }).into_response())
}
