//! What a comparison measured, and how that stands against the project's targets.

use crate::table;
use serde::Serialize;
use std::fmt;

/// The median of a work's rounds.
#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub work: String,
    pub design: String,
    pub per_second: f64,
    pub slowest_round: f64,
    pub fastest_round: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// Shed or failed, in all rounds together.
    pub unserved: u64,
    /// Of the HTTP server and of any database that the comparison started.
    pub cpu_micros: f64,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Debug, Serialize)]
struct Verdict {
    what: String,
    measured: f64,
    goal: Goal,
    met: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Results {
    pub runs: Vec<Run>,
    targets: Vec<Verdict>,
}

impl Results {
    pub fn judge(&mut self, what: &str, measured: f64, goal: Goal) {
        let met = match goal {
            Goal::AtLeast(least) => measured >= least,
            Goal::AtMost(most) => measured <= most,
        };
        self.targets.push(Verdict { what: what.into(), measured, goal, met });
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |run: &Run| {
            let Run { work, design, per_second, slowest_round, fastest_round, p50_ms, p99_ms, unserved, cpu_micros } =
                run.clone();
            let (rate, range) = (format!("{per_second:.0}"), format!("{slowest_round:.0}-{fastest_round:.0}"));
            vec![
                work,
                design,
                rate,
                range,
                format!("{p50_ms:.2}"),
                format!("{p99_ms:.2}"),
                unserved.to_string(),
                format!("{cpu_micros:.1}"),
            ]
        };
        let columns = ["work", "design", "a second", "rounds", "p50 ms", "p99 ms", "unserved", "CPU µs each"];
        writeln!(f, "{}\n", table::plain(columns, self.runs.iter().map(run)))?;
        let verdict = |verdict: &Verdict| {
            let goal = match verdict.goal {
                Goal::AtLeast(least) => format!("at least {least}"),
                Goal::AtMost(most) => format!("at most {most}"),
            };
            let measured = format!("{:.*}", if verdict.measured < 1_000.0 { 2 } else { 0 }, verdict.measured);
            vec![verdict.what.clone(), measured, goal, if verdict.met { "met" } else { "MISSED" }.into()]
        };
        write!(f, "{}", table::plain(["Kupon", "measured", "target", ""], self.targets.iter().map(verdict)))
    }
}
