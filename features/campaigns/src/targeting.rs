//! Ranks users by their decayed affinity to a seller, and to the brands and categories that it sells.

use foldhash::HashMap;
use kupon_catalog::interests::{Deed, Signal, Subject};
use kupon_domain::Id;

const HALF_LIFE_MILLIS: f64 = 120.0 * 24.0 * 3_600_000.0;

const RELATED_SUBJECTS_MAX: usize = 8;
/// What all related subjects together weigh beside the seller: those that it sells, or that the terms name.
const WEIGHT_OF_SOLD: f64 = 0.4;
const WEIGHT_OF_NAMED: f64 = 1.0;

fn weight_of(deed: Deed) -> f64 {
    match deed {
        Deed::Bought => 1.0,
        Deed::Followed => 2.0,
        Deed::Favoured => 0.5,
    }
}

/// The most frequent of `counts`, with weights that follow them.
pub fn related_subjects(counts: impl IntoIterator<Item = (Subject, u64)>, are_named: bool) -> Vec<(Subject, f64)> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    counts.truncate(RELATED_SUBJECTS_MAX);
    let (total, weight) =
        (counts.iter().map(|(_, count)| count).sum::<u64>(), if are_named { WEIGHT_OF_NAMED } else { WEIGHT_OF_SOLD });
    counts.into_iter().map(|(subject, count)| (subject, weight * count as f64 / total as f64)).collect()
}

#[derive(Default)]
pub struct Affinities(HashMap<Id, f64>);

impl Affinities {
    /// Shares `weight` among the users of one subject, so that a broad category does not drown a small seller.
    pub fn add(&mut self, mut signals: Vec<Signal>, weight: f64) {
        signals.sort_unstable();
        let latest = signals.iter().map(|signal| signal.at.millis()).max().unwrap_or(0);
        // A visit counts once, however many lines it had.
        let visits = signals.chunk_by(|a, b| (&a.user, a.at, a.deed) == (&b.user, b.at, b.deed));
        let standing = visits.filter(|same| 2 * same.iter().filter(|signal| signal.is_withdrawn).count() < same.len());
        let decayed =
            |signal: &Signal| weight_of(signal.deed) * ((signal.at.millis() - latest) as f64 / HALF_LIFE_MILLIS).exp2();
        let shares: Vec<_> = standing.map(|same| (&same[0].user, decayed(&same[0]))).collect();
        let total = shares.iter().map(|(_, share)| share).sum::<f64>().max(f64::MIN_POSITIVE);
        shares.into_iter().for_each(|(user, share)| *self.0.entry(user.clone()).or_default() += weight * share / total);
    }

    /// At most `count`, in no order. Ties go by id.
    pub fn keenest(self, count: usize) -> Vec<Id> {
        let mut users = Vec::from_iter(self.0);
        if users.len() > count {
            users.select_nth_unstable_by(count, |a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        }
        users.into_iter().take(count).map(|(user, _)| user).collect()
    }
}
