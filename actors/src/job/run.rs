//! Runs one job: takes a step, records the progress, and again.

use super::Mode;
use super::load::Loaded;
use super::parts::{self, End, Part};
use crate::node::BULK_PATIENCE;
use crate::{Error, Job, JobKind, JobStatus, Node, RowError, layout};
use kupon_cluster::Tenure;
use kupon_domain::wallet::GrantId;
use kupon_store::{Key, Priority, StoreError, Transaction, Urgency, trash};
use std::time::Duration;

const ERRORS_KEPT_MAX: u64 = 10_000;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// After so many the job is left to the dispatcher, which has to read the file from its start.
const ATTEMPTS_A_PART: usize = 40;

impl Node {
    pub(super) async fn run_job(&self, id: GrantId, queue_key: Key, tenure: Tenure) -> Result<(), Error> {
        let (mut job, mut parts) = (self.job(&id.to_string()).await?, None);
        while job.status == JobStatus::Running {
            let step = async {
                if !job.is_begun {
                    let is_unprepared = job.kind == JobKind::Demand && job.lines_done == 0;
                    let job = if is_unprepared { self.prepare_demand(&job).await? } else { job.clone() };
                    return Ok((Job { is_begun: true, ..job }, Loaded::default()));
                }
                if let Mode::Search(withdrawal, after) = &job.mode {
                    return Ok((self.search_wallets(&job, *withdrawal, after).await?, Loaded::default()));
                }
                let parts = parts.get_or_insert_with(|| parts::read(self.store.clone(), self.clock.clone(), &job));
                let part = parts.recv().await.ok_or(Error::TimedOut)??;
                let loaded = self.load_with_retries(&job, &part, tenure).await?;
                Ok::<_, Error>((advanced(&job, &part, &loaded), loaded))
            };
            let (mut next, mut loaded) = match step.await {
                Err(error) if !error.is_transient() => {
                    let row = if job.is_begun { job.lines_done + 1 } else { 0 };
                    (failed(job.clone(), RowError { row, detail: error.to_string() }), Loaded::default())
                }
                // Only an operator ends these, perhaps by this very cancel, which frees the job's file.
                Err(error @ (Error::Store(StoreError::DiskFull) | Error::WrongArchive(_)))
                    if self.job(&id.to_string()).await?.is_stopping =>
                {
                    let detail = format!("{error}; some rows from this line on may be loaded, and are not counted");
                    let failure = Some(RowError { row: job.lines_done + 1, detail });
                    (Job { status: JobStatus::Cancelled, failure, ..job.clone() }, Loaded::default())
                }
                step => step?,
            };
            if job.kind == JobKind::Revocation {
                next.accepted = self.job_counts(id).await?.iter().map(|(_, count)| count).sum();
            }
            loaded.errors.truncate(ERRORS_KEPT_MAX.saturating_sub(job.rejected) as usize);
            job = self.record_progress(&job, &next, &loaded, &queue_key, tenure).await?;
        }
        tracing::info!(job = %id, job.accepted, job.rejected, status = ?job.status, "a job ended");
        Ok(())
    }

    /// With the rejected rows in order.
    async fn load_with_retries(&self, job: &Job, part: &Part, tenure: Tenure) -> Result<Loaded, Error> {
        let is_home = || self.shards.get(tenure.shard).is_some_and(|shard| shard.tenure == tenure);
        let mut attempts_left = ATTEMPTS_A_PART;
        let mut loaded = loop {
            let outcome = self.load_part(job, part).await;
            attempts_left -= 1;
            match outcome {
                Err(error) if error.is_transient() && attempts_left > 0 && is_home() => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                outcome => break outcome?,
            }
        };
        loaded.errors.extend(part.errors.iter().cloned());
        loaded.errors.sort_unstable_by_key(|error| error.row);
        Ok(loaded)
    }

    /// Returns the job as stored. Fails if it has moved to another node, or another run has got further.
    async fn record_progress(
        &self,
        job: &Job,
        next: &Job,
        loaded: &Loaded,
        queue_key: &Key,
        tenure: Tenure,
    ) -> Result<Job, Error> {
        let position = |job: &Job| (job.is_begun, job.lines_done, job.status);
        let record = |transaction: Transaction| async move {
            let stored = transaction.load::<Job>(&layout::job(job.id)).await?;
            let (Some(stored), true) = (stored, tenure.is_current(&transaction).await?) else {
                return Ok(None);
            };
            if position(&stored) != position(job) {
                return Ok(Some(stored).filter(|it| it.status != JobStatus::Running || position(it) == position(next)));
            }
            let mut next = Job { file: stored.file, ..next.clone() };
            if stored.is_stopping && next.status == JobStatus::Running {
                next.status = JobStatus::Cancelled;
            }
            loaded.errors.iter().for_each(|error| transaction.save(layout::job_error(job.id, error.row), error));
            loaded.coupons.iter().for_each(|(it, count)| transaction.add(layout::job_count(job.id, *it), *count));
            if job.kind == JobKind::Demand {
                self.note_demand_progress(&transaction, &next).await?;
            }
            if next.status != JobStatus::Running {
                transaction.clear(queue_key.clone());
                self.schedule_cleanup(&transaction, &mut next);
            }
            transaction.save(layout::job(job.id), &next);
            Ok(Some(next))
        };
        let priority = if next.status == JobStatus::Cancelled { Priority::Cleanup } else { Priority::Normal };
        self.store.transact(Urgency::within(BULK_PATIENCE).at(priority), record).await?.ok_or_else(Error::moved)
    }

    fn schedule_cleanup(&self, transaction: &Transaction, job: &mut Job) {
        if let Mode::Search(_, after) = &mut job.mode {
            // It names a user.
            after.clear();
        }
        job.file.discard(transaction, self.clock.now().millis());
        // Not at once: a batch of a deposed run may still be on its way.
        trash::mark(transaction, self.clock.millis_in(BULK_PATIENCE * 6), &layout::job_tallies(job.id));
        job.expire(transaction, self.clock.now());
    }
}

fn advanced(job: &Job, part: &Part, loaded: &Loaded) -> Job {
    let rejected = loaded.errors.len() as u64;
    let mut next = Job {
        accepted: job.accepted + part.len() as u64 - rejected,
        rejected: job.rejected + rejected,
        lines_done: part.last_line,
        bytes_done: part.bytes_read,
        ..job.clone()
    };
    if let Mode::DryRun { users } = &mut next.mode {
        *users += loaded.users;
    }
    match &part.end {
        End::More => next,
        End::Done => Job { status: JobStatus::Done, ..next },
        End::Failed(cause) => failed(next, cause.clone()),
    }
}

fn failed(job: Job, cause: RowError) -> Job {
    Job { status: JobStatus::Failed, failure: Some(cause), ..job }
}
