//! Imports and demands as durable jobs. The file is stored before it is acknowledged; the owner of the job's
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

pub(crate) use dispatch::{Queued, dispatch};
pub(crate) use load::refusals;
pub(crate) use posted::{check_line, split_lines};

use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::{Error, Listing, Node, PageRequest, layout};
use bytes::BytesMut;
use kupon_domain::wallet::GrantId;
use kupon_domain::{Id, Timestamp};
use kupon_store::blob::{Blob, PIECE_BYTES};
use kupon_store::record::{Record, encode};
use kupon_store::{KeyRange, Priority, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use utoipa::ToSchema;

/// An upload that has not ended by then is deleted.
const UPLOAD_DURATION_MAX: Duration = Duration::from_secs(24 * 3_600);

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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Done,
    /// The file could not be read to its end. The rows before that point are loaded.
    Failed,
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
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowError {
    /// The line in the file.
    pub row: u64,
    pub detail: String,
}

impl Record for Job {}
impl Record for RowError {}

impl Job {
    pub(crate) fn new(kind: JobKind, seller: Option<Id>, file: Blob, created_at: Timestamp) -> Self {
        let (id, status) = (newest_first_id(created_at), JobStatus::Running);
        Self {
            id,
            kind,
            seller,
            status,
            created_at,
            accepted: 0,
            rejected: 0,
            bytes_done: 0,
            failure: None,
            file,
            lines_done: 0,
        }
    }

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
}

/// A file on its way into the store.
pub struct Upload {
    node: Node,
    file: Blob,
    unwritten: BytesMut,
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.unwritten.extend_from_slice(bytes);
        while self.unwritten.len() >= PIECE_BYTES {
            self.flush(PIECE_BYTES).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, bytes: usize) -> Result<(), Error> {
        let patience = if self.node.terms.is_behind() { PATIENCE } else { BULK_PATIENCE };
        let urgency = Urgency::within(patience).at(Priority::Bulk);
        Ok(self.file.push(&self.node.store, urgency, &self.unwritten.split_to(bytes).freeze()).await?)
    }

    pub async fn finish(&mut self, kind: JobKind, seller: Option<Id>) -> Result<Job, Error> {
        self.flush(self.unwritten.len()).await?;
        let job = &Job::new(kind, seller, self.file, self.node.clock.now());
        let enqueue = |transaction: Transaction| async move { job.enqueue(&transaction).await };
        if !self.node.store.transact(Urgency::within(PATIENCE), enqueue).await? {
            return Err(Error::Overloaded("imports".into()));
        }
        self.node.job_queued.notify_one();
        Ok(job.clone())
    }

    pub(crate) fn file(&self) -> Blob {
        self.file
    }

    /// Writes a whole file that gives one coupon to each user.
    pub(crate) async fn write_audience(&mut self, users: &[Id], type_id: &Id) -> Result<Blob, Error> {
        for user in users {
            self.write(format!("{}\n", serde_json::json!({"user_id": user, "type": type_id})).as_bytes()).await?;
        }
        self.flush(self.unwritten.len()).await.map(|()| self.file)
    }

    /// Frees the space of an upload that will not be finished.
    pub async fn abort(self) {
        let (file, now) = (self.file, self.node.clock.now().millis());
        let discard = |transaction: Transaction| async move {
            // Fails if a `finish` in doubt did keep the file, and stops one that has not yet.
            file.keep(&transaction).await?;
            file.discard(&transaction, now);
            Ok(())
        };
        if file.bytes() > 0 {
            _ = self.node.store.transact(Urgency::within(PATIENCE).at(Priority::Cleanup), discard).await;
        }
    }
}

fn newest_first_id(now: Timestamp) -> GrantId {
    let mut id: [u8; 7] = rand::random();
    id[..4].copy_from_slice(&(!((now.millis() / 1_000) as u32)).to_be_bytes());
    GrantId(id)
}

impl Node {
    pub fn begin_upload(&self) -> Upload {
        Upload {
            node: self.clone(),
            file: Blob::new(self.clock.millis_in(UPLOAD_DURATION_MAX)),
            unwritten: BytesMut::new(),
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
