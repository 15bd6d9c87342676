//! The parent of a node's actors. It outlives their failures, and stopping it stops them all.
//!
//! A failed shard is started again by the cluster, since that takes a new epoch. A failed committer
//! is started again by the next change that needs it.

use kupon_cluster::Cluster;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

pub(crate) struct Supervisor;

impl Actor for Supervisor {
    type Msg = ();
    type State = Cluster;
    type Arguments = Cluster;

    async fn pre_start(&self, _: ActorRef<()>, cluster: Cluster) -> Result<Cluster, ActorProcessingErr> {
        Ok(cluster)
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        cluster: &mut Cluster,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::error!(%error, "an actor failed, and is started again");
            metrics::counter!("kupon_actor_failures_total").increment(1);
            cluster.wait_for_news().await;
        }
        Ok(())
    }
}
