//! What every node keeps in memory, through an outage too: coupon types, what is left of each group, and keys.
//!
//! Each change is announced in a log of notices that all nodes follow. Baskets go by this memory; a write checks what
//! it took from here against the store.

mod follow;
mod groups;
mod keys;
mod types;

#[cfg(test)]
pub(crate) use follow::Notices;
pub(crate) use follow::{Notice, announce};
pub use groups::Group;
pub(crate) use groups::{GroupCell, GroupLocks, choose_leader};
pub(crate) use keys::{Access, KeyHash, hash, key_id};
pub use keys::{ApiKey, Role, fingerprint};
pub(crate) use types::{Body, TypeRecord, UnreadableType};
pub use types::{TypeEntry, Types};

use crate::{error::Error, layout, settings::Settings};
use arc_swap::ArcSwap;
use foldhash::HashMap;
use kupon_cluster::Tasks;
use kupon_cluster::follower::{Followers, Progress};
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::{Id, group::Headroom};
use kupon_store::{BULK_TIMEOUT, Listing, PageRequest, Store, StoreError, TIMEOUT, Transaction};
use parking_lot::RwLock;
use std::{collections::BTreeMap, num::NonZeroU32, ops::Bound, sync::Arc, time::Duration};

/// Past this, answers from memory are marked stale.
const LAG_MAX: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Terms(Arc<Memory>);

#[derive(Default)]
struct Memory {
    types: ArcSwap<Types>,
    /// Filled before `types`, so that whatever a snapshot of that holds can be found by id.
    numbers: RwLock<HashMap<Id, TypeNumber>>,
    /// The same, for paging.
    numbers_in_order: RwLock<BTreeMap<Id, TypeNumber>>,
    groups: RwLock<HashMap<Id, Arc<GroupCell>>>,
    keys: ArcSwap<HashMap<KeyHash, Access>>,
    admin_key: Option<KeyHash>,
    default_rate: Option<NonZeroU32>,
    progress: Progress,
}

impl Terms {
    /// Returns once everything is in memory.
    pub(crate) async fn load(store: &Store, settings: &Settings, tasks: &Tasks, followers: &Followers) -> Self {
        let admin_key = settings.admin_key.as_ref().map(|secret| hash(&secret.0));
        let terms = Self(Arc::new(Memory { admin_key, default_rate: settings.rate_limit, ..Memory::default() }));
        follow::start(&terms, store, tasks, followers);
        while !terms.0.progress.catch_up(BULK_TIMEOUT).await {}
        terms
    }

    pub fn lag(&self) -> Duration {
        self.0.progress.lag().unwrap_or(Duration::MAX)
    }

    pub fn is_behind(&self) -> bool {
        self.lag() > LAG_MAX
    }

    /// Returns once every change committed before the call is in memory.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.catch_up_within(TIMEOUT).await
    }

    pub async fn catch_up_within(&self, timeout: Duration) -> Result<(), Error> {
        let is_current = Box::pin(self.0.progress.catch_up(timeout)).await;
        is_current.then_some(()).ok_or_else(|| StoreError::Unavailable("no answer in time".into()).into())
    }

    pub fn types(&self) -> Arc<Types> {
        self.0.types.load_full()
    }

    pub fn find<'a>(&self, types: &'a Types, id: &Id) -> Option<&'a Arc<TypeEntry>> {
        types.get(*self.0.numbers.read().get(id)?)
    }

    /// Finds a type that is stored, but that this node could not load.
    pub(crate) fn find_unreadable(&self, id: &Id) -> Option<Arc<UnreadableType>> {
        self.types().0.get(self.0.numbers.read().get(id)?.0 as usize)?.clone().err()
    }

    /// Whether this node has heard of the type, even if it could not load it.
    pub fn has_heard_of(&self, types: &Types, id: &Id) -> bool {
        self.0.numbers.read().get(id).is_some_and(|number| types.has_heard_of(*number))
    }

    /// The type as it is stored now.
    pub async fn coupon_type(&self, id: &Id) -> Result<Arc<TypeEntry>, Error> {
        self.catch_up().await?;
        self.find(&self.types(), id).cloned().ok_or_else(|| match self.find_unreadable(id) {
            Some(unreadable) => unreadable.explain(id),
            None => Error::NotFound(format!("there is no coupon type {id:?}")),
        })
    }

    /// The type as a basket sees it: from memory, unless it is new to this node.
    pub async fn known_type(&self, id: &Id) -> Result<Arc<TypeEntry>, Error> {
        match self.find(&self.types(), id).cloned() {
            Some(entry) => Ok(entry),
            None => self.coupon_type(id).await,
        }
    }

    /// By id.
    pub async fn coupon_types(
        &self,
        page: &PageRequest,
        mut keep: impl FnMut(&CouponType) -> bool,
    ) -> Result<Listing<Arc<TypeEntry>>, Error> {
        self.catch_up().await?;
        let after = page.cursor.as_deref().and_then(|cursor| str::from_utf8(cursor).ok()?.parse::<Id>().ok());
        let (types, numbers) = (self.types(), self.0.numbers_in_order.read());
        let following = numbers.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let kept = following.filter_map(|(_, &number)| types.get(number)).filter(|entry| keep(&entry.terms));
        Ok(Listing::of(kept.cloned(), page.limit, |entry| entry.terms.id().as_bytes().to_vec()))
    }

    pub(crate) fn group(&self, id: &Id) -> Arc<GroupCell> {
        let known = self.0.groups.read().get(id).cloned();
        known.unwrap_or_else(|| self.0.groups.write().entry(id.clone()).or_insert_with(|| GroupCell::new(id)).clone())
    }

    pub(crate) fn for_each_group(&self, visit: impl FnMut(&Arc<GroupCell>)) {
        self.0.groups.read().values().for_each(visit);
    }

    pub(crate) fn access(&self, hash: &KeyHash) -> Option<Access> {
        match self.0.admin_key.as_ref() == Some(hash) {
            true => Some(Access { role: Role::Admin, limit: None }),
            false => self.0.keys.load().get(hash).cloned(),
        }
    }

    /// Whether some stored key has `role`.
    pub fn has_role(&self, role: &Role) -> bool {
        self.0.keys.load().values().any(|held| held.role == *role)
    }
}

/// What is left of each type's group in the store. `None` if one of the types has changed since this node heard of it.
pub async fn read_headrooms(
    transaction: &Transaction,
    types: &[Arc<TypeEntry>],
) -> Result<Option<Vec<Headroom>>, StoreError> {
    let version_keys: Vec<_> = types.iter().map(|entry| layout::type_version(entry.number)).collect();
    let group_keys: Vec<_> = types.iter().filter_map(|entry| entry.terms.group()).map(|id| layout::group(id)).collect();
    let (versions, groups) =
        futures::try_join!(transaction.load_many::<u64>(&version_keys), transaction.load_many::<Group>(&group_keys))?;
    let headroom = |entry: &Arc<TypeEntry>| {
        let group = groups.iter().flatten().find(|group| Some(&group.id) == entry.terms.group());
        entry.group.iter().zip(group).for_each(|(cell, group)| cell.update(&group.standing()));
        group.map_or(Headroom::UNLIMITED, Group::headroom)
    };
    let are_current = types.iter().zip(versions).all(|(entry, stored)| stored == Some(entry.version));
    Ok(are_current.then(|| types.iter().map(headroom).collect()))
}
