//! Reading jobs. `imports` starts most of them, and `undo` cancels them.

use super::Result;
use crate::http::guard::{check_owner, seller_filter};
use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page, PageQuery};
use crate::wiring::{App, job_kinds};
use axum::{Extension, Json, extract::State};
use kupon_actors::job::{Job, JobStatus, RowError};
use kupon_actors::{grant::Forecast, import::COUPONS, terms::Role};
use kupon_domain::{Currency, Id, Timestamp};
use kupon_store::PageRequest;
use serde::{Deserialize, Serialize};
use utoipa::openapi::{Object, RefOr, Schema, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

const ERRORS_SHOWN: usize = 1_000;
const ERRORS_IN_PER_REPLY: usize = 100;

/// Stands for the wired kinds of job in the OpenAPI file.
pub struct JobKind;

impl ToSchema for JobKind {}

impl PartialSchema for JobKind {
    fn schema() -> RefOr<Schema> {
        Object::builder().schema_type(Type::String).enum_values(Some(job_kinds())).into()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Job)]
pub struct JobReply {
    pub id: String,
    #[schema(value_type = JobKind)]
    kind: String,
    /// The `name` that its import was given.
    name: Option<String>,
    /// The one type that it gives or withdraws. Null for an import whose rows name their own.
    r#type: Option<Id>,
    /// For a revocation by `job`, that job.
    undoes: Option<String>,
    pub status: JobStatus,
    seller_id: Option<Id>,
    created_at: Timestamp,
    /// The id of the key that started it.
    key: Option<String>,
    pub dry_run: bool,
    /// Rows, or for a revocation the coupons that it has withdrawn.
    pub accepted: u64,
    pub rejected: u64,
    /// The size of the file as uploaded, and how much of it has been loaded.
    pub bytes: u64,
    pub bytes_done: u64,
    /// The first 1,000, and what stopped a failed job. Left out in a list of jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Vec<RowErrorReply>>,
    /// For a dry run of coupons. Left out in a list of jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<PreviewReply>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = RowError)]
pub struct RowErrorReply {
    /// The line in the file.
    pub row: u64,
    pub detail: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Preview)]
pub struct PreviewReply {
    /// Those who are named, each once.
    pub users: u64,
    /// That would be given.
    pub coupons: u64,
    /// If each is used for its largest discount, until its group runs out.
    pub worst_case_cost: Vec<Cost>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cost {
    pub currency: Currency,
    /// Null if a percentage has neither a `max` nor a budget.
    pub amount: Option<u128>,
}

impl From<Forecast> for PreviewReply {
    fn from(Forecast { users, coupons, worst_case }: Forecast) -> Self {
        let worst_case_cost = worst_case.into_iter().map(|(currency, amount)| Cost { currency, amount }).collect();
        Self { users, coupons, worst_case_cost }
    }
}

impl From<Job> for JobReply {
    fn from(job: Job) -> Self {
        let (bytes, dry_run, undoes) = (job.bytes(), job.is_dry_run(), job.undoes().map(|id| id.to_string()));
        let Job { id, kind, status, seller, created_at, accepted, rejected, bytes_done, author, name, type_id, .. } =
            job;
        Self {
            id: id.to_string(),
            kind: kind.0,
            name,
            r#type: type_id,
            undoes,
            status,
            seller_id: seller,
            created_at,
            key: author.0,
            dry_run,
            accepted,
            rejected,
            bytes,
            bytes_done,
            errors: None,
            preview: None,
        }
    }
}

impl From<RowError> for RowErrorReply {
    fn from(RowError { row, detail }: RowError) -> Self {
        Self { row, detail }
    }
}

pub fn first_errors(errors: Vec<RowError>) -> Vec<RowErrorReply> {
    errors.into_iter().take(ERRORS_IN_PER_REPLY).map(Into::into).collect()
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    seller_id: Option<Id>,
    status: Option<JobStatus>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Newest first.
#[utoipa::path(
    get, path = "/v1/jobs", tag = "imports", params(JobQuery),
    responses((status = 200, description = "A page of jobs", body = Page<JobReply>)),
)]
pub async fn list_jobs(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<JobQuery>,
) -> Result<Json<Page<JobReply>>> {
    let seller = seller_filter(&role, query.seller_id)?;
    let keep = |job: &Job| {
        (seller.is_none() || job.seller == seller) && query.status.is_none_or(|status| job.status == status)
    };
    let listing = app.jobs.list(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    Ok(Json(listing.map(JobReply::from).into()))
}

#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "imports", params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobReply)),
)]
pub async fn get_job(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
) -> Result<Json<JobReply>> {
    let job = app.jobs.get(&id).await?;
    check_owner(&role, job.seller.as_ref())?;
    let first = PageRequest { limit: ERRORS_SHOWN.min(job.rejected as usize), cursor: None };
    let mut errors = if job.rejected > 0 { app.jobs.errors(&job, &first).await?.items } else { Vec::new() };
    errors.extend(job.failure.clone());
    let preview = match job.dry_run_users().filter(|_| *job.kind == *COUPONS) {
        Some(users) => Some(app.grants.forecast(users, &app.jobs.counts(job.id).await?).await?.into()),
        None => None,
    };
    Ok(Json(JobReply { errors: Some(errors.into_iter().map(Into::into).collect()), preview, ..job.into() }))
}

/// The first 10,000 rejected rows, in order.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/errors", tag = "imports", params(("id" = String, Path), PageQuery),
    responses((status = 200, description = "A page of rejected rows", body = Page<RowErrorReply>)),
)]
pub async fn list_job_errors(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<RowErrorReply>>> {
    let job = app.jobs.get(&id).await?;
    check_owner(&role, job.seller.as_ref())?;
    let listing = app.jobs.errors(&job, &paging::request(query.limit, query.cursor.as_deref())?).await?;
    Ok(Json(listing.map(RowErrorReply::from).into()))
}
