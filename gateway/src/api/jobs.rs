use super::Result;
use super::undo::PreviewReply;
use crate::http::body::{discard, next_chunk};
use crate::http::guard::{check_owner, seller_filter};
use crate::http::input::{Ids, Query};
use crate::http::paging::{self, Page, PageQuery};
use crate::http::problem::Problem;
use axum::body::{Body, HttpBody};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::{Author, Error, Import, Job, JobKind, JobStatus, Node, PageRequest, Role, RowError, Upload};
use kupon_domain::{Id, Invalid, Timestamp};
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use tokio::sync::Semaphore;
use utoipa::{IntoParams, ToSchema};

pub const IMPORT_KINDS: [&str; 6] = ["coupon-types", "coupons", "products", "purchases", "relations", "deliveries"];
const UPLOAD_BYTES_MAX: u64 = 10_000_000_000;
const NAME_CHARS_MAX: usize = 200;
const ERRORS_SHOWN: usize = 1_000;
const ERRORS_IN_A_REPLY: usize = 100;

static UPLOADS: Semaphore = Semaphore::const_new(64);

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Job)]
pub struct JobReply {
    pub id: String,
    kind: JobKind,
    /// The `name` that its import was given.
    name: Option<String>,
    /// The one type that it gives or withdraws. Null for an import whose rows name their own.
    r#type: Option<Id>,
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

impl From<Job> for JobReply {
    fn from(job: Job) -> Self {
        let (bytes, dry_run) = (job.bytes(), job.is_dry_run());
        let Job { id, kind, status, seller, created_at, accepted, rejected, bytes_done, author, name, type_id, .. } =
            job;
        Self {
            id: id.to_string(),
            kind,
            name,
            r#type: type_id,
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
    errors.into_iter().take(ERRORS_IN_A_REPLY).map(Into::into).collect()
}

pub fn import_kind(name: &str) -> Option<JobKind> {
    let kind: std::result::Result<_, serde::de::value::Error> = JobKind::deserialize(name.into_deserializer());
    kind.ok().filter(|_| IMPORT_KINDS.contains(&name))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImportQuery {
    /// Says what would happen, and changes nothing.
    dry_run: Option<bool>,
    /// For coupons: the type of every row, so that the file needs only `user_id`.
    r#type: Option<Id>,
    /// A label for people, such as the file's name. Its first 200 characters are kept.
    name: Option<String>,
}

/// Stores a file of NDJSON or CSV, plain or gzipped, and loads it as a job. Importing it again changes nothing.
#[utoipa::path(
    post, path = "/v1/imports/{kind}", tag = "imports", params(("kind" = JobKind, Path, description = "Any but `demand`, `revocation` and `erasure`"), ImportQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 202, description = "The file is on disk", body = JobReply)),
)]
pub async fn import(
    State(node): State<Node>,
    Extension(author): Extension<Author>,
    Extension(role): Extension<Role>,
    Ids([kind]): Ids<1>,
    Query(query): Query<ImportQuery>,
    mut body: Body,
) -> Result<(StatusCode, Json<JobReply>)> {
    let mut upload = node.begin_upload();
    let job = async {
        let import = check_import(&node, &kind, &role, query).await?;
        receive(&mut upload, &mut body).await?;
        Ok(upload.finish(import, &author).await?)
    };
    match job.await {
        Ok(job) => Ok((StatusCode::ACCEPTED, Json(job.into()))),
        Err(problem) => {
            discard(body);
            tokio::spawn(upload.abort());
            Err(problem)
        }
    }
}

async fn check_import(node: &Node, name: &str, role: &Role, query: ImportQuery) -> Result<Import> {
    let unknown = || Error::NotFound(format!("kind: {name:?} is none of {}", IMPORT_KINDS.join(", ")));
    let kind = import_kind(name).ok_or_else(unknown)?;
    let kinds: &[JobKind] = match role {
        Role::Admin => &[kind],
        Role::Seller(_) => &[JobKind::CouponTypes, JobKind::Products],
        _ => &[JobKind::CouponTypes, JobKind::Coupons],
    };
    if !kinds.contains(&kind) {
        return Err(Problem::forbidden(format!("this key's role may not import {name}")));
    }
    match &query.r#type {
        Some(_) if kind != JobKind::Coupons => {
            return Err(Invalid::value("type", "is only for an import of coupons").into());
        }
        Some(id) => match node.known_type(id).await {
            Err(Error::NotFound(problem)) => return Err(Invalid::value("type", problem).into()),
            found => _ = found?,
        },
        None => {}
    }
    let label = query.name.map(|name| name.chars().take(NAME_CHARS_MAX).collect());
    let (seller, is_dry_run) = (role.seller().cloned(), query.dry_run == Some(true));
    Ok(Import { kind, seller, is_dry_run, type_id: query.r#type, name: label })
}

async fn receive(upload: &mut Upload, body: &mut Body) -> Result<()> {
    let (_slot, mut received) = (UPLOADS.try_acquire().map_err(|_| Error::Overloaded("uploads".into()))?, 0);
    while received + body.size_hint().lower() <= UPLOAD_BYTES_MAX {
        let Some(chunk) = next_chunk(body).await? else {
            if received == 0 {
                return Err(Invalid::value("", "the file is empty; send it as the request's body").into());
            }
            return Ok(());
        };
        received += chunk.len() as u64;
        upload.write(&chunk).await?;
    }
    Err(Problem::too_large("the file is past the limit of 10 GB an import; split or compress it"))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    #[serde(alias = "seller")]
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
    State(node): State<Node>,
    Extension(role): Extension<Role>,
    Query(query): Query<JobQuery>,
) -> Result<Json<Page<JobReply>>> {
    let seller = seller_filter(&role, query.seller_id)?;
    let keep = |job: &Job| {
        (seller.is_none() || job.seller == seller) && query.status.is_none_or(|status| job.status == status)
    };
    let listing = node.jobs(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    Ok(Json(listing.map(JobReply::from).into()))
}

#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "imports", params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobReply)),
)]
pub async fn get_job(
    State(node): State<Node>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
) -> Result<Json<JobReply>> {
    let job = node.job(&id).await?;
    check_owner(&role, job.seller.as_ref())?;
    let first = PageRequest { limit: ERRORS_SHOWN.min(job.rejected as usize), cursor: None };
    let mut errors = if job.rejected > 0 { node.job_errors(&job, &first).await?.items } else { Vec::new() };
    errors.extend(job.failure.clone());
    let preview = node.job_forecast(&job).await?.map(Into::into);
    Ok(Json(JobReply { errors: Some(errors.into_iter().map(Into::into).collect()), preview, ..job.into() }))
}

/// The first 10,000 rejected rows, in order.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/errors", tag = "imports", params(("id" = String, Path), PageQuery),
    responses((status = 200, description = "A page of rejected rows", body = Page<RowErrorReply>)),
)]
pub async fn list_job_errors(
    State(node): State<Node>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<RowErrorReply>>> {
    let job = node.job(&id).await?;
    check_owner(&role, job.seller.as_ref())?;
    let listing = node.job_errors(&job, &paging::request(query.limit, query.cursor.as_deref())?).await?;
    Ok(Json(listing.map(RowErrorReply::from).into()))
}
