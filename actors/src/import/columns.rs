//! The columns of a CSV file, and a row of them as the JSON that the API takes.

use std::io::Write;

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Id,
    /// Joined by `|`.
    Ids,
    Text,
    Money,
    Flag,
    Instant,
}

pub struct Column {
    pub name: &'static str,
    pub cell: Cell,
    pub is_required: bool,
}

pub const fn required(name: &'static str, cell: Cell) -> Column {
    Column { name, cell, is_required: true }
}

pub const fn optional(name: &'static str, cell: Cell) -> Column {
    Column { name, cell, is_required: false }
}

impl Column {
    pub fn check(&self, cell: &str) -> Result<(), String> {
        if matches!(self.cell, Cell::Id | Cell::Ids) && is_rounded_number(cell) {
            return Err(format!(
                "{}: {cell} is a number that a spreadsheet has rounded; format the column as text",
                self.name
            ));
        }
        Ok(())
    }

    fn write(&self, cell: &str, json: &mut Vec<u8>) -> Result<(), String> {
        let refuse = |expected: &str| format!("{}: {:?} is not {expected}", self.name, format!("{cell:.60}"));
        _ = match self.cell {
            Cell::Id | Cell::Text | Cell::Instant => serde_json::to_writer(json, cell),
            Cell::Ids => {
                let ids: Vec<_> = cell.split('|').map(str::trim).filter(|id| !id.is_empty()).collect();
                serde_json::to_writer(json, &ids)
            }
            Cell::Money => {
                let units =
                    cell.parse::<u64>().map_err(|_| refuse("a whole number of minor units, such as 1250 for 12.50"));
                serde_json::to_writer(json, &units?)
            }
            Cell::Flag => match cell.to_ascii_lowercase().as_str() {
                "true" | "yes" | "1" => serde_json::to_writer(json, &true),
                "false" | "no" | "0" => serde_json::to_writer(json, &false),
                _ => return Err(refuse("true or false")),
            },
        };
        Ok(())
    }
}

pub(super) fn as_json<'a>(cells: impl Iterator<Item = (&'static Column, &'a str)>) -> Result<Vec<u8>, String> {
    let mut json = Vec::with_capacity(512);
    for (column, cell) in cells {
        json.push(if json.is_empty() { b'{' } else { b',' });
        _ = write!(json, "\"{}\":", column.name);
        column.write(cell, &mut json)?;
    }
    json.push(b'}');
    Ok(json)
}

/// Such as `1.23457E+11`: the digits of the id are lost.
fn is_rounded_number(cell: &str) -> bool {
    let is_numeral =
        |text: &str| !text.is_empty() && text.chars().all(|char| char.is_ascii_digit() || char == '.' || char == ',');
    let parts = cell.split_once('+').and_then(|(before, exponent)| Some((before.strip_suffix('E')?, exponent)));
    parts.is_some_and(|(mantissa, exponent)| is_numeral(mantissa) && is_numeral(exponent))
}
