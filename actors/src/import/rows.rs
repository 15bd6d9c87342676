//! What a kind of import provides, and the rows of one part with their type forgotten.

use super::columns::{Column, as_json};
use super::{csv::Csv, lines::LINE_BYTES_MAX};
use crate::error::Error;
use crate::job::{Job, RowError};
use futures::future::BoxFuture;
use kupon_domain::{Id, Invalid, Timestamp, coupon_type::TypeNumber, wallet::GrantId};
use std::{collections::BTreeMap, sync::Arc};

pub trait Import: Send + Sync + 'static {
    type Row: Send + Sync;

    /// `only_type` is the one coupon type of every row, if the import was given one.
    fn shape(only_type: Option<&Id>) -> Shape;

    /// Checks a row as far as it can be without the store.
    fn parse(json: &[u8], only_type: Option<&Id>, now: Timestamp) -> Result<Self::Row, Invalid>;

    /// A row of CSV goes through the JSON that the API takes, so that both formats pass the same checks.
    fn parse_cells<'a>(
        cells: impl Iterator<Item = (&'static Column, &'a str)>,
        only_type: Option<&Id>,
        now: Timestamp,
    ) -> Result<Self::Row, String> {
        Self::parse(&as_json(cells)?, only_type, now).map_err(|invalid| invalid.to_string())
    }

    /// Loading the same rows twice must change nothing. `lines` has the number of each.
    fn load(
        &self,
        source: &RowSource,
        lines: &[u64],
        rows: &[Self::Row],
    ) -> impl Future<Output = Result<Loaded, Error>> + Send;
}

/// How a kind of file is read and run. The last three are as in `JobHandler`.
#[derive(Clone, Copy)]
pub struct Shape {
    /// `None` if its rows are not flat.
    pub columns: Option<&'static [Column]>,
    pub line_bytes_max: usize,
    pub rows_per_part: usize,
    pub bytes_per_part: usize,
    pub waits_for: &'static [&'static str],
    pub gives_coupons: bool,
    pub is_prompt: bool,
}

impl Shape {
    pub fn flat(columns: &'static [Column], rows_per_part: usize, waits_for: &'static [&'static str]) -> Self {
        let (columns, line_bytes_max, bytes_per_part) = (Some(columns), LINE_BYTES_MAX, 8 << 20);
        Self {
            columns,
            line_bytes_max,
            rows_per_part,
            bytes_per_part,
            waits_for,
            gives_coupons: false,
            is_prompt: false,
        }
    }
}

/// Where rows come from.
pub struct RowSource<'a> {
    pub grant: GrantId,
    /// `None` for a stream.
    pub job: Option<&'a Job>,
}

impl RowSource<'_> {
    /// A stream tells of things as they happen, and a file may be history.
    pub fn is_live(&self) -> bool {
        self.job.is_none()
    }

    pub fn is_dry_run(&self) -> bool {
        self.job.is_some_and(Job::is_dry_run)
    }

    pub fn seller(&self) -> Option<&Id> {
        self.job?.seller.as_ref()
    }
}

#[derive(Default)]
pub struct Loaded {
    /// The rows that the store's contents refuse.
    pub errors: Vec<RowError>,
    /// A dry run of coupons counts those who are named for the first time, and what would be given.
    pub users: u64,
    pub coupons: BTreeMap<TypeNumber, i64>,
}

impl From<Vec<RowError>> for Loaded {
    fn from(errors: Vec<RowError>) -> Self {
        Self { errors, ..Self::default() }
    }
}

pub fn refusals<T>(lines: impl IntoIterator<Item = u64>, outcomes: Vec<Result<T, Error>>) -> Vec<RowError> {
    let outcomes = lines.into_iter().zip(outcomes);
    outcomes.filter_map(|(row, outcome)| Some(RowError { row, detail: outcome.err()?.to_string() })).collect()
}

/// Any `Import`, as the wiring hands it over.
pub trait Importer: Send + Sync {
    fn shape(&self, only_type: Option<&Id>) -> Shape;
    fn rows(self: Arc<Self>, only_type: Option<Id>) -> Box<dyn Rows>;
}

pub trait Rows: Send + Sync {
    fn len(&self) -> usize;
    fn push_json(&mut self, line: u64, text: &[u8], now: Timestamp) -> Result<(), String>;
    fn push_csv(&mut self, line: u64, csv: &mut Csv, text: &str, now: Timestamp) -> Result<(), String>;
    fn load<'a>(&'a self, source: &'a RowSource) -> BoxFuture<'a, Result<Loaded, Error>>;
}

struct RowsOf<I: Import> {
    import: Arc<I>,
    only_type: Option<Id>,
    lines: Vec<u64>,
    rows: Vec<I::Row>,
}

impl<I: Import> Importer for I {
    fn shape(&self, only_type: Option<&Id>) -> Shape {
        I::shape(only_type)
    }

    fn rows(self: Arc<Self>, only_type: Option<Id>) -> Box<dyn Rows> {
        Box::new(RowsOf { import: self, only_type, lines: Vec::new(), rows: Vec::new() })
    }
}

impl<I: Import> Rows for RowsOf<I> {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn push_json(&mut self, line: u64, text: &[u8], now: Timestamp) -> Result<(), String> {
        self.rows.push(I::parse(text, self.only_type.as_ref(), now).map_err(|invalid| invalid.to_string())?);
        self.lines.push(line);
        Ok(())
    }

    fn push_csv(&mut self, line: u64, csv: &mut Csv, text: &str, now: Timestamp) -> Result<(), String> {
        self.rows.push(I::parse_cells(csv.row(text)?, self.only_type.as_ref(), now)?);
        self.lines.push(line);
        Ok(())
    }

    fn load<'a>(&'a self, source: &'a RowSource) -> BoxFuture<'a, Result<Loaded, Error>> {
        Box::pin(self.import.load(source, &self.lines, &self.rows))
    }
}
