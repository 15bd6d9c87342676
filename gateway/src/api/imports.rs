//! Takes a file in, and starts the job that loads it.

use super::{JobReply, Result, jobs::JobKind};
use crate::http::body::{discard, next_chunk};
use crate::http::input::{Ids, Query};
use crate::http::problem::Problem;
use crate::wiring::{App, import_kinds};
use axum::body::{Body, HttpBody};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::import::{COUPON_TYPES, COUPONS};
use kupon_actors::job::{Upload, UploadFor};
use kupon_actors::{Error, audit::Author, terms::Role};
use kupon_catalog::PRODUCTS;
use kupon_domain::{Id, Invalid};
use serde::Deserialize;
use tokio::sync::Semaphore;
use utoipa::IntoParams;

const UPLOAD_BYTES_MAX: u64 = 10_000_000_000;
const NAME_CHARS_MAX: usize = 200;

static UPLOADS: Semaphore = Semaphore::const_new(64);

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
    post, path = "/v1/imports/{kind}", tag = "imports",
    params(("kind" = JobKind, Path, description = "Any but `demand`, `revocation` and `erasure`"), ImportQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 202, description = "The file is on disk", body = JobReply)),
)]
pub async fn import(
    State(app): State<App>,
    Extension(author): Extension<Author>,
    Extension(role): Extension<Role>,
    Ids([kind]): Ids<1>,
    Query(query): Query<ImportQuery>,
    mut body: Body,
) -> Result<(StatusCode, Json<JobReply>)> {
    let mut upload = app.jobs.begin_upload();
    let job = async {
        let import = check_import(&app, &kind, &role, query).await?;
        receive(&mut upload, &mut body).await?;
        Ok(upload.finish(import, &author).await?)
    };
    match job.await {
        Ok(job) => Ok((StatusCode::ACCEPTED, Json(job.into()))),
        Err(problem) => {
            discard(body);
            app.tasks.spawn(upload.abort());
            Err(problem)
        }
    }
}

async fn check_import(app: &App, name: &str, role: &Role, query: ImportQuery) -> Result<UploadFor> {
    let unknown = || Error::NotFound(format!("kind: {name:?} is none of {}", import_kinds().join(", ")));
    let kind = Some(name).filter(|name| import_kinds().contains(name)).ok_or_else(unknown)?;
    let kinds: &[&str] = match role {
        Role::Admin => &[kind],
        Role::Seller(_) => &[COUPON_TYPES, PRODUCTS],
        _ => &[COUPON_TYPES, COUPONS],
    };
    if !kinds.contains(&kind) {
        return Err(Problem::forbidden(format!("this key's role may not import {name}")));
    }
    match &query.r#type {
        Some(_) if kind != COUPONS => {
            return Err(Invalid::value("type", "is only for an import of coupons").into());
        }
        Some(id) => match app.terms.known_type(id).await {
            Err(Error::NotFound(problem)) => return Err(Invalid::value("type", problem).into()),
            found => _ = found?,
        },
        None => {}
    }
    let label = query.name.map(|name| name.chars().take(NAME_CHARS_MAX).collect());
    let (seller, is_dry_run) = (role.seller().cloned(), query.dry_run == Some(true));
    Ok(UploadFor { kind: kind.into(), seller, is_dry_run, type_id: query.r#type, name: label })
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
