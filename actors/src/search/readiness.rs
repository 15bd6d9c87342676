//! Whether something derived can answer yet, and how far behind the store it is.

use crate::Error;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// Past this, answers are marked stale.
const LAG_MAX: Duration = Duration::from_secs(2);
/// So that a request just after a start gets its answer, not a refusal.
const PATIENCE: Duration = Duration::from_secs(1);

/// Holds the time up to which every write shows, or `None` while it is being built.
#[derive(Default)]
pub(crate) struct Readiness(watch::Sender<Option<Instant>>);

impl Readiness {
    pub fn set(&self, current_as_of: Option<Instant>) {
        self.0.send_replace(current_as_of);
    }

    pub fn lag(&self) -> Option<Duration> {
        self.0.borrow().map(|as_of| as_of.elapsed())
    }

    /// Says whether an answer would be stale, or refuses in the name of `what`.
    pub async fn check(&self, what: &str) -> Result<bool, Error> {
        if self.lag().is_none() {
            Box::pin(self.wait(PATIENCE, Duration::MAX)).await;
        }
        self.lag().map(|lag| lag > LAG_MAX).ok_or_else(|| Error::Rebuilding(what.into()))
    }

    /// Says whether every write before the call shows by then.
    pub async fn wait_for_present(&self, patience: Duration) -> bool {
        let asked = Some(Instant::now());
        timeout(patience, self.0.subscribe().wait_for(|as_of| *as_of >= asked)).await.is_ok()
    }

    pub async fn wait(&self, patience: Duration, lag_max: Duration) {
        let is_near = |as_of: &Option<Instant>| as_of.is_some_and(|as_of| as_of.elapsed() <= lag_max);
        _ = timeout(patience, self.0.subscribe().wait_for(is_near)).await;
    }
}
