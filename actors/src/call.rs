//! Calls to a shard's owner, wherever that is, and what this node does as the cluster's host.

use crate::group::{Change, GroupEdit, Verdict};
use crate::shard::Task;
use crate::{Error, Group, Node, NodeReport, OrderOutcome, Sample, SpinOutcome, Written};
use async_trait::async_trait;
use bytes::Bytes;
use kupon_cluster::{Host, Member, ShardId, Tenure};
use kupon_domain::{Id, wallet::Wallet};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};

/// The callee's deadline is this much earlier, so that its own error arrives before the caller gives up.
const REPLY_MARGIN: Duration = Duration::from_millis(50);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Call {
    Shard(ShardId, Task),
    Commit(Id, Arc<Change>),
    EditGroup(GroupEdit),
    Report,
    Traffic,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Wallet {
        wallet: Arc<Wallet>,
        stale: bool,
    },
    Order(OrderOutcome),
    /// By item: the coupons that this grant has given, or `None` if the wallet is full.
    Granted(Vec<Option<u32>>),
    /// This and the next say whether it is new.
    Collected(bool),
    Spun(SpinOutcome, bool),
    Unretired(Vec<Id>),
    Verdict(Verdict),
    Group(Group, Written),
    Report(NodeReport),
    Traffic(Vec<Sample>),
}

impl Reply {
    pub fn unexpected(&self) -> Error {
        Error::NoOwner("its reply was of another kind".into())
    }
}

impl Node {
    /// Sends `call` to the owner of `shard`, following the shard if it moves.
    pub(crate) async fn route(&self, shard: ShardId, call: Call, patience: Duration) -> Result<Reply, Error> {
        let (deadline, mut silent) = (Instant::now() + patience, None);
        loop {
            let owner = if self.shards.get(shard).is_some() { None } else { self.cluster.remote_owner(shard) };
            let outcome = match owner {
                // What is rare or remote is boxed, so that a local call's future stays small.
                Some(owner) => match Box::pin(self.exchange(&owner, &call, deadline)).await {
                    // The unanswered call may yet reach that node and succeed, so this refusal is not final.
                    Ok(Err(Error::Order(_))) if silent == Some(owner.incarnation) => Err(Error::TimedOut),
                    answer => answer.inspect_err(|_| silent = Some(owner.incarnation)).flatten(),
                },
                None => self.perform(call.clone(), deadline).await,
            };
            match outcome {
                Err(Error::NoOwner(_)) if Instant::now() + REPLY_MARGIN * 2 < deadline => {
                    Box::pin(self.cluster.wait_for_news()).await
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) async fn call_peer(&self, peer: &Member, call: &Call, deadline: Instant) -> Result<Reply, Error> {
        self.exchange(peer, call, deadline).await.flatten()
    }

    /// The outer error says that no answer came.
    async fn exchange(&self, peer: &Member, call: &Call, deadline: Instant) -> Result<Result<Reply, Error>, Error> {
        let patience = deadline.duration_since(Instant::now()).saturating_sub(REPLY_MARGIN);
        let no_answer = |cause: &dyn std::fmt::Display| Error::NoOwner(format!("node {:?}: {cause}", peer.name));
        let request = postcard::to_stdvec(&(patience, call)).map_err(|error| no_answer(&error))?;
        let reply = timeout_at(deadline, self.cluster.call(peer, request.into())).await;
        let reply = reply.map_err(|_| no_answer(&"no answer in time"))?.map_err(|error| no_answer(&error))?;
        postcard::from_bytes(&reply).map_err(|error| no_answer(&error))
    }

    async fn perform(&self, call: Call, deadline: Instant) -> Result<Reply, Error> {
        match call {
            Call::Shard(shard, task) => self.run_in_shard(shard, task, deadline).await,
            Call::Commit(group, change) => Ok(Reply::Verdict(self.commit_for_group(group, change, deadline).await?)),
            Call::EditGroup(edit) => Box::pin(self.edit_group_here(&edit, deadline)).await,
            Call::Report => Ok(Reply::Report(self.report())),
            Call::Traffic => Ok(Reply::Traffic(self.traffic.samples())),
        }
    }
}

#[async_trait]
impl Host for Node {
    async fn start(&self, tenure: Tenure) {
        self.start_shard(tenure).await;
    }

    fn is_running(&self, shard: ShardId) -> bool {
        self.shards.get(shard).is_some_and(|shard| shard.is_running())
    }

    fn abandon(&self, shard: ShardId) {
        self.shards.remove(shard).inspect(|shard| shard.stop());
    }

    async fn drain(&self, shard: ShardId) -> Bytes {
        match self.shards.remove(shard) {
            Some(shard) => shard.drain().await,
            None => Bytes::new(),
        }
    }

    fn warm(&self, shard: ShardId, hint: Bytes) {
        if let Some(shard) = self.shards.get(shard) {
            self.spawn(async move { shard.warm(&hint).await });
        }
    }

    async fn answer(&self, request: Bytes) -> Bytes {
        let outcome = match postcard::from_bytes::<(Duration, Call)>(&request) {
            Ok((patience, call)) => self.perform(call, Instant::now() + patience).await,
            Err(error) => Err(Error::NoOwner(format!("it cannot read the call: {error}"))),
        };
        postcard::to_stdvec(&outcome).unwrap_or_default().into()
    }
}
