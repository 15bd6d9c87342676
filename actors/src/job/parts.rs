//! Reads a job's file into parts, on a thread of its own.

use super::csv::{self, Csv};
use super::lines::Lines;
use super::rows::{Rows, Shape};
use crate::{Clock, Job, RowError, layout};
use kupon_domain::Timestamp;
use kupon_store::{Store, StoreError, background};
use std::io;
use tokio::{runtime::Handle, sync::mpsc};

const LINES_A_STEP: u64 = 16;
const ERRORS_A_PART: usize = 500;
const LINES_A_ROW_MAX: usize = 10;

pub(super) enum End {
    More,
    Done,
    Failed(RowError),
}

pub(super) struct Part {
    /// The good rows, and the line of each.
    pub rows: Rows,
    pub lines: Vec<u64>,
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

/// The parts after the job's last recorded line. The thread ends when the receiver is dropped.
pub(super) fn read(store: Store, clock: Clock, job: &Job) -> mpsc::Receiver<Result<Part, StoreError>> {
    let ((sender, parts), runtime, job, shape) =
        (mpsc::channel(1), Handle::current(), job.clone(), Shape::of(job.kind, job.type_id.as_ref()));
    tokio::task::spawn_blocking(move || {
        let mut reader = match Lines::open(store, job.file, runtime, shape.line_bytes_max) {
            Ok(lines) => Reader { lines, job, shape, format: None },
            Err(error) => return drop(sender.blocking_send(Err(error.downcast().unwrap_or_else(layout::unreadable)))),
        };
        loop {
            let part = reader.next_part(clock.now(), || sender.is_closed());
            let has_more = matches!(part, Ok(Part { end: End::More, .. }));
            if sender.blocking_send(part).is_err() || !has_more {
                return;
            }
        }
    });
    parts
}

struct Reader {
    lines: Lines,
    job: Job,
    shape: Shape,
    format: Option<Format>,
}

impl Reader {
    fn next_part(&mut self, now: Timestamp, is_abandoned: impl Fn() -> bool) -> Result<Part, StoreError> {
        let (rows, last_line, (lines, errors)) =
            (Rows::new(self.job.kind, self.job.type_id.as_ref()), self.lines.number, Default::default());
        let mut part = Part { rows, lines, errors, last_line, bytes_read: 0, end: End::More, text_bytes: 0 };
        while matches!(part.end, End::More) && !part.is_full(&self.shape) && !is_abandoned() {
            if self.lines.number.is_multiple_of(LINES_A_STEP) {
                background::step();
            }
            match self.lines.advance() {
                Ok(true) => self.take_line(&mut part, now),
                Ok(false) => part.end = End::Done,
                Err(error) => part.end = End::Failed(self.damage(error)?),
            }
        }
        part.bytes_read = self.lines.bytes_read();
        Ok(part)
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
            self.lines.join_following(LINES_A_ROW_MAX - 1, ends);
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
        part.last_line = self.lines.number;
        if row > self.job.lines_done {
            match text.and_then(|text| part.push(text, format, now)) {
                Ok(()) => part.lines.push(row),
                Err(detail) => part.errors.push(RowError { row, detail }),
            }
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
        self.errors.len() + self.lines.len()
    }

    fn is_full(&self, shape: &Shape) -> bool {
        self.errors.len() >= ERRORS_A_PART
            || self.lines.len() >= shape.rows_a_part
            || self.text_bytes >= shape.bytes_a_part
    }

    fn push(&mut self, text: &str, format: &mut Format, now: Timestamp) -> Result<(), String> {
        self.text_bytes += text.len();
        match format {
            Format::Ndjson => self.rows.push_json(text.as_bytes(), now).map_err(|invalid| invalid.to_string()),
            Format::Csv(csv) => self.rows.push_csv(csv, text, now),
        }
    }
}
