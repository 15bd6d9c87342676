//! A run's results and its verdict. As JSON it is the report file.

use super::giveaways::Given;
use super::promotions::Outcomes;
use crate::engine::{Counts, Figures, Kind, Record, Second};
use crate::table;
use anyhow::Context;
use serde::Serialize;
use std::{collections::BTreeMap, fmt, time::Duration};

pub const VIOLATIONS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Thresholds {
    /// For the whole run, from when each basket was due
    #[arg(long, default_value = "50ms", value_parser = humantime::parse_duration)]
    max_basket_p99: Duration,
    /// The same for placing an order
    #[arg(long, default_value = "500ms", value_parser = humantime::parse_duration)]
    max_checkout_p99: Duration,
    /// The percentage of requests that may be shed or fail
    #[arg(long, default_value = "0.1%", value_parser = parse_percent)]
    max_unserved: f64,
    /// The percentage that may get a 404 or a 409
    #[arg(long, default_value = "25%", value_parser = parse_percent)]
    max_refused: f64,
}

fn parse_percent(text: &str) -> anyhow::Result<f64> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.context("give a percentage from 0 to 100, such as 0.5%")
}

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub seconds: f64,
    /// What 24 hours were compressed to; null for recorded requests.
    pub day_seconds: Option<f64>,
    pub requests: BTreeMap<Kind, Figures>,
    pub first_failure: Option<String>,
    pub promotions: Option<Outcomes>,
    pub giveaways: Option<Given>,
    pub thresholds: Vec<Check>,
    pub orders_audited: usize,
    pub violations: Vec<String>,
    /// Why the audit could not finish.
    pub audit_failure: Option<String>,
    pub timeline: Vec<Second>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub unit: &'static str,
    pub measured: f64,
    pub max: f64,
    pub passed: bool,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, unit, measured, max, passed } = self;
        write!(f, "{name}: {measured:.2}{unit}, {} {max}{unit}.", if *passed { "within" } else { "PAST" })
    }
}

impl Report {
    pub fn new(record: &Record, orders_audited: usize, day: Option<Duration>) -> Self {
        Self {
            passed: false,
            seconds: record.took.as_secs_f64(),
            day_seconds: day.map(|day| day.as_secs_f64()),
            requests: record.by_kind(),
            first_failure: record.first_failure.clone(),
            promotions: None,
            giveaways: None,
            thresholds: Vec::new(),
            orders_audited,
            violations: Vec::new(),
            audit_failure: None,
            timeline: record.seconds.clone(),
        }
    }

    fn counts(&self) -> Counts {
        self.requests.values().map(|figures| figures.counts).sum()
    }

    pub fn conclude(&mut self, violations: anyhow::Result<Vec<String>>, thresholds: &Thresholds) {
        let check = |name, unit, measured, max| Check { name, unit, measured, max, passed: measured <= max };
        let p99 = |name, kind, max: Duration| {
            Some(check(
                name,
                " ms",
                self.requests.get(&kind).filter(|of| of.counts.served() > 0)?.p99_ms,
                max.as_micros() as f64 / 1_000.0,
            ))
        };
        let counts = self.counts();
        let percent = |count: u64| 100.0 * count as f64 / (counts.served() + counts.unserved()).max(1) as f64;
        let checks = [
            p99("Basket p99", Kind::Basket, thresholds.max_basket_p99),
            p99("Checkout p99", Kind::Checkout, thresholds.max_checkout_p99),
            Some(check("Shed or failed", "%", percent(counts.unserved()), thresholds.max_unserved)),
            Some(check("Refused", "%", percent(counts.refused), thresholds.max_refused)),
        ];
        self.thresholds = checks.into_iter().flatten().collect();
        self.audit_failure = violations.as_ref().err().map(|error| format!("{error:#}"));
        self.violations = violations.unwrap_or_default();
        self.passed = self.thresholds.iter().all(|check| check.passed)
            && self.promotions.iter().all(|promotions| promotions.bulk_failure.is_none())
            && self.audit_failure.is_none()
            && self.violations.is_empty();
    }

    /// Each with whether it is good news.
    pub fn findings(&self) -> Vec<(bool, String)> {
        let busiest = self.timeline.iter().map(|second| second.counts().served()).max().unwrap_or(0);
        let served = format!(
            "{} requests were served in {:.0} s, {busiest} in the busiest second.",
            self.counts().served(),
            self.seconds
        );
        let mut findings = vec![(true, served)];
        if let Some(Outcomes {
            rush_limit,
            rush_shoppers,
            rush_orders,
            bulk_coupons,
            bulk_seconds,
            ref bulk_failure,
            ..
        }) = self.promotions
        {
            findings.push((
                true,
                format!("At midnight {rush_shoppers} shoppers raced for {rush_limit} uses, and {rush_orders} got one."),
            ));
            findings.push(match bulk_failure {
                Some(cause) => (false, format!("The bulk issue could not be followed to its end: {cause}")),
                None => (true, format!("The bulk issue gave {bulk_coupons} coupons in {bulk_seconds:.1} s.")),
            });
        }
        findings.extend(self.giveaways.iter().map(|Given { limit, collected, spins, prizes }| {
            (
                true,
                format!(
                    "Shoppers collected {collected} of {limit} coupons, and won {prizes} of {limit} in {spins} spins."
                ),
            )
        }));
        findings.extend(self.thresholds.iter().map(|check| (check.passed, check.to_string())));
        findings.extend(self.first_failure.iter().map(|cause| (false, format!("The first failure: {cause}"))));
        findings.push(match (&self.audit_failure, self.violations.len()) {
            (Some(cause), _) => (false, format!("The audit could not finish: {cause}")),
            (_, 0) => (true, format!("The audit of {} orders is clean.", self.orders_audited)),
            (_, count) => (false, format!("The audit FAILED, with {count} violations.")),
        });
        findings.extend(self.violations.iter().take(VIOLATIONS_SHOWN).map(|violation| (false, violation.clone())));
        findings
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", table::of_kinds(&self.requests))?;
        self.findings().iter().try_for_each(|(_, finding)| writeln!(f, "{finding}"))?;
        write!(f, "{}", if self.passed { "Passed." } else { "FAILED." })
    }
}
