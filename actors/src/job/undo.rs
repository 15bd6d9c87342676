//! Cancelling a job, and revoking coupons.

use super::Mode;
use crate::grant::Withdrawal;
use crate::layout::{self, Stored};
use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::{Audited, Author, Conflict, Error, Job, JobKind, JobStatus, Node, Revision};
use kupon_domain::{Id, Invalid, limits::ISSUE_USERS_MAX, wallet::Wallet};
use kupon_store::{Priority, Transaction, Urgency, background};
use serde_json::json;
use std::{sync::Arc, time::Duration};

const STOP_PATIENCE: Duration = Duration::from_secs(5);
const WALLETS_A_READ: usize = 2_000;
/// Between two records of a search's progress.
const READS_A_STEP: usize = 16;

/// Which of a type's unused coupons.
pub enum Revoked {
    GivenBy(String),
    HeldBy(Vec<Id>),
    All,
}

impl Node {
    /// Waits a few seconds for it to stop. One that has ended stays as it is.
    pub async fn cancel_job(&self, job: &Job, author: &Author) -> Result<Job, Error> {
        if job.kind == JobKind::Erasure {
            return Err(Error::Conflict(Conflict::NotCancellable, "an erasure cannot be stopped half way".into()));
        }
        let stop = |transaction: Transaction| async move {
            let stored = transaction.load::<Job>(&layout::job(job.id)).await?;
            if let Some(job) = stored.filter(|job| job.status == JobStatus::Running && !job.is_stopping) {
                let [before, after] = [JobStatus::Running, JobStatus::Cancelled].map(|it| Some(json!({"status": it})));
                self.audit(&transaction, author, Revision::new(Audited::Job, job.id, before, after));
                transaction.save(layout::job(job.id), &Job { is_stopping: true, ..job });
            }
            Ok(())
        };
        self.store.transact(Urgency::within(PATIENCE).at(Priority::Control), stop).await?;
        self.job_queued.notify_one();
        self.wait_for_job(job.id, STOP_PATIENCE).await
    }

    pub async fn revoke(&self, type_id: &Id, revoked: Revoked, author: &Author) -> Result<Job, Error> {
        let (entry, mut job) = (self.coupon_type(type_id).await?, self.new_job(JobKind::Revocation, author));
        job.type_id = Some(type_id.clone());
        let mut withdrawal = Withdrawal { job: job.id, type_number: entry.number, grant: None };
        let mut shown = json!({"kind": job.kind, "type": type_id});
        match &revoked {
            Revoked::GivenBy(id) => {
                let giver = match self.job(id).await {
                    Err(Error::NotFound(problem)) => Err(Invalid::value("job", problem).into()),
                    found => found,
                }?;
                if !matches!(giver.kind, JobKind::Coupons | JobKind::Demand) || giver.is_dry_run() {
                    return Err(Invalid::value(
                        "job",
                        "it gave no coupons; name an import of coupons or a demand's job",
                    )
                    .into());
                }
                (withdrawal.grant, shown["job"]) = (Some(giver.id), json!(id));
            }
            Revoked::HeldBy(users) => {
                Invalid::check_count("user_ids", users.len(), ISSUE_USERS_MAX, "users a revocation")?;
                job.file = self.begin_upload().write_audience(users, type_id).await?;
                shown["users"] = json!(users.len());
            }
            Revoked::All => shown["all"] = json!(true),
        }
        job.mode = match revoked {
            Revoked::HeldBy(_) => Mode::Withdraw(withdrawal),
            _ => Mode::Search(withdrawal, layout::wallets().begin),
        };
        let revision = Revision::new(Audited::Job, job.id, None, Some(shown));
        self.start_job(job, Some(revision)).await
    }

    /// No index leads from a type to its holders, so this reads every wallet. Returns the job after one step.
    pub(super) async fn search_wallets(&self, job: &Job, withdrawal: Withdrawal, after: &[u8]) -> Result<Job, Error> {
        let (mut rest, mut holders) = (Some(layout::wallets().after(after)), Vec::new());
        let mut last = after.to_vec();
        for _ in 0..READS_A_STEP {
            let Some(range) = &rest else { break };
            let read = |transaction: Transaction| async move {
                let (page, mut holders) = (transaction.range(range, WALLETS_A_READ).await?, Vec::new());
                for (key, head) in page.pairs.iter().inspect(|_| background::step()) {
                    let Stored::<Wallet>(mut wallet) = transaction.complete(key, head).await?;
                    if Arc::make_mut(&mut wallet).withdraw(withdrawal.type_number, withdrawal.grant) > 0 {
                        holders.push(layout::user_of_wallet(key)?);
                    }
                }
                Ok((page, holders))
            };
            let (mut page, found) =
                self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Bulk), read).await?;
            holders.extend(found);
            rest = page.rest_of(range);
            last = page.pairs.pop().map_or(last, |(key, _)| key);
        }
        self.withdraw(withdrawal, holders).await?;
        let (mode, status) = (Mode::Search(withdrawal, last), rest.map_or(JobStatus::Done, |_| JobStatus::Running));
        Ok(Job { mode, status, lines_done: job.lines_done + 1, ..job.clone() })
    }
}
