//! Spreads the sweep's work out while the node has shoppers.

use crate::Node;
use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Below this many requests a second, a node sweeps as fast as it can.
const BUSY_RATE: f64 = 100.0;
/// Timers fire late; this much of that is made up for.
const SLACK: Duration = Duration::from_millis(10);

/// When the work done so far is paid for.
#[derive(Default)]
pub(super) struct Pace(Mutex<Option<Instant>>);

impl Node {
    pub(super) fn has_shoppers(&self) -> bool {
        self.shards.running().map(|shard| shard.requests.per_second()).sum::<f64>() > BUSY_RATE
    }

    pub(super) async fn rest_after(&self, coupons: usize) {
        if self.has_shoppers() {
            let (cost, earliest) =
                (Duration::from_secs(coupons as u64) / self.settings.archive_rate, Instant::now() - SLACK);
            let until = {
                let mut paid_at = self.archive.pace.0.lock();
                let until = paid_at.map_or(earliest, |at| at.max(earliest)) + cost;
                *paid_at.insert(until)
            };
            sleep_until(until).await;
        }
    }
}
