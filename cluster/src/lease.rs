//! This node's lease, by its own monotonic clock.

use crate::records::Beat;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const HEARTBEATS_PER_LEASE: u32 = 6;

impl Beat {
    /// How long it must stand still before others act. The margin covers clock drift.
    pub fn silence_max(&self) -> Duration {
        self.lease_duration + self.lease_duration / 20
    }

    pub fn interval(&self) -> Duration {
        self.lease_duration / HEARTBEATS_PER_LEASE
    }
}

pub(crate) struct Lease {
    pub duration: Duration,
    origin: Instant,
    /// Both in microseconds from `origin`.
    held_until: AtomicU64,
    steady_since: AtomicU64,
}

impl Lease {
    pub fn new(duration: Duration) -> Self {
        Self { duration, origin: Instant::now(), held_until: AtomicU64::new(0), steady_since: AtomicU64::new(0) }
    }

    pub fn heartbeat_interval(&self) -> Duration {
        self.duration / HEARTBEATS_PER_LEASE
    }

    /// The lease runs from when the heartbeat was sent, which is before anyone could have seen it.
    pub fn renew(&self, sent: Instant) {
        if !self.is_steady() {
            self.steady_since.store(self.micros(Instant::now()), Ordering::SeqCst);
        }
        self.held_until.store(self.micros(sent + self.duration), Ordering::SeqCst);
    }

    pub fn give_up(&self) {
        self.held_until.store(0, Ordering::SeqCst);
    }

    pub fn is_held(&self) -> bool {
        self.is_held_at(Instant::now())
    }

    /// Since when this node's own heartbeats have worked. Silence before that may be the store's.
    pub fn steady_since(&self) -> Option<Instant> {
        self.is_steady().then(|| self.origin + Duration::from_micros(self.steady_since.load(Ordering::SeqCst)))
    }

    fn is_steady(&self) -> bool {
        self.is_held_at(Instant::now() + self.duration / 2)
    }

    fn is_held_at(&self, instant: Instant) -> bool {
        self.micros(instant) < self.held_until.load(Ordering::SeqCst)
    }

    fn micros(&self, instant: Instant) -> u64 {
        instant.duration_since(self.origin).as_micros() as u64
    }
}
