//! Demands: a seller asks, CRM decides, and a job makes the type, its group and the coupons.

mod audience;
mod decide;
mod fulfil;
mod interests;

#[cfg(test)]
pub(crate) use fulfil::Commission;
pub(crate) use interests::{Interest, Interests};

use crate::event::{EVENTS, Event};
use crate::layout::Json;
use crate::node::PATIENCE;
use crate::{Audited, Conflict, Edit, Error, Listing, Node, PageRequest, Revision, Written, layout};
use kupon_domain::demand::{DemandSpec, DemandTerms};
use kupon_domain::statistics::{Figures, Scope};
use kupon_domain::{Id, Invalid, Money, Timestamp, wallet::GrantId};
use kupon_store::{StoreError, Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};

const CAMPAIGN_PREFIX: &str = "demand-";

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
impl Record for Json<DemandTerms> {}

/// The id of both the type and the group that a job makes.
fn campaign_id(job: GrantId) -> Id {
    format!("{CAMPAIGN_PREFIX}{job}").parse().expect("it is a short id")
}

/// Whether a type or a group is one that an approval makes, and so not its seller's to change.
pub(crate) fn is_campaign(id: &Id) -> bool {
    id.strip_prefix(CAMPAIGN_PREFIX).is_some_and(|job| job.parse::<GrantId>().is_ok())
}

fn not_found(id: &Id) -> Error {
    Error::NotFound(format!("there is no demand {id:?}"))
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
    let keys = [layout::demand(id), layout::demand_terms(id)];
    let (demand, terms) = futures::try_join!(transaction.load(&keys[0]), transaction.load(&keys[1]))?;
    Ok(demand.zip(terms.map(|Json(terms)| terms)))
}

/// What writing `next` over `stored` would leave.
fn judge(
    edit: &Edit,
    stored: Option<(Demand, DemandTerms)>,
    next: &Demand,
    terms: &DemandTerms,
) -> Result<(Demand, Written), Error> {
    let what = &format!("demand {:?}", next.id);
    let Some((stored, stored_terms)) = stored else {
        return edit.check_version(what, None).map(|()| (next.clone(), Written::Created));
    };
    edit.check_owner(what, Some(&stored.seller))?;
    match () {
        () if stored.seller != next.seller => {
            Err(Invalid::value("seller_id", "cannot change; make another demand").into())
        }
        () if (stored.budget, &stored_terms) == (next.budget, terms) => Ok((stored, Written::Unchanged)),
        () if stored.approval.is_some() => Err(stored.closed()),
        () => edit
            .check_version(what, Some(stored.version))
            .map(|()| (Demand { version: stored.version + 1, ..next.clone() }, Written::Changed)),
    }
}

impl Node {
    /// A rejected demand that is changed joins the queue again.
    pub async fn put_demand(
        &self,
        id: Id,
        spec: DemandSpec,
        edit: &Edit,
    ) -> Result<(Demand, DemandTerms, Written), Error> {
        let DemandSpec { seller_id, budget, terms } = spec;
        let seller = seller_id.or(edit.by_seller.clone()).ok_or_else(|| Invalid::value("seller_id", "is required"))?;
        edit.check_owner(&format!("seller_id: demand {id:?}"), Some(&seller))?;
        if budget == Money::ZERO {
            return Err(Invalid::value("budget", "must be at least 1").into());
        }
        let (terms, compiled) = DemandTerms::new(terms, &seller)?;
        edit.check_privileges(&compiled, None)?;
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
            let stored = read(&transaction, &next.id).await?;
            let before = stored.as_ref().map(|(demand, terms)| demand.as_audited(Some(terms)));
            let outcome = judge(edit, stored, next, &stored_terms.0);
            if let Ok((demand, Written::Created | Written::Changed)) = &outcome {
                let after = Some(demand.as_audited(Some(&stored_terms.0)));
                self.audit(&transaction, &edit.author, Revision::new(Audited::Demand, &next.id, before, after));
                transaction.save(layout::demand(&next.id), demand);
                transaction.save(layout::demand_terms(&next.id), stored_terms);
            }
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
        let (demand, written) = self.store.transact(Urgency::within(PATIENCE), write).await??;
        Ok((demand, stored_terms.0.clone(), written))
    }

    pub async fn demand(&self, id: &Id) -> Result<(Demand, DemandTerms), Error> {
        let read = |transaction: Transaction| async move { read(&transaction, id).await };
        self.store.transact(Urgency::within(PATIENCE), read).await?.ok_or_else(|| not_found(id))
    }

    /// By id.
    pub async fn demands(&self, page: &PageRequest, keep: impl Fn(&Demand) -> bool) -> Result<Listing<Demand>, Error> {
        self.list(layout::demands(), page, keep).await
    }
}
