//! What is counted for each variant, and how sure a rate is.

use serde::Serialize;

/// Of the normal distribution, for 95%.
const Z: f64 = 1.959_964;

/// The numbers are part of stored keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Measure {
    Users = 0,
    Sends = 1,
    Fatigued = 2,
    Clicks = 3,
    CouponsGranted = 4,
    CouponsUsed = 5,
    Buyers = 6,
}

pub const MEASURES: usize = 7;

/// A share, and its 95% Wilson interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Rate {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

impl Rate {
    /// `None` without trials.
    pub fn of(hits: u64, trials: u64) -> Option<Self> {
        let (rate, spread) = (hits.min(trials) as f64 / trials as f64, Z * Z / trials as f64);
        let middle = (rate + spread / 2.0) / (1.0 + spread);
        let half = (spread * rate * (1.0 - rate) + spread * spread / 4.0).sqrt() / (1.0 + spread);
        (trials > 0).then(|| Self {
            rate,
            low: (middle - half).clamp(0.0, rate),
            high: (middle + half).clamp(rate, 1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples of Newcombe, "Two-sided confidence intervals for the single proportion", 1998.
    #[test]
    fn intervals_match_published_ones() {
        for (hits, trials, low, high) in [(81, 263, 0.2553, 0.3662), (0, 20, 0.0, 0.1611), (1, 29, 0.0061, 0.1718)] {
            let rate = Rate::of(hits, trials).unwrap();
            assert!((rate.low - low).abs() < 1e-4 && (rate.high - high).abs() < 1e-4, "{rate:?}");
        }
        assert_eq!(Rate::of(0, 0), None);
    }
}
