//! The rows of each kind of import, checked as far as they can be without the store.

use super::columns::{self, Column};
use super::csv::Csv;
use crate::JobKind;
use kupon_domain::catalog::{ProductSpec, Purchase};
use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::delivery::DeliveryEvent;
use kupon_domain::relation::{RelationSpec, Tie};
use kupon_domain::{Id, Invalid, Timestamp, json};
use serde::Deserialize;

pub(super) struct CouponRow {
    pub user_id: Id,
    pub type_id: Id,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with user_id and type")]
struct WrittenCoupon {
    user_id: Id,
    r#type: Option<Id>,
}

impl WrittenCoupon {
    fn check(self, only_type: Option<&Id>) -> Result<CouponRow, Invalid> {
        match (self.r#type, only_type) {
            (Some(own), Some(only)) if own != *only => {
                Err(Invalid::value("type", format!("is {own:?}, and this import gives only {only:?}")))
            }
            (own, only) => {
                let type_id = own.or_else(|| only.cloned()).ok_or_else(|| Invalid::value("type", "is required"))?;
                Ok(CouponRow { user_id: self.user_id, type_id })
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with user_id, kind and target")]
struct RelationRow {
    user_id: Id,
    kind: Id,
    target: Id,
    at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    data: Option<serde_json::Map<String, serde_json::Value>>,
}

pub(super) enum Rows {
    Types(Vec<CouponType>),
    /// With the only type that they may have, if there is one.
    Coupons(Vec<CouponRow>, Option<Id>),
    Products(Vec<(Id, ProductSpec)>),
    Purchases(Vec<Purchase>),
    Relations(Vec<(Tie, RelationSpec)>),
    Deliveries(Vec<DeliveryEvent>),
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
    pub fn of(kind: JobKind, only_type: Option<&Id>) -> Self {
        let flat = |columns, rows_a_part| Self {
            columns: Some(columns),
            line_bytes_max: super::lines::LINE_BYTES_MAX,
            rows_a_part,
            bytes_a_part: 8 << 20,
        };
        match kind {
            JobKind::CouponTypes => {
                Self { columns: None, line_bytes_max: 32 << 20, rows_a_part: 100, bytes_a_part: 1 << 20 }
            }
            JobKind::Coupons | JobKind::Demand | JobKind::Revocation | JobKind::Erasure => {
                flat(only_type.map_or(columns::COUPONS, |_| columns::AUDIENCE), 32_768)
            }
            JobKind::Products => flat(columns::PRODUCTS, 8_192),
            JobKind::Purchases => flat(columns::PURCHASES, 16_384),
            JobKind::Relations => flat(columns::RELATIONS, 16_384),
            JobKind::Deliveries => flat(columns::DELIVERIES, 8_192),
        }
    }
}

impl Rows {
    pub fn new(kind: JobKind, only_type: Option<&Id>) -> Self {
        match kind {
            JobKind::CouponTypes => Self::Types(Vec::new()),
            JobKind::Coupons | JobKind::Demand | JobKind::Revocation | JobKind::Erasure => {
                Self::Coupons(Vec::new(), only_type.cloned())
            }
            JobKind::Products => Self::Products(Vec::new()),
            JobKind::Purchases => Self::Purchases(Vec::new()),
            JobKind::Relations => Self::Relations(Vec::new()),
            JobKind::Deliveries => Self::Deliveries(Vec::new()),
        }
    }

    pub fn push_json(&mut self, text: &[u8], now: Timestamp) -> Result<(), Invalid> {
        match self {
            Self::Types(types) => types.push(coupon_type(json::parse(text)?)?),
            Self::Coupons(rows, only_type) => rows.push(json::parse::<WrittenCoupon>(text)?.check(only_type.as_ref())?),
            Self::Products(rows) => rows.push(json::parse::<ProductSpec>(text)?.check(None)?),
            Self::Purchases(rows) => rows.push(json::parse::<Purchase>(text)?.check(now)?),
            Self::Deliveries(rows) => rows.push(json::parse::<DeliveryEvent>(text)?.check()?),
            Self::Relations(rows) => {
                let RelationRow { user_id, kind, target, at, expires_at, data } = json::parse(text)?;
                let spec = RelationSpec { at, expires_at, data }.check(&kind, now)?;
                rows.push((Tie { user: user_id, kind, target }, spec));
            }
        }
        Ok(())
    }

    pub fn push_csv(&mut self, csv: &mut Csv, line: &str, now: Timestamp) -> Result<(), String> {
        let Self::Coupons(rows, only_type) = self else {
            return self.push_json(&columns::as_json(csv.row(line)?)?, now).map_err(|invalid| invalid.to_string());
        };
        // These come by the hundred million, so they skip the detour.
        let (mut user_id, mut type_id) = ("", "");
        csv.row(line)?
            .for_each(|(column, cell)| *(if column.name == "type" { &mut type_id } else { &mut user_id }) = cell);
        let id = |column: &str, cell: &str| cell.parse().map_err(|problem| format!("{column}: {problem}"));
        let (user_id, r#type) =
            (id("user_id", user_id)?, (!type_id.is_empty()).then(|| id("type", type_id)).transpose()?);
        rows.push(WrittenCoupon { user_id, r#type }.check(only_type.as_ref()).map_err(|invalid| invalid.to_string())?);
        Ok(())
    }
}

fn coupon_type(spec: TypeSpec) -> Result<CouponType, Invalid> {
    CouponType::new(spec.id.clone().ok_or_else(|| Invalid::value("id", "each type in an import needs one"))?, spec)
}
