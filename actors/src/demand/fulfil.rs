//! What a demand's job does before it loads its audience like any import, and after each part of that.

use super::{Demand, DemandStatus, campaign_id};
use crate::layout::{self, Json};
use crate::node::BULK_PATIENCE;
use crate::{Conflict, Edit, Error, Job, JobStatus, Node, Precondition, TypeEntry};
use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::{Id, Money, group::Caps};
use kupon_store::{StoreError, Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const NOBODY: &str = "the targeting found no user with an interest; CRM can issue the type to users of its choice";

/// What was approved. It is kept until the job ends.
#[derive(Serialize, Deserialize)]
pub(crate) struct Commission {
    pub demand: Id,
    pub budget: Money,
    pub terms: Json<TypeSpec>,
    /// `None` if the job's file already names the users.
    pub audience_size: Option<u64>,
}

impl Record for Commission {}

/// After a crash it may be there already, and CRM may have changed it since.
fn unless_made<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Err(Error::Conflict(Conflict::Version, _)) | Ok(_) => Ok(()),
        Err(error) => Err(error),
    }
}

impl Node {
    /// Makes the group and the type, and returns the job with its audience as its file.
    pub(crate) async fn prepare_demand(&self, job: &Job) -> Result<Job, Error> {
        let key = &layout::commission(job.id);
        let read = |transaction: Transaction| async move { transaction.load::<Commission>(key).await };
        let commission = self.store.transact(Urgency::within(BULK_PATIENCE), read).await?.ok_or_else(Error::moved)?;
        let (node, terms) = (self.clone(), CouponType::new(campaign_id(job.id), commission.terms.0)?);
        let edit = Edit { precondition: Precondition::Absent, by_seller: None, author: job.author.clone() };
        let entry =
            self.at_full_priority(async move { node.make_campaign(terms, commission.budget, edit).await }).await?;
        let Some(size) = commission.audience_size.filter(|_| job.bytes() == 0) else {
            return Ok(job.clone());
        };
        self.let_digest_reach(job.created_at).await?;
        let users = self.choose_audience(&entry, size as usize).await?;
        let file = self.begin_upload().write_audience(&users, entry.terms.id()).await?;
        // The first audience to be stored is the only one, whichever run chose it.
        let attach = |transaction: Transaction| async move {
            let mut stored = transaction.load::<Job>(&layout::job(job.id)).await?;
            if let Some(job) = stored.as_mut().filter(|job| job.bytes() == 0 && job.status == JobStatus::Running) {
                file.keep(&transaction).await?;
                job.file = file;
                transaction.save(layout::job(job.id), job);
            }
            Ok(stored)
        };
        self.store.transact(Urgency::within(BULK_PATIENCE), attach).await?.ok_or_else(Error::moved)
    }

    async fn make_campaign(&self, terms: CouponType, budget: Money, edit: Edit) -> Result<Arc<TypeEntry>, Error> {
        let id = terms.id().clone();
        let caps = Caps { limit: None, budget: Some(budget), currency: Some(terms.spec().currency) };
        unless_made(self.put_group(id.clone(), caps, terms.seller().cloned(), edit.clone()).await)?;
        unless_made(self.put_type(terms, &edit).await)?;
        self.coupon_type(&id).await
    }

    /// Call in the transaction that stores `job`.
    pub(crate) async fn note_demand_progress(&self, transaction: &Transaction, job: &Job) -> Result<(), StoreError> {
        let head = transaction.get(&layout::commission(job.id)).await?.unwrap_or_default();
        let key = layout::demand(&kupon_store::record::decode_start::<Id>(&head)?);
        let status = if job.status == JobStatus::Running { DemandStatus::Issuing } else { DemandStatus::Issued };
        let found_nobody = (status == DemandStatus::Issued && job.bytes() == 0).then(|| NOBODY.into());
        let cancelled = (job.status == JobStatus::Cancelled).then(|| "its job was cancelled".into());
        let reason = job.failure.clone().map(|failure| failure.detail).or(cancelled).or(found_nobody);
        if let Some(demand) = transaction.load::<Demand>(&key).await? {
            transaction.save(key, &Demand { status, issued: job.accepted, reason, ..demand });
        }
        if status == DemandStatus::Issued {
            transaction.clear_record(layout::commission(job.id));
        }
        Ok(())
    }
}
