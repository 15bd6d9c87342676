//! Reads request bodies within a size limit, and one memory budget for the process.

use super::problem::Problem;
use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use http_body_util::BodyExt;
use kupon_actors::Error;
use kupon_domain::{Invalid, json};
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// Bodies up to this size are outside the budget, and are parsed on the async threads.
const SMALL_BYTES: usize = 64 << 10;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(3);

static LARGE_BODY_BYTES: Semaphore = Semaphore::const_new(256 << 20);
static HEAVY_WORK: Semaphore = Semaphore::const_new(4);

/// A JSON body of at most `MIB` mebibytes, not yet parsed.
pub struct JsonBody<const MIB: usize> {
    bytes: Bytes,
    _budget: Option<SemaphorePermit<'static>>,
}

impl<S: Sync, const MIB: usize> FromRequest<S> for JsonBody<MIB> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let mut body = request.into_body();
        Self::read(&mut body).await.inspect_err(|_| discard(body))
    }
}

impl<const MIB: usize> JsonBody<MIB> {
    async fn read(body: &mut Body) -> Result<Self, Problem> {
        let (mut bytes, mut budget) = (BytesMut::new(), None::<SemaphorePermit>);
        loop {
            if bytes.len() as u64 + body.size_hint().lower() > (MIB as u64) << 20 {
                return Err(Problem::too_large(format!("the body is past this route's limit of {MIB} MiB")));
            }
            let Some(chunk) = next_chunk(body).await? else {
                return Ok(Self { bytes: bytes.freeze(), _budget: budget });
            };
            if bytes.len() + chunk.len() > SMALL_BYTES {
                let more = LARGE_BODY_BYTES.try_acquire_many(chunk.len() as u32);
                let mut more = more.map_err(|_| Error::Overloaded("large requests".into()))?;
                budget.take().into_iter().for_each(|held| more.merge(held));
                budget = Some(more);
            } else if bytes.is_empty() && body.is_end_stream() {
                return Ok(Self { bytes: chunk, _budget: None });
            }
            bytes.extend_from_slice(&chunk);
        }
    }

    /// For a body that is lines of JSON.
    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub async fn parse<T: DeserializeOwned + Send + 'static>(&self) -> Result<T, Problem> {
        self.parse_into(Ok).await
    }

    /// For a body that may be empty, or `null`.
    pub async fn parse_or_default<T: DeserializeOwned + Default + Send + 'static>(&self) -> Result<T, Problem> {
        let parsed = if self.bytes.trim_ascii().is_empty() { None } else { self.parse::<Option<T>>().await? };
        Ok(parsed.unwrap_or_default())
    }

    /// Parses, and makes the checked form from what was sent.
    pub async fn parse_into<S: DeserializeOwned, T: Send + 'static>(
        &self,
        check: impl FnOnce(S) -> Result<T, Invalid> + Send + 'static,
    ) -> Result<T, Problem> {
        let bytes = self.bytes.clone();
        let parse = move || check(json::parse(bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes))?);
        Ok(compute(self.bytes.len() > SMALL_BYTES, parse).await??)
    }
}

/// An empty body, or `{}`. Anything else would be ignored, as `lines` on a cancel, so it is refused.
pub struct NoBody;

impl<S: Sync> FromRequest<S> for NoBody {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let body = JsonBody::<1>::from_request(request, state).await?;
        body.parse_or_default::<super::input::Nothing>().await.map(|_| Self)
    }
}

/// Runs heavy work off the async threads, a few at a time, so that it holds up no other request.
pub async fn compute<T: Send + 'static>(
    is_heavy: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Problem> {
    if !is_heavy {
        return Ok(work());
    }
    let permit = timeout(Duration::from_secs(1), HEAVY_WORK.acquire()).await;
    let permit = permit.map_err(|_| Error::Overloaded("large requests".into()))?;
    let outcome = tokio::task::spawn_blocking(move || (work(), permit).0).await;
    outcome.map_err(|error| Problem::new(axum::http::StatusCode::INTERNAL_SERVER_ERROR, "internal", error))
}

pub async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Invalid> {
    let frame = body.frame().await.transpose();
    let frame = frame.map_err(|cause| Invalid::unreadable(format!("the body did not arrive whole: {cause}")))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Reads on for a moment after a refusal: many clients see no reply until they have sent everything.
pub fn discard(mut body: Body) {
    // A small body has most often arrived with its head, and needs no task.
    _ = body.frame().now_or_never();
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}
