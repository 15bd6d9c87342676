//! Approving and rejecting. A decision that is sent again changes nothing.

use super::{DEMAND, Demand, DemandStatus, Demands, fulfil::Commission, not_found};
use crate::keys;
use crate::terms::{Approval, DemandTerms, coupons_bought};
use kupon_actors::document::{Precondition, campaign_id};
use kupon_actors::{Conflict, Error, audit::Author};
use kupon_domain::coupon_type::{CouponType, TypeStatus};
use kupon_domain::limits::{AUDIENCE_MAX, ISSUE_USERS_MAX};
use kupon_domain::{Id, Invalid};
use kupon_store::{Transaction, Urgency, record::Json};

const REASON_CHARS_MAX: usize = 2_000;

fn check_version(demand: &Demand, read: Option<Precondition>) -> Result<(), Error> {
    match (read, demand.version) {
        (Some(precondition), version) => precondition.check(&format!("demand {:?}", demand.id), Some(version)),
        // A demand that never changed has only one version that CRM can have read.
        (None, 1) => Ok(()),
        (None, version) => {
            let problem =
                format!("If-Match: the demand has changed since it was made; send \"{version}\" if you have read it");
            Err(Error::Conflict(Conflict::Version, problem))
        }
    }
}

/// Says whether it has been approved in this way before.
fn check_approvable(demand: &Demand, read: Option<Precondition>, fingerprint: [u8; 8]) -> Result<bool, Error> {
    check_version(demand, read)?;
    match (demand.status, demand.approval) {
        (DemandStatus::Requested, _) => Ok(false),
        (_, Some((_, earlier))) if earlier == fingerprint => Ok(true),
        _ => Err(demand.closed()),
    }
}

fn check_audience(approval: &mut Approval) -> Result<(), Invalid> {
    match (&mut approval.user_ids, approval.audience_size) {
        (Some(_), Some(_)) => Err(Invalid::value("audience_size", "is for the targeting; leave it out with user_ids")),
        (Some(users), _) if users.is_empty() => {
            Err(Invalid::value("user_ids", "is empty; leave it out for the targeting"))
        }
        (Some(users), _) => {
            users.sort_unstable();
            users.dedup();
            Invalid::check_count("user_ids", users.len(), ISSUE_USERS_MAX, "users an issue request")
        }
        (_, Some(size)) if !(1..=AUDIENCE_MAX).contains(&size) => {
            Err(Invalid::value("audience_size", format!("must be from 1 to {AUDIENCE_MAX}")))
        }
        _ => Ok(()),
    }
}

impl Demands {
    /// `read` names the version that CRM decided on.
    pub async fn approve(
        &self,
        id: &Id,
        mut approval: Approval,
        read: Option<Precondition>,
        author: &Author,
    ) -> Result<(Demand, DemandTerms), Error> {
        check_audience(&mut approval)?;
        let ((demand, terms), fingerprint) = (self.get(id).await?, approval.digest());
        if check_approvable(&demand, read, fingerprint)? {
            return Ok((demand, terms));
        }
        let mut upload = self.jobs.begin_upload();
        let mut job = self.jobs.new_job(DEMAND, author);
        job.type_id = Some(campaign_id(job.id));
        let approved = terms.clone().approved(&campaign_id(job.id), &approval)?;
        if approved.status(self.clock.now()) == TypeStatus::Expired {
            return Err(Invalid::value("terms.ends_at", "has passed; the seller can change it").into());
        }
        if approved.spec().discount.amount > Some(demand.budget) {
            return Err(Invalid::value("budget", "is less than one coupon's discount; the seller can change it").into());
        }
        let audience_size = self.audience_size(&demand, &approved, &approval).await?;
        job.file = upload.write_audience(approval.user_ids.as_deref().unwrap_or_default(), approved.id()).await?;
        let commission = &Commission {
            demand: id.clone(),
            budget: demand.budget,
            terms: Json(approved.spec().clone()),
            audience_size,
        };
        let (job, pinned) = (&job, Some(Precondition::Version(demand.version)));
        let approve = |transaction: Transaction| async move {
            let Some(mut demand) = transaction.load::<Demand>(&keys::demand(id)).await? else {
                return Ok(Err(not_found(id)));
            };
            match check_approvable(&demand, pinned, fingerprint) {
                Ok(false) if job.enqueue(&transaction).await? => {}
                Ok(false) => return Ok(Err(Error::Overloaded("jobs".into()))),
                repeat_or_refusal => return Ok(repeat_or_refusal.map(|_| demand)),
            }
            let before = demand.clone();
            (demand.status, demand.approval) = (DemandStatus::Issuing, Some((job.id, fingerprint)));
            before.decided(&demand).record(&transaction, author, self.clock.now());
            transaction.save(keys::demand(id), &demand);
            transaction.save(keys::commission(job.id), commission);
            Ok(Ok(demand))
        };
        let demand = self.store.transact(Urgency::request(), approve).await??;
        self.jobs.wake();
        Ok((demand, terms))
    }

    /// `None` if the approval names its users.
    async fn audience_size(
        &self,
        demand: &Demand,
        terms: &CouponType,
        approval: &Approval,
    ) -> Result<Option<u64>, Error> {
        if approval.user_ids.is_some() || approval.audience_size.is_some() {
            return Ok(approval.audience_size);
        }
        let baskets = self.statistics.average_baskets(&demand.seller).await?;
        let average = baskets.iter().find(|basket| basket.currency == terms.spec().currency).map(|basket| basket.value);
        let unknown =
            "required, as the percentage has no max or min_spend and the seller has no orders to tell its cost";
        Ok(Some(coupons_bought(demand.budget, terms, average).ok_or_else(|| Invalid::value("audience_size", unknown))?))
    }

    pub async fn reject(
        &self,
        id: &Id,
        reason: Option<String>,
        read: Option<Precondition>,
        author: &Author,
    ) -> Result<(Demand, DemandTerms), Error> {
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > REASON_CHARS_MAX) {
            return Err(Invalid::value("reason", format!("the limit is {REASON_CHARS_MAX} characters")).into());
        }
        let decide = |stored: Option<(Demand, DemandTerms)>| {
            let (demand, terms) = stored.ok_or_else(|| not_found(id))?;
            check_version(&demand, read)?;
            match demand.status {
                DemandStatus::Requested => {
                    Ok((Demand { status: DemandStatus::Rejected, reason: reason.clone(), ..demand }, terms))
                }
                DemandStatus::Rejected => Ok((demand, terms)),
                _ => Err(demand.closed()),
            }
        };
        let reject = |transaction: Transaction| async move {
            let stored = super::read(&transaction, id).await?;
            let (before, outcome) = (stored.as_ref().map(|(demand, _)| demand.clone()), decide(stored));
            if let (Some(before @ Demand { status: DemandStatus::Requested, .. }), Ok((demand, _))) = (before, &outcome)
            {
                before.decided(demand).record(&transaction, author, self.clock.now());
                transaction.save(keys::demand(id), demand);
            }
            Ok(outcome)
        };
        self.store.transact(Urgency::request(), reject).await?
    }
}
