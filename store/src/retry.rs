//! The store's handle, and the one retry loop.

use crate::backend::Backend;
use crate::{Priority, StoreError, Transaction};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout_at};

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

    pub fn until(deadline: Instant) -> Self {
        Self { deadline, priority: Priority::Normal }
    }

    pub fn at(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OnUnknown {
    Retry,
    Report,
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
    pub async fn transact<T, F>(&self, urgency: Urgency, body: impl FnMut(Transaction) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.run(urgency, OnUnknown::Retry, body).await
    }

    /// As `transact`, for a body that cannot tell its own earlier attempt: stops at an unknown result.
    pub async fn transact_at_most_once<T, F>(
        &self,
        urgency: Urgency,
        body: impl FnMut(Transaction) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.run(urgency, OnUnknown::Report, body).await
    }

    async fn run<T, F>(
        &self,
        urgency: Urgency,
        on_unknown: OnUnknown,
        mut body: impl FnMut(Transaction) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let (mut doubt, mut backoff) = (None, Duration::ZERO);
        loop {
            let error = match self.attempt(urgency, &mut body).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let (label, retry) = match error {
                StoreError::Conflict => ("conflict", true),
                StoreError::Unavailable(_) => ("unavailable", self.failure().is_none()),
                StoreError::Unknown(_) => ("unknown", on_unknown == OnUnknown::Retry),
                _ => ("refused", false),
            };
            metrics::counter!("kupon_store_failed_attempts_total", "cause" => label).increment(1);
            if matches!(error, StoreError::Unknown(_)) {
                doubt = Some(error.clone());
            }
            if !retry || Instant::now() + backoff >= urgency.deadline {
                return Err(doubt.unwrap_or(error));
            }
            if !backoff.is_zero() {
                sleep(backoff.mul_f64(rand::random())).await;
            }
            backoff = (backoff * 2).clamp(Duration::from_millis(1), BACKOFF_MAX);
        }
    }

    async fn attempt<T, F>(&self, urgency: Urgency, body: &mut impl FnMut(Transaction) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let late = || "no answer in time".to_owned();
        // A timeout alone would not stop a body that never has to wait.
        if Instant::now() >= urgency.deadline {
            return Err(StoreError::Unavailable(late()));
        }
        let prepare = async {
            let transaction = self.begin(urgency.priority).await?;
            Ok((body(transaction.clone()).await?, transaction))
        };
        let (value, transaction) =
            timeout_at(urgency.deadline, prepare).await.map_err(|_| StoreError::Unavailable(late()))??;
        timeout_at(urgency.deadline, transaction.commit()).await.map_err(|_| StoreError::Unknown(late()))??;
        Ok(value)
    }
}
