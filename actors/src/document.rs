//! What everything that people edit has in common: a version, an owner, `If-Match`, and an entry in the audit trail.
//!
//! Coupon types, groups, demands, wheels and rules are stored in ways of their own, but `Edit` judges a write to any of
//! them. A write that changes nothing succeeds whatever version it names, so that it can be sent again.

use crate::audit::{Audited, Author, Revision};
use crate::error::{Conflict, Error};
use kupon_domain::{Id, Timestamp, wallet::GrantId};
use kupon_store::Transaction;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const CAMPAIGN_PREFIX: &str = "demand-";

pub trait Document {
    /// For people.
    const NAME: &str;
    const KIND: Audited;

    /// As the audit trail shows it.
    fn content(&self) -> Value;

    fn is_same(&self, other: &Self) -> bool {
        self.content() == other.content()
    }

    /// The seller whose key may edit it.
    fn owner(&self) -> Option<&Id> {
        None
    }

    /// Refuses a change that is wrong only in the light of what is stored.
    fn check_change(&self, _stored: &Self) -> Result<(), Error> {
        Ok(())
    }

    fn not_found(id: &Id) -> Error {
        Error::NotFound(format!("there is no {} {id:?}", Self::NAME))
    }
}

/// The version that a write was decided on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precondition {
    /// The write may create, but not change.
    Absent,
    Version(u64),
    /// The write may change, but not create.
    AnyVersion,
    Unconditional,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub precondition: Precondition,
    /// Set when a seller's key makes the edit.
    pub by_seller: Option<Id>,
    pub author: Author,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Written {
    Created,
    Changed,
    Unchanged,
}

/// The id of both the type and the group that a job makes for a seller's campaign.
pub fn campaign_id(job: GrantId) -> Id {
    format!("{CAMPAIGN_PREFIX}{job}").parse().expect("it is a short id")
}

/// Whether a job has made this type or group, so that it is not its seller's to change.
pub(crate) fn is_campaign(id: &Id) -> bool {
    id.strip_prefix(CAMPAIGN_PREFIX).is_some_and(|job| job.parse::<GrantId>().is_ok())
}

impl Precondition {
    /// `stored` is the version of what the write differs from.
    pub fn check(self, what: &str, stored: Option<u64>) -> Result<(), Error> {
        let problem = match (self, stored) {
            (Self::Absent, None) | (Self::AnyVersion, Some(_)) | (Self::Unconditional, _) => return Ok(()),
            (Self::Version(expected), Some(stored)) if expected == stored => return Ok(()),
            (Self::Absent, Some(stored)) => {
                format!("{what} exists with other terms; to change it, send If-Match: \"{stored}\"")
            }
            (_, Some(stored)) => format!("If-Match: {what} is now at version {stored}; read it again"),
            (_, None) => format!("If-Match: {what} does not exist; leave the header out to create it"),
        };
        Err(Error::Conflict(Conflict::Version, problem))
    }
}

impl Edit {
    pub fn check_owner(&self, what: &str, owner: Option<&Id>) -> Result<(), Error> {
        match &self.by_seller {
            Some(seller) if owner != Some(seller) => {
                Err(Error::Forbidden(format!("{what} is not seller {seller:?}'s")))
            }
            _ => Ok(()),
        }
    }

    /// What it would do to replace `stored`, which comes with its version, by `next`. `None` deletes.
    pub fn judge<D: Document>(&self, id: &Id, stored: Option<(u64, &D)>, next: Option<&D>) -> Result<Written, Error> {
        let (what, (version, stored)) = (&format!("{} {id:?}", D::NAME), stored.unzip());
        stored.or(next).map_or(Ok(()), |document| self.check_owner(what, document.owner()))?;
        if stored.zip(next).map_or(stored.or(next).is_none(), |(stored, next)| next.is_same(stored)) {
            return Ok(Written::Unchanged);
        }
        self.precondition.check(what, version)?;
        stored.zip(next).map_or(Ok(()), |(stored, next)| next.check_change(stored))?;
        Ok(if stored.is_some() { Written::Changed } else { Written::Created })
    }

    /// Judges the write, and audits it unless it changes nothing. The caller then stores `next` in `transaction`.
    pub fn apply<D: Document>(
        &self,
        transaction: &Transaction,
        now: Timestamp,
        id: &Id,
        stored: Option<(u64, &D)>,
        next: Option<&D>,
    ) -> Result<Written, Error> {
        let written = self.judge(id, stored, next)?;
        if written != Written::Unchanged {
            revision(id, stored.map(|(_, stored)| stored), next).record(transaction, &self.author, now);
        }
        Ok(written)
    }
}

pub fn revision<D: Document>(id: &Id, before: Option<&D>, after: Option<&D>) -> Revision {
    Revision::new(D::KIND, id, before.map(D::content), after.map(D::content))
}
