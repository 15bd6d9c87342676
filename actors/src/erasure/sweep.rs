//! Takes the erasures that wait, and reads every shared list through once for all of them.

use super::scrub::{Batch, Place};
use super::{Subject, urgency};
use crate::event::EVENTS;
use crate::layout::Owned;
use crate::statistics::Progress;
use crate::{Error, Feed, Job, JobKind, JobStatus, Node, layout};
use kupon_cluster::ShardId;
use kupon_domain::{Id, trigger::Profile};
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, Page, Store, StoreError, Transaction, background, log::Cursor};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const SUBJECTS_A_PASS: usize = 200_000;
const SUBJECTS_A_FINISH: usize = 32;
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
    /// The oldest first, and at least `count` if there are so many.
    async fn waiting_subjects(&self, count: usize) -> Result<Vec<(Cursor, Subject)>, StoreError> {
        let (mut rest, mut subjects) = (Some(KeyRange::extending(&layout::erasure_queue())), Vec::new());
        while let Some(range) = rest.as_ref().filter(|_| subjects.len() < count) {
            let read = |transaction: Transaction| async move { transaction.range(range, RECORDS_A_READ).await };
            let page = self.store.transact(urgency(), read).await?;
            for (key, value) in &page.pairs {
                subjects.push((Cursor::of(key), decode(value)?));
            }
            rest = page.rest_of(range);
        }
        Ok(subjects)
    }

    /// Shared lists may still name them.
    pub(crate) async fn users_being_erased(&self) -> Result<Vec<Id>, StoreError> {
        let subjects = self.waiting_subjects(usize::MAX).await?.into_iter();
        Ok(subjects.filter_map(|(_, it)| if let Subject::User { id, .. } = it { Some(id) } else { None }).collect())
    }

    /// Returns the time that it spent reading.
    async fn sweep_erased(&self) -> Result<Duration, Error> {
        let mut subjects = self.waiting_subjects(SUBJECTS_A_PASS).await?;
        let (Some(&(first, _)), Some(&(last, _))) = (subjects.first(), subjects.last()) else {
            return Ok(Duration::ZERO);
        };
        let look = |transaction: Transaction| async move { transaction.load::<Pass>(&layout::erasure_pass()).await };
        let begun = self.store.transact(urgency(), look).await?.filter(|pass| first <= pass.last);
        let pass = begun.unwrap_or(Pass { last, place: 0, after: Vec::new() });
        subjects.retain(|(cursor, _)| *cursor <= pass.last);
        while !self.have_readers_passed(pass.last).await? {
            sleep(POLL_INTERVAL / 2).await;
        }
        let batch = Batch::new(&subjects, &*self.current_rules().await?)?;
        let busy = self.go_through(&batch, pass).await?;
        for subjects in subjects.chunks(SUBJECTS_A_FINISH) {
            self.store.transact(urgency(), |transaction| self.finish_erasures(transaction, subjects)).await?;
        }
        Ok(busy)
    }

    async fn finish_erasures(
        &self,
        transaction: Transaction,
        subjects: &[(Cursor, Subject)],
    ) -> Result<(), StoreError> {
        for (cursor, subject) in subjects {
            transaction.clear(cursor.under(&layout::erasure_queue()));
            let Subject::User { id, at, job } = subject else { continue };
            let (job_key, profile_key) = (layout::job(*job), layout::profile(self.cluster.shard_of(id), id));
            let (job, profile) = futures::try_join!(
                transaction.load::<Job>(&job_key),
                transaction.load::<Owned<Profile>>(&profile_key)
            )?;
            if let Some(job) = job.filter(|job| job.kind == JobKind::Erasure) {
                job.expire(&transaction, self.clock.now());
                transaction.save(job_key, &Job { status: JobStatus::Done, ..job });
            }
            match profile.filter(|Owned(profile)| profile.erased_at == Some(*at)) {
                Some(Owned(profile)) if profile == Profile::erased(*at) => transaction.clear(profile_key),
                Some(mut profile) => {
                    profile.0.erased_at = None;
                    transaction.save(profile_key, &profile);
                }
                None => {}
            }
        }
        transaction.clear(layout::erasure_pass());
        Ok(())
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
        let (mut busy, mut recorded, mut limit) = (Duration::ZERO, Instant::now(), RECORDS_A_READ);
        while let Some(&place) = Place::ALL.get(usize::from(pass.place)) {
            self.shards.get(ShardId(0)).ok_or_else(Error::moved)?;
            let (range, started) = (place.range().after(&pass.after), Instant::now());
            let page = match place {
                Place::Archive => match self.check_archive().await? {
                    Some(archive) => {
                        let _deleting = self.archive.deleting.lock().await;
                        self.scrub_page(archive, batch, place, (&range, limit)).await
                    }
                    None => Ok(Some(Page::default())),
                },
                _ => self.scrub_page(&self.store, batch, place, (&range, limit)).await,
            };
            // A record may bring along far more than its own size.
            let page = match page {
                Err(StoreError::Conflict | StoreError::TooLarge(_) | StoreError::Unavailable(_)) if limit > 1 => {
                    limit = limit.div_ceil(16);
                    continue;
                }
                page => page?,
            };
            (busy, limit) = (busy + started.elapsed(), RECORDS_A_READ.min(2 * limit));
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
        (range, limit): (&KeyRange, usize),
    ) -> Result<Option<Page>, StoreError> {
        let mut limit = 2 * limit;
        let scrub = |transaction: Transaction| {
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
