//! Changes to the plan: the operator's, and the mending that follows a change of members.

use crate::membership::control;
use crate::records::{self, Plan, ShardId};
use crate::{Cluster, NodeState, View};
use kupon_store::{StoreError, Transaction};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(1_800);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Move {
    pub shard: ShardId,
    pub from: Option<String>,
    pub to: String,
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("no live node is named {0:?}")]
    UnknownNode(String),
    #[error("there is no shard {0}; they are numbered from 0 to {1}")]
    UnknownShard(u16, u16),
    #[error("{0:?} is the last node that is up; start or undrain another first")]
    LastNode(String),
    #[error("{0:?} takes no shards: it is drained, leaving, or outside the store's active region")]
    Ineligible(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Cluster {
    /// The view as the store has it now.
    pub async fn read_view(&self, timeout: Duration) -> Result<View, StoreError> {
        View::read(&self.0.store, timeout).await
    }

    /// `loads` are by shard.
    pub async fn rebalance(&self, loads: &[u64], dry_run: bool) -> Result<Vec<Move>, AdminError> {
        if dry_run {
            let view = self.read_view(TIMEOUT).await?;
            return Ok(moves(&view, &view.current_plan().rebalanced(loads)));
        }
        self.replan(|view| Ok(view.current_plan().rebalanced(loads))).await
    }

    pub async fn drain(&self, name: &str) -> Result<Vec<Move>, AdminError> {
        self.replan(|view| {
            view.member(name).ok_or_else(|| AdminError::UnknownNode(name.into()))?;
            if !view.members.iter().any(|other| other.name != name && view.state(other) == NodeState::Up) {
                return Err(AdminError::LastNode(name.into()));
            }
            view.drained.0.insert(name.into());
            Ok(view.current_plan())
        })
        .await
    }

    pub async fn undrain(&self, name: &str) -> Result<Vec<Move>, AdminError> {
        self.replan(|view| {
            if !view.drained.0.remove(name) && view.member(name).is_none() {
                return Err(AdminError::UnknownNode(name.into()));
            }
            Ok(view.current_plan())
        })
        .await
    }

    pub async fn move_shard(&self, shard: ShardId, to: &str) -> Result<Vec<Move>, AdminError> {
        self.replan(|view| {
            let mut plan = view.current_plan();
            let unknown = AdminError::UnknownShard(shard.0, self.shard_count() - 1);
            let target = plan.targets.get_mut(shard.index()).ok_or(unknown)?;
            view.member(to).ok_or_else(|| AdminError::UnknownNode(to.into()))?;
            let node = plan.nodes.iter().position(|node| node == to);
            *target = node.ok_or_else(|| AdminError::Ineligible(to.into()))? as u16;
            Ok(plan)
        })
        .await
    }

    pub(crate) async fn mend_plan(&self) -> Result<(), StoreError> {
        match self.replan(|view| Ok(view.current_plan())).await {
            Err(AdminError::Store(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns every move that is now to be made, those already under way included.
    async fn replan(
        &self,
        edit: impl Fn(&mut View) -> Result<Plan, AdminError> + Copy,
    ) -> Result<Vec<Move>, AdminError> {
        let replan = |transaction: Transaction| async move {
            let mut view = View::load(&transaction).await?;
            Ok(edit(&mut view).map(|plan| {
                transaction.save(records::plan_key(), &plan);
                transaction.save(records::drained_key(), &view.drained);
                moves(&view, &plan)
            }))
        };
        let moves = self.0.store.transact(control(TIMEOUT), replan).await?;
        self.0.look_now.notify_one();
        moves
    }
}

fn moves(view: &View, plan: &Plan) -> Vec<Move> {
    let planned = view.shards().filter_map(|shard| {
        let from = view.owner(shard).map(|owner| owner.name.clone());
        Some(Move { shard, from, to: plan.target(shard)?.into() })
    });
    planned.filter(|planned| planned.from.as_ref() != Some(&planned.to)).collect()
}
