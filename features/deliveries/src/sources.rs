//! Takes each team's events in through its source.

use crate::{delivery::Source, records::DeliveryRecords};
use bytes::Bytes;
use kupon_actors::dead_letter::{DeadLetter, DeadLetters, Origin};
use kupon_actors::import::{check_line, split_lines};
use kupon_actors::rules::{Rule, Rules, Shelf, Versioned};
use kupon_actors::{Error, audit::Audited, bulk::BulkRequests, document::Document, job::RowError};
use kupon_domain::Id;
use kupon_store::background;
use serde_json::{Value, json};
use std::sync::Arc;

/// Built in. It takes the contract as it is.
pub const NATIVE_SOURCE: &str = "native";

pub struct Posted {
    pub accepted: u64,
    /// By row. Each is a dead letter now.
    pub errors: Vec<RowError>,
}

impl Document for Source {
    const NAME: &str = "delivery source";
    const KIND: Audited = Audited::DeliverySource;

    fn content(&self) -> Value {
        json!(self)
    }
}

impl Rule for Source {
    const COUNT_MAX: usize = 100;
}

#[derive(Clone)]
pub struct Sources {
    pub rules: Arc<Rules<Shelf<Source>>>,
    pub(crate) records: DeliveryRecords,
    pub(crate) dead_letters: DeadLetters,
    pub(crate) bulk: BulkRequests,
}

impl Sources {
    /// `None` for the native one.
    pub async fn get(&self, name: &Id) -> Result<Option<Versioned<Source>>, Error> {
        if **name == *NATIVE_SOURCE { Ok(None) } else { self.rules.get(name).await.map(Some) }
    }

    pub async fn post(&self, name: Id, body: Bytes, is_live: bool) -> Result<Posted, Error> {
        let sources = self.clone();
        self.bulk
            .run(async move {
                let lines = split_lines(body)?;
                let errors = sources.take_lines(&name, &lines, is_live).await?;
                let letter = |error: &RowError| {
                    let line = &lines[lines.partition_point(|(row, _)| *row < error.row)].1;
                    let letter = DeadLetter::new(
                        Id::derived("", line),
                        line.clone(),
                        error.detail.clone(),
                        sources.records.clock.now(),
                    );
                    DeadLetter { is_live, ..letter }
                };
                sources.dead_letters.bury(&Origin::Source(name), &Vec::from_iter(errors.iter().map(letter))).await?;
                Ok(Posted { accepted: (lines.len() - errors.len()) as u64, errors })
            })
            .await
    }

    /// Returns the lines that are rejected.
    pub async fn take_lines(&self, name: &Id, lines: &[(u64, Bytes)], is_live: bool) -> Result<Vec<RowError>, Error> {
        let source = self.get(name).await?.map(|saved| saved.rule);
        let (source, mut events, mut errors) = (source.as_ref(), Vec::with_capacity(lines.len()), Vec::new());
        for (row, line) in lines.iter().inspect(|_| background::step()) {
            match check_line(line).and_then(|line| Source::take(source, line)) {
                Ok(event) => events.extend(event),
                Err(invalid) => errors.push(RowError { row: *row, detail: invalid.to_string() }),
            }
        }
        self.records.merge(&events, is_live).await.map(|()| errors)
    }
}
