//! Imports, demands and revocations as durable jobs. The file is stored before it is acknowledged; the owner of the job's
//! shard then loads it part by part, and whoever owns the shard next goes on from the last part.

mod columns;
mod csv;
mod dispatch;
mod lines;
mod load;
mod parts;
mod posted;
mod rows;
mod run;
mod undo;
mod upload;

pub(crate) use dispatch::{Queued, dispatch};
pub(crate) use load::refusals;
pub(crate) use posted::{check_line, split_lines};
pub use undo::Revoked;
pub use upload::{Import, Upload};

use crate::grant::Withdrawal;
use crate::node::PATIENCE;
use crate::{Author, Error, Forecast, Listing, Node, PageRequest, Revision, layout};
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber, wallet::GrantId};
use kupon_store::record::{Record, decode_earlier, encode};
use kupon_store::{Key, KeyRange, StoreError, Transaction, Urgency, blob::Blob, trash};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use utoipa::ToSchema;

const JOB_RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JobKind {
    CouponTypes,
    Coupons,
    Products,
    Purchases,
    Relations,
    /// Issues the coupons of an approved demand. It is no kind of import.
    Demand,
    Deliveries,
    /// Nor are this and the next.
    Revocation,
    Erasure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Done,
    /// The file could not be read to its end. The rows before that point are loaded.
    Failed,
    /// It was stopped on request. What it counts is loaded, and nothing else.
    Cancelled,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Mode {
    Load,
    DryRun {
        users: u64,
    },
    /// From the users in the file.
    Withdraw(Withdrawal),
    /// From the wallets after this key.
    Search(Withdrawal, Key),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: GrantId,
    pub kind: JobKind,
    /// Set when a seller's key uploaded it.
    pub seller: Option<Id>,
    pub status: JobStatus,
    pub created_at: Timestamp,
    pub accepted: u64,
    pub rejected: u64,
    /// Of the file as it was uploaded.
    pub bytes_done: u64,
    /// What stopped a failed job.
    pub failure: Option<RowError>,
    pub(crate) file: Blob,
    pub(crate) lines_done: u64,
    pub author: Author,
    pub(crate) mode: Mode,
    /// From then on a part may be half loaded.
    pub(crate) is_begun: bool,
    /// It ends after the part under way.
    pub(crate) is_stopping: bool,
    /// The one type that it gives or withdraws, if it was told so.
    pub type_id: Option<Id>,
    /// A label for people.
    pub name: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowError {
    /// The line in the file.
    pub row: u64,
    pub detail: String,
}

impl Record for Job {
    const VERSION: u8 = 3;

    /// Version 1 ended with `lines_done`, and version 2 with `is_stopping`.
    fn upgrade(version: u8, payload: &[u8]) -> Result<Self, StoreError> {
        decode_earlier(version, payload)
    }
}

impl Record for RowError {}

impl Job {
    /// False if another job has its id.
    pub(crate) async fn enqueue(&self, transaction: &Transaction) -> Result<bool, StoreError> {
        let earlier = transaction.load::<Self>(&layout::job(self.id)).await?;
        if earlier.is_none() {
            self.file.keep(transaction).await?;
            transaction.save(layout::job(self.id), self);
            let queued = Queued { id: self.id, kind: self.kind, is_sellers: self.seller.is_some() };
            transaction.append(&layout::job_queue(), encode(&queued));
        }
        Ok(earlier.is_none_or(|earlier| earlier.file == self.file))
    }

    pub fn bytes(&self) -> u64 {
        self.file.bytes()
    }

    /// The job whose coupons it takes back.
    pub fn undoes(&self) -> Option<GrantId> {
        if let Mode::Search(withdrawal, _) = self.mode { withdrawal.grant } else { None }
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.mode, Mode::DryRun { .. })
    }

    /// Call in the transaction that ends it.
    pub(crate) fn expire(&self, transaction: &Transaction, now: Timestamp) {
        for key in [layout::job(self.id), layout::job_errors(self.id), layout::job_counts(self.id)] {
            trash::mark(transaction, now.plus(JOB_RETENTION).millis(), &key);
        }
    }
}

fn newest_first_id(now: Timestamp) -> GrantId {
    let mut id: [u8; 7] = rand::random();
    id[..4].copy_from_slice(&(!((now.millis() / 1_000) as u32)).to_be_bytes());
    id[4] = !((now.millis() % 1_000 * 256 / 1_000) as u8);
    GrantId(id)
}

impl Node {
    pub(crate) fn new_job(&self, kind: JobKind, author: &Author) -> Job {
        let created_at = self.clock.now();
        Job {
            id: newest_first_id(created_at),
            kind,
            seller: None,
            status: JobStatus::Running,
            created_at,
            accepted: 0,
            rejected: 0,
            bytes_done: 0,
            failure: None,
            file: Blob::new(0),
            lines_done: 0,
            author: author.clone(),
            mode: Mode::Load,
            is_begun: false,
            is_stopping: false,
            type_id: None,
            name: None,
        }
    }

    async fn start_job(&self, job: Job, revision: Option<Revision>) -> Result<Job, Error> {
        let (queued, revision) = (&job, &revision);
        let enqueue = |transaction: Transaction| async move {
            if let (Some(revision), None) = (revision, transaction.get(&layout::job(queued.id)).await?) {
                self.audit(&transaction, &queued.author, revision.clone());
            }
            queued.enqueue(&transaction).await
        };
        if !self.store.transact(Urgency::within(PATIENCE), enqueue).await? {
            return Err(Error::Overloaded("jobs".into()));
        }
        self.job_queued.notify_one();
        Ok(job)
    }

    /// Returns the job once it has ended, or as it is after `patience`.
    pub(crate) async fn wait_for_job(&self, id: GrantId, patience: Duration) -> Result<Job, Error> {
        let started = std::time::Instant::now();
        loop {
            let job = self.job(&id.to_string()).await?;
            if job.status != JobStatus::Running || started.elapsed() > patience {
                return Ok(job);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    async fn job_counts(&self, id: GrantId) -> Result<Vec<(TypeNumber, u64)>, StoreError> {
        let range = &KeyRange::extending(&layout::job_counts(id));
        let read = |transaction: Transaction| async move { transaction.scan(range.clone()).await };
        let count = |(key, value): (Key, bytes::Bytes)| {
            Ok((layout::parse_job_count(&key)?, u64::from_le_bytes(value[..].try_into().map_err(layout::unreadable)?)))
        };
        self.store.transact(Urgency::within(PATIENCE), read).await?.into_iter().map(count).collect()
    }

    /// For a dry run of coupons, as far as it has come.
    pub async fn job_forecast(&self, job: &Job) -> Result<Option<Forecast>, Error> {
        match (job.kind, &job.mode) {
            (JobKind::Coupons, Mode::DryRun { users }) => {
                self.forecast(*users, &self.job_counts(job.id).await?).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    pub async fn job(&self, id: &str) -> Result<Job, Error> {
        let not_found = || Error::NotFound(format!("there is no job {id:?}"));
        let key = &layout::job(id.parse().map_err(|_| not_found())?);
        let read = |transaction: Transaction| async move { transaction.load(key).await };
        self.store.transact(Urgency::within(PATIENCE), read).await?.ok_or_else(not_found)
    }

    /// Newest first.
    pub async fn jobs(&self, page: &PageRequest, keep: impl Fn(&Job) -> bool) -> Result<Listing<Job>, Error> {
        self.list(layout::jobs(), page, keep).await
    }

    /// By row.
    pub async fn job_errors(&self, job: &Job, page: &PageRequest) -> Result<Listing<RowError>, Error> {
        self.list(KeyRange::extending(&layout::job_errors(job.id)), page, |_| true).await
    }
}
