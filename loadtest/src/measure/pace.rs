//! When a measurement's requests are due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

#[derive(Clone)]
pub struct Pace {
    /// Requests a second. Without it, each reply makes the next request due.
    pub rate: Option<f64>,
    pub duration: Duration,
    pub requests_max: u64,
    /// Ends the run early.
    pub stop: Arc<AtomicBool>,
}

impl Pace {
    pub fn flat_out(duration: Duration) -> Self {
        Self { rate: None, duration, requests_max: u64::MAX, stop: Arc::default() }
    }

    pub fn steady(rate: f64, duration: Duration) -> Self {
        Self { rate: Some(rate), ..Self::flat_out(duration) }
    }

    pub fn count(requests_max: u64) -> Self {
        Self { requests_max, ..Self::flat_out(Duration::MAX) }
    }

    pub fn due(&self, number: u64, now: Duration) -> Option<Duration> {
        let due = self.rate.map_or(now, |rate| Duration::from_secs_f64(number as f64 / rate));
        // The first request always goes, so that no run is without a rate.
        Some(due)
            .filter(|&due| number == 0 || due < self.duration && number < self.requests_max && !self.stop.load(Relaxed))
    }
}
