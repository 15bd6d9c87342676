//! Revoking coupons: a job that takes a type's unused coupons out of the wallets that a list or a search finds.

use crate::audit::{Audited, Author, Revision};
use crate::grant::{Grants, Withdrawal};
use crate::import::{FileJob, Imports};
use crate::job::{Job, JobHandler, JobMemory, JobStatus, JobStep, Jobs, Mode};
use crate::wallets::{Wallets, decode_wallets};
use crate::{Error, layout, terms::Terms};
use async_trait::async_trait;
use kupon_domain::{Id, Invalid, limits::ISSUE_USERS_MAX};
use kupon_store::{Pairs, Transaction};
use serde_json::json;
use std::sync::Arc;

pub const REVOCATION: &str = "revocation";
const WALLETS_PER_READ: usize = 2_000;
/// Between two records of a search's progress.
const READS_PER_STEP: usize = 16;

/// Which of a type's unused coupons.
pub enum Revoked {
    GivenBy(String),
    HeldBy(Vec<Id>),
    All,
}

#[derive(Clone)]
pub struct Revocations {
    terms: Terms,
    jobs: Jobs,
    grants: Grants,
    wallets: Wallets,
    /// For a revocation from a list of users, which is its file.
    listed: Arc<FileJob>,
}

#[async_trait]
impl JobHandler for Revocations {
    async fn step(&self, job: &Job, memory: &mut JobMemory) -> Result<JobStep, Error> {
        let mut step = match &job.mode {
            Mode::Search(withdrawal, after) => self.search_wallets(job, *withdrawal, after).await?.into(),
            _ => self.listed.step(job, memory).await?,
        };
        step.job.accepted = self.jobs.counts(job.id).await?.iter().map(|(_, count)| count).sum();
        Ok(step)
    }
}

impl Revocations {
    pub(crate) fn new(terms: &Terms, jobs: &Jobs, imports: &Imports, grants: &Grants, wallets: &Wallets) -> Self {
        let listed = Arc::new(imports.file_job(Arc::new(grants.clone())));
        let revocations =
            Self { terms: terms.clone(), jobs: jobs.clone(), grants: grants.clone(), wallets: wallets.clone(), listed };
        jobs.register(REVOCATION, Arc::new(revocations.clone()));
        revocations
    }

    pub async fn revoke(&self, type_id: &Id, revoked: Revoked, author: &Author) -> Result<Job, Error> {
        let (entry, mut job) = (self.terms.coupon_type(type_id).await?, self.jobs.new_job(REVOCATION, author));
        job.type_id = Some(type_id.clone());
        let mut withdrawal = Withdrawal { job: job.id, type_number: entry.number, grant: None };
        let mut shown = json!({"kind": REVOCATION, "type": type_id});
        match &revoked {
            Revoked::GivenBy(id) => {
                let giver = match self.jobs.get(id).await {
                    Err(Error::NotFound(problem)) => Err(Invalid::value("job", problem).into()),
                    found => found,
                }?;
                if !self.jobs.handler(&giver.kind).is_some_and(|it| it.gives_coupons()) || giver.is_dry_run() {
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
                job.file = self.jobs.begin_upload().write_audience(users, type_id).await?;
                shown["users"] = json!(users.len());
            }
            Revoked::All => shown["all"] = json!(true),
        }
        job.mode = match revoked {
            Revoked::HeldBy(_) => Mode::Withdraw(withdrawal),
            _ => Mode::Search(withdrawal, layout::wallets().begin),
        };
        let revision = Revision::new(Audited::Job, job.id, None, Some(shown));
        self.jobs.start(job, Some(revision)).await
    }

    /// No index leads from a type to its holders, so this reads every wallet. Returns the job after one step.
    async fn search_wallets(&self, job: &Job, withdrawal: Withdrawal, after: &[u8]) -> Result<Job, Error> {
        let (mut scan, mut holders, mut last) =
            (self.wallets.scan(after, WALLETS_PER_READ), Vec::new(), after.to_vec());
        let read = |transaction: Transaction, pairs: Pairs| async move { decode_wallets(&transaction, &pairs).await };
        for _ in 0..READS_PER_STEP {
            let wallets = scan.next_with(read).await?.unwrap_or_default();
            last = wallets.last().map_or(last, |(user, _)| self.wallets.key(user));
            for (user, mut wallet) in wallets {
                holders.extend(
                    (Arc::make_mut(&mut wallet).withdraw(withdrawal.type_number, withdrawal.grant) > 0).then_some(user),
                );
            }
        }
        self.grants.withdraw(withdrawal, holders).await?;
        let (mode, status) =
            (Mode::Search(withdrawal, last), scan.rest().map_or(JobStatus::Done, |_| JobStatus::Running));
        Ok(Job { mode, status, lines_done: job.lines_done + 1, ..job.clone() })
    }
}
