//! Turns lines of a request log into relations and events. Taking a line twice doubles nothing.

use crate::recipe::capture::{CaptureRule, Request};
use crate::relation::{RelationSpec, Tie};
use crate::{events::Events, recipe::Event, relations::Relations};
use bytes::Bytes;
use kupon_actors::import::{check_line, split_lines};
use kupon_actors::{Error, bulk::BulkRequests, job::RowError};
use kupon_domain::{Id, Invalid};
use kupon_store::background;

#[derive(Default)]
pub struct CaptureReport {
    pub lines: u64,
    pub matches: Vec<CapturedLine>,
    /// The lines that were skipped.
    pub errors: Vec<RowError>,
}

/// What one rule made of one line.
pub struct CapturedLine {
    pub row: u64,
    pub rule: Id,
    pub relation: Option<(Tie, RelationSpec)>,
    pub event: Option<Event>,
}

#[derive(Clone)]
pub struct Capture {
    pub(crate) relations: Relations,
    pub(crate) events: Events,
    pub(crate) bulk: BulkRequests,
}

impl Capture {
    pub async fn post(&self, body: Bytes, is_dry_run: bool) -> Result<CaptureReport, Error> {
        let capture = self.clone();
        self.bulk.run(async move { capture.take_lines(&split_lines(body)?, is_dry_run).await }).await
    }

    pub async fn take_lines(&self, lines: &[(u64, Bytes)], is_dry_run: bool) -> Result<CaptureReport, Error> {
        let (rules, now) = (self.events.rules.current().await?, self.events.clock.now());
        let mut report = CaptureReport { lines: lines.len() as u64, ..CaptureReport::default() };
        for (row, line) in lines.iter().inspect(|_| background::step()) {
            let captured = check_line(line).and_then(|line| Request::parse(line, now)).map(|request| {
                let capture = |(id, rule): (&Id, &CaptureRule)| {
                    let in_rule = |invalid| Invalid::value(format_args!("rule {id:?}"), invalid);
                    let (relation, event) = rule.capture(id, &request, now).map_err(in_rule)?;
                    Ok(CapturedLine { row: *row, rule: id.clone(), relation, event })
                };
                rules.captures.all().filter(|(_, rule)| rule.matches(&request)).map(capture).collect::<Vec<_>>()
            });
            let mut fault = None;
            for outcome in captured.unwrap_or_else(|invalid| vec![Err(invalid)]) {
                match outcome {
                    Ok(captured) => report.matches.push(captured),
                    Err(invalid) => fault = fault.or(Some(invalid)),
                }
            }
            report.errors.extend(fault.map(|invalid| RowError { row: *row, detail: invalid.to_string() }));
        }
        if !is_dry_run {
            let mut relations = Vec::from_iter(report.matches.iter().flat_map(|it| &it.relation));
            // The logs of several servers come interleaved.
            relations.sort_by_key(|(_, spec)| spec.at.unwrap_or(now));
            self.relations.load_relations(relations, true).await?;
            self.events.put_many(&Vec::from_iter(report.matches.iter().filter_map(|it| it.event.clone()))).await?;
        }
        Ok(report)
    }
}
