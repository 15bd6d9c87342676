//! The last minutes of requests, latencies and cache hits, as each node keeps them.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{sync::atomic::Ordering::Relaxed, time::Duration};

const SAMPLES_KEPT: usize = 300;
/// So a quantile is less than a fifth above the truth.
const BUCKETS_PER_DOUBLING: f32 = 4.0;
/// From 1 µs to 14 s.
const BUCKETS: usize = 96;

/// Events a second, averaged over about the last five.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    unsampled: AtomicU64,
    thousandths: AtomicU64,
}

impl Meter {
    pub fn mark(&self) {
        self.unsampled.fetch_add(1, Relaxed);
    }

    pub fn sample(&self) {
        self.thousandths
            .store((self.thousandths.load(Relaxed) * 4 + self.unsampled.swap(0, Relaxed) * 1_000) / 5, Relaxed);
    }

    pub fn per_second(&self) -> f64 {
        self.thousandths.load(Relaxed) as f64 / 1_000.0
    }

    pub fn inherit(&self, per_second: f64) {
        self.thousandths.fetch_add((per_second * 1_000.0) as u64, Relaxed);
    }

    /// Comparable between meters, and quick to show a burst.
    pub fn heat(&self) -> u64 {
        self.thousandths.load(Relaxed) + self.unsampled.load(Relaxed) * 1_000
    }
}

#[derive(Clone, Copy)]
pub enum Timed {
    Basket,
    Order,
}

/// Counts by bucket.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Latencies(BTreeMap<u8, u32>);

/// What happened in one `SAMPLE_INTERVAL`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    pub baskets: Latencies,
    pub orders: Latencies,
    pub others: u32,
    /// Of all three kinds, those answered with a 429 or a 5xx.
    pub failures: u32,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub cached_wallets: usize,
}

pub struct Traffic {
    timed: [[AtomicU32; BUCKETS]; 2],
    others: AtomicU32,
    failures: AtomicU32,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Newest first.
    samples: VecDeque<Sample>,
    cache_hits: u64,
    cache_misses: u64,
}

impl Latencies {
    pub fn count(&self) -> u32 {
        self.0.values().sum()
    }

    /// The upper end of the bucket that holds it. `None` without requests.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (rank, mut seen) = (share * f64::from(self.count()), 0);
        let (&bucket, _) = self.0.iter().find(|(_, count)| {
            seen += **count;
            f64::from(seen) >= rank
        })?;
        Some(Duration::from_micros((f32::from(bucket) / BUCKETS_PER_DOUBLING).exp2().ceil() as u64))
    }

    fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(bucket, count)| *self.0.entry(*bucket).or_default() += count);
    }
}

impl Sample {
    /// The wallets in the cache are a level, so they add up over nodes but not over time.
    pub fn add_counts(&mut self, other: &Self) {
        self.baskets.add(&other.baskets);
        self.orders.add(&other.orders);
        self.others += other.others;
        self.failures += other.failures;
        self.cache_hits += other.cache_hits;
        self.cache_misses += other.cache_misses;
    }
}

impl Default for Traffic {
    fn default() -> Self {
        let (others, failures, history) = Default::default();
        Self { timed: [const { [const { AtomicU32::new(0) }; BUCKETS] }; 2], others, failures, history }
    }
}

impl Traffic {
    pub fn note(&self, request: Option<Timed>, took: Duration, has_failed: bool) {
        let bucket = || ((took.as_micros() as f32).log2() * BUCKETS_PER_DOUBLING).ceil() as usize;
        request.map_or(&self.others, |it| &self.timed[it as usize][bucket().min(BUCKETS - 1)]).fetch_add(1, Relaxed);
        if has_failed {
            self.failures.fetch_add(1, Relaxed);
        }
    }

    /// Takes the cache's hits and misses since the start.
    pub(crate) fn sample(&self, hits: u64, misses: u64, cached_wallets: usize) {
        let [baskets, orders] = self.timed.each_ref().map(|buckets| {
            let counts = (0..).zip(buckets.iter().map(|count| count.swap(0, Relaxed)));
            Latencies(counts.filter(|(_, count)| *count > 0).collect())
        });
        let history = &mut *self.history.lock();
        history.samples.truncate(SAMPLES_KEPT - 1);
        history.samples.push_front(Sample {
            baskets,
            orders,
            others: self.others.swap(0, Relaxed),
            failures: self.failures.swap(0, Relaxed),
            cache_hits: hits - std::mem::replace(&mut history.cache_hits, hits),
            cache_misses: misses - std::mem::replace(&mut history.cache_misses, misses),
            cached_wallets,
        });
    }

    pub(crate) fn samples(&self) -> Vec<Sample> {
        self.history.lock().samples.iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_never_below_the_truth_nor_a_fifth_above_it() {
        for step in [1, 7, 130, 9_000] {
            let traffic = Traffic::default();
            (1..=1_000).for_each(|nth| traffic.note(Some(Timed::Order), Duration::from_micros(nth * step), false));
            traffic.sample(0, 0, 0);
            let Sample { baskets, orders, .. } = traffic.samples().remove(0);
            assert_eq!((baskets.quantile(0.5), orders.count()), (None, 1_000));
            for (share, truth) in [(0.5, 500 * step), (0.99, 990 * step)] {
                assert!((truth..truth * 6 / 5).contains(&(orders.quantile(share).unwrap().as_micros() as u64)));
            }
        }
    }
}
