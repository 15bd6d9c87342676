//! The rows of each kind of import, checked as far as they can be without the store.

use super::columns::{self, Column};
use super::csv::Csv;
use crate::ImportKind;
use kupon_domain::catalog::{ProductSpec, Purchase};
use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::{Id, Invalid, Timestamp, json};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with user_id and type")]
pub(super) struct CouponRow {
    pub user_id: Id,
    #[serde(rename = "type")]
    pub type_id: Id,
}

pub(super) enum Rows {
    Types(Vec<CouponType>),
    Coupons(Vec<CouponRow>),
    Products(Vec<(Id, ProductSpec)>),
    Purchases(Vec<Purchase>),
}

/// How a kind of file is read.
pub(super) struct Shape {
    /// `None` if its rows are not flat.
    pub columns: Option<&'static [Column]>,
    pub line_bytes_max: usize,
    pub rows_a_part: usize,
    pub bytes_a_part: usize,
}

impl Shape {
    pub fn of(kind: ImportKind) -> Self {
        let flat = |columns, rows_a_part| Self {
            columns: Some(columns),
            line_bytes_max: 64 << 10,
            rows_a_part,
            bytes_a_part: 8 << 20,
        };
        match kind {
            ImportKind::CouponTypes => {
                Self { columns: None, line_bytes_max: 32 << 20, rows_a_part: 100, bytes_a_part: 1 << 20 }
            }
            ImportKind::Coupons => flat(columns::COUPONS, 32_768),
            ImportKind::Products => flat(columns::PRODUCTS, 8_192),
            ImportKind::Purchases => flat(columns::PURCHASES, 16_384),
        }
    }
}

impl Rows {
    pub fn new(kind: ImportKind) -> Self {
        match kind {
            ImportKind::CouponTypes => Self::Types(Vec::new()),
            ImportKind::Coupons => Self::Coupons(Vec::new()),
            ImportKind::Products => Self::Products(Vec::new()),
            ImportKind::Purchases => Self::Purchases(Vec::new()),
        }
    }

    pub fn push_json(&mut self, text: &[u8], now: Timestamp) -> Result<(), Invalid> {
        match self {
            Self::Types(types) => types.push(coupon_type(json::parse(text)?)?),
            Self::Coupons(rows) => rows.push(json::parse(text)?),
            Self::Products(rows) => rows.push(json::parse::<ProductSpec>(text)?.check(None)?),
            Self::Purchases(rows) => rows.push(json::parse::<Purchase>(text)?.check(now)?),
        }
        Ok(())
    }

    pub fn push_csv(&mut self, csv: &mut Csv, line: &str, now: Timestamp) -> Result<(), String> {
        let Self::Coupons(rows) = self else {
            return self.push_json(&columns::as_json(csv.row(line)?)?, now).map_err(|invalid| invalid.to_string());
        };
        // These come by the hundred million, so they skip the detour.
        let (mut user_id, mut type_id) = ("", "");
        csv.row(line)?
            .for_each(|(column, cell)| *(if column.name == "type" { &mut type_id } else { &mut user_id }) = cell);
        let id = |column: &str, cell: &str| cell.parse().map_err(|problem| format!("{column}: {problem}"));
        rows.push(CouponRow { user_id: id("user_id", user_id)?, type_id: id("type", type_id)? });
        Ok(())
    }
}

fn coupon_type(spec: TypeSpec) -> Result<CouponType, Invalid> {
    CouponType::new(spec.id.clone().ok_or_else(|| Invalid::value("id", "each type in an import needs one"))?, spec)
}
