//! Reads a job's file into parts of checked rows, on a thread of its own.

use super::csv::{self, Csv};
use super::lines::Lines;
use crate::{ImportKind, Job, RowError, layout};
use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::{Id, Invalid, json};
use kupon_store::{Store, StoreError, background};
use serde::Deserialize;
use std::io;
use tokio::{runtime::Handle, sync::mpsc};

const COUPON_COLUMNS: [&str; 2] = ["user_id", "type"];
const COUPON_LINE_BYTES_MAX: usize = 64 << 10;
const TYPE_LINE_BYTES_MAX: usize = 32 << 20;
const COUPONS_A_PART: usize = 32_768;
const TYPES_A_PART: usize = 100;
const TYPE_BYTES_A_PART: usize = 1 << 20;
const LINES_A_STEP: u64 = 16;
const ERRORS_A_PART: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with user_id and type")]
pub(super) struct CouponRow {
    pub user_id: Id,
    #[serde(rename = "type")]
    pub type_id: Id,
}

/// Good rows with their line numbers.
pub(super) enum Rows {
    Types(Vec<u64>, Vec<CouponType>),
    Coupons(Vec<(u64, CouponRow)>),
}

pub(super) enum End {
    More,
    Done,
    Failed(RowError),
}

pub(super) struct Part {
    pub rows: Rows,
    pub errors: Vec<RowError>,
    pub last_line: u64,
    pub bytes_read: u64,
    pub end: End,
    text_bytes: usize,
}

enum Format {
    Ndjson,
    Csv(Box<Csv<2>>),
}

/// The parts after the job's last recorded line. The thread ends when the receiver is dropped.
pub(super) fn read(store: Store, job: &Job) -> mpsc::Receiver<Result<Part, StoreError>> {
    let ((sender, parts), runtime, job) = (mpsc::channel(1), Handle::current(), job.clone());
    let line_bytes_max = if job.kind == ImportKind::Coupons { COUPON_LINE_BYTES_MAX } else { TYPE_LINE_BYTES_MAX };
    tokio::task::spawn_blocking(move || {
        let mut reader = match Lines::open(store, job.file, runtime, line_bytes_max) {
            Ok(lines) => Reader { lines, job, format: None },
            Err(error) => return drop(sender.blocking_send(Err(error.downcast().unwrap_or_else(layout::unreadable)))),
        };
        loop {
            let part = reader.next_part(|| sender.is_closed());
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
    format: Option<Format>,
}

impl Reader {
    fn next_part(&mut self, is_abandoned: impl Fn() -> bool) -> Result<Part, StoreError> {
        let mut part = Part::new(self.job.kind, self.lines.number);
        while matches!(part.end, End::More) && !part.is_full() && !is_abandoned() {
            if self.lines.number.is_multiple_of(LINES_A_STEP) {
                background::step();
            }
            match self.lines.advance() {
                Ok(true) => self.take_line(&mut part),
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
            Err(error) => Ok(RowError {
                row: self.lines.number + 1,
                detail: format!("the gzip data is damaged or cut off: {error}"),
            }),
        }
    }

    fn take_line(&mut self, part: &mut Part) {
        let (row, text) = (self.lines.number, self.lines.text());
        if text.as_deref().is_ok_and(csv::is_filler) {
            return;
        }
        let format = match &mut self.format {
            Some(format) => format,
            None => match text.clone().and_then(|first| Format::of(first, self.job.kind)) {
                Ok(format @ Format::Ndjson) => self.format.insert(format),
                Ok(header) => return self.format = Some(header),
                Err(_) if self.job.kind == ImportKind::CouponTypes && text.is_err() => {
                    self.format.insert(Format::Ndjson)
                }
                Err(detail) => return part.end = End::Failed(RowError { row, detail }),
            },
        };
        part.last_line = row;
        if row > self.job.lines_done
            && let Err(detail) = text.and_then(|text| part.push(row, text, format))
        {
            part.errors.push(RowError { row, detail });
        }
    }
}

impl Format {
    fn of(first_line: &str, kind: ImportKind) -> Result<Self, String> {
        match first_line.trim_start().chars().next() {
            Some('{') if first_line.trim() == "{" => {
                Err("the JSON spans lines; write each object on one line (NDJSON)".into())
            }
            Some('{') => Ok(Self::Ndjson),
            Some('[') => Err("the file is a JSON array; write one object a line (NDJSON)".into()),
            _ if kind == ImportKind::CouponTypes => {
                Err("coupon types are not flat, so they come as NDJSON: one object a line".into())
            }
            _ => Ok(Self::Csv(Box::new(Csv::from_header(first_line, COUPON_COLUMNS)?))),
        }
    }
}

impl Part {
    fn new(kind: ImportKind, last_line: u64) -> Self {
        let rows = match kind {
            ImportKind::CouponTypes => Rows::Types(Vec::new(), Vec::new()),
            ImportKind::Coupons => Rows::Coupons(Vec::new()),
        };
        Self { rows, errors: Vec::new(), last_line, bytes_read: 0, end: End::More, text_bytes: 0 }
    }

    /// Good and bad rows together.
    pub fn len(&self) -> usize {
        self.errors.len()
            + match &self.rows {
                Rows::Types(rows, _) => rows.len(),
                Rows::Coupons(rows) => rows.len(),
            }
    }

    fn is_full(&self) -> bool {
        self.errors.len() >= ERRORS_A_PART
            || match &self.rows {
                Rows::Types(rows, _) => rows.len() >= TYPES_A_PART || self.text_bytes >= TYPE_BYTES_A_PART,
                Rows::Coupons(rows) => rows.len() >= COUPONS_A_PART,
            }
    }

    fn push(&mut self, row: u64, text: &str, format: &mut Format) -> Result<(), String> {
        self.text_bytes += text.len();
        match (&mut self.rows, format) {
            (Rows::Types(rows, types), _) => {
                types.push(coupon_type(text).map_err(|invalid| invalid.to_string())?);
                rows.push(row);
            }
            (Rows::Coupons(rows), Format::Ndjson) => {
                rows.push((row, json::parse(text.as_bytes()).map_err(|invalid| invalid.to_string())?))
            }
            (Rows::Coupons(rows), Format::Csv(csv)) => {
                let [user_id, type_id] = csv.row(text)?;
                let id = |column: &str, cell: &str| cell.parse().map_err(|problem| format!("{column}: {problem}"));
                rows.push((row, CouponRow { user_id: id("user_id", user_id)?, type_id: id("type", type_id)? }));
            }
        }
        Ok(())
    }
}

fn coupon_type(text: &str) -> Result<CouponType, Invalid> {
    let spec: TypeSpec = json::parse(text.as_bytes())?;
    CouponType::new(spec.id.clone().ok_or_else(|| Invalid::value("id", "each type in an import needs one"))?, spec)
}
