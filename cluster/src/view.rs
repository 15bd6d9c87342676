//! The cluster as of one snapshot of the store.

use crate::records::{self, Beat, Drained, Member, Ownership, Plan, ShardId};
use kupon_store::{Priority, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct View {
    pub(crate) version: u64,
    /// Sorted by name.
    pub members: Vec<Member>,
    pub active_region: Option<String>,
    /// By position in `members`.
    pub(crate) beats: Vec<Option<Beat>>,
    pub(crate) drained: Drained,
    pub(crate) ownerships: Vec<Ownership>,
    pub(crate) plan: Plan,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    Up,
    Draining,
    Drained,
    Leaving,
}

/// The members whose heartbeats go on over `duration`.
pub async fn running_members(store: &Store, duration: Duration) -> Result<Vec<String>, StoreError> {
    let before = View::read(store, duration).await?;
    if !before.members.is_empty() {
        tokio::time::sleep(duration).await;
    }
    let after = View::read(store, duration).await?;
    let earlier = |name: &str| before.members.iter().position(|it| it.name == name).map(|at| before.beats[at]);
    let running = after.members.iter().zip(&after.beats).filter(|(member, beat)| earlier(&member.name) != Some(**beat));
    Ok(running.map(|(member, _)| member.name.clone()).collect())
}

impl View {
    pub(crate) async fn read(store: &Store, timeout: Duration) -> Result<Self, StoreError> {
        let urgency = Urgency::within(timeout).at(Priority::Control);
        store.transact(urgency, |transaction| async move { Self::load(&transaction).await }).await
    }

    /// The transaction then conflicts with changes of membership and plan, but not of ownership.
    pub(crate) async fn load(transaction: &Transaction) -> Result<Self, StoreError> {
        let (snapshot, plan_key, drained_key) = (transaction.snapshot(), records::plan_key(), records::drained_key());
        let (members, ownerships, plan, drained, active_region) = futures::try_join!(
            transaction.load_all::<Member>(records::members()),
            snapshot.load_all(records::ownerships()),
            transaction.load(&plan_key),
            transaction.load(&drained_key),
            transaction.active_region(),
        )?;
        let beat_keys: Vec<_> = members.iter().map(|member| records::beat_key(&member.name)).collect();
        Ok(Self {
            version: transaction.read_version(),
            beats: snapshot.load_many(&beat_keys).await?,
            members,
            active_region,
            drained: drained.unwrap_or_default(),
            ownerships,
            plan: plan.unwrap_or_default(),
        })
    }

    pub fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.ownerships.len() as u16).map(ShardId)
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    pub fn owner(&self, shard: ShardId) -> Option<&Member> {
        let owner = self.ownerships.get(shard.index())?.owner?;
        self.members.iter().find(|member| member.incarnation == owner)
    }

    pub fn epoch(&self, shard: ShardId) -> crate::Epoch {
        self.ownerships[shard.index()].epoch
    }

    /// The node that the plan gives `shard` to.
    pub fn target(&self, shard: ShardId) -> Option<&str> {
        self.plan.target(shard)
    }

    /// How many shards are not where they should be.
    pub fn unsettled(&self) -> usize {
        let plan = self.current_plan();
        self.shards()
            .filter(|&shard| self.owner(shard).is_none_or(|owner| plan.target(shard) != Some(&owner.name)))
            .count()
    }

    pub fn shards_of(&self, member: &Member) -> usize {
        self.ownerships.iter().filter(|ownership| ownership.owner == Some(member.incarnation)).count()
    }

    pub fn state(&self, member: &Member) -> NodeState {
        match () {
            () if member.leaving => NodeState::Leaving,
            () if !self.drained.0.contains(&member.name) => NodeState::Up,
            () if self.shards_of(member) > 0 => NodeState::Draining,
            () => NodeState::Drained,
        }
    }

    /// The nodes that should own shards. Each preference yields where nobody meets it.
    pub(crate) fn eligible(&self) -> Vec<String> {
        let preferences: [&dyn Fn(&Member) -> bool; 3] =
            [&|member| !member.leaving, &|member| !self.drained.0.contains(&member.name), &|member| {
                self.active_region.is_some() && member.zone == self.active_region
            }];
        let mut members: Vec<_> = self.members.iter().collect();
        for preferred in preferences {
            if members.iter().any(|member| preferred(member)) {
                members.retain(|member| preferred(member));
            }
        }
        members.into_iter().map(|member| member.name.clone()).collect()
    }

    /// The plan, mended if the eligible nodes have changed since it was made.
    pub(crate) fn current_plan(&self) -> Plan {
        self.plan.for_nodes(self.eligible())
    }
}
