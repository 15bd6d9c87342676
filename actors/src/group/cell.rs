//! What a node remembers about a group. Baskets go by it; no write does.

use crate::status::Meter;
use kupon_domain::group::Headroom;
use kupon_domain::{Id, Money};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long a group follows another after an order drew on both.
const FOLLOWING: Duration = Duration::from_secs(2);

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
    last_turn: Mutex<Option<CancellationToken>>,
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
            last_turn: Mutex::new(None),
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
pub(super) fn choose_leader(groups: &[Arc<GroupCell>], now: Instant) -> Option<Id> {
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
pub(crate) struct Turns(Mutex<()>);

impl Turns {
    pub async fn take(&self, groups: &[Arc<GroupCell>]) -> DropGuard {
        let finished = CancellationToken::new();
        let earlier: Vec<_> = {
            // Joining all queues in one step keeps their orders alike, which rules out deadlock.
            let _joining = self.0.lock();
            groups.iter().filter_map(|group| group.last_turn.lock().replace(finished.clone())).collect()
        };
        let turn = finished.drop_guard();
        for finished in earlier {
            finished.cancelled().await;
        }
        turn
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
