//! Whether something that a node derives can answer yet, and how far behind the store it is.

use kupon_actors::{Error, status::SAMPLE_INTERVAL};
use kupon_cluster::{Tasks, follower::Progress};
use std::time::Duration;

/// Past this, answers are marked stale.
const LAG_MAX: Duration = Duration::from_secs(2);
/// So that a request just after a start gets its answer, not a refusal.
const START_TIMEOUT: Duration = Duration::from_secs(1);
/// Bulk writes pause at this lag, so that other writes still show in time.
const BULK_LAG_MAX: Duration = Duration::from_millis(800);
const BULK_PAUSE_MAX: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Readiness {
    pub progress: Progress,
    /// For people.
    what: &'static str,
}

impl Readiness {
    /// `name` labels the gauge of its lag.
    pub fn new(tasks: &Tasks, name: &'static str, what: &'static str) -> Self {
        let progress = Progress::default();
        tasks.every("index-lag", SAMPLE_INTERVAL, (name, progress.clone()), |(name, progress)| async move {
            let lag = progress.lag().map_or(-1.0, |lag| lag.as_secs_f64());
            metrics::gauge!("kupon_index_lag_seconds", "index" => name).set(lag);
            Ok(false)
        });
        Self { progress, what }
    }

    /// Says whether an answer would be stale, or refuses while there is none.
    pub async fn check(&self) -> Result<bool, Error> {
        if self.progress.lag().is_none() {
            Box::pin(self.progress.wait_for_lag(Duration::MAX, START_TIMEOUT)).await;
        }
        self.progress.lag().map(|lag| lag > LAG_MAX).ok_or_else(|| self.rebuilding())
    }

    /// Returns once every write before the call shows.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.progress.catch_up(BULK_PAUSE_MAX).await.then_some(()).ok_or_else(|| self.rebuilding())
    }

    /// Call before a bulk write. An index that is being built is not waited for: it reads the store, not the log.
    pub async fn let_catch_up(&self) {
        if self.progress.lag().is_some() {
            self.progress.wait_for_lag(BULK_LAG_MAX, BULK_PAUSE_MAX).await;
        }
    }

    pub fn rebuilding(&self) -> Error {
        Error::Rebuilding(self.what.into())
    }
}
