//! CSV rows. Only free text may hold a line break, so a stray quote costs one row instead of
//! swallowing the rest of the file. That takes `csv_core`: `csv::Reader` reads on to the closing quote, without a
//! limit on the row's size, and does not report a quote that is never closed.

use super::columns::{Cell, Column};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

const DELIMITERS: [char; 3] = [',', ';', '\t'];
const OPEN_QUOTE: &str = "a quote is not closed";

pub struct Csv {
    reader: Reader,
    delimiter: char,
    /// By position in a row. A spreadsheet may leave some without a name.
    columns: Vec<Option<&'static Column>>,
    has_text: bool,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

/// Blank, an empty spreadsheet row, or the `sep=;` that Excel reads.
pub(super) fn is_filler(line: &str) -> bool {
    let line = line.strip_prefix("sep=").unwrap_or(line);
    line.chars().all(|char| char.is_whitespace() || char == '"' || DELIMITERS.contains(&char))
}

fn describe_header(known: &[Column]) -> String {
    let names =
        |required| known.iter().filter(move |it| it.is_required == required).map(|it| it.name).collect::<Vec<_>>();
    let (required, optional) = (names(true).join(", "), names(false).join(", "));
    let others = if optional.is_empty() { String::new() } else { format!(", and any of {optional}") };
    let needs_type = known.iter().any(|it| it.name == "type" && it.is_required);
    let shortcut = if needs_type { " (or only user_id, if the import is given a type)" } else { "" };
    format!("the first line must be a header with the columns {required}{others}{shortcut}")
}

impl Csv {
    pub fn from_header(line: &str, known: &'static [Column]) -> Result<Self, String> {
        let delimiter =
            DELIMITERS.into_iter().rev().max_by_key(|&delimiter| line.matches(delimiter).count()).unwrap_or(',');
        let reader = ReaderBuilder::new().delimiter(delimiter as u8).build();
        let (columns, unquoted, ends) = Default::default();
        let mut csv = Self { reader, delimiter, columns, has_text: false, unquoted, ends };
        csv.split(line)?;
        let names: Vec<_> =
            (0..csv.ends.len()).map(|at| csv.cell(at).to_ascii_lowercase().replace([' ', '-'], "_")).collect();
        for Column { name, is_required, .. } in known {
            match names.iter().filter(|given| given == name).count() {
                0 if *is_required => {
                    return Err(format!(
                        "there is no column {name} in {:?}; {}",
                        format!("{line:.100}"),
                        describe_header(known)
                    ));
                }
                2.. => return Err(format!("the column {name} is there twice; remove one")),
                _ => {}
            }
        }
        for name in &names {
            let column = known.iter().find(|column| column.name == name);
            if column.is_none() && !name.is_empty() {
                let name: String = name.chars().take(60).collect();
                return Err(format!("unknown column {name:?}; {}, and no others", describe_header(known)));
            }
            csv.has_text |= column.is_some_and(|column| column.cell == Cell::Text);
            csv.columns.push(column);
        }
        Ok(csv)
    }

    /// The cells that are not empty, each with its column.
    pub fn row(&mut self, line: &str) -> Result<impl Iterator<Item = (&'static Column, &str)>, String> {
        self.split(line)?;
        for position in 0..self.ends.len().max(self.columns.len()) {
            match (self.columns.get(position).copied().flatten(), self.cell(position)) {
                (Some(Column { name, is_required: true, .. }), "") => return Err(format!("{name}: the cell is empty")),
                (_, "") => {}
                (Some(column), cell) => column.check(cell)?,
                (None, _) => {
                    let advice = "put quotes around a value that holds the delimiter";
                    return Err(format!("cell {} has no column; {advice}", position + 1));
                }
            }
        }
        let width = self.columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if self.ends.len() < width {
            return Err(format!("the row has {} cells for {width} columns; it may be cut off", self.ends.len()));
        }
        let cells = self.columns.iter().enumerate().filter_map(|(at, column)| Some(((*column)?, self.cell(at))));
        Ok(cells.filter(|(_, cell)| !cell.is_empty()))
    }

    pub fn has_text(&self) -> bool {
        self.has_text
    }

    /// Whether `line` breaks off inside the quotes of a text cell.
    pub fn ends_in_text(&mut self, line: &str) -> bool {
        let open_column = |csv: &Self| csv.columns.get(csv.ends.len()).copied().flatten();
        line.contains('"') && self.split(line).is_err() && open_column(self).is_some_and(|it| it.cell == Cell::Text)
    }

    /// Whether `line` can stand by itself.
    pub fn is_row(&mut self, line: &str) -> bool {
        self.row(line).and_then(super::columns::as_json).is_ok()
    }

    /// Whether `line` ends an open cell as a writer of CSV would. `None` if the cell goes on past it.
    pub fn closes_cell(&self, line: &str) -> Option<bool> {
        let line = line.replace("\"\"", "");
        line.split_once('"').map(|(_, rest)| rest.chars().next().is_none_or(|next| next == self.delimiter))
    }

    fn split(&mut self, line: &str) -> Result<(), String> {
        // In a text, a lone quote may stand for inches.
        if !self.has_text && line.matches('"').count() % 2 == 1 {
            return Err(format!("{OPEN_QUOTE}; a cell cannot span lines"));
        }
        self.unquoted.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 1, 0);
        self.reader.reset();
        let (_, _, written, ended) = self.reader.read_record(line.as_bytes(), &mut self.unquoted, &mut self.ends);
        let (result, _, _, last) =
            self.reader.read_record(b"\n", &mut self.unquoted[written..], &mut self.ends[ended..]);
        self.ends.truncate(ended + last);
        if result == ReadRecordResult::Record { Ok(()) } else { Err(OPEN_QUOTE.into()) }
    }

    fn cell(&self, position: usize) -> &str {
        let Some(&end) = self.ends.get(position) else {
            return "";
        };
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        let raw = str::from_utf8(&self.unquoted[start..end]).unwrap_or_default();
        // In `a, "b"` the quotes follow a space, so the reader has left them in.
        let quoted =
            raw.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|_| raw.starts_with(' '));
        // How a spreadsheet is told to keep leading zeros.
        let as_text = || raw.trim().strip_prefix("=\"")?.strip_suffix('"').filter(|digits| !digits.contains('"'));
        quoted.or_else(as_text).unwrap_or(raw).trim()
    }
}
