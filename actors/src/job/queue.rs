//! Which jobs may run on this node, and the turn that takes one step of a job and records it.

use super::{Job, JobHandler, JobMemory, JobStatus, JobStep, Jobs, Mode, RowError, kind::JobKind};
use crate::{error::Error, layout};
use foldhash::{HashMap, HashSet};
use kupon_cluster::queue::{Next, Owner, Queue};
use kupon_cluster::{Failure, FencingToken};
use kupon_domain::{Id, wallet::GrantId};
use kupon_store::record::{Record, decode};
use kupon_store::{BULK_TIMEOUT, Key, KeyRange, Pairs, StoreError, Transaction, Urgency, trash};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// An open job keeps a part of its file in memory, so an owner's further jobs wait for these.
const OPEN_PER_OWNER_MAX: usize = 4;
/// Sellers are many, so their open jobs have a limit on each node too. Most of it is kept for each one's first job.
const OPEN_OF_SELLERS_MAX: usize = 64;
const ENTRIES_PER_READ: usize = 1_000;
const ERRORS_KEPT_MAX: u64 = 10_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Queued(pub GrantId);

impl Record for Queued {}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct QueuedJob {
    id: GrantId,
    entry: Key,
    token: FencingToken,
    is_prompt: bool,
}

/// Each seller is one owner, and so is each of the platform's keys. An undo must not wait behind what it is to undo,
/// so a key's revocations have turns of their own.
fn owner_of(job: &Job) -> Owner {
    let is_undo = matches!(job.mode, Mode::Withdraw(_) | Mode::Search(..));
    match &job.seller {
        Some(seller) => Owner::named(seller),
        None => Owner { name: format!("{:?} {is_undo}", job.author.0), is_operator: true },
    }
}

impl Queue for Jobs {
    type Item = QueuedJob;
    type State = JobMemory;

    const NAME: &str = "jobs";
    const INTERVAL: Duration = Duration::from_millis(500);
    const TURNS_AT_ONCE: usize = 2;

    async fn list(&self) -> Result<Vec<(Owner, QueuedJob)>, Failure> {
        let mut scan = self.store.scan(KeyRange::extending(&layout::job_queue()), ENTRIES_PER_READ, Urgency::request);
        let (mut ahead, mut ids_ahead) = (HashSet::<(JobKind, Option<Id>)>::default(), HashSet::default());
        let (mut open, mut listed) = (HashMap::<Owner, usize>::default(), Vec::new());
        let mut of_sellers = 0;
        let read = |transaction: Transaction, entries: Pairs| async move {
            let keys = entries.iter().map(|(_, queued)| Ok(layout::job(decode::<Queued>(queued)?.0)));
            let jobs = transaction.snapshot().load_many::<Job>(&keys.collect::<Result<Vec<_>, StoreError>>()?).await?;
            Ok(Vec::from_iter(entries.into_iter().zip(jobs).filter_map(|((entry, _), job)| Some((entry, job?)))))
        };
        while let Some(jobs) = scan.next_with(read).await? {
            for (entry, job) in jobs {
                let (Some(handler), owner) = (self.handler(&job.kind), owner_of(&job)) else { continue };
                // A file finds what was uploaded before it, but no seller can hold up the jobs of others.
                let is_ahead = |kind: &&str| {
                    [None, job.seller.clone()].into_iter().any(|it| ahead.contains(&((*kind).into(), it)))
                };
                let has_to_wait =
                    handler.waits_for().iter().any(is_ahead) || job.undoes().is_some_and(|it| ids_ahead.contains(&it));
                if !job.is_dry_run() {
                    ahead.insert((job.kind.clone(), job.seller.clone()));
                    ids_ahead.insert(job.id);
                }
                let Some(token) = self.cluster.fencing_token(self.cluster.shard_of(&job.id.to_string())) else {
                    continue;
                };
                let count = open.entry(owner.clone()).or_default();
                let share = if *count == 0 { OPEN_OF_SELLERS_MAX } else { OPEN_OF_SELLERS_MAX / 4 };
                let has_room = *count < OPEN_PER_OWNER_MAX && (owner.is_operator || of_sellers < share);
                if job.is_stopping || !has_to_wait && has_room {
                    of_sellers += usize::from(!owner.is_operator);
                    *count += 1;
                    listed.push((owner, QueuedJob { id: job.id, entry, token, is_prompt: handler.is_prompt() }));
                }
            }
        }
        Ok(listed)
    }

    async fn work(&self, queued: &QueuedJob, memory: &mut JobMemory) -> Result<Next, Failure> {
        let job = self.get(&queued.id.to_string()).await?;
        let Some(handler) = self.handler(&job.kind).filter(|_| job.status == JobStatus::Running) else {
            return Ok(Next::Done);
        };
        let step = match job.is_begun {
            true => handler.step(&job, memory).await,
            false => handler.prepare(&job).await.map(|job| Job { is_begun: true, ..job }.into()),
        };
        let mut step = match step {
            Err(error) if !error.is_transient() => {
                let row = if job.is_begun { job.lines_done + 1 } else { 0 };
                job.clone().failed(RowError { row, detail: error.to_string() }).into()
            }
            // Only an operator ends these, perhaps by this very cancel, which frees the job's file.
            Err(error @ (Error::Store(StoreError::DiskFull) | Error::WrongArchive(_))) if job.is_stopping => {
                let detail = format!("{error}; some rows from this line on may be loaded, and are not counted");
                let failure = Some(RowError { row: job.lines_done + 1, detail });
                Job { status: JobStatus::Cancelled, failure, ..job.clone() }.into()
            }
            step => step?,
        };
        step.errors.truncate(ERRORS_KEPT_MAX.saturating_sub(job.rejected) as usize);
        let job = self.record(&*handler, queued, &job, &step).await?;
        if job.status == JobStatus::Running {
            return Ok(Next::Now);
        }
        tracing::info!(job = %job.id, job.accepted, job.rejected, status = ?job.status, "a job ended");
        Ok(Next::Done)
    }

    fn is_prompt(queued: &QueuedJob) -> bool {
        queued.is_prompt
    }
}

impl Jobs {
    /// Returns the job as stored, which another run may have taken further. Fails if it has moved to another node.
    async fn record(
        &self,
        handler: &dyn JobHandler,
        queued: &QueuedJob,
        job: &Job,
        step: &JobStep,
    ) -> Result<Job, Error> {
        let position = |job: &Job| (job.is_begun, job.lines_done, job.status);
        let record = |transaction: Transaction| async move {
            let stored = transaction.load::<Job>(&layout::job(job.id)).await?;
            let (Some(stored), true) = (stored, queued.token.is_current(&transaction).await?) else {
                return Ok(None);
            };
            if position(&stored) != position(job) {
                return Ok(Some(stored));
            }
            let mut next = Job { file: stored.file, ..step.job.clone() };
            if stored.is_stopping && next.status == JobStatus::Running {
                next.status = JobStatus::Cancelled;
            }
            step.errors.iter().for_each(|error| transaction.save(layout::job_error(job.id, error.row), error));
            step.coupons.iter().for_each(|(it, count)| transaction.add(layout::job_count(job.id, *it), *count));
            handler.record(&transaction, &next).await?;
            if next.status != JobStatus::Running {
                transaction.clear(queued.entry.clone());
                self.schedule_cleanup(&transaction, &mut next);
            }
            transaction.save(layout::job(job.id), &next);
            Ok(Some(next))
        };
        let urgency = if job.is_stopping { Urgency::cleanup() } else { Urgency::background() };
        self.store.transact(urgency, record).await?.ok_or_else(Error::moved)
    }

    fn schedule_cleanup(&self, transaction: &Transaction, job: &mut Job) {
        if let Mode::Search(_, after) = &mut job.mode {
            // It names a user.
            after.clear();
        }
        job.file.discard(transaction, self.clock.now().millis());
        // Not at once: a batch of a deposed run may still be on its way.
        trash::mark(transaction, self.clock.millis_in(BULK_TIMEOUT * 6), &layout::job_tallies(job.id));
        job.expire(transaction, self.clock.now());
    }
}
