//! The store's handle, and the one retry loop.

use crate::backend::{Backend, Page};
use crate::{Priority, StoreError, Transaction, keys::KeyRange, record::Record};
use futures::future::BoxFuture;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout_at};

/// What a client's request may take, routing and retries included.
pub const TIMEOUT: Duration = Duration::from_millis(1_800);
/// The same for one step of work that no shopper waits for.
pub const BULK_TIMEOUT: Duration = Duration::from_secs(10);
const BACKOFF_MAX: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
}

/// How long a piece of work may take, retries included, and whom it yields to.
#[derive(Debug, Clone, Copy)]
pub struct Urgency {
    pub deadline: Instant,
    pub priority: Priority,
}

impl Urgency {
    pub fn within(duration: Duration) -> Self {
        Self::until(Instant::now() + duration)
    }

    /// For a client that waits.
    pub fn request() -> Self {
        Self::within(TIMEOUT)
    }

    /// For background work that must keep up with checkouts.
    pub fn background() -> Self {
        Self::within(BULK_TIMEOUT)
    }

    /// For background work that stops first when the store is busy or its disk fills.
    pub fn bulk() -> Self {
        Self::background().at(Priority::Bulk)
    }

    /// For background work that frees space, and so goes on when the disk fills.
    pub fn cleanup() -> Self {
        Self::background().at(Priority::Cleanup)
    }

    pub fn until(deadline: Instant) -> Self {
        Self { deadline, priority: Priority::Normal }
    }

    pub fn at(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }
}

impl Store {
    pub async fn begin(&self, priority: Priority) -> Result<Transaction, StoreError> {
        Ok(Transaction::new(self.backend.begin(priority).await?))
    }

    /// A transaction that only reads, for any length of time. FoundationDB has none.
    pub fn freeze(&self) -> Option<Transaction> {
        self.backend.freeze().map(|snapshot| Transaction::new(snapshot).snapshot())
    }

    /// For a restore: what is appended from now on must sort after what another store appended up to `version`.
    pub async fn pass_version(&self, version: u64, urgency: Urgency) -> Result<(), StoreError> {
        let pass = |transaction: Transaction| async move {
            let is_past = transaction.read_version() > version;
            if !is_past {
                transaction.raise_version(version + 1);
            }
            Ok(is_past)
        };
        while !self.transact(urgency, pass).await? {
            sleep(BACKOFF_MAX).await;
        }
        Ok(())
    }

    /// The cause, once the store has failed in a way that only a restart mends.
    pub fn failure(&self) -> Option<String> {
        self.backend.failure()
    }

    /// Runs `body` and commits, again and again until that works or the deadline passes.
    ///
    /// `body` must be idempotent by something that it reads, since it is also run again after a
    /// commit with an unknown result. It fails with `Unknown` if any attempt may still land.
    pub fn transact<T, F>(
        &self,
        urgency: Urgency,
        body: impl FnMut(Transaction) -> F,
    ) -> impl Future<Output = Result<T, StoreError>>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        Attempts::new(self, urgency, true).run(body)
    }

    /// As `transact`, for a body that cannot tell its own earlier attempt: stops at an unknown result.
    pub fn transact_at_most_once<T, F>(
        &self,
        urgency: Urgency,
        body: impl FnMut(Transaction) -> F,
    ) -> impl Future<Output = Result<T, StoreError>>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        Attempts::new(self, urgency, false).run(body)
    }

    /// Reads one record in a transaction of its own.
    pub async fn load<R: Record>(&self, urgency: Urgency, key: &[u8]) -> Result<Option<R>, StoreError> {
        self.transact(urgency, |transaction| async move { transaction.load(key).await }).await
    }

    /// Reads the first pairs of `range` in a transaction of its own.
    pub fn range<'a>(&'a self, urgency: Urgency, range: &'a KeyRange, limit: usize) -> Pending<'a, Page> {
        Box::pin(self.transact(urgency, move |transaction| async move { transaction.range(range, limit).await }))
    }

    /// Commits writes that rest on no read, and may be made twice.
    pub fn write<'a>(&'a self, urgency: Urgency, write: &'a (dyn Fn(&Transaction) + Sync)) -> Pending<'a, ()> {
        Box::pin(self.transact(urgency, move |transaction| {
            write(&transaction);
            async { Ok(()) }
        }))
    }
}

/// Boxed, so that it is compiled once and not again for each caller.
type Pending<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// The attempts at one transaction. Only `run` is generic, since it is compiled for each of a hundred bodies.
struct Attempts<'a> {
    store: &'a Store,
    urgency: Urgency,
    retries_unknown: bool,
    /// Set once an attempt may still land.
    unknown: Option<StoreError>,
    backoff: Duration,
}

fn too_late() -> String {
    "no answer in time".into()
}

impl<'a> Attempts<'a> {
    fn new(store: &'a Store, urgency: Urgency, retries_unknown: bool) -> Self {
        Self { store, urgency, retries_unknown, unknown: None, backoff: Duration::ZERO }
    }

    async fn run<T, F>(mut self, mut body: impl FnMut(Transaction) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            let transaction = self.begin().await?;
            let (value, failure) = match timeout_at(self.urgency.deadline, body(transaction.clone())).await {
                Ok(Ok(value)) => (Some(value), None),
                Ok(Err(error)) => (None, Some(error)),
                Err(_) => (None, Some(StoreError::Unavailable(too_late()))),
            };
            if let (true, Some(value)) = (self.finish(transaction, failure).await?, value) {
                return Ok(value);
            }
        }
    }

    fn begin(&mut self) -> Pending<'_, Transaction> {
        Box::pin(async move {
            loop {
                // A timeout alone would not stop a body that never has to wait.
                let is_in_time = Instant::now() < self.urgency.deadline;
                match timeout_at(self.urgency.deadline, self.store.begin(self.urgency.priority)).await {
                    Ok(Ok(transaction)) if is_in_time => return Ok(transaction),
                    Ok(Err(error)) => self.back_off(error).await?,
                    _ => self.back_off(StoreError::Unavailable(too_late())).await?,
                }
            }
        })
    }

    /// Commits unless the body has failed. False asks for another attempt.
    fn finish(&mut self, transaction: Transaction, failure: Option<StoreError>) -> Pending<'_, bool> {
        Box::pin(async move {
            let error = match failure {
                Some(error) => (error, drop(transaction)).0,
                None => match timeout_at(self.urgency.deadline, transaction.commit()).await {
                    Ok(Ok(())) => return Ok(true),
                    Ok(Err(error)) => error,
                    Err(_) => StoreError::Unknown(too_late()),
                },
            };
            self.back_off(error).await.map(|()| false)
        })
    }

    /// Fails if there is to be no further attempt.
    async fn back_off(&mut self, error: StoreError) -> Result<(), StoreError> {
        let (label, retries) = match error {
            StoreError::Conflict => ("conflict", true),
            StoreError::Unavailable(_) => ("unavailable", self.store.failure().is_none()),
            StoreError::Unknown(_) => ("unknown", self.retries_unknown),
            _ => ("refused", false),
        };
        metrics::counter!("kupon_store_failed_attempts_total", "cause" => label).increment(1);
        if matches!(error, StoreError::Unknown(_)) {
            self.unknown = Some(error.clone());
        }
        if !retries || Instant::now() + self.backoff >= self.urgency.deadline {
            return Err(self.unknown.take().unwrap_or(error));
        }
        if !self.backoff.is_zero() {
            sleep(self.backoff.mul_f64(rand::random())).await;
        }
        self.backoff = (self.backoff * 2).clamp(Duration::from_millis(1), BACKOFF_MAX);
        Ok(())
    }
}
