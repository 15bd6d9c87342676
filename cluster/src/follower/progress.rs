//! How far a local follower is behind the store, for the requests that rest on it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

#[derive(Clone)]
pub struct Progress(Arc<Shared>);

struct Shared {
    origin: Instant,
    /// In nanoseconds from `origin`, every write before which shows. It is 0 while the follower builds its state.
    /// Every basket reads it, so it takes no lock.
    current_as_of: AtomicU64,
    advanced: Notify,
    wakeup: Notify,
}

impl Default for Progress {
    fn default() -> Self {
        let (current_as_of, advanced, wakeup) = Default::default();
        Self(Arc::new(Shared { origin: Instant::now(), current_as_of, advanced, wakeup }))
    }
}

impl Progress {
    /// `None` says that the follower builds its state.
    pub fn set(&self, current_as_of: Option<Instant>) {
        let nanos = current_as_of.map_or(0, |as_of| (as_of - self.0.origin).as_nanos().max(1) as u64);
        self.0.current_as_of.store(nanos, Ordering::Release);
        self.0.advanced.notify_waiters();
    }

    fn current_as_of(&self) -> Option<Instant> {
        let nanos = self.0.current_as_of.load(Ordering::Acquire);
        (nanos > 0).then(|| self.0.origin + Duration::from_nanos(nanos))
    }

    /// `None` while the follower builds its state.
    pub fn lag(&self) -> Option<Duration> {
        self.current_as_of().map(|as_of| as_of.elapsed())
    }

    /// Says whether every write before the call shows within `time`. Callers that wait together share one read.
    pub async fn catch_up(&self, time: Duration) -> bool {
        let asked = Instant::now();
        self.0.wakeup.notify_one();
        self.wait_until(time, &|as_of| as_of >= asked).await
    }

    /// Says whether the lag comes down to `lag_max` within `time`.
    pub async fn wait_for_lag(&self, lag_max: Duration, time: Duration) -> bool {
        self.wait_until(time, &|as_of| as_of.elapsed() <= lag_max).await
    }

    async fn wait_until(&self, time: Duration, is_enough: &(dyn Fn(Instant) -> bool + Sync)) -> bool {
        let wait = async {
            loop {
                let advanced = self.0.advanced.notified();
                if self.current_as_of().is_some_and(is_enough) {
                    return;
                }
                advanced.await;
            }
        };
        timeout(time, wait).await.is_ok()
    }

    /// The follower's pause, which ends early for a caller that waits.
    pub(super) async fn rest(&self, pause: Duration) {
        match pause {
            Duration::ZERO => tokio::task::yield_now().await,
            pause => _ = timeout(pause, self.0.wakeup.notified()).await,
        }
    }
}
