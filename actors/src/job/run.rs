//! Runs one job: loads a part, records the progress, and again.

use super::parts::{self, End, Part};
use crate::node::BULK_PATIENCE;
use crate::{Error, Job, JobKind, JobStatus, Node, RowError, layout};
use kupon_cluster::Tenure;
use kupon_domain::wallet::GrantId;
use kupon_store::{Key, Transaction, Urgency, trash};
use std::time::Duration;

const ERRORS_KEPT_MAX: u64 = 10_000;
const JOB_RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// After so many the job is left to the dispatcher, which has to read the file from its start.
const ATTEMPTS_A_PART: usize = 40;

impl Node {
    pub(super) async fn run_job(&self, id: GrantId, queue_key: Key, tenure: Tenure) -> Result<(), Error> {
        let mut job = self.job(&id.to_string()).await?;
        if job.kind == JobKind::Demand && job.status == JobStatus::Running && job.lines_done == 0 {
            job = match self.prepare_demand(&job).await {
                Err(error) if !error.is_transient() => {
                    let failed = failed(job.clone(), RowError { row: 0, detail: error.to_string() });
                    self.record_progress(&job, &failed, &[], &queue_key, tenure).await.map(|()| failed)?
                }
                prepared => prepared?,
            };
        }
        let mut parts = parts::read(self.store.clone(), self.clock.clone(), &job);
        while job.status == JobStatus::Running {
            let load_part = async {
                let part = parts.recv().await.ok_or(Error::TimedOut)??;
                Ok::<_, Error>((self.load_with_retries(&job, &part, tenure).await?, part))
            };
            let (mut errors, next) = match load_part.await {
                Ok((errors, part)) => (errors.clone(), advanced(&job, &part, errors.len() as u64)),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    (Vec::new(), failed(job.clone(), RowError { row: job.lines_done + 1, detail: error.to_string() }))
                }
            };
            errors.truncate(ERRORS_KEPT_MAX.saturating_sub(job.rejected) as usize);
            self.record_progress(&job, &next, &errors, &queue_key, tenure).await?;
            job = next;
        }
        tracing::info!(job = %id, job.accepted, job.rejected, status = ?job.status, "a job ended");
        Ok(())
    }

    /// Returns the rejected rows, in order.
    async fn load_with_retries(&self, job: &Job, part: &Part, tenure: Tenure) -> Result<Vec<RowError>, Error> {
        let is_home = || self.shards.get(tenure.shard).is_some_and(|shard| shard.tenure == tenure);
        let mut attempts_left = ATTEMPTS_A_PART;
        let mut errors = loop {
            let outcome = self.load_part(job, part).await;
            attempts_left -= 1;
            match outcome {
                Err(error) if error.is_transient() && attempts_left > 0 && is_home() => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                outcome => break outcome?,
            }
        };
        errors.extend(part.errors.iter().cloned());
        errors.sort_unstable_by_key(|error| error.row);
        Ok(errors)
    }

    /// Fails if the job has moved to another node, or another run has recorded this part.
    async fn record_progress(
        &self,
        job: &Job,
        next: &Job,
        errors: &[RowError],
        queue_key: &Key,
        tenure: Tenure,
    ) -> Result<(), Error> {
        let position = |job: &Job| (job.lines_done, job.status);
        let record = |transaction: Transaction| async move {
            let stored = transaction.load::<Job>(&layout::job(job.id)).await?.as_ref().map(position);
            if !tenure.is_current(&transaction).await? {
                return Ok(false);
            }
            if stored == Some(position(job)) {
                transaction.save(layout::job(job.id), next);
                errors.iter().for_each(|error| transaction.save(layout::job_error(job.id, error.row), error));
                if job.kind == JobKind::Demand {
                    self.note_demand_progress(&transaction, next).await?;
                }
                if next.status != JobStatus::Running {
                    transaction.clear(queue_key.clone());
                    self.schedule_cleanup(&transaction, next);
                }
            }
            Ok(stored == Some(position(job)) || stored == Some(position(next)))
        };
        self.store.transact(Urgency::within(BULK_PATIENCE), record).await?.then_some(()).ok_or_else(Error::moved)
    }

    fn schedule_cleanup(&self, transaction: &Transaction, job: &Job) {
        job.file.discard(transaction, self.clock.now().millis());
        // Not at once: a batch of a deposed run may still be on its way.
        trash::mark(transaction, self.clock.millis_in(BULK_PATIENCE * 6), &layout::job_tallies(job.id));
        for key in [layout::job(job.id), layout::job_errors(job.id)] {
            trash::mark(transaction, self.clock.millis_in(JOB_RETENTION), &key);
        }
    }
}

fn advanced(job: &Job, part: &Part, rejected: u64) -> Job {
    let next = Job {
        accepted: job.accepted + part.len() as u64 - rejected,
        rejected: job.rejected + rejected,
        lines_done: part.last_line,
        bytes_done: part.bytes_read,
        ..job.clone()
    };
    match &part.end {
        End::More => next,
        End::Done => Job { status: JobStatus::Done, ..next },
        End::Failed(cause) => failed(next, cause.clone()),
    }
}

fn failed(job: Job, cause: RowError) -> Job {
    Job { status: JobStatus::Failed, failure: Some(cause), ..job }
}
