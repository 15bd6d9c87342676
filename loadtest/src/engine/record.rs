//! What became of a run's requests: by kind, and second by second.

use super::Outcome;
use hdrhistogram::Histogram;
use serde::Serialize;
use std::collections::BTreeMap;
use std::{fmt, time::Duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Basket,
    /// Placing an order.
    Checkout,
    /// Confirming, cancelling or refunding one.
    FollowUp,
    Collect,
    Spin,
    Other,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub succeeded: u64,
    /// A 404 or a 409: a proper answer, such as sold out.
    pub refused: u64,
    /// A 429 or a 503.
    pub shed: u64,
    /// Any other status, or no reply in time.
    pub failed: u64,
}

/// Latency is that of the requests that were served, in milliseconds.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub counts: Counts,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Second {
    /// The requests that fell due in it.
    pub due: u64,
    /// Those that ended in it.
    pub ended: BTreeMap<Kind, Figures>,
}

#[derive(Default)]
pub struct Record {
    pub took: Duration,
    pub seconds: Vec<Second>,
    /// The first failure, to tell the user why.
    pub first_failure: Option<String>,
    past: BTreeMap<Kind, Tally>,
    current: BTreeMap<Kind, Tally>,
    current_second: usize,
}

struct Tally {
    counts: Counts,
    micros: Histogram<u64>,
}

impl Kind {
    pub fn plural(self) -> &'static str {
        match self {
            Self::Basket => "baskets",
            Self::Checkout => "checkouts",
            Self::FollowUp => "follow-ups",
            Self::Collect => "collects",
            Self::Spin => "spins",
            Self::Other => "others",
        }
    }
}

impl Counts {
    pub fn served(self) -> u64 {
        self.succeeded + self.refused
    }

    pub fn unserved(self) -> u64 {
        self.shed + self.failed
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { succeeded, refused, shed, failed } = self;
        write!(f, "{succeeded} succeeded, {refused} refused, {shed} shed, {failed} failed")
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            succeeded: sum.succeeded + more.succeeded,
            refused: sum.refused + more.refused,
            shed: sum.shed + more.shed,
            failed: sum.failed + more.failed,
        })
    }
}

impl Second {
    pub fn counts(&self) -> Counts {
        self.ended.values().map(|figures| figures.counts).sum()
    }
}

impl fmt::Display for Second {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (counts, p99) = (self.counts(), self.ended.values().map(|figures| figures.p99_ms).fold(0.0, f64::max));
        write!(f, "{} served/s, p99 {p99:.2} ms, {} shed, {} failed", counts.served(), counts.shed, counts.failed)
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self { counts: Counts::default(), micros: Histogram::new(3).expect("three digits are allowed") }
    }
}

impl Tally {
    fn figures(&self) -> Figures {
        let [p50_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.99, 0.999, 1.0].map(|quantile| self.micros.value_at_quantile(quantile) as f64 / 1_000.0);
        Figures { counts: self.counts, p50_ms, p99_ms, p999_ms, max_ms }
    }
}

impl Record {
    pub fn by_kind(&self) -> BTreeMap<Kind, Figures> {
        self.past.iter().map(|(kind, tally)| (*kind, tally.figures())).collect()
    }

    pub fn of(&self, kind: Kind) -> Figures {
        self.past.get(&kind).map(Tally::figures).unwrap_or_default()
    }

    pub fn counts(&self) -> Counts {
        self.past.values().map(|tally| tally.counts).sum()
    }

    pub fn served_per_second(&self) -> f64 {
        self.counts().served() as f64 / self.took.as_secs_f64()
    }

    pub(super) fn last_second(&self) -> Second {
        self.current_second.checked_sub(1).and_then(|last| self.seconds.get(last)).cloned().unwrap_or_default()
    }

    pub(super) fn note_due(&mut self, due: Duration) {
        self.second(due.as_secs() as usize).due += 1;
    }

    pub(super) fn note(&mut self, kind: Kind, outcome: Outcome, due: Duration, now: Duration) {
        if now.as_secs() as usize > self.current_second {
            self.close_second();
            self.current_second = now.as_secs() as usize;
        }
        let Tally { counts, micros } = self.current.entry(kind).or_default();
        match outcome {
            Outcome::Answered { status: status @ (200..300 | 404 | 409), .. } => {
                *(if status < 300 { &mut counts.succeeded } else { &mut counts.refused }) += 1;
                *micros += (now - due).as_micros() as u64;
            }
            Outcome::Answered { status: 429 | 503, .. } => counts.shed += 1,
            _ => {
                counts.failed += 1;
                self.first_failure.get_or_insert_with(|| match outcome {
                    Outcome::Answered { status, body } => {
                        format!("{status} {:.300}", String::from_utf8_lossy(body).replace(char::is_control, " "))
                    }
                    Outcome::Unanswered => "no reply".into(),
                    Outcome::Unsent => "not sent in time: every connection was busy, or the generator was".into(),
                });
            }
        }
    }

    pub(super) fn finish(mut self, took: Duration) -> Self {
        self.close_second();
        Self { took, ..self }
    }

    fn second(&mut self, number: usize) -> &mut Second {
        self.seconds.resize_with(self.seconds.len().max(number + 1), Second::default);
        &mut self.seconds[number]
    }

    fn close_second(&mut self) {
        for (kind, tally) in std::mem::take(&mut self.current) {
            self.second(self.current_second).ended.insert(kind, tally.figures());
            let past = self.past.entry(kind).or_default();
            past.counts = [past.counts, tally.counts].into_iter().sum();
            past.micros += tally.micros;
        }
    }
}
