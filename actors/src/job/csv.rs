//! CSV rows, one to a line. No cell of an import may hold a line break, so a stray quote costs one
//! row instead of swallowing the rest of the file.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

const DELIMITERS: [char; 3] = [',', ';', '\t'];

pub(super) struct Csv<const N: usize> {
    reader: Reader,
    names: [&'static str; N],
    /// Where each of `names` stands in a row.
    positions: [usize; N],
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

/// Blank, an empty spreadsheet row, or the `sep=;` that Excel reads.
pub(super) fn is_filler(line: &str) -> bool {
    let line = line.strip_prefix("sep=").unwrap_or(line);
    line.chars().all(|char| char.is_whitespace() || char == '"' || DELIMITERS.contains(&char))
}

impl<const N: usize> Csv<N> {
    pub fn from_header(line: &str, names: [&'static str; N]) -> Result<Self, String> {
        let delimiter =
            DELIMITERS.into_iter().rev().max_by_key(|&delimiter| line.matches(delimiter).count()).unwrap_or(',');
        let reader = ReaderBuilder::new().delimiter(delimiter as u8).build();
        let mut csv = Self { reader, names, positions: [0; N], unquoted: Vec::new(), ends: Vec::new() };
        csv.split(line)?;
        let columns: Vec<_> =
            (0..csv.ends.len()).map(|at| csv.cell(at).to_ascii_lowercase().replace([' ', '-'], "_")).collect();
        let expected = format!("the first line must be a header with the columns {}", names.join(" and "));
        for (name, position) in names.iter().zip(&mut csv.positions) {
            let mut found = (0..columns.len()).filter(|&at| columns[at] == *name);
            *position = found.next().ok_or_else(|| format!("there is no column {name}; {expected}"))?;
            if found.next().is_some() {
                return Err(format!("the column {name} is there twice; remove one"));
            }
        }
        match columns.iter().find(|column| !column.is_empty() && !names.contains(&column.as_str())) {
            Some(unknown) => Err(format!(
                "unknown column {:?}; {expected}, and no others",
                unknown.chars().take(60).collect::<String>()
            )),
            None => Ok(csv),
        }
    }

    /// The cells in the order of the names. All are required.
    pub fn row(&mut self, line: &str) -> Result<[&str; N], String> {
        self.split(line)?;
        if let Some(stray) = (0..self.ends.len()).find(|at| !self.positions.contains(at) && !self.cell(*at).is_empty())
        {
            return Err(format!(
                "cell {} has no column; put quotes around a value that holds the delimiter",
                stray + 1
            ));
        }
        let cells = self.positions.map(|at| self.cell(at));
        for (name, cell) in self.names.iter().zip(cells) {
            if cell.is_empty() {
                return Err(format!("{name}: the cell is empty"));
            }
            if is_rounded_number(cell) {
                return Err(format!(
                    "{name}: {cell} is a number that a spreadsheet has rounded; format the column as text"
                ));
            }
        }
        Ok(cells)
    }

    fn split(&mut self, line: &str) -> Result<(), String> {
        if line.matches('"').count() % 2 == 1 {
            return Err("a quote is not closed; a cell cannot span lines".into());
        }
        self.unquoted.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 1, 0);
        self.reader.reset();
        let (_, _, written, ended) = self.reader.read_record(line.as_bytes(), &mut self.unquoted, &mut self.ends);
        let (result, _, _, last) =
            self.reader.read_record(b"\n", &mut self.unquoted[written..], &mut self.ends[ended..]);
        self.ends.truncate(ended + last);
        if result == ReadRecordResult::Record {
            Ok(())
        } else {
            Err("a quote is not closed; a cell cannot span lines".into())
        }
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
        quoted.unwrap_or(raw).trim()
    }
}

/// Such as `1.23457E+11`: the digits of the id are lost.
fn is_rounded_number(cell: &str) -> bool {
    let is_numeral =
        |text: &str| !text.is_empty() && text.chars().all(|char| char.is_ascii_digit() || char == '.' || char == ',');
    let parts = cell.split_once('+').and_then(|(before, exponent)| Some((before.strip_suffix('E')?, exponent)));
    parts.is_some_and(|(mantissa, exponent)| is_numeral(mantissa) && is_numeral(exponent))
}
