use kupon_domain::Timestamp;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

/// The time that coupons, holds and retention go by. Leases and deadlines use the monotonic clock.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    ahead_millis: Arc<AtomicI64>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Timestamp::from_millis(self.ahead_millis.load(Ordering::Relaxed)).plus(since_epoch)
    }

    /// For a history that is played through quickly.
    pub fn behind(by: Duration) -> Self {
        Self { ahead_millis: Arc::new((-(by.as_millis() as i64)).into()) }
    }

    /// Lets a test, or such a history, skip ahead.
    pub fn advance(&self, by: Duration) {
        self.ahead_millis.fetch_add(by.as_millis() as i64, Ordering::Relaxed);
    }

    pub fn millis_in(&self, duration: Duration) -> i64 {
        self.now().plus(duration).millis()
    }
}
