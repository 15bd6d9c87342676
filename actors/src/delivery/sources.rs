//! Takes each team's events in through its source.

use crate::job::{check_line, split_lines};
use crate::rules::not_found;
use crate::{DeadLetter, Error, Node, Origin, RowError};
use bytes::Bytes;
use kupon_domain::{Id, delivery::Source};
use kupon_store::background;

/// Built in. It takes the contract as it is.
pub const NATIVE_SOURCE: &str = "native";

pub struct Posted {
    pub accepted: u64,
    /// By row. Each is a dead letter now.
    pub errors: Vec<RowError>,
}

impl Node {
    /// `None` for the native one.
    pub async fn delivery_source(&self, name: &Id) -> Result<Option<Source>, Error> {
        if **name == *NATIVE_SOURCE { Ok(None) } else { self.rule(name).await.map(Some) }
    }

    pub async fn post_delivery_events(&self, name: Id, body: Bytes, is_live: bool) -> Result<Posted, Error> {
        let node = self.clone();
        self.take_in_bulk(async move {
            let lines = split_lines(body)?;
            let errors = node.take_delivery_lines(&name, &lines, is_live).await?;
            let letter = |error: &RowError| {
                let line = &lines[lines.partition_point(|(row, _)| *row < error.row)].1;
                let letter =
                    DeadLetter::new(Id::derived("", line), line.clone(), error.detail.clone(), node.clock.now());
                DeadLetter { is_live, ..letter }
            };
            node.bury(&Origin::Source(name), &Vec::from_iter(errors.iter().map(letter))).await?;
            Ok(Posted { accepted: (lines.len() - errors.len()) as u64, errors })
        })
        .await
    }

    /// Returns the lines that are rejected.
    pub(crate) async fn take_delivery_lines(
        &self,
        name: &Id,
        lines: &[(u64, Bytes)],
        is_live: bool,
    ) -> Result<Vec<RowError>, Error> {
        let rules = self.current_rules().await?;
        let source =
            (**name != *NATIVE_SOURCE).then(|| rules.get::<Source>(name).ok_or_else(|| not_found::<Source>(name)));
        let (source, mut events, mut errors) = (source.transpose()?, Vec::with_capacity(lines.len()), Vec::new());
        for (row, line) in lines.iter().inspect(|_| background::step()) {
            match check_line(line).and_then(|line| Source::take(source, line)) {
                Ok(event) => events.extend(event),
                Err(invalid) => errors.push(RowError { row: *row, detail: invalid.to_string() }),
            }
        }
        self.merge_deliveries(&events, is_live).await.map(|()| errors)
    }
}
