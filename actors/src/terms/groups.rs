//! A group as it is stored, and what a node remembers about it. Baskets go by that memory; no write does.

use crate::traffic::Meter;
use kupon_domain::group::{Caps, Headroom, Usage};
use kupon_domain::{Currency, Id, Money};
use kupon_store::record::Record;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{sync::Arc, sync::atomic::Ordering::Relaxed};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long a group follows another after an order drew on both.
const FOLLOWING: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Group {
    pub id: Id,
    /// Raised when the caps change.
    pub version: u64,
    /// Raised when the caps or the usage change.
    pub(crate) revision: u64,
    pub seller: Option<Id>,
    pub caps: Caps,
    pub usage: Usage,
    /// Of the types that draw on it, against which a later budget is checked.
    pub(crate) type_currencies: Vec<Currency>,
}

impl Record for Group {}

impl Group {
    pub fn headroom(&self) -> Headroom {
        self.caps.headroom(self.usage).expect("a group's usage is within its caps")
    }

    pub fn is_sold_out(&self) -> bool {
        self.headroom().is_none_left()
    }

    pub(crate) fn standing(&self) -> Standing {
        let Headroom { uses, budget } = self.headroom();
        let budget_left = self.caps.budget.map(|_| budget);
        Standing { id: self.id.clone(), revision: self.revision, has_uses: uses > 0, budget_left }
    }
}

/// As much of a group as a basket needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub id: Id,
    pub revision: u64,
    pub has_uses: bool,
    pub budget_left: Option<Money>,
}

#[derive(Debug)]
pub(crate) struct GroupCell {
    pub id: Id,
    pub draws: Meter,
    revision: Mutex<u64>,
    has_uses: AtomicBool,
    budget_left: AtomicU64,
    /// The group whose actor takes this one's changes, and since when.
    leader: Mutex<Option<(Id, Instant)>>,
    /// Cancelled when the last transaction to queue for this group has finished.
    last_lock: Mutex<Option<CancellationToken>>,
}

impl GroupCell {
    pub fn new(id: &Id) -> Arc<Self> {
        Arc::new(Self {
            id: id.clone(),
            draws: Meter::default(),
            revision: Mutex::new(0),
            has_uses: AtomicBool::new(true),
            budget_left: AtomicU64::new(u64::MAX),
            leader: Mutex::new(None),
            last_lock: Mutex::new(None),
        })
    }

    pub fn headroom(&self) -> Headroom {
        Headroom { uses: self.has_uses.load(Relaxed).into(), budget: Money(self.budget_left.load(Relaxed)) }
    }

    pub fn update(&self, standing: &Standing) {
        let mut revision = self.revision.lock();
        if standing.revision > *revision {
            *revision = standing.revision;
            self.has_uses.store(standing.has_uses, Relaxed);
            self.budget_left.store(standing.budget_left.map_or(u64::MAX, |left| left.0), Relaxed);
        }
    }
}

/// The group whose actor should commit a change that draws on `groups`.
///
/// A group that is drawn on together with a busier one sends all of its changes there for a while,
/// since its own actor could only wait for that one, or conflict with it.
pub(crate) fn choose_leader(groups: &[Arc<GroupCell>], now: Instant) -> Option<Id> {
    let busiest = groups.iter().max_by_key(|group| group.draws.heat())?;
    let followed = busiest.leader.lock().clone().filter(|(_, since)| now < *since + FOLLOWING);
    let leader = followed.map_or_else(|| busiest.id.clone(), |(leader, _)| leader);
    for group in groups.iter().filter(|group| group.id != busiest.id) {
        *group.leader.lock() = Some((leader.clone(), now));
    }
    Some(leader)
}

/// Has this node's transactions on the same groups run one after another instead of conflicting,
/// so that a busy actor starves nobody.
#[derive(Default)]
pub(crate) struct GroupLocks(Mutex<()>);

impl GroupLocks {
    pub async fn lock(&self, groups: &[Arc<GroupCell>]) -> DropGuard {
        let finished = CancellationToken::new();
        let earlier: Vec<_> = {
            // Joining all queues in one step keeps their orders alike, which rules out deadlock.
            let _joining = self.0.lock();
            groups.iter().filter_map(|group| group.last_lock.lock().replace(finished.clone())).collect()
        };
        let lock = finished.drop_guard();
        for finished in earlier {
            finished.cancelled().await;
        }
        lock
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_follows_a_busier_one_only_while_they_are_drawn_on_together() {
        let ([hot, seller], now) = (["hot", "seller"].map(|id| GroupCell::new(&id.parse().unwrap())), Instant::now());
        let leader = |groups: &[Arc<GroupCell>], at| choose_leader(groups, at).unwrap().to_string();
        let alone = std::slice::from_ref(&seller);
        hot.draws.mark();
        assert_eq!(leader(alone, now), "seller");
        assert_eq!(leader(&[hot, seller.clone()], now), "hot");
        assert_eq!([leader(alone, now), leader(alone, now + FOLLOWING)], ["hot", "seller"]);
    }
}
