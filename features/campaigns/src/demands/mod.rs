//! Demands: a seller asks, CRM decides, and a job makes the type, its group and the coupons.

mod audience;
mod decide;
mod fulfil;

#[cfg(test)]
pub(crate) use fulfil::Commission;

use crate::terms::{DemandSpec, DemandTerms};
use crate::{keys, statistics::Statistics};
use kupon_actors::audit::{Audited, Revision};
use kupon_actors::document::{Document, Edit, Written, campaign_id};
use kupon_actors::event::{EVENTS, Event};
use kupon_actors::{Clock, Conflict, Error, Node, coupon_types::check_privileges, job::Jobs};
use kupon_catalog::Catalog;
use kupon_domain::statistics::{Figures, Scope};
use kupon_domain::{Id, Invalid, Money, Timestamp, wallet::GrantId};
use kupon_store::record::{Json, Record};
use kupon_store::{Listing, PageRequest, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

pub const DEMAND: &str = "demand";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DemandStatus {
    Requested,
    Rejected,
    Issuing,
    Issued,
}

/// Its whole terms are stored apart.
#[derive(Clone, Serialize, Deserialize)]
pub struct Demand {
    pub id: Id,
    /// Raised when the budget or the terms change.
    pub version: u64,
    pub status: DemandStatus,
    pub seller: Id,
    pub budget: Money,
    pub summary: Json<DemandTerms>,
    pub requested_at: Timestamp,
    /// Why it was rejected, or why its job stopped short.
    pub reason: Option<String>,
    /// The job that an approval started, and a digest of that approval.
    pub(crate) approval: Option<(GrantId, [u8; 8])>,
    pub issued: u64,
}

impl Record for Demand {}
/// A demand as its seller writes it.
struct Asked<'a>(&'a Demand, &'a DemandTerms);

impl Document for Asked<'_> {
    const NAME: &'static str = "demand";
    const KIND: Audited = Audited::Demand;

    fn content(&self) -> Value {
        self.0.as_audited(Some(self.1))
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.0.seller, self.0.budget, self.1) == (&other.0.seller, other.0.budget, other.1)
    }

    fn owner(&self) -> Option<&Id> {
        Some(&self.0.seller)
    }
}

fn not_found(id: &Id) -> Error {
    Asked::not_found(id)
}

impl Demand {
    pub fn job(&self) -> Option<GrantId> {
        self.approval.map(|(job, _)| job)
    }

    /// The id of its type and of its group, once it is approved.
    pub fn campaign(&self) -> Option<Id> {
        self.job().map(campaign_id)
    }

    fn as_audited(&self, terms: Option<&DemandTerms>) -> serde_json::Value {
        serde_json::json!({"seller_id": self.seller, "budget": self.budget, "terms": terms, "status": self.status,
            "reason": self.reason, "job": self.job().map(|job| job.to_string())})
    }

    /// For an approval or a rejection, which made it `after`.
    fn decided(&self, after: &Self) -> Revision {
        Revision::new(Audited::Demand, &self.id, Some(self.as_audited(None)), Some(after.as_audited(None)))
    }

    fn closed(&self) -> Error {
        let state = if self.approval.is_some() { "approved" } else { "rejected" };
        Error::Conflict(Conflict::DemandClosed, format!("demand {:?} is already {state}", self.id))
    }
}

async fn read(transaction: &Transaction, id: &Id) -> Result<Option<(Demand, DemandTerms)>, StoreError> {
    let keys = [keys::demand(id), keys::demand_terms(id)];
    let (demand, terms) = futures::try_join!(transaction.load(&keys[0]), transaction.load(&keys[1]))?;
    Ok(demand.zip(terms.map(|Json(terms)| terms)))
}

/// Returns the demand that the write leaves.
fn write(
    transaction: &Transaction,
    edit: &Edit,
    stored: Option<(Demand, DemandTerms)>,
    mut next: Demand,
    terms: &Json<DemandTerms>,
) -> Result<(Demand, Written), Error> {
    let before = stored.as_ref().map(|(demand, terms)| Asked(demand, terms));
    if let Some(before @ Asked(stored, _)) = &before {
        next.version = stored.version + 1;
        edit.check_owner(&format!("demand {:?}", next.id), before.owner())?;
        match () {
            () if stored.seller != next.seller => {
                return Err(Invalid::value("seller_id", "cannot change; make another demand").into());
            }
            () if before.is_same(&Asked(&next, &terms.0)) => return Ok((Demand::clone(stored), Written::Unchanged)),
            () if stored.approval.is_some() => return Err(stored.closed()),
            () => {}
        }
    }
    let before = before.as_ref().map(|before| (before.0.version, before));
    let written = edit.apply(transaction, next.requested_at, &next.id, before, Some(&Asked(&next, &terms.0)))?;
    transaction.save(keys::demand(&next.id), &next);
    transaction.save(keys::demand_terms(&next.id), terms);
    Ok((next, written))
}

pub struct Demands {
    store: Store,
    clock: Clock,
    jobs: Jobs,
    statistics: Statistics,
}

impl Demands {
    pub(crate) fn start(node: &Node, catalog: &Catalog, statistics: &Statistics) -> Self {
        node.jobs.register(DEMAND, Arc::new(fulfil::DemandJob::new(node, catalog, statistics)));
        Self {
            store: node.store.clone(),
            clock: node.clock.clone(),
            jobs: node.jobs.clone(),
            statistics: statistics.clone(),
        }
    }

    /// A rejected demand that is changed joins the queue again.
    pub async fn put(&self, id: Id, spec: DemandSpec, edit: &Edit) -> Result<(Demand, DemandTerms, Written), Error> {
        let DemandSpec { seller_id, budget, terms, id: in_body, .. } = spec;
        Invalid::check_same_id(in_body.as_ref(), &id)?;
        let seller = seller_id.or(edit.by_seller.clone()).ok_or_else(|| Invalid::value("seller_id", "is required"))?;
        edit.check_owner(&format!("seller_id: demand {id:?}"), Some(&seller))?;
        if budget == Money::ZERO {
            return Err(Invalid::value("budget", "must be at least 1").into());
        }
        let (terms, compiled) = DemandTerms::new(terms, &seller)?;
        check_privileges(edit, &compiled, None)?;
        let (summary, requested_at, status) = (Json(terms.summary()), self.clock.now(), DemandStatus::Requested);
        let next = &Demand {
            id,
            version: 1,
            status,
            seller,
            budget,
            summary,
            requested_at,
            reason: None,
            approval: None,
            issued: 0,
        };
        let (stored_terms, currency) = (&Json(terms), compiled.spec().currency);
        let write = |transaction: Transaction| async move {
            let outcome = write(&transaction, edit, read(&transaction, &next.id).await?, next.clone(), stored_terms);
            if let Ok((_, Written::Created)) = outcome {
                let scopes = [Scope::All, Scope::Funder(Some(next.seller.clone()))];
                let figures = scopes.map(|scope| (scope, Figures { demands: 1, ..Figures::default() })).into();
                EVENTS.append(
                    &transaction,
                    requested_at.millis(),
                    vec![Event::Counted { at: requested_at, currency, figures }],
                );
            }
            Ok(outcome)
        };
        let (demand, written) = self.store.transact(Urgency::request(), write).await??;
        Ok((demand, stored_terms.0.clone(), written))
    }

    pub async fn get(&self, id: &Id) -> Result<(Demand, DemandTerms), Error> {
        let read = |transaction: Transaction| async move { read(&transaction, id).await };
        self.store.transact(Urgency::request(), read).await?.ok_or_else(|| not_found(id))
    }

    /// By id.
    pub async fn list(&self, page: &PageRequest, keep: impl Fn(&Demand) -> bool) -> Result<Listing<Demand>, Error> {
        Ok(self.store.list(keys::demands(), page, keep).await?)
    }
}
