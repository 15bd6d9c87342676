//! Durable jobs, such as imports, demands and revocations.
//!
//! A job and its file are stored before they are acknowledged. The owner of the job's shard then has the kind's
//! `JobHandler` take one step after another, and whoever owns the shard next goes on from the last one recorded.

mod kind;
mod queue;
mod upload;

pub use kind::JobKind;
#[cfg(test)]
pub(crate) use queue::Queued;
pub use upload::{Upload, UploadFor};

use crate::audit::{Audited, Author, Revision};
use crate::{Error, clock::Clock, error::Conflict, grant::Withdrawal, layout, terms::Terms};
use async_trait::async_trait;
use foldhash::HashMap;
use kupon_cluster::{Cluster, Tasks, queue::Wakeup};
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber, wallet::GrantId};
use kupon_store::blob::Blob;
use kupon_store::record::{Record, encode};
use kupon_store::{Key, KeyRange, Listing, PageRequest, Priority, Store, StoreError, Transaction, Urgency, trash};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};
use utoipa::ToSchema;

const JOB_RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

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
    pub file: Blob,
    /// Its position. Every step must raise it, or end the job.
    pub lines_done: u64,
    pub author: Author,
    pub(crate) mode: Mode,
    /// From then on a part may be half loaded.
    pub is_begun: bool,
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
    /// Version 1 ended with `lines_done`, version 2 with `is_stopping`, and up to version 3 the kind was a number.
    const VERSION: u8 = 4;
}

impl Record for RowError {}

/// What a kind of job does. The queue gives it turns, records its progress, and retries, resumes and cancels it.
#[async_trait]
pub trait JobHandler: Send + Sync {
    /// Does a short part of the job. It may run again for the same `job`, and must then do nothing twice.
    async fn step(&self, job: &Job, memory: &mut JobMemory) -> Result<JobStep, Error>;

    /// Runs once before the first step, and returns the job with its file.
    async fn prepare(&self, job: &Job) -> Result<Job, Error> {
        Ok(job.clone())
    }

    /// Runs in the transaction that stores `job` as a step has left it.
    async fn record(&self, _: &Transaction, _job: &Job) -> Result<(), StoreError> {
        Ok(())
    }

    /// The kinds of job whose results it needs. It waits for those that the platform or its own seller queued earlier.
    fn waits_for(&self) -> &[&str] {
        &[]
    }

    /// Whether it gives coupons under its id, so that a revocation can take them back.
    fn gives_coupons(&self) -> bool {
        false
    }

    /// Whether it runs at full priority, as it holds a lock that requests need too.
    fn is_prompt(&self) -> bool {
        false
    }
}

/// What a handler keeps between two steps on one node.
#[derive(Default)]
pub struct JobMemory(Option<Box<dyn Any + Send>>);

impl JobMemory {
    pub fn get<T: Default + Send + 'static>(&mut self) -> &mut T {
        self.0.get_or_insert_with(|| Box::new(T::default())).downcast_mut().expect("a job keeps one kind of memory")
    }
}

/// The job after a step, and what is stored with it.
pub struct JobStep {
    pub job: Job,
    /// By row.
    pub errors: Vec<RowError>,
    /// Added to the job's counts.
    pub coupons: BTreeMap<TypeNumber, i64>,
}

impl From<Job> for JobStep {
    fn from(job: Job) -> Self {
        Self { job, errors: Vec::new(), coupons: BTreeMap::new() }
    }
}

impl Job {
    /// False if another job has its id. `Jobs::wake` spares it the wait for the queue's next look.
    pub async fn enqueue(&self, transaction: &Transaction) -> Result<bool, StoreError> {
        let earlier = transaction.load::<Self>(&layout::job(self.id)).await?;
        if earlier.is_none() {
            self.file.keep(transaction).await?;
            transaction.save(layout::job(self.id), self);
            transaction.append(&layout::job_queue(), encode(&queue::Queued(self.id)));
        }
        Ok(earlier.is_none_or(|earlier| earlier.file == self.file))
    }

    pub(crate) fn failed(self, cause: RowError) -> Self {
        Self { status: JobStatus::Failed, failure: Some(cause), ..self }
    }

    /// For a dry run, the users that it has named so far.
    pub fn dry_run_users(&self) -> Option<u64> {
        if let Mode::DryRun { users } = self.mode { Some(users) } else { None }
    }

    pub fn bytes(&self) -> u64 {
        self.file.bytes()
    }

    /// The job whose coupons it takes back.
    pub fn undoes(&self) -> Option<GrantId> {
        if let Mode::Search(withdrawal, _) = self.mode { withdrawal.grant } else { None }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run_users().is_some()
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

#[derive(Clone)]
pub struct Jobs {
    store: Store,
    clock: Clock,
    cluster: Cluster,
    terms: Terms,
    handlers: Arc<RwLock<HashMap<JobKind, Arc<dyn JobHandler>>>>,
    wakeup: Wakeup,
}

impl Jobs {
    pub(crate) fn new(store: &Store, clock: &Clock, cluster: &Cluster, terms: &Terms) -> Self {
        let (store, clock, cluster, terms) = (store.clone(), clock.clone(), cluster.clone(), terms.clone());
        Self { store, clock, cluster, terms, handlers: Arc::default(), wakeup: Wakeup::default() }
    }

    pub fn register(&self, kind: &str, handler: Arc<dyn JobHandler>) {
        assert!(self.handlers.write().insert(kind.into(), handler).is_none(), "{kind} is registered twice");
    }

    pub(crate) fn handler(&self, kind: &JobKind) -> Option<Arc<dyn JobHandler>> {
        self.handlers.read().get(kind).cloned()
    }

    pub(crate) fn clear(&self) {
        self.handlers.write().clear();
    }

    pub(crate) fn dispatch(&self, tasks: &Tasks) {
        kupon_cluster::queue::run(tasks, &self.wakeup, self.clone());
    }

    pub fn wake(&self) {
        self.wakeup.wake();
    }

    pub fn new_job(&self, kind: &str, author: &Author) -> Job {
        let created_at = self.clock.now();
        Job {
            id: newest_first_id(created_at),
            kind: kind.into(),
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

    pub async fn start(&self, job: Job, revision: Option<Revision>) -> Result<Job, Error> {
        let (queued, revision) = (&job, &revision);
        let enqueue = |transaction: Transaction| async move {
            if let (Some(revision), None) = (revision, transaction.get(&layout::job(queued.id)).await?) {
                revision.clone().record(&transaction, &queued.author, self.clock.now());
            }
            queued.enqueue(&transaction).await
        };
        if !self.store.transact(Urgency::request(), enqueue).await? {
            return Err(Error::Overloaded("jobs".into()));
        }
        self.wake();
        Ok(job)
    }

    /// Returns the job once it has ended, or as it is after `timeout`.
    pub async fn wait_for(&self, id: GrantId, timeout: Duration) -> Result<Job, Error> {
        let started = std::time::Instant::now();
        loop {
            let job = self.get(&id.to_string()).await?;
            if job.status != JobStatus::Running || started.elapsed() > timeout {
                return Ok(job);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub async fn counts(&self, id: GrantId) -> Result<Vec<(TypeNumber, u64)>, StoreError> {
        let range = &KeyRange::extending(&layout::job_counts(id));
        let read = |transaction: Transaction| async move { transaction.scan(range.clone()).await };
        let count = |(key, value): (Key, bytes::Bytes)| {
            Ok((
                layout::parse_job_count(&key)?,
                u64::from_le_bytes(value[..].try_into().map_err(StoreError::unreadable)?),
            ))
        };
        self.store.transact(Urgency::request(), read).await?.into_iter().map(count).collect()
    }

    /// Waits a few seconds for it to stop. One that has ended stays as it is.
    pub async fn cancel(&self, job: &Job, author: &Author) -> Result<Job, Error> {
        if self.handler(&job.kind).is_none() {
            return Err(Error::Conflict(
                Conflict::NotCancellable,
                format!("an {} cannot be stopped half way", &*job.kind),
            ));
        }
        let stop = |transaction: Transaction| async move {
            let stored = transaction.load::<Job>(&layout::job(job.id)).await?;
            if let Some(job) = stored.filter(|job| job.status == JobStatus::Running && !job.is_stopping) {
                let [before, after] = [JobStatus::Running, JobStatus::Cancelled].map(|it| Some(json!({"status": it})));
                Revision::new(Audited::Job, job.id, before, after).record(&transaction, author, self.clock.now());
                transaction.save(layout::job(job.id), &Job { is_stopping: true, ..job });
            }
            Ok(())
        };
        self.store.transact(Urgency::request().at(Priority::Control), stop).await?;
        self.wake();
        self.wait_for(job.id, STOP_TIMEOUT).await
    }

    /// Gives a running job that has no file yet this one. Returns the job as stored, so the first file is the only one.
    pub async fn attach(&self, id: GrantId, file: Blob) -> Result<Job, Error> {
        let attach = |transaction: Transaction| async move {
            let mut stored = transaction.load::<Job>(&layout::job(id)).await?;
            if let Some(job) = stored.as_mut().filter(|job| job.bytes() == 0 && job.status == JobStatus::Running) {
                file.keep(&transaction).await?;
                job.file = file;
                transaction.save(layout::job(id), job);
            }
            Ok(stored)
        };
        self.store.transact(Urgency::background(), attach).await?.ok_or_else(Error::moved)
    }

    pub async fn get(&self, id: &str) -> Result<Job, Error> {
        let not_found = || Error::NotFound(format!("there is no job {id:?}"));
        let key = &layout::job(id.parse().map_err(|_| not_found())?);
        self.store.load(Urgency::request(), key).await?.ok_or_else(not_found)
    }

    /// Newest first.
    pub async fn list(&self, page: &PageRequest, keep: impl Fn(&Job) -> bool) -> Result<Listing<Job>, Error> {
        Ok(self.store.list(layout::jobs(), page, keep).await?)
    }

    /// By row.
    pub async fn errors(&self, job: &Job, page: &PageRequest) -> Result<Listing<RowError>, Error> {
        Ok(self.store.list(KeyRange::extending(&layout::job_errors(job.id)), page, |_| true).await?)
    }
}
