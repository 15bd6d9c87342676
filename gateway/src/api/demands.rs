use super::Result;
use crate::http::guard::{check_owner, seller_filter};
use crate::http::input::{Editor, Ids, Query, versioned};
use crate::http::paging::{self, Page};
use crate::{http::body::JsonBody, http::patch, wiring::App};
use axum::{Extension, Json, extract::State, response::Response};
use kupon_actors::document::{Precondition, Written};
use kupon_actors::terms::Role;
use kupon_campaigns::{Approval, Demand, DemandSpec, DemandStatus, DemandTerms};
use kupon_domain::{Id, Money, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
#[schema(as = Demand)]
pub struct DemandReply {
    id: Id,
    version: u64,
    status: DemandStatus,
    seller_id: Id,
    budget: Money,
    /// As the seller asked. A list leaves out the conditions.
    #[schema(value_type = Object)]
    terms: DemandTerms,
    requested_at: Timestamp,
    /// Why it was rejected, or why its job stopped short.
    reason: Option<String>,
    /// The approval sets `type`, `group` and `job`. The job makes the type and the group.
    r#type: Option<Id>,
    group: Option<Id>,
    job: Option<String>,
    /// The coupons given so far.
    issued: u64,
}

impl DemandReply {
    fn new(demand: Demand, whole_terms: Option<DemandTerms>) -> Self {
        let (campaign, job) = (demand.campaign(), demand.job().map(|job| job.to_string()));
        let Demand { id, version, status, seller, budget, summary, requested_at, reason, issued, .. } = demand;
        let (terms, r#type, group) = (whole_terms.unwrap_or(summary.0), campaign.clone(), campaign);
        Self { id, version, status, seller_id: seller, budget, terms, requested_at, reason, r#type, group, job, issued }
    }
}

fn reply((demand, terms): (Demand, DemandTerms), written: Written) -> Response {
    versioned(written, demand.version, DemandReply::new(demand, Some(terms)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DemandQuery {
    seller_id: Option<Id>,
    /// `requested` gives CRM's queue.
    #[param(inline)]
    status: Option<DemandStatus>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// By id.
#[utoipa::path(
    get, path = "/v1/demands", tag = "demands", params(DemandQuery),
    responses((status = 200, description = "A page of demands", body = Page<DemandReply>)),
)]
pub async fn list_demands(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<DemandQuery>,
) -> Result<Json<Page<DemandReply>>> {
    let seller = seller_filter(&role, query.seller_id)?;
    let keep = |demand: &Demand| {
        seller.as_ref().is_none_or(|seller| demand.seller == *seller)
            && query.status.is_none_or(|it| demand.status == it)
    };
    let listing = app.campaigns.demands.list(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    Ok(Json(listing.map(|demand| DemandReply::new(demand, None)).into()))
}

#[utoipa::path(
    get, path = "/v1/demands/{id}", tag = "demands", params(("id" = String, Path)),
    responses((status = 200, description = "The demand, with its version as the ETag", body = DemandReply)),
)]
pub async fn get_demand(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
) -> Result<Response> {
    let found = app.campaigns.demands.get(&id).await?;
    check_owner(&role, Some(&found.0.seller))?;
    Ok(reply(found, Written::Unchanged))
}

/// Asks for a campaign, or with `If-Match` replaces a demand that is not approved.
#[utoipa::path(
    put, path = "/v1/demands/{id}", tag = "demands", request_body = DemandSpec,
    params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = DemandReply), (status = 200, description = "Replaced, or the same", body = DemandReply)),
)]
pub async fn put_demand(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<16>,
) -> Result<Response> {
    let edit = editor.edit_or(Precondition::Absent);
    let (demand, terms, written) = app.campaigns.demands.put(id, body.parse().await?, &edit).await?;
    Ok(reply((demand, terms), written))
}

/// Changes a demand that is not approved, by a JSON merge patch.
#[utoipa::path(
    patch, path = "/v1/demands/{id}", tag = "demands",
    request_body(content = Object, content_type = "application/merge-patch+json"),
    params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The demand as changed", body = DemandReply)),
)]
pub async fn patch_demand(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<16>,
) -> Result<Response> {
    let changes = body.parse().await?;
    let attempt = || async {
        let (Demand { version, seller, budget, .. }, terms) = app.campaigns.demands.get(&id).await?;
        check_owner(&editor.role, Some(&seller))?;
        let read_only = ["version", "status", "requested_at", "reason", "type", "group", "job", "issued"];
        let spec =
            patch::merged(&json!({"seller_id": seller, "budget": budget, "terms": terms}), &changes, &read_only)?;
        let edit = editor.edit_on(version);
        Ok(app.campaigns.demands.put(id.clone(), spec, &edit).await)
    };
    let (demand, terms, written) = patch::until_applied(editor.asked, attempt).await?;
    Ok(reply((demand, terms), written))
}

/// Starts the job that makes the type, its group and the coupons.
#[utoipa::path(
    post, path = "/v1/demands/{id}/approve", tag = "demands", request_body = Approval,
    params(("id" = String, Path), ("If-Match" = Option<String>, Header, description = "Required once the demand has been changed")),
    responses((status = 200, description = "Approved", body = DemandReply)),
)]
pub async fn approve_demand(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<16>,
) -> Result<Response> {
    let approved =
        app.campaigns.demands.approve(&id, body.parse_or_default().await?, editor.asked, &editor.author).await?;
    Ok(reply(approved, Written::Unchanged))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a reason")]
pub struct Rejection {
    /// The seller sees it.
    reason: Option<String>,
}

#[utoipa::path(
    post, path = "/v1/demands/{id}/reject", tag = "demands", request_body = Rejection,
    params(("id" = String, Path), ("If-Match" = Option<String>, Header, description = "Required once the demand has been changed")),
    responses((status = 200, description = "Rejected", body = DemandReply)),
)]
pub async fn reject_demand(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let Rejection { reason } = body.parse_or_default().await?;
    Ok(reply(app.campaigns.demands.reject(&id, reason, editor.asked, &editor.author).await?, Written::Unchanged))
}
