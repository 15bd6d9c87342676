//! Seeing what a grant would do, stopping it, and taking it back.

use super::{JobReply, Result};
use crate::http::body::{JsonBody, NoBody};
use crate::{http::guard::check_owner, http::input::Ids, http::problem::Problem, wiring::App};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::import::{COUPON_TYPES, COUPONS};
use kupon_actors::revocation::{REVOCATION, Revoked};
use kupon_actors::{audit::Author, terms::Role};
use kupon_campaigns::DEMAND;
use kupon_domain::{Id, Invalid};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DryRunQuery {
    /// Says what would happen, and changes nothing.
    pub dry_run: Option<bool>,
}

/// Exactly one of its fields.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with job, user_ids or all")]
pub struct RevokeRequest {
    /// An import of coupons, or a demand's job. If it is running, the revocation waits for its end.
    job: Option<Id>,
    user_ids: Option<Vec<Id>>,
    all: Option<bool>,
}

/// Withdraws unused coupons of this type. The job counts them as `accepted`.
#[utoipa::path(
    post, path = "/v1/coupon-types/{id}/revoke", tag = "coupons", request_body = RevokeRequest, params(("id" = String, Path)),
    responses((status = 202, description = "The job", body = JobReply)),
)]
pub async fn revoke_coupons(
    State(app): State<App>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    body: JsonBody<16>,
) -> Result<(StatusCode, Json<JobReply>)> {
    let RevokeRequest { job, user_ids, all } = body.parse().await?;
    let revoked = match (job, user_ids, all == Some(true)) {
        (Some(job), None, false) => Revoked::GivenBy(job.to_string()),
        (None, Some(users), false) => Revoked::HeldBy(users),
        (None, None, true) => Revoked::All,
        _ => return Err(Invalid::value("", "give exactly one of job, user_ids and \"all\": true").into()),
    };
    Ok((StatusCode::ACCEPTED, Json(app.revocations.revoke(&id, revoked, &author).await?.into())))
}

/// Stops a job after the part under way, and waits a few seconds for that. One that has ended stays as it is.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", tag = "imports", params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobReply)),
)]
pub async fn cancel_job(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    _: NoBody,
) -> Result<Json<JobReply>> {
    let job = app.jobs.get(&id).await?;
    check_owner(&role, job.seller.as_ref())?;
    let is_of_coupons = [COUPON_TYPES, COUPONS, DEMAND, REVOCATION].contains(&&*job.kind);
    if role == Role::Crm && !is_of_coupons {
        return Err(Problem::forbidden("a crm key cancels only the kinds of job that it can start"));
    }
    Ok(Json(app.jobs.cancel(&job, &author).await?.into()))
}
