//! The columns of each kind of CSV file, and a row of them as the JSON that the API takes.

use std::io::Write;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Id,
    /// Joined by `|`.
    Ids,
    Text,
    Money,
    Flag,
    Instant,
}

pub(super) struct Column {
    pub name: &'static str,
    pub cell: Cell,
    pub is_required: bool,
}

const fn required(name: &'static str, cell: Cell) -> Column {
    Column { name, cell, is_required: true }
}

const fn optional(name: &'static str, cell: Cell) -> Column {
    Column { name, cell, is_required: false }
}

pub(super) const COUPONS: &[Column] = &[required("user_id", Cell::Id), required("type", Cell::Id)];

/// For an import that names the type itself.
pub(super) const AUDIENCE: &[Column] = &[required("user_id", Cell::Id), optional("type", Cell::Id)];

pub(super) const PRODUCTS: &[Column] = &[
    required("id", Cell::Id),
    required("name", Cell::Text),
    required("currency", Cell::Id),
    required("price", Cell::Money),
    optional("seller_id", Cell::Id),
    optional("brand_id", Cell::Id),
    optional("categories", Cell::Ids),
    optional("tags", Cell::Ids),
    optional("on_sale", Cell::Flag),
    optional("coupons_allowed", Cell::Flag),
    optional("active", Cell::Flag),
    optional("listed_at", Cell::Instant),
    optional("updated_at", Cell::Instant),
];

pub(super) const PURCHASES: &[Column] = &[
    required("id", Cell::Id),
    required("product_id", Cell::Id),
    required("at", Cell::Instant),
    optional("categories", Cell::Ids),
    optional("user_id", Cell::Id),
    optional("seller_id", Cell::Id),
    optional("brand_id", Cell::Id),
];

pub(super) const RELATIONS: &[Column] = &[
    required("user_id", Cell::Id),
    required("kind", Cell::Id),
    required("target", Cell::Id),
    optional("at", Cell::Instant),
    optional("expires_at", Cell::Instant),
];

pub(super) const DELIVERIES: &[Column] = &[
    required("delivery_no", Cell::Id),
    required("state", Cell::Id),
    required("at", Cell::Instant),
    optional("order_id", Cell::Id),
    optional("user_id", Cell::Id),
    optional("seller_id", Cell::Id),
    optional("city", Cell::Text),
    optional("region", Cell::Id),
    optional("recipient", Cell::Text),
    optional("carrier", Cell::Text),
    optional("promised_at", Cell::Instant),
];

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

/// So that both formats pass the same checks.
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
