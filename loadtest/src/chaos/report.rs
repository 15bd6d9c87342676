//! What a fault run found.

use super::faults::{Episode, Fault};
use crate::history::{Outcome, Request};
use std::{collections::BTreeMap, fmt, time::Duration};

const VIOLATIONS_SHOWN: usize = 20;

#[derive(Debug, Default)]
pub struct Report {
    pub episodes: Vec<Episode>,
    pub requests: Vec<Request>,
    pub violations: Vec<String>,
}

fn seconds(duration: Option<&Duration>) -> String {
    duration.map_or("-".into(), |duration| format!("{:.2} s", duration.as_secs_f64()))
}

impl Report {
    pub fn count(&self, matches: impl Fn(&Outcome) -> bool) -> usize {
        self.requests.iter().filter(|request| matches(&request.outcome)).count()
    }

    fn write_row(&self, f: &mut fmt::Formatter<'_>, fault: Fault, episodes: &[&Episode]) -> fmt::Result {
        let mut recoveries: Vec<_> = episodes.iter().filter_map(|episode| episode.recovery).collect();
        recoveries.sort_unstable();
        let is_during = |request: &&Request| episodes.iter().any(|episode| episode.span.contains(&request.sent));
        let requests: Vec<_> = self.requests.iter().filter(is_during).collect();
        let slowest = requests.iter().map(|request| request.answered - request.sent).max();
        writeln!(
            f,
            "{fault:<14}{:>6}{:>10}{:>9}{:>10}{:>9}{:>7}{:>9}",
            episodes.len(),
            seconds(recoveries.get(recoveries.len() / 2)),
            seconds(recoveries.last()),
            requests.len(),
            requests.iter().filter(|request| request.outcome.is_unknown()).count(),
            requests.iter().filter(|request| matches!(request.outcome, Outcome::Priced { stale: true, .. })).count(),
            seconds(slowest.as_ref()),
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut by_fault = BTreeMap::<Fault, Vec<&Episode>>::new();
        self.episodes.iter().for_each(|episode| by_fault.entry(episode.fault).or_default().push(episode));
        writeln!(f, "fault          times  recovery    worst  requests  unknown  stale  slowest")?;
        by_fault.iter().try_for_each(|(fault, episodes)| self.write_row(f, *fault, episodes))?;
        let (refused, unknown) =
            (self.count(|outcome| matches!(outcome, Outcome::Refused { .. })), self.count(Outcome::is_unknown));
        let all = self.requests.len();
        writeln!(f, "\n{all} requests: {} succeeded, {refused} refused, {unknown} unknown.", all - refused - unknown)?;
        self.violations.iter().take(VIOLATIONS_SHOWN).try_for_each(|violation| writeln!(f, "  {violation}"))?;
        match self.violations.len() {
            0 => write!(f, "The audit is clean."),
            count => write!(f, "The audit FAILED, with {count} violations."),
        }
    }
}
