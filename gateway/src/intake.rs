//! Messages from a stream, such as a Kafka topic. Taking one again changes nothing, and one that can
//! never be taken becomes a dead letter. Which feature takes a message is a matter of wiring, so it is decided here.

use crate::wiring::App;
use bytes::Bytes;
use foldhash::HashMap;
use kupon_actors::dead_letter::{DeadLetter, Destination, Origin};
use kupon_actors::{Error, import::refusals, job::RowError};
use kupon_domain::{Digest, Id, json, wallet::GrantId};
use kupon_store::{Listing, PageRequest, batches};
use kupon_triggers::recipe::EventSpec;
use std::time::Duration;
use tokio::time::Instant;

const REPLAYED_PER_ROUND: usize = 500;
const REPLAY_DURATION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Replay {
    pub replayed: u64,
    /// They stay, with their new reasons.
    pub rejected: u64,
    pub next: Option<Vec<u8>>,
}

pub struct Incoming {
    /// The same whenever this message comes, and no other's.
    pub id: Id,
    pub body: Bytes,
}

impl App {
    /// Returns once each message is stored or is a dead letter.
    #[cfg(feature = "kafka")]
    pub(crate) async fn consume(
        &self,
        topic: Id,
        destination: Destination,
        messages: Vec<Incoming>,
    ) -> Result<(), Error> {
        let app = self.clone();
        let consume = async move {
            let rejected = app.take_messages(&topic, &destination, &messages, true).await?;
            let origin =
                if let Destination::Source(name) = destination { Origin::Source(name) } else { Origin::Topic(topic) };
            Ok(app.dead_letters.bury(&origin, &rejected).await?)
        };
        self.tasks.bulk().run(consume).await.ok_or(Error::Interrupted)?
    }

    /// Goes on for a few seconds, and then says where it stopped.
    pub(crate) async fn replay_dead_letters(&self, origin: Origin, cursor: Option<Vec<u8>>) -> Result<Replay, Error> {
        let (app, started, mut replay) = (self.clone(), Instant::now(), Replay { next: cursor, ..Replay::default() });
        let replay = async move {
            loop {
                let page = PageRequest { limit: REPLAYED_PER_ROUND, cursor: replay.next };
                let Listing { items: letters, next } = app.dead_letters.list(&origin, &page).await?;
                let (count, mut rejected) = (letters.len() as u64, 0);
                for letters in batches::cut(&letters, |letter| letter.bytes, |_, _| false) {
                    rejected += app.replay(&origin, letters.to_vec()).await?;
                }
                replay =
                    Replay { replayed: replay.replayed + count - rejected, rejected: replay.rejected + rejected, next };
                if replay.next.is_none() || started.elapsed() > REPLAY_DURATION {
                    return Ok(replay);
                }
            }
        };
        self.bulk.run(replay).await
    }

    /// Returns how many failed again.
    async fn replay(&self, origin: &Origin, mut letters: Vec<DeadLetter>) -> Result<u64, Error> {
        self.dead_letters.complete(origin, &mut letters).await?;
        let (name, mut rejected) = match origin {
            Origin::Webhook { id, .. } => return self.triggers.webhooks.replay(id, origin, &letters).await.map(|()| 0),
            Origin::Source(name) | Origin::Topic(name) => (name, Vec::new()),
        };
        for same in Vec::from_iter(letters.chunk_by(|a, b| (&a.destination, a.is_live) == (&b.destination, b.is_live)))
        {
            let destination = same[0].destination.clone().unwrap_or_else(|| Destination::Source(name.clone()));
            let messages = Vec::from_iter(same.iter().map(|it| Incoming { id: it.id.clone(), body: it.body.clone() }));
            rejected.extend(self.take_messages(name, &destination, &messages, same[0].is_live).await?);
        }
        self.dead_letters.bury(origin, &rejected).await?;
        letters.retain(|letter| rejected.iter().all(|again| again.id != letter.id));
        self.dead_letters.resolve(origin, &letters, &|_, _| {}).await?;
        Ok(rejected.len() as u64)
    }

    /// Returns those that are rejected.
    async fn take_messages(
        &self,
        stream: &Id,
        destination: &Destination,
        messages: &[Incoming],
        is_live: bool,
    ) -> Result<Vec<DeadLetter>, Error> {
        // A message always has the same row.
        let row = |message: &Incoming| u64::from_be_bytes(Digest::of(&message.id).sha256());
        let text = |body: &Bytes| body.slice_ref(body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body));
        let lines: Vec<_> = messages.iter().map(|message| (row(message), text(&message.body))).collect();
        let errors = match destination {
            Destination::Import(kind) => {
                self.imports.load_lines(kind, GrantId(Digest::of(&("stream", stream)).sha256()), &lines).await?
            }
            Destination::RequestLog => self.triggers.capture.take_lines(&lines, false).await?.errors,
            Destination::Source(name) => self.deliveries.sources.take_lines(name, &lines, is_live).await?,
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
        errors.extend(refusals(rows, self.triggers.events.put_many(&events).await?));
        Ok(errors)
    }
}
