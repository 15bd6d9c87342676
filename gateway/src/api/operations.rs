//! What the operator does with the data as a whole: erasing a user, a backup, and a recount.

use super::{JobReply, Result};
use crate::{http::body::NoBody, http::input::Ids, wiring::App};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, body::Body, extract::State};
use futures::StreamExt;
use kupon_actors::{Error, audit::Author, backup::back_up, job::JobStatus, verify::Verification};
use tokio::sync::Semaphore;

/// Each keeps the store from dropping what is overwritten meanwhile.
static BACKUPS: Semaphore = Semaphore::const_new(4);

/// Erases the user everywhere. The ledger keeps its entries, without the user.
#[utoipa::path(
    delete, path = "/v1/users/{user}", tag = "operations", params(("user" = String, Path)),
    responses(
        (status = 200, description = "Erased", body = JobReply),
        (status = 202, description = "The user's own records are gone, and the job is clearing the shared lists", body = JobReply),
    ),
)]
pub async fn erase_user(
    State(app): State<App>,
    Extension(author): Extension<Author>,
    Ids([user]): Ids<1>,
    _: NoBody,
) -> Result<(StatusCode, Json<JobReply>)> {
    let job = app.erasures.erase_user(user, &author).await?;
    Ok((if job.status == JobStatus::Done { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(job.into())))
}

/// The embedded store and its archive as of one moment. `kupon backup` also checks what arrives.
#[utoipa::path(
    get, path = "/v1/backup", tag = "operations",
    responses((status = 200, description = "The file", body = String, content_type = "application/octet-stream")),
)]
pub async fn get_backup(State(app): State<App>) -> Result<Response> {
    let slot = BACKUPS.try_acquire().map_err(|_| Error::Overloaded("backups".into()))?;
    let parts = back_up(&app.store, &app.archive.batches, &app.tasks, app.clock.now()).await?.inspect(move |_| {
        let _held = &slot;
    });
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(parts)).into_response())
}

/// Recounts groups, wallets and the ledger from the orders. It reads all of them before it answers.
#[utoipa::path(
    post, path = "/v1/verify", tag = "operations",
    responses((status = 200, description = "What was checked, and each mismatch", body = Verification)),
)]
pub async fn verify(State(app): State<App>, _: NoBody) -> Result<Json<Verification>> {
    Ok(Json(app.verifier.verify().await?))
}
