//! Rows in bulk, from a file or a stream. A kind of import says how one row is parsed and how many are loaded; this
//! module reads the CSV, NDJSON and gzip around them, and runs a file as a job, part by part.

mod columns;
mod coupons;
mod csv;
mod lines;
mod parts;
mod posted;
mod rows;

pub use columns::{Cell, Column, optional, required};
pub use coupons::{COUPON_TYPES, COUPONS};
pub use posted::{check_line, split_lines};
pub use rows::{Import, Importer, Loaded, RowSource, Shape, refusals};

use crate::job::{Job, JobHandler, JobKind, JobMemory, JobStatus, JobStep, Jobs, Mode, RowError};
use crate::{clock::Clock, error::Error};
use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use kupon_cluster::Tasks;
use kupon_domain::wallet::GrantId;
use kupon_store::{Store, batches};
use parking_lot::RwLock;
use std::sync::Arc;

#[derive(Clone)]
pub struct Imports {
    store: Store,
    clock: Clock,
    tasks: Tasks,
    jobs: Jobs,
    importers: Arc<RwLock<HashMap<JobKind, Arc<dyn Importer>>>>,
}

/// Runs a job by loading its file.
pub struct FileJob {
    store: Store,
    clock: Clock,
    tasks: Tasks,
    importer: Arc<dyn Importer>,
}

impl Imports {
    pub(crate) fn new(store: &Store, clock: &Clock, jobs: &Jobs, tasks: &Tasks) -> Self {
        Self {
            store: store.clone(),
            clock: clock.clone(),
            tasks: tasks.clone(),
            jobs: jobs.clone(),
            importers: Arc::default(),
        }
    }

    /// Makes `kind` a kind of job, and one that a stream can feed.
    pub fn register(&self, kind: &str, importer: Arc<dyn Importer>) {
        self.jobs.register(kind, Arc::new(self.file_job(importer.clone())));
        self.importers.write().insert(kind.into(), importer);
    }

    /// For a kind of job that loads a file among other things.
    pub fn file_job(&self, importer: Arc<dyn Importer>) -> FileJob {
        FileJob { store: self.store.clone(), clock: self.clock.clone(), tasks: self.tasks.bulk(), importer }
    }

    pub(crate) fn clear(&self) {
        self.importers.write().clear();
    }

    /// Takes lines of JSON from a stream, each with its row, and returns those that are rejected.
    pub async fn load_lines(
        &self,
        kind: &JobKind,
        grant: GrantId,
        lines: &[(u64, Bytes)],
    ) -> Result<Vec<RowError>, Error> {
        let importer = self.importers.read().get(kind).cloned().ok_or(Error::Interrupted)?;
        let (shape, mut errors) = (importer.shape(None), Vec::new());
        let tasks = if shape.is_prompt { self.tasks.prompt() } else { self.tasks.bulk() };
        for lines in
            batches::cut_within(lines, shape.rows_per_part, shape.bytes_per_part, |it| it.1.len(), |_, _| false)
        {
            let (mut rows, now) = (importer.clone().rows(None), self.clock.now());
            for (row, line) in lines {
                errors.extend(rows.push_json(*row, line, now).err().map(|detail| RowError { row: *row, detail }));
            }
            let loading = tasks.run(async move { rows.load(&RowSource { grant, job: None }).await });
            errors.extend(loading.await.ok_or(Error::Interrupted)??.errors);
        }
        Ok(errors)
    }
}

#[async_trait]
impl JobHandler for FileJob {
    async fn step(&self, job: &Job, memory: &mut JobMemory) -> Result<JobStep, Error> {
        let open = || parts::Parts::open(&self.store, &self.clock, &self.tasks, job, &self.importer);
        let part = parts::following(job.lines_done, memory.get(), open).await?;
        let Loaded { mut errors, users, coupons } =
            part.rows.load(&RowSource { grant: job.id, job: Some(job) }).await?;
        errors.extend(part.errors.iter().cloned());
        errors.sort_unstable_by_key(|error| error.row);
        let mut next = Job {
            accepted: job.accepted + (part.len() - errors.len()) as u64,
            rejected: job.rejected + errors.len() as u64,
            lines_done: part.last_line,
            bytes_done: part.bytes_read,
            ..job.clone()
        };
        if let Mode::DryRun { users: named } = &mut next.mode {
            *named += users;
        }
        let job = match &part.end {
            parts::End::More => next,
            parts::End::Done => Job { status: JobStatus::Done, ..next },
            parts::End::Failed(cause) => next.failed(cause.clone()),
        };
        Ok(JobStep { job, errors, coupons })
    }

    fn waits_for(&self) -> &[&str] {
        self.importer.shape(None).waits_for
    }

    fn gives_coupons(&self) -> bool {
        self.importer.shape(None).gives_coupons
    }

    fn is_prompt(&self) -> bool {
        self.importer.shape(None).is_prompt
    }
}
