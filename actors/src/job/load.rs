//! Loads one part of a file. Loading it twice changes nothing.

use super::parts::Part;
use super::rows::{CouponRow, Rows, Shape};
use crate::grant::{GrantItem, Wanted, wallet_full};
use crate::{Edit, Error, Job, JobKind, Node, Precondition, RowError, batches};
use bytes::Bytes;
use kupon_domain::catalog::ProductSpec;
use kupon_domain::{Id, wallet::GrantId};

/// Where rows come from.
struct Load<'a> {
    grant: GrantId,
    seller: Option<&'a Id>,
    /// A stream tells of things as they happen, and a file may be history.
    is_live: bool,
}

pub(crate) fn refusals<T>(lines: impl IntoIterator<Item = u64>, outcomes: Vec<Result<T, Error>>) -> Vec<RowError> {
    let outcomes = lines.into_iter().zip(outcomes);
    outcomes.filter_map(|(row, outcome)| Some(RowError { row, detail: outcome.err()?.to_string() })).collect()
}

impl Node {
    /// Returns the rows that the store's contents refuse.
    pub(super) async fn load_part(&self, job: &Job, part: &Part) -> Result<Vec<RowError>, Error> {
        self.load_rows(&Load { grant: job.id, seller: job.seller.as_ref(), is_live: false }, &part.lines, &part.rows)
            .await
    }

    /// The same for lines of JSON from a stream, each with its row.
    pub(crate) async fn load_lines(
        &self,
        kind: JobKind,
        grant: GrantId,
        lines: &[(u64, Bytes)],
    ) -> Result<Vec<RowError>, Error> {
        let (shape, mut errors) = (Shape::of(kind), Vec::new());
        let lines =
            batches::cut_within(lines, shape.rows_a_part, shape.bytes_a_part, |(_, line)| line.len(), |_, _| false);
        for lines in lines {
            errors.extend(self.load_some_lines(kind, grant, lines).await?);
        }
        Ok(errors)
    }

    async fn load_some_lines(
        &self,
        kind: JobKind,
        grant: GrantId,
        lines: &[(u64, Bytes)],
    ) -> Result<Vec<RowError>, Error> {
        let (mut rows, mut good, mut errors, now) = (Rows::new(kind), Vec::new(), Vec::new(), self.clock.now());
        for (row, line) in lines {
            match rows.push_json(line, now) {
                Ok(()) => good.push(*row),
                Err(invalid) => errors.push(RowError { row: *row, detail: invalid.to_string() }),
            }
        }
        let node = self.clone();
        let load = async move { node.load_rows(&Load { grant, seller: None, is_live: true }, &good, &rows).await };
        // Loading types holds the lock on terms for most of its time.
        errors.extend(if kind == JobKind::CouponTypes { self.at_full_priority(load).await? } else { load.await? });
        Ok(errors)
    }

    async fn load_rows(&self, load: &Load<'_>, lines: &[u64], rows: &Rows) -> Result<Vec<RowError>, Error> {
        match rows {
            Rows::Types(types) => {
                let edit = Edit { precondition: Precondition::Absent, by_seller: load.seller.cloned() };
                return Ok(refusals(lines.iter().copied(), self.put_types(types, &edit).await?));
            }
            Rows::Coupons(rows) => return self.load_coupons(load, lines, rows).await,
            Rows::Products(rows) => return self.load_products(load, lines, rows).await,
            Rows::Relations(rows) => self.load_relations(rows.iter().collect(), load.is_live).await?,
            Rows::Purchases(rows) => self.count_purchases(rows.iter().collect()).await?,
            Rows::Deliveries(rows) => self.merge_deliveries(rows, load.is_live).await?,
        }
        Ok(Vec::new())
    }

    async fn load_coupons(&self, load: &Load<'_>, lines: &[u64], rows: &[CouponRow]) -> Result<Vec<RowError>, Error> {
        let node = self.clone();
        self.at_full_priority(async move { node.terms.catch_up().await }).await?;
        let (types, mut items, mut errors) = (self.terms.types(), Vec::with_capacity(rows.len()), Vec::new());
        for (&row, CouponRow { user_id, type_id }) in lines.iter().zip(rows) {
            match self.terms.find(&types, type_id) {
                Some(entry) => items.push(GrantItem {
                    user: user_id.clone(),
                    type_number: entry.number,
                    per_user: entry.terms.per_user(),
                    wanted: if load.is_live { Wanted::Message(row) } else { Wanted::Row(row) },
                }),
                None => errors.push(RowError { row, detail: format!("type: there is no coupon type {type_id:?}") }),
            }
        }
        for (item, given) in self.grant(load.grant, items).await? {
            if let (Wanted::Row(row) | Wanted::Message(row), None) = (item.wanted, given) {
                errors.push(RowError { row, detail: wallet_full(&item.user) });
            }
        }
        Ok(errors)
    }

    async fn load_products(
        &self,
        load: &Load<'_>,
        lines: &[u64],
        rows: &[(Id, ProductSpec)],
    ) -> Result<Vec<RowError>, Error> {
        self.catalog.index.let_catch_up().await;
        let mut sorted: Vec<_> = rows.iter().zip(lines.iter().copied()).collect();
        sorted.sort_by_key(|((id, _), _)| id);
        let (rows, lines): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        let batches = batches::cut(&rows, |(id, spec)| id.len() + spec.text_bytes(), |a, b| a.0 == b.0);
        let write = |transaction, batch| async move {
            self.write_products(&transaction, batch, load.seller, load.is_live).await
        };
        Ok(refusals(lines, batches::write(&self.store, batches, write).await?))
    }
}
