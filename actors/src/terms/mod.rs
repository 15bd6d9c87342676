//! What every node keeps in memory, through an outage too: coupon types, what is left of each
//! group, and keys. Each change is announced in a log that all nodes follow.

mod edit;
mod follow;
mod write;

pub use edit::{Edit, Precondition, Written};
pub(crate) use follow::{NOTICE_CAPS, NOTICES, Notice};
#[cfg(test)]
pub(crate) use {follow::Notices, write::Body, write::TypeRecord};

use crate::access::{Access, KeyHash};
use crate::group::GroupCell;
use crate::{Error, Listing, Node, PageRequest, Role};
use arc_swap::ArcSwap;
use foldhash::HashMap;
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::group::Headroom;
use kupon_domain::limits::WALLET_LIVE_COUPONS_MAX;
use kupon_domain::wallet::{Coupon, CouponStatus, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::Store;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, atomic::AtomicU64};

/// In the order written, so that what every basket reads is together.
#[derive(Debug)]
#[repr(C)]
pub struct TypeEntry {
    pub(crate) group: Option<Arc<GroupCell>>,
    pub number: TypeNumber,
    pub terms: CouponType,
    pub version: u64,
}

impl TypeEntry {
    /// As last heard.
    pub fn is_sold_out(&self) -> bool {
        self.headroom().is_none_left()
    }

    /// As last heard. A checkout reads the counters themselves.
    pub(crate) fn headroom(&self) -> Headroom {
        self.group.as_ref().map_or(Headroom::UNLIMITED, |group| group.headroom())
    }
}

/// Every type, by number. Numbers are given out in commit order, so there are no holes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Types(Vec<Arc<TypeEntry>>);

impl Types {
    pub fn get(&self, number: TypeNumber) -> Option<&Arc<TypeEntry>> {
        self.0.get(number.0 as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<TypeEntry>> {
        self.0.iter()
    }

    /// Whether `count` more coupons stay within the limit of live ones.
    pub fn has_room(&self, wallet: &Wallet, count: u32, now: Timestamp) -> bool {
        let is_live = |coupon: &&Coupon| {
            let status = self.get(coupon.type_number).map(|entry| coupon.status(&entry.terms, now));
            !matches!(status, Some(CouponStatus::Used | CouponStatus::Expired))
        };
        let fits_beside = |others: usize| others + count as usize <= WALLET_LIVE_COUPONS_MAX;
        fits_beside(wallet.coupons().len()) || fits_beside(wallet.coupons().iter().filter(is_live).count())
    }

    pub fn covers(&self, wallet: &Wallet) -> bool {
        wallet.coupons().last().is_none_or(|last| self.get(last.type_number).is_some())
    }
}

pub(crate) struct Terms {
    store: Store,
    types: ArcSwap<Types>,
    /// Filled before `types`, so that whatever a snapshot of that holds can be found by id.
    numbers: RwLock<HashMap<Id, TypeNumber>>,
    /// The same, for paging.
    numbers_in_order: RwLock<BTreeMap<Id, TypeNumber>>,
    groups: RwLock<HashMap<Id, Arc<GroupCell>>>,
    keys: ArcSwap<HashMap<KeyHash, Access>>,
    admin_key: Option<KeyHash>,
    default_rate: Option<std::num::NonZeroU32>,
    position: tokio::sync::Mutex<follow::Position>,
    origin: std::time::Instant,
    /// In microseconds from `origin`: every change committed before then is in memory.
    current_as_of: AtomicU64,
    /// Writers of new types all raise one counter; on one node they queue instead of conflicting.
    writing: tokio::sync::Mutex<()>,
}

impl Terms {
    pub fn types(&self) -> Arc<Types> {
        self.types.load_full()
    }

    pub fn find<'a>(&self, types: &'a Types, id: &Id) -> Option<&'a Arc<TypeEntry>> {
        types.get(*self.numbers.read().get(id)?)
    }

    pub fn group(&self, id: &Id) -> Arc<GroupCell> {
        let known = self.groups.read().get(id).cloned();
        known.unwrap_or_else(|| self.groups.write().entry(id.clone()).or_insert_with(|| GroupCell::new(id)).clone())
    }

    pub fn for_each_group(&self, visit: impl FnMut(&Arc<GroupCell>)) {
        self.groups.read().values().for_each(visit);
    }

    pub fn access(&self, hash: &KeyHash) -> Option<Access> {
        match self.admin_key.as_ref() == Some(hash) {
            true => Some(Access { role: Role::Admin, limit: None }),
            false => self.keys.load().get(hash).cloned(),
        }
    }

    pub fn has_role(&self, role: &Role) -> bool {
        self.keys.load().values().any(|held| held.role == *role)
    }
}

impl Node {
    /// The type as it is stored now.
    pub async fn coupon_type(&self, id: &Id) -> Result<Arc<TypeEntry>, Error> {
        self.terms.catch_up().await?;
        let found = self.terms.find(&self.terms.types(), id).cloned();
        found.ok_or_else(|| Error::NotFound(format!("there is no coupon type {id:?}")))
    }

    /// The type as a basket sees it: from memory, unless it is new to this node.
    pub async fn known_type(&self, id: &Id) -> Result<Arc<TypeEntry>, Error> {
        match self.terms.find(&self.terms.types(), id).cloned() {
            Some(entry) => Ok(entry),
            None => Box::pin(self.coupon_type(id)).await,
        }
    }

    /// By id.
    pub async fn coupon_types(
        &self,
        page: &PageRequest,
        mut keep: impl FnMut(&CouponType) -> bool,
    ) -> Result<Listing<Arc<TypeEntry>>, Error> {
        self.terms.catch_up().await?;
        let after = page.cursor.as_deref().and_then(|cursor| str::from_utf8(cursor).ok()?.parse::<Id>().ok());
        let (types, numbers) = (self.terms.types(), self.terms.numbers_in_order.read());
        let following = numbers.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let kept = following.filter_map(|(_, &number)| types.get(number)).filter(|entry| keep(&entry.terms));
        Ok(Listing::of(kept.cloned(), page.limit, |entry| entry.terms.id().as_bytes().to_vec()))
    }
}
