//! What a demand's job does before it loads its audience like any import, and after each part of that.

use super::{Demand, DemandStatus, audience::Targeting};
use crate::{keys, statistics::Statistics};
use async_trait::async_trait;
use kupon_actors::document::{Edit, Precondition, campaign_id};
use kupon_actors::job::{Job, JobHandler, JobMemory, JobStatus, JobStep, Jobs};
use kupon_actors::terms::{Terms, TypeEntry};
use kupon_actors::{Conflict, Error, Node, coupon_types::CouponTypes, groups::Groups, import::FileJob};
use kupon_catalog::Catalog;
use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::{Id, Money, group::Caps};
use kupon_store::record::{Json, Record};
use kupon_store::{StoreError, Transaction, Urgency};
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

pub(super) struct DemandJob {
    jobs: Jobs,
    terms: Terms,
    groups: Groups,
    coupon_types: CouponTypes,
    statistics: Statistics,
    targeting: Targeting,
    /// Loads the audience.
    import: FileJob,
}

impl DemandJob {
    pub fn new(node: &Node, catalog: &Catalog, statistics: &Statistics) -> Self {
        let (store, clock, tasks, erasures) =
            (node.store.clone(), node.clock.clone(), node.tasks.clone(), node.erasures.clone());
        Self {
            jobs: node.jobs.clone(),
            terms: node.terms.clone(),
            groups: node.groups.clone(),
            coupon_types: node.coupon_types.clone(),
            statistics: statistics.clone(),
            targeting: Targeting { store, clock, tasks, erasures, lists: catalog.lists.clone() },
            import: node.imports.file_job(Arc::new(node.grants.clone())),
        }
    }

    async fn make_campaign(&self, terms: CouponType, budget: Money, edit: Edit) -> Result<Arc<TypeEntry>, Error> {
        let (id, coupon_types) = (terms.id().clone(), self.coupon_types.clone());
        let caps = Caps { limit: None, budget: Some(budget), currency: Some(terms.spec().currency) };
        unless_made(self.groups.put(id.clone(), caps, terms.seller().cloned(), edit.clone()).await)?;
        // It takes a lock that requests need too.
        let putting = self.targeting.tasks.prompt().run(async move { coupon_types.put(terms, &edit).await });
        unless_made(putting.await.ok_or(Error::Interrupted)?)?;
        self.terms.coupon_type(&id).await
    }
}

#[async_trait]
impl JobHandler for DemandJob {
    /// Makes the group and the type, and returns the job with its audience as its file.
    async fn prepare(&self, job: &Job) -> Result<Job, Error> {
        let key = &keys::commission(job.id);
        let commission =
            self.targeting.store.load::<Commission>(Urgency::background(), key).await?.ok_or_else(Error::moved)?;
        let terms = CouponType::new(campaign_id(job.id), commission.terms.0)?;
        let edit = Edit { precondition: Precondition::Absent, by_seller: None, author: job.author.clone() };
        let entry = self.make_campaign(terms, commission.budget, edit).await?;
        let Some(size) = commission.audience_size.filter(|_| job.bytes() == 0) else {
            return Ok(job.clone());
        };
        self.statistics.wait_for(job.created_at).await?;
        let users = self.targeting.choose_audience(&entry, size as usize).await?;
        let file = self.jobs.begin_upload().write_audience(&users, entry.terms.id()).await?;
        // The first audience to be stored is the only one, whichever run chose it.
        self.jobs.attach(job.id, file).await
    }

    async fn step(&self, job: &Job, memory: &mut JobMemory) -> Result<JobStep, Error> {
        self.import.step(job, memory).await
    }

    fn gives_coupons(&self) -> bool {
        true
    }

    async fn record(&self, transaction: &Transaction, job: &Job) -> Result<(), StoreError> {
        let head = transaction.get(&keys::commission(job.id)).await?.unwrap_or_default();
        let key = keys::demand(&kupon_store::record::decode_start::<Id>(&head)?);
        let status = if job.status == JobStatus::Running { DemandStatus::Issuing } else { DemandStatus::Issued };
        let found_nobody = (status == DemandStatus::Issued && job.bytes() == 0).then(|| NOBODY.into());
        let cancelled = (job.status == JobStatus::Cancelled).then(|| "its job was cancelled".into());
        let reason = job.failure.clone().map(|failure| failure.detail).or(cancelled).or(found_nobody);
        if let Some(demand) = transaction.load::<Demand>(&key).await? {
            transaction.save(key, &Demand { status, issued: job.accepted, reason, ..demand });
        }
        if status == DemandStatus::Issued {
            transaction.clear_record(keys::commission(job.id));
        }
        Ok(())
    }
}
