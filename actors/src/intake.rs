//! Messages from a stream, such as a Kafka topic. Taking one again changes nothing, and one that can
//! never be taken becomes a dead letter.

use crate::grant::digest;
use crate::{DeadLetter, Error, JobKind, Node, Origin, RowError};
use bytes::Bytes;
use foldhash::HashMap;
use kupon_domain::trigger::EventSpec;
use kupon_domain::{Id, json, wallet::GrantId};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    Import(JobKind),
    Events,
    RequestLog,
    Source(Id),
}

pub struct Incoming {
    /// The same whenever this message comes, and no other's.
    pub id: Id,
    pub body: Bytes,
}

impl Node {
    /// Returns once each message is stored or is a dead letter, with the number of those.
    pub async fn consume(&self, topic: Id, destination: Destination, messages: Vec<Incoming>) -> Result<usize, Error> {
        let node = self.clone();
        self.in_bulk(async move {
            let rejected = node.take_messages(&topic, &destination, &messages, true).await?;
            let origin =
                if let Destination::Source(name) = destination { Origin::Source(name) } else { Origin::Topic(topic) };
            Ok(node.bury(&origin, &rejected).await.map(|()| rejected.len())?)
        })
        .await
    }

    /// Returns those that are rejected.
    pub(crate) async fn take_messages(
        &self,
        stream: &Id,
        destination: &Destination,
        messages: &[Incoming],
        is_live: bool,
    ) -> Result<Vec<DeadLetter>, Error> {
        // A message always has the same row.
        let row = |message: &Incoming| u64::from_be_bytes(digest(&message.id));
        let text = |body: &Bytes| body.slice_ref(body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body));
        let lines: Vec<_> = messages.iter().map(|message| (row(message), text(&message.body))).collect();
        let errors = match destination {
            Destination::Import(kind) => self.load_lines(*kind, GrantId(digest(&("stream", stream))), &lines).await?,
            Destination::RequestLog => self.capture(&lines, false).await?.errors,
            Destination::Source(name) => self.take_delivery_lines(name, &lines, is_live).await?,
            Destination::Events => self.take_events(messages, &lines).await?,
        };
        let (mut reasons, now) =
            (HashMap::from_iter(errors.into_iter().map(|it| (it.row, it.detail))), self.clock.now());
        let letters = messages.iter().zip(&lines).filter_map(|(Incoming { id, body }, (row, _))| {
            let destination = Some(destination.clone());
            Some(DeadLetter {
                destination,
                is_live,
                ..DeadLetter::new(id.clone(), body.clone(), reasons.remove(row)?, now)
            })
        });
        Ok(letters.collect())
    }

    async fn take_events(&self, messages: &[Incoming], lines: &[(u64, Bytes)]) -> Result<Vec<RowError>, Error> {
        let (mut events, mut rows, mut errors, now) = (Vec::new(), Vec::new(), Vec::new(), self.clock.now());
        for (message, (row, line)) in messages.iter().zip(lines) {
            let check = |spec: EventSpec| spec.clone().check(spec.id.unwrap_or_else(|| message.id.clone()), now);
            match json::parse(line).and_then(check) {
                Ok(event) => {
                    events.push(event);
                    rows.push(*row);
                }
                Err(invalid) => errors.push(RowError { row: *row, detail: invalid.to_string() }),
            }
        }
        errors.extend(crate::job::refusals(rows, self.put_events(&events).await?));
        Ok(errors)
    }
}
