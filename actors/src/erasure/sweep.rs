//! Takes the erasures that wait, and reads every shared list through once for all of them, a page to a turn.

use super::{ERASURE, UserData, lists::SharedList, waiting_subjects};
use crate::erased::{Erased, Subject};
use crate::job::{Job, JobStatus};
use crate::{archive::ArchiveBatches, clock::Clock, error::Error, layout};
use kupon_cluster::queue::{Next, Owner, Queue};
use kupon_cluster::{Cluster, Failure};
use kupon_store::record::Record;
use kupon_store::{Key, KeyRange, Pairs, Store, StoreError, Transaction, Urgency, background, log::Cursor};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const SUBJECTS_PER_PASS: usize = 200_000;
const SUBJECTS_PER_FINISH: usize = 32;
const RECORDS_PER_READ: usize = 2_000;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// For each second of reading, so that a steady trickle of erasures does not keep the store busy.
const REST_FACTOR: u32 = 4;
const REST_MAX: Duration = Duration::from_secs(3_600);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// It is for the subjects up to this one.
    pub last: Cursor,
    /// The first key that is not done. The list that has it is under way.
    pub next: Key,
}

impl Record for Pass {}

pub(super) struct Sweeper {
    pub store: Store,
    pub clock: Clock,
    pub cluster: Cluster,
    pub archive: ArchiveBatches,
    pub features: Vec<Arc<dyn UserData>>,
    pub lists: Vec<Box<dyn SharedList>>,
}

pub(super) struct OpenPass {
    /// It shrinks after a failure, since a page of heavy records may not fit in a transaction.
    page_length: usize,
    pass: Pass,
    /// A position in the lists.
    list: usize,
    subjects: Vec<(Cursor, Subject)>,
    erased: Erased,
    /// The time spent reading.
    busy: Duration,
    recorded_at: Instant,
}

impl Queue for Sweeper {
    type Item = ();
    type State = Option<OpenPass>;

    const NAME: &str = "erasure";
    const INTERVAL: Duration = POLL_INTERVAL;
    const TURNS_AT_ONCE: usize = 1;

    async fn list(&self) -> Result<Vec<(Owner, ())>, Failure> {
        Ok(Vec::from_iter(self.cluster.is_coordinator().then(Default::default)))
    }

    async fn work(&self, (): &(), state: &mut Option<OpenPass>) -> Result<Next, Failure> {
        let Some(open) = state else {
            *state = self.open().await?;
            return Ok(Next::now_if(state.is_some()));
        };
        if open.list < self.lists.len() {
            return Ok(if self.scrub_page(open).await? { Next::Now } else { Next::Later });
        }
        for subjects in open.subjects.chunks(SUBJECTS_PER_FINISH) {
            self.store.transact(Urgency::cleanup(), |transaction| self.finish(transaction, subjects)).await?;
        }
        Ok(Next::After(state.take().map_or(Duration::ZERO, |open| (open.busy * REST_FACTOR).min(REST_MAX))))
    }
}

impl Sweeper {
    /// `None` if no erasure waits. It returns only once the followers are past the erasures.
    async fn open(&self) -> Result<Option<OpenPass>, Error> {
        let mut subjects = waiting_subjects(&self.store, SUBJECTS_PER_PASS).await?;
        let (Some(&(first, _)), Some(&(last, _))) = (subjects.first(), subjects.last()) else { return Ok(None) };
        let begun =
            self.store.load::<Pass>(Urgency::cleanup(), &layout::erasure_pass()).await?.filter(|it| first <= it.last);
        let begun =
            begun.and_then(|pass| Some((self.lists.iter().position(|it| it.range().contains(&pass.next))?, pass)));
        let (list, pass) = begun.unwrap_or((0, Pass { last, next: self.lists[0].range().begin }));
        subjects.retain(|(cursor, _)| *cursor <= pass.last);
        for feature in &self.features {
            let has_read = |transaction: Transaction| async move { feature.has_read(&transaction, pass.last).await };
            while !self.store.transact(Urgency::cleanup(), has_read).await? {
                sleep(POLL_INTERVAL / 2).await;
            }
        }
        let (erased, busy, recorded_at) = (Erased::new(&subjects)?, Duration::ZERO, Instant::now());
        Ok(Some(OpenPass { page_length: RECORDS_PER_READ, pass, list, subjects, erased, busy, recorded_at }))
    }

    /// False if a record of the page is still in use.
    async fn scrub_page(&self, open: &mut OpenPass) -> Result<bool, Error> {
        let (list, erased, started) = (&*self.lists[open.list], &open.erased, Instant::now());
        let (store, _deleting) = match list.is_in_archive() {
            true => (self.archive.check().await?, Some(self.archive.deleting.lock().await)),
            false => (Some(&self.store), None),
        };
        let scrub = |transaction: Transaction, mut pairs: Pairs| async move {
            pairs.retain(|(key, value)| (background::step(), list.may_name(erased, key, value)).1);
            // Read again, so that the transaction conflicts with whoever moves or deletes them.
            transaction.get_many(&Vec::from_iter(pairs.iter().map(|(key, _)| key.clone()))).await?;
            let mut is_whole = true;
            for (key, value) in &pairs {
                is_whole &= list.scrub(&transaction, erased, key, value).await?;
            }
            Ok(is_whole)
        };
        let (mut is_whole, mut next) = (true, None);
        if let Some(store) = store {
            let mut scan = store.scan(
                KeyRange { begin: open.pass.next.clone(), ..list.range() },
                open.page_length,
                Urgency::cleanup,
            );
            let scrubbed =
                scan.next_with(scrub).await.inspect_err(|_| open.page_length = open.page_length.div_ceil(16))?;
            (is_whole, open.page_length) = (scrubbed != Some(false), RECORDS_PER_READ.min(2 * open.page_length));
            next = scan.rest().map(|rest| rest.begin.clone());
        }
        open.busy += started.elapsed();
        if is_whole {
            open.list += usize::from(next.is_none());
            open.pass.next = next.or_else(|| Some(self.lists.get(open.list)?.range().begin)).unwrap_or_default();
        }
        if open.recorded_at.elapsed() > PROGRESS_INTERVAL && open.list < self.lists.len() {
            let pass = &open.pass;
            self.store.write(Urgency::cleanup(), &|transaction| transaction.save(layout::erasure_pass(), pass)).await?;
            open.recorded_at = Instant::now();
        }
        Ok(is_whole)
    }

    async fn finish(&self, transaction: Transaction, subjects: &[(Cursor, Subject)]) -> Result<(), StoreError> {
        for (cursor, subject) in subjects {
            transaction.clear(cursor.under(&layout::erasure_queue()));
            let Subject::User { id, at, job } = subject else { continue };
            if let Some(job) = transaction.load::<Job>(&layout::job(*job)).await?.filter(|job| *job.kind == *ERASURE) {
                job.expire(&transaction, self.clock.now());
                transaction.save(layout::job(job.id), &Job { status: JobStatus::Done, ..job });
            }
            for feature in &self.features {
                feature.finish(&transaction, id, *at).await?;
            }
        }
        transaction.clear(layout::erasure_pass());
        Ok(())
    }
}
