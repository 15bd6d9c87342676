//! Σ 2^(−age / half-life), kept without rounding.
//!
//! All scores decay alike, so a purchase is given the fixed weight 2^(time / half-life), and the
//! order never changes by itself. Those weights span far more than a float can, and taking a new
//! one back must leave an old one whole. So a score is a binary number of any length, of which only
//! the words that are not zero are kept. Any order of the same purchases gives the same bits.

use kupon_domain::{Invalid, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::{cmp::Ordering, time::Duration};

const FRACTION_BITS: i64 = 52;
const WORD_BITS: i64 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HalfLife(i64);

/// An instant counted in half-lives: it stands for `factor × 2^whole`.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    whole: i64,
    factor: f64,
}

/// Words by ascending position.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Score(SmallVec<[(i64, u64); 2]>);

/// The leading bits of a score that is not zero.
#[derive(Debug, Clone, Copy)]
pub struct Magnitude(Moment);

impl HalfLife {
    pub const DEFAULT: Self = Self(7 * 24 * 3_600 * 1_000);

    pub fn new(duration: Duration) -> Result<Self, Invalid> {
        match (Duration::from_secs(1)..=Duration::from_secs(36_525 * 24 * 3_600)).contains(&duration) {
            true => Ok(Self(duration.as_millis() as i64)),
            false => Err(Invalid::value("half_life", "must be from 1 second to 100 years")),
        }
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0 as u64)
    }

    pub fn moment(self, at: Timestamp) -> Moment {
        // Not the platform's exp2: every node, and every later build, must arrive at the same bits.
        let factor = libm::exp2(at.millis().rem_euclid(self.0) as f64 / self.0 as f64);
        Moment { whole: at.millis().div_euclid(self.0), factor }
    }
}

impl Moment {
    /// The position of its lower word, and both of its words.
    fn weight(self) -> (i64, u128) {
        let (bits, lowest) = ((self.factor * (1_u64 << FRACTION_BITS) as f64) as u128, self.whole - FRACTION_BITS);
        (lowest.div_euclid(WORD_BITS), bits << lowest.rem_euclid(WORD_BITS))
    }
}

impl Score {
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, purchase: Moment) {
        self.carry(purchase, u64::overflowing_add);
    }

    /// The exact reverse of `add`. More than there is leaves zero.
    pub fn take_back(&mut self, purchase: Moment) {
        let mut alone = Self::default();
        alone.add(purchase);
        if alone < *self { self.carry(purchase, u64::overflowing_sub) } else { self.0.clear() }
    }

    fn carry(&mut self, purchase: Moment, combine: fn(u64, u64) -> (u64, bool)) {
        let (mut position, mut rest) = purchase.weight();
        while rest != 0 {
            let found = self.0.binary_search_by_key(&position, |&(position, _)| position);
            let (word, carries) = combine(found.map_or(0, |at| self.0[at].1), rest as u64);
            match (found, word) {
                (Ok(at), 0) => _ = self.0.remove(at),
                (Ok(at), _) => self.0[at].1 = word,
                (Err(_), 0) => {}
                (Err(at), _) => self.0.insert(at, (position, word)),
            }
            (position, rest) = (position + 1, (rest >> WORD_BITS) + u128::from(carries));
        }
    }

    pub fn magnitude(&self) -> Option<Magnitude> {
        let (&(position, top), lower) = self.0.split_last()?;
        let next = lower.last().filter(|(below, _)| below + 1 == position).map_or(0, |&(_, word)| word);
        let leading = (u128::from(top) << WORD_BITS | u128::from(next)) << top.leading_zeros();
        let factor = (leading >> (127 - FRACTION_BITS)) as f64 / (1_u64 << FRACTION_BITS) as f64;
        Some(Magnitude(Moment { whole: position * WORD_BITS + i64::from(top.ilog2()), factor }))
    }

    /// Never less for a greater score, and 0 only for zero. Close scores may share one.
    pub fn rough(&self) -> u64 {
        self.magnitude().map_or(0, |Magnitude(Moment { whole, factor })| {
            let bits = (whole as f64 + factor).to_bits();
            if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
        })
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.iter().rev().cmp(other.0.iter().rev())
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Magnitude {
    /// The score as it reads at `now`: 0 once that underflows.
    pub fn at(self, now: Moment) -> f64 {
        let halvings = (self.0.whole - now.whole).clamp(-2_000, 1_000);
        libm::scalbn(self.0.factor / now.factor, halvings as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::prelude::*;

    const NOW: i64 = 1_800_000_000_000;
    const DAY: i64 = 24 * 3_600 * 1_000;

    fn moment(millis: i64) -> Moment {
        HalfLife::DEFAULT.moment(Timestamp::from_millis(millis))
    }

    fn score(times: &[i64]) -> Score {
        let mut score = Score::default();
        times.iter().for_each(|&at| score.add(moment(at)));
        score
    }

    fn random_times(rng: &mut StdRng) -> Vec<i64> {
        let (span, step) = *[(30, DAY), (10, 7 * DAY), (3 * DAY, 1), (30_000, DAY)].choose(rng).unwrap();
        (0..rng.random_range(1..40)).map(|_| NOW - rng.random_range(0..span) * step).collect()
    }

    #[test]
    fn a_score_is_the_batch_formula_whatever_the_order_and_the_take_backs() {
        for seed in 0..500 {
            let rng = &mut StdRng::seed_from_u64(seed);
            let (kept, cancelled) = (random_times(rng), random_times(rng));
            let mut all = [kept.clone(), cancelled.clone()].concat();
            all.shuffle(rng);
            let mut running = score(&all);
            cancelled.iter().for_each(|&at| running.take_back(moment(at)));
            assert_eq!(running, score(&kept));
            let formula: f64 = kept.iter().map(|at| ((at - NOW) as f64 / (7 * DAY) as f64).exp2()).sum();
            let read = running.magnitude().unwrap().at(moment(NOW));
            assert!((read - formula).abs() <= formula * 1e-12 + 1e-300, "{read} for {formula}");
            let other = score(&cancelled);
            assert!([Ordering::Equal, running.cmp(&other)].contains(&running.rough().cmp(&other.rough())));
            kept.iter().for_each(|&at| running.take_back(moment(at)));
            assert!(running.is_zero());
        }
    }

    #[test]
    fn the_order_holds_where_a_float_underflows_or_rounds() {
        let (ancient, week) = (NOW - 100 * 365 * DAY, 7 * DAY);
        assert_eq!(score(&[ancient]).magnitude().unwrap().at(moment(NOW)), 0.0);
        assert!(score(&[ancient + 1]) > score(&[ancient]) && score(&[ancient]).rough() > 0);
        assert!(score(&[NOW, ancient]) > score(&[NOW]));
        assert_eq!(score(&[ancient, ancient]), score(&[ancient + week]));
    }
}
