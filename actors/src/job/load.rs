//! Loads one part of a file. Loading it twice changes nothing.

use super::parts::Part;
use super::rows::{CouponRow, Rows};
use crate::grant::{GrantItem, Wanted, wallet_full};
use crate::{Edit, Error, Job, Node, Precondition, RowError, batches};
use kupon_domain::Id;
use kupon_domain::catalog::ProductSpec;

fn refusals<T>(lines: impl IntoIterator<Item = u64>, outcomes: Vec<Result<T, Error>>) -> Vec<RowError> {
    let outcomes = lines.into_iter().zip(outcomes);
    outcomes.filter_map(|(row, outcome)| Some(RowError { row, detail: outcome.err()?.to_string() })).collect()
}

impl Node {
    /// Returns the rows that the store's contents refuse.
    pub(super) async fn load_part(&self, job: &Job, part: &Part) -> Result<Vec<RowError>, Error> {
        match &part.rows {
            Rows::Types(types) => {
                let edit = Edit { precondition: Precondition::Absent, by_seller: job.seller.clone() };
                Ok(refusals(part.lines.iter().copied(), self.put_types(types, &edit).await?))
            }
            Rows::Coupons(rows) => self.load_coupons(job, &part.lines, rows).await,
            Rows::Products(rows) => self.load_products(job, &part.lines, rows).await,
            Rows::Relations(rows) => self.load_relations(rows).await.map(|()| Vec::new()),
            Rows::Purchases(rows) => self.count_purchases(rows.iter().collect()).await.map(|()| Vec::new()),
        }
    }

    async fn load_coupons(&self, job: &Job, lines: &[u64], rows: &[CouponRow]) -> Result<Vec<RowError>, Error> {
        let node = self.clone();
        self.at_full_priority(async move { node.terms.catch_up().await }).await?;
        let (types, mut items, mut errors) = (self.terms.types(), Vec::with_capacity(rows.len()), Vec::new());
        for (&row, CouponRow { user_id, type_id }) in lines.iter().zip(rows) {
            match self.terms.find(&types, type_id) {
                Some(entry) => items.push(GrantItem {
                    user: user_id.clone(),
                    type_number: entry.number,
                    per_user: entry.terms.per_user(),
                    wanted: Wanted::Row(row),
                }),
                None => errors.push(RowError { row, detail: format!("type: there is no coupon type {type_id:?}") }),
            }
        }
        for (item, given) in self.grant(job.id, items).await? {
            if let (Wanted::Row(row), None) = (item.wanted, given) {
                errors.push(RowError { row, detail: wallet_full(&item.user) });
            }
        }
        Ok(errors)
    }

    async fn load_products(
        &self,
        job: &Job,
        lines: &[u64],
        rows: &[(Id, ProductSpec)],
    ) -> Result<Vec<RowError>, Error> {
        self.let_product_index_catch_up().await;
        let mut sorted: Vec<_> = rows.iter().zip(lines.iter().copied()).collect();
        sorted.sort_by_key(|((id, _), _)| id);
        let (rows, lines): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        let batches = batches::cut(&rows, |(id, spec)| id.len() + spec.text_bytes(), |a, b| a.0 == b.0);
        let write =
            |transaction, batch| async move { self.write_products(&transaction, batch, job.seller.as_ref()).await };
        Ok(refusals(lines, batches::write(&self.store, batches, write).await?))
    }
}
