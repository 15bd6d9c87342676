//! Takes the erasures that wait, and reads every shared list through once for all of them.

use super::scrub::{Batch, Place};
use super::{Subject, urgency};
use crate::event::EVENTS;
use crate::statistics::Progress;
use crate::{Error, Feed, Job, JobStatus, Node, layout};
use kupon_cluster::ShardId;
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, Page, Store, StoreError, Transaction, background, log::Cursor};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const SUBJECTS_A_PASS: usize = 5_000;
const RECORDS_A_READ: usize = 2_000;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// For each second of reading, so that a steady trickle of erasures does not keep the store busy.
const REST_FACTOR: u32 = 4;
const REST_MAX: Duration = Duration::from_secs(3_600);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// It is for the subjects up to this one.
    pub last: Cursor,
    /// A position in `Place::ALL`, and the last key there that is done.
    pub place: u8,
    pub after: Key,
}

impl Record for Pass {}

pub(crate) async fn sweep_forever(node: Node) {
    loop {
        let outcome =
            if node.shards.get(ShardId(0)).is_some() { node.sweep_erased().await } else { Ok(Duration::ZERO) };
        let busy =
            outcome.inspect_err(|error| tracing::warn!(%error, "erasures wait")).unwrap_or(PROGRESS_INTERVAL / 10);
        sleep((busy * REST_FACTOR).clamp(POLL_INTERVAL, REST_MAX)).await;
    }
}

impl Node {
    /// Returns the time that it spent reading.
    async fn sweep_erased(&self) -> Result<Duration, Error> {
        let look = |transaction: Transaction| async move {
            let queue = transaction.range(&KeyRange::extending(&layout::erasure_queue()), SUBJECTS_A_PASS).await?;
            Ok((queue.pairs, transaction.load::<Pass>(&layout::erasure_pass()).await?))
        };
        let (mut queue, begun) = self.store.transact(urgency(), look).await?;
        let begun = begun.filter(|pass| queue.first().is_some_and(|(key, _)| Cursor::of(key) <= pass.last));
        queue.retain(|(key, _)| begun.as_ref().is_none_or(|pass| Cursor::of(key) <= pass.last));
        let Some(last) = queue.last().map(|(key, _)| Cursor::of(key)) else { return Ok(Duration::ZERO) };
        let subjects = queue.iter().map(|(key, value)| Ok((Cursor::of(key), decode::<Subject>(value)?)));
        let subjects = subjects.collect::<Result<Vec<_>, StoreError>>()?;
        while !self.have_readers_passed(last).await? {
            sleep(POLL_INTERVAL / 2).await;
        }
        let batch = Batch::new(&subjects, &*self.current_rules().await?)?;
        let busy = self
            .go_through(&batch, Pass { last, ..begun.unwrap_or(Pass { last, place: 0, after: Vec::new() }) })
            .await?;
        let jobs = subjects
            .iter()
            .filter_map(|(_, it)| if let Subject::User { job, .. } = it { Some(layout::job(*job)) } else { None });
        let (queue, jobs) = (&queue, &Vec::from_iter(jobs));
        let finish = |transaction: Transaction| async move {
            for job in transaction.load_many::<Job>(jobs).await?.into_iter().flatten() {
                job.expire(&transaction, self.clock.now());
                transaction.save(layout::job(job.id), &Job { status: JobStatus::Done, ..job });
            }
            queue.iter().for_each(|(key, _)| transaction.clear(key.clone()));
            transaction.clear(layout::erasure_pass());
            Ok(busy)
        };
        Ok(self.store.transact(urgency(), finish).await?)
    }

    /// Until then they may copy a user from a log to a list that the pass has left behind.
    async fn have_readers_passed(&self, last: Cursor) -> Result<bool, StoreError> {
        let look = |transaction: Transaction| async move {
            let digest = transaction.load::<Progress>(&layout::digest_progress()).await?.unwrap_or_default();
            let mut have_passed = EVENTS.is_read_through(&transaction, digest.cursor, last).await?;
            for feed in Feed::ALL {
                have_passed &= self.has_relayed(&transaction, feed, last).await?;
            }
            Ok(have_passed)
        };
        self.store.transact(urgency(), look).await
    }

    async fn go_through(&self, batch: &Batch, mut pass: Pass) -> Result<Duration, Error> {
        let (mut busy, mut recorded) = (Duration::ZERO, Instant::now());
        while let Some(&place) = Place::ALL.get(usize::from(pass.place)) {
            self.shards.get(ShardId(0)).ok_or_else(Error::moved)?;
            let (range, started) = (place.range().after(&pass.after), Instant::now());
            let page = match place {
                Place::Archive => match self.check_archive().await? {
                    Some(archive) => {
                        let _deleting = self.archive.deleting.lock().await;
                        self.scrub_page(archive, batch, place, &range).await?
                    }
                    None => Some(Page::default()),
                },
                _ => self.scrub_page(&self.store, batch, place, &range).await?,
            };
            busy += started.elapsed();
            match page.map(|mut page| page.pairs.pop().filter(|_| page.more)) {
                Some(Some((last, _))) => pass.after = last,
                Some(None) => (pass.place, pass.after) = (pass.place + 1, Vec::new()),
                None => sleep(POLL_INTERVAL).await,
            }
            if recorded.elapsed() > PROGRESS_INTERVAL {
                let record = |transaction: Transaction| {
                    transaction.save(layout::erasure_pass(), &pass);
                    async { Ok(()) }
                };
                self.store.transact(urgency(), record).await?;
                recorded = Instant::now();
            }
        }
        Ok(busy)
    }

    /// `None` if a record in it is still in use.
    async fn scrub_page(
        &self,
        store: &Store,
        batch: &Batch,
        place: Place,
        range: &KeyRange,
    ) -> Result<Option<Page>, StoreError> {
        let mut limit = 2 * RECORDS_A_READ;
        let scrub = |transaction: Transaction| {
            // Each retry takes fewer, since a record may bring along far more than its own size.
            limit = limit.div_ceil(2);
            async move {
                let (page, mut is_whole) = (transaction.snapshot().range(range, limit).await?, true);
                let mut suspects = Vec::new();
                for (key, value) in &page.pairs {
                    background::step();
                    suspects.extend(batch.may_be_in(place, key, value).then_some((key, value)));
                }
                // Read again, so that the transaction conflicts with whoever moves or deletes them.
                transaction.get_many(&Vec::from_iter(suspects.iter().map(|(key, _)| Key::clone(key)))).await?;
                for (key, value) in suspects {
                    is_whole &= self.scrub(&transaction, batch, place, key, value).await?;
                }
                Ok(is_whole.then_some(page))
            }
        };
        store.transact(urgency(), scrub).await
    }
}
