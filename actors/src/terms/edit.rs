//! Who makes a change, on which version, and whether they may.

use super::TypeEntry;
use crate::demand::is_campaign;
use crate::{Author, Conflict, Error};
use kupon_domain::{Id, coupon_type::CouponType};
use serde::{Deserialize, Serialize};

/// The version that a write was decided on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precondition {
    /// The write may create, but not change.
    Absent,
    Version(u64),
    AnyVersion,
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

impl Edit {
    pub(crate) fn check_owner(&self, what: &str, owner: Option<&Id>) -> Result<(), Error> {
        match &self.by_seller {
            Some(seller) if owner != Some(seller) => {
                Err(Error::Forbidden(format!("{what} is not seller {seller:?}'s")))
            }
            _ => Ok(()),
        }
    }

    /// `stored` is the version of what the write differs from.
    pub(crate) fn check_version(&self, what: &str, stored: Option<u64>) -> Result<(), Error> {
        let problem = match (self.precondition, stored) {
            (Precondition::Absent, None) | (Precondition::AnyVersion, Some(_)) => return Ok(()),
            (Precondition::Version(expected), Some(stored)) if expected == stored => return Ok(()),
            (Precondition::Absent, Some(stored)) => {
                format!("{what} exists with other terms; change it by PATCH, or by PUT with If-Match: \"{stored}\"")
            }
            (_, Some(stored)) => format!("If-Match: {what} is now at version {stored}; read it again"),
            (_, None) => format!("If-Match: {what} does not exist; leave the header out to create it"),
        };
        Err(Error::Conflict(Conflict::Version, problem))
    }

    /// Refuses a seller's key what only the platform decides.
    pub(crate) fn check_privileges(&self, next: &CouponType, before: Option<&CouponType>) -> Result<(), Error> {
        let is_of_demand = is_campaign(next.id()) || next.group().is_some_and(is_campaign);
        let problem = match () {
            () if self.by_seller.is_none() => return Ok(()),
            () if next.spec().stack.as_ref() != before.and_then(|before| before.spec().stack.as_ref()) => {
                "stack: a seller's key cannot set it"
            }
            () if next.is_featured() != before.is_some_and(CouponType::is_featured) => {
                "collect.featured: a seller's key can neither set nor remove it; a collect.limit of 0 stops collecting"
            }
            () if is_of_demand && !before.is_some_and(|before| before.is_paused_by(next)) => {
                "this type or its group belongs to a demand that CRM has approved; a seller's key can only pause it"
            }
            () => return Ok(()),
        };
        Err(Error::Forbidden(problem.into()))
    }

    /// What writing `next` would do.
    pub(super) fn judge(&self, next: &CouponType, current: Option<&TypeEntry>) -> Result<Written, Error> {
        let (what, before) = (&format!("coupon type {:?}", next.id()), current.map(|entry| &entry.terms));
        if let Some(seller) = &self.by_seller {
            before.map_or(Ok(()), |before| self.check_owner(what, before.seller()))?;
            if next.seller() != Some(seller) {
                return Err(Error::Forbidden(format!("seller_id: this key writes only types with {seller:?} there")));
            }
        }
        self.check_privileges(next, before)?;
        if before.is_some_and(|before| before.spec() == next.spec()) {
            return Ok(Written::Unchanged);
        }
        self.check_version(what, current.map(|entry| entry.version))?;
        before.map_or(Ok(()), |before| before.check_successor(next))?;
        Ok(if before.is_some() { Written::Changed } else { Written::Created })
    }
}
