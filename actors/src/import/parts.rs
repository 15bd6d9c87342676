//! Reads a job's file into parts. The next part is read while this one loads, and no thread is kept between two.

use super::csv::{self, Csv};
use super::lines::Lines;
use super::rows::{Importer, Rows, Shape};
use crate::job::{Job, RowError};
use crate::{Clock, error::Error};
use futures::future::BoxFuture;
use kupon_cluster::Tasks;
use kupon_domain::Timestamp;
use kupon_store::{Store, StoreError, background};
use std::{io, sync::Arc};
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

const LINES_PER_STEP: u64 = 16;
const ERRORS_PER_PART: usize = 500;
const LINES_PER_ROW_MAX: usize = 10;

pub(super) enum End {
    More,
    Done,
    Failed(RowError),
}

pub(super) struct Part {
    /// The good rows.
    pub rows: Box<dyn Rows>,
    /// The last line of the part before.
    after_line: u64,
    pub errors: Vec<RowError>,
    pub last_line: u64,
    pub bytes_read: u64,
    pub end: End,
    text_bytes: usize,
}

enum Format {
    Ndjson,
    Csv(Box<Csv>),
}

type Prefetch = BoxFuture<'static, Option<Result<(Reader, Part), StoreError>>>;

pub(super) struct Parts {
    tasks: Tasks,
    /// Kept until it is recorded, so that a failure to load it does not have the file read from its start.
    current: Option<Part>,
    next: Option<Prefetch>,
    _abandon: DropGuard,
}

struct Reader {
    lines: Lines,
    job: Job,
    clock: Clock,
    importer: Arc<dyn Importer>,
    shape: Shape,
    format: Option<Format>,
    abandoned: CancellationToken,
}

/// The part after `line`. The file is opened anew unless `parts` stands just there.
pub(super) async fn following(
    line: u64,
    parts: &mut Option<Parts>,
    open: impl FnOnce() -> Parts,
) -> Result<&Part, Error> {
    let stands_at = |part: &Part| part.after_line == line || part.last_line == line;
    let mut open = parts.take().filter(|parts| parts.current.as_ref().is_some_and(stands_at)).unwrap_or_else(open);
    let part = match open.current.take().filter(|part| part.after_line == line) {
        Some(part) => part,
        None => open.read_on().await?,
    };
    Ok(parts.insert(open).current.insert(part))
}

impl Parts {
    /// Starts after the job's last recorded line.
    pub fn open(store: &Store, clock: &Clock, tasks: &Tasks, job: &Job, importer: &Arc<dyn Importer>) -> Self {
        let (store, clock, job, importer) = (store.clone(), clock.clone(), job.clone(), importer.clone());
        let (shape, runtime, abandoned) =
            (importer.shape(job.type_id.as_ref()), Handle::current(), CancellationToken::new());
        let _abandon = abandoned.clone().drop_guard();
        let first = tasks.block(move || {
            let lines = Lines::open(store, job.file, runtime, shape.line_bytes_max);
            let lines = lines.map_err(|error| error.downcast().unwrap_or_else(StoreError::unreadable))?;
            Reader { lines, job, clock, importer, shape, format: None, abandoned }.next_part()
        });
        Self { tasks: tasks.clone(), current: None, next: Some(Box::pin(first)), _abandon }
    }

    async fn read_on(&mut self) -> Result<Part, Error> {
        let (reader, part) = self.next.take().ok_or(Error::Interrupted)?.await.ok_or(Error::Interrupted)??;
        if matches!(part.end, End::More) {
            self.next = Some(Box::pin(self.tasks.block(move || reader.next_part())));
        }
        Ok(part)
    }
}

impl Reader {
    fn next_part(mut self) -> Result<(Self, Part), StoreError> {
        let (rows, now) = (self.importer.clone().rows(self.job.type_id.clone()), self.clock.now());
        let (after_line, last_line, errors) = (self.job.lines_done, self.job.lines_done, Vec::new());
        let mut part = Part { rows, after_line, errors, last_line, bytes_read: 0, end: End::More, text_bytes: 0 };
        while matches!(part.end, End::More) && !part.is_full(&self.shape) {
            if self.lines.number.is_multiple_of(LINES_PER_STEP) {
                background::step();
                if self.abandoned.is_cancelled() {
                    return Err(StoreError::Unavailable("nobody waits for this part".into()));
                }
            }
            match self.lines.advance() {
                Ok(true) => self.take_line(&mut part, now),
                Ok(false) => part.end = End::Done,
                Err(error) => part.end = End::Failed(self.damage(error)?),
            }
        }
        (part.bytes_read, self.job.lines_done) = (self.lines.bytes_read(), part.last_line);
        Ok((self, part))
    }

    /// Tells a damaged file, which ends the job, from a store that failed, which only pauses it.
    fn damage(&self, error: io::Error) -> Result<RowError, StoreError> {
        match error.downcast::<StoreError>() {
            Ok(error) => Err(error),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                Ok(RowError { row: self.lines.number + 1, detail: error.to_string() })
            }
            Err(error) => Ok(RowError {
                row: self.lines.number + 1,
                detail: format!("the gzip data is damaged or cut off: {error}"),
            }),
        }
    }

    fn take_line(&mut self, part: &mut Part, now: Timestamp) {
        let row = self.lines.number;
        if let Some(Format::Csv(csv)) = &mut self.format
            && csv.has_text()
            && self.lines.text().is_ok_and(|line| csv.ends_in_text(line))
        {
            // Lines that are whole rows but for their quotes are not one row.
            let may_be_stray = self.lines.text().is_ok_and(|line| csv.is_row(&line.replace('"', "")));
            let ends = |line: &str| if may_be_stray && csv.is_row(line) { Some(false) } else { csv.closes_cell(line) };
            self.lines.join_following(LINES_PER_ROW_MAX - 1, ends);
        }
        let text = self.lines.text();
        if text.as_deref().is_ok_and(csv::is_filler) {
            return;
        }
        let format = match &mut self.format {
            Some(format) => format,
            None => match text.clone().and_then(|first| Format::of(first, &self.shape)) {
                Ok(format @ Format::Ndjson) => self.format.insert(format),
                Ok(header) => return self.format = Some(header),
                Err(_) if self.shape.columns.is_none() && text.is_err() => self.format.insert(Format::Ndjson),
                Err(detail) => return part.end = End::Failed(RowError { row, detail }),
            },
        };
        if row > self.job.lines_done {
            part.last_line = self.lines.number;
            let pushed = text.and_then(|text| part.push(row, text, format, now));
            part.errors.extend(pushed.err().map(|detail| RowError { row, detail }));
        }
    }
}

impl Format {
    fn of(first_line: &str, shape: &Shape) -> Result<Self, String> {
        match (first_line.trim_start().chars().next(), shape.columns) {
            (Some('{'), _) if first_line.trim() == "{" => {
                Err("the JSON spans lines; write each object on one line (NDJSON)".into())
            }
            (Some('{'), _) => Ok(Self::Ndjson),
            (Some('['), _) => Err("the file is a JSON array; write one object a line (NDJSON)".into()),
            (_, None) => Err("coupon types are not flat, so they come as NDJSON: one object a line".into()),
            (_, Some(columns)) => Ok(Self::Csv(Box::new(Csv::from_header(first_line, columns)?))),
        }
    }
}

impl Part {
    /// Good and bad rows together.
    pub fn len(&self) -> usize {
        self.errors.len() + self.rows.len()
    }

    fn is_full(&self, shape: &Shape) -> bool {
        self.errors.len() >= ERRORS_PER_PART
            || self.rows.len() >= shape.rows_per_part
            || self.text_bytes >= shape.bytes_per_part
    }

    fn push(&mut self, row: u64, text: &str, format: &mut Format, now: Timestamp) -> Result<(), String> {
        self.text_bytes += text.len();
        match format {
            Format::Ndjson => self.rows.push_json(row, text.as_bytes(), now),
            Format::Csv(csv) => self.rows.push_csv(row, csv, text, now),
        }
    }
}
