//! Loads one part of a file. Loading it twice changes nothing.

use super::Mode;
use super::parts::Part;
use super::rows::{CouponRow, Rows, Shape};
use crate::grant::{GrantItem, Wanted, wallet_full};
use crate::{Author, Edit, Error, Job, JobKind, Node, Precondition, RowError, batches};
use bytes::Bytes;
use kupon_domain::catalog::ProductSpec;
use kupon_domain::{Id, coupon_type::TypeNumber, wallet::GrantId};
use std::collections::BTreeMap;

/// Where rows come from.
struct Load<'a> {
    grant: GrantId,
    seller: Option<&'a Id>,
    /// A stream tells of things as they happen, and a file may be history.
    is_live: bool,
    is_dry_run: bool,
    author: Author,
}

#[derive(Default)]
pub(super) struct Loaded {
    /// The rows that the store's contents refuse.
    pub errors: Vec<RowError>,
    /// A dry run of coupons counts those who are named for the first time, and what would be given.
    pub users: u64,
    pub coupons: BTreeMap<TypeNumber, i64>,
}

pub(crate) fn refusals<T>(lines: impl IntoIterator<Item = u64>, outcomes: Vec<Result<T, Error>>) -> Vec<RowError> {
    let outcomes = lines.into_iter().zip(outcomes);
    outcomes.filter_map(|(row, outcome)| Some(RowError { row, detail: outcome.err()?.to_string() })).collect()
}

impl Node {
    pub(super) async fn load_part(&self, job: &Job, part: &Part) -> Result<Loaded, Error> {
        if let (Mode::Withdraw(withdrawal), Rows::Coupons(rows, _)) = (&job.mode, &part.rows) {
            self.withdraw(*withdrawal, rows.iter().map(|row| row.user_id.clone()).collect()).await?;
            return Ok(Loaded::default());
        }
        let (seller, author) = (job.seller.as_ref(), job.author.clone());
        let load = Load { grant: job.id, seller, is_live: false, is_dry_run: job.is_dry_run(), author };
        self.load_rows(&load, &part.lines, &part.rows).await
    }

    /// Takes lines of JSON from a stream, each with its row, and returns those that are rejected.
    pub(crate) async fn load_lines(
        &self,
        kind: JobKind,
        grant: GrantId,
        lines: &[(u64, Bytes)],
    ) -> Result<Vec<RowError>, Error> {
        let (shape, mut errors) = (Shape::of(kind, None), Vec::new());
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
        let (mut rows, mut good, mut errors, now) = (Rows::new(kind, None), Vec::new(), Vec::new(), self.clock.now());
        for (row, line) in lines {
            match rows.push_json(line, now) {
                Ok(()) => good.push(*row),
                Err(invalid) => errors.push(RowError { row: *row, detail: invalid.to_string() }),
            }
        }
        let node = self.clone();
        let load = Load { grant, seller: None, is_live: true, is_dry_run: false, author: Author::default() };
        let load = async move { Ok(node.load_rows(&load, &good, &rows).await?.errors) };
        // Loading types holds the lock on terms for most of its time.
        errors.extend(if kind == JobKind::CouponTypes { self.at_full_priority(load).await? } else { load.await? });
        Ok(errors)
    }

    async fn load_rows(&self, load: &Load<'_>, lines: &[u64], rows: &Rows) -> Result<Loaded, Error> {
        let mut loaded = Loaded::default();
        match rows {
            Rows::Types(types) => {
                let (by_seller, author) = (load.seller.cloned(), load.author.clone());
                let edit = Edit { precondition: Precondition::Absent, by_seller, author };
                loaded.errors = refusals(lines.iter().copied(), self.put_types(types, &edit, load.is_dry_run).await?);
            }
            Rows::Coupons(rows, _) => loaded = self.load_coupons(load, lines, rows).await?,
            Rows::Products(rows) => loaded.errors = self.load_products(load, lines, rows).await?,
            // The store refuses no row of the other kinds.
            _ if load.is_dry_run => {}
            Rows::Relations(rows) => self.load_relations(rows.iter().collect(), load.is_live).await?,
            Rows::Purchases(rows) => self.count_purchases(rows.iter().collect()).await?,
            Rows::Deliveries(rows) => self.merge_deliveries(rows, load.is_live).await?,
        }
        Ok(loaded)
    }

    async fn load_coupons(&self, load: &Load<'_>, lines: &[u64], rows: &[CouponRow]) -> Result<Loaded, Error> {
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
        let (given, users) = match load.is_dry_run {
            true => self.rehearse_grant(load.grant, items).await?,
            false => (self.grant(load.grant, items).await?, 0),
        };
        let mut coupons = BTreeMap::new();
        for (item, given) in given {
            if let (true, Some(given @ 1..)) = (load.is_dry_run, given) {
                *coupons.entry(item.type_number).or_default() += i64::from(given);
            }
            if let (Wanted::Row(row) | Wanted::Message(row), None) = (item.wanted, given) {
                errors.push(RowError { row, detail: wallet_full(&item.user) });
            }
        }
        Ok(Loaded { errors, users, coupons })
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
        let write = |transaction: kupon_store::Transaction, batch| async move {
            let outcomes = self.write_products(&transaction, batch, load.seller, load.is_live).await?;
            if load.is_dry_run {
                transaction.discard();
            }
            Ok(outcomes)
        };
        Ok(refusals(lines, batches::write(&self.store, batches, write).await?))
    }
}
