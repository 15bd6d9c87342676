//! The core's two kinds of import: coupon types, and coupons.

use super::columns::{Cell, Column, optional, required};
use super::rows::{Import, Loaded, RowSource, Shape, refusals};
use crate::document::{Edit, Precondition};
use crate::grant::{GrantItem, Grants, Wanted, wallet_full};
use crate::job::{Mode, RowError};
use crate::{coupon_types::CouponTypes, error::Error};
use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::{Id, Invalid, Timestamp, json};
use serde::Deserialize;
use std::collections::BTreeMap;

pub const COUPON_TYPES: &str = "coupon-types";
pub const COUPONS: &str = "coupons";

pub struct CouponRow {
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

impl Import for CouponTypes {
    type Row = CouponType;

    /// Loading types holds the lock on them for most of its time, so it is prompt.
    fn shape(_: Option<&Id>) -> Shape {
        Shape {
            columns: None,
            line_bytes_max: 32 << 20,
            bytes_per_part: 1 << 20,
            is_prompt: true,
            ..Shape::flat(&[], 100, &[])
        }
    }

    fn parse(json: &[u8], _: Option<&Id>, _: Timestamp) -> Result<CouponType, Invalid> {
        let spec: TypeSpec = json::parse(json)?;
        CouponType::new(spec.id.clone().ok_or_else(|| Invalid::value("id", "each type in an import needs one"))?, spec)
    }

    async fn load(&self, source: &RowSource<'_>, lines: &[u64], types: &[CouponType]) -> Result<Loaded, Error> {
        let (by_seller, author) =
            (source.seller().cloned(), source.job.map(|job| job.author.clone()).unwrap_or_default());
        let edit = Edit { precondition: Precondition::Absent, by_seller, author };
        Ok(refusals(lines.iter().copied(), self.put_many(types, &edit, source.is_dry_run()).await?).into())
    }
}

impl Import for Grants {
    type Row = CouponRow;

    fn shape(only_type: Option<&Id>) -> Shape {
        const NAMING_TYPES: &[Column] = &[required("user_id", Cell::Id), required("type", Cell::Id)];
        const AUDIENCE: &[Column] = &[required("user_id", Cell::Id), optional("type", Cell::Id)];
        Shape {
            gives_coupons: true,
            ..Shape::flat(only_type.map_or(NAMING_TYPES, |_| AUDIENCE), 32_768, &[COUPON_TYPES])
        }
    }

    fn parse(json: &[u8], only_type: Option<&Id>, _: Timestamp) -> Result<CouponRow, Invalid> {
        json::parse::<WrittenCoupon>(json)?.check(only_type)
    }

    /// These come by the hundred million, so they skip the detour through JSON.
    fn parse_cells<'a>(
        cells: impl Iterator<Item = (&'static Column, &'a str)>,
        only_type: Option<&Id>,
        _: Timestamp,
    ) -> Result<CouponRow, String> {
        let (mut user_id, mut type_id) = ("", "");
        cells.for_each(|(column, cell)| *(if column.name == "type" { &mut type_id } else { &mut user_id }) = cell);
        let id = |column: &str, cell: &str| cell.parse().map_err(|problem| format!("{column}: {problem}"));
        let (user_id, r#type) =
            (id("user_id", user_id)?, (!type_id.is_empty()).then(|| id("type", type_id)).transpose()?);
        WrittenCoupon { user_id, r#type }.check(only_type).map_err(|invalid| invalid.to_string())
    }

    async fn load(&self, source: &RowSource<'_>, lines: &[u64], rows: &[CouponRow]) -> Result<Loaded, Error> {
        if let Some(Mode::Withdraw(withdrawal)) = source.job.map(|job| &job.mode) {
            self.withdraw(*withdrawal, rows.iter().map(|row| row.user_id.clone()).collect()).await?;
            return Ok(Loaded::default());
        }
        self.terms.catch_up().await?;
        let (types, mut items, mut errors) = (self.terms.types(), Vec::with_capacity(rows.len()), Vec::new());
        for (&row, CouponRow { user_id, type_id }) in lines.iter().zip(rows) {
            match self.terms.find(&types, type_id) {
                Some(entry) => items.push(GrantItem {
                    user: user_id.clone(),
                    type_number: entry.number,
                    per_user: entry.terms.per_user(),
                    wanted: if source.is_live() { Wanted::Message(row) } else { Wanted::Row(row) },
                }),
                None => errors.push(RowError { row, detail: format!("type: there is no coupon type {type_id:?}") }),
            }
        }
        let (given, users) = match source.is_dry_run() {
            true => self.rehearse(source.grant, items).await?,
            false => (self.grant(source.grant, items).await?, 0),
        };
        let mut coupons = BTreeMap::new();
        for (item, given) in given {
            if let (true, Some(given @ 1..)) = (source.is_dry_run(), given) {
                *coupons.entry(item.type_number).or_default() += i64::from(given);
            }
            if let (Wanted::Row(row) | Wanted::Message(row), None) = (item.wanted, given) {
                errors.push(RowError { row, detail: wallet_full(&item.user) });
            }
        }
        Ok(Loaded { errors, users, coupons })
    }
}
