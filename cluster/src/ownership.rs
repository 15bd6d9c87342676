//! The loop that makes what runs on this node match the plan.
//!
//! An owner gives a shard up, or is evicted; only then can the planned node claim it. Both raise the
//! epoch. No step needs an answer from another node.

use crate::membership::{self, Watch, control};
use crate::records::{self, Epoch, FencingToken, Member, Ownership, ShardId};
use crate::{Cluster, Host, JoinError, View, peer::Message};
use futures::future::join_all;
use kupon_store::{StoreError, Transaction};
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const MOVES_AT_ONCE_MAX: usize = 4;
const ROUND_GAP_MIN: Duration = Duration::from_millis(10);
const STEP_TIMEOUT: Duration = Duration::from_secs(1);

struct Reconciler {
    cluster: Cluster,
    host: Arc<dyn Host>,
    watch: Watch,
}

pub(crate) async fn reconcile(cluster: Cluster, host: Arc<dyn Host>) {
    let interval = cluster.0.lease.heartbeat_interval() / 2;
    let mut reconciler = Reconciler { cluster, host, watch: Watch::default() };
    loop {
        match reconciler.round().await {
            Ok(true) => reconciler.cluster.0.look_now.notify_one(),
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "a round of reconciling failed"),
        }
        metrics::gauge!("kupon_cluster_shards_owned").set(reconciler.cluster.hosted().count() as f64);
        metrics::gauge!("kupon_cluster_lease_held").set(u8::from(reconciler.cluster.has_lease()));
        sleep(ROUND_GAP_MIN).await;
        _ = timeout(interval, reconciler.cluster.0.look_now.notified()).await;
    }
}

impl Reconciler {
    /// Says whether it changed anything, so that the next round follows at once.
    async fn round(&mut self) -> Result<bool, JoinError> {
        let view = match View::read(&self.cluster.0.store, STEP_TIMEOUT).await {
            Ok(view) => self.adopt(view),
            Err(error) => {
                self.borrow_view().await;
                return Err(error.into());
            }
        };
        self.watch.observe(&view);
        let me = self.cluster.me();
        if view.member(&me.name).is_none_or(|member| member.incarnation != me.incarnation) {
            return self.rejoin().await.map(|()| true);
        }
        if self.watch.evict_silent(&self.cluster).await? {
            return Ok(true);
        }
        if view.current_plan() != view.plan {
            return Ok(self.cluster.mend_plan().await.map(|()| true)?);
        }
        Ok(self.claim(&view, &me).await? | self.hand_off(&view, &me).await?)
    }

    /// Publishes the view, and stops every shard that it shows is no longer this node's.
    fn adopt(&mut self, view: View) -> Arc<View> {
        let incarnation = self.cluster.me().incarnation;
        for FencingToken { shard, epoch } in self.cluster.hosted() {
            let is_owner = view.owner(shard).is_some_and(|owner| owner.incarnation == incarnation);
            let is_too_old_to_tell = view.epoch(shard).0 < epoch.0;
            let keeps = (is_too_old_to_tell || is_owner && view.epoch(shard) == epoch) && self.host.is_running(shard);
            if !keeps {
                self.cluster.set_hosted(shard, None);
                self.host.abandon(shard);
            }
        }
        let view = Arc::new(view);
        self.cluster.0.view.send_replace(view.clone());
        view
    }

    /// Cut off from the store, a node can still forward requests if a peer tells it the owners.
    async fn borrow_view(&mut self) {
        let (cluster, known) = (&self.cluster, self.cluster.view());
        let ask = async |peer| {
            let reply = timeout(STEP_TIMEOUT / 4, cluster.send(peer, &Message::View)).await.ok()?.ok()?;
            postcard::from_bytes::<View>(&reply).ok()
        };
        let views = join_all(known.members.iter().filter(|peer| peer.name != cluster.name()).map(ask)).await;
        let newest = views.into_iter().flatten().max_by_key(|view| view.version);
        if let Some(view) = newest.filter(|view| view.version > known.version) {
            self.adopt(view);
        }
    }

    /// `adopt` has stopped every shard by now, so the new lease covers no old cache.
    async fn rejoin(&mut self) -> Result<(), JoinError> {
        tracing::warn!("this node was evicted, and is joining again");
        self.cluster.0.me.lock().incarnation = rand::random();
        membership::register(&self.cluster.0.store, &self.cluster.me(), &self.cluster.0.lease).await
    }

    async fn claim(&mut self, view: &View, me: &Member) -> Result<bool, StoreError> {
        // A shard that is this node's on record but not running has failed, or its claim landed late.
        let is_wanted = |&shard: &ShardId| match view.owner(shard) {
            Some(owner) => owner.incarnation == me.incarnation && !self.cluster.hosts(shard),
            None => view.target(shard) == Some(&me.name),
        };
        let wanted: Vec<_> =
            view.shards().filter(is_wanted).map(|shard| FencingToken { shard, epoch: view.epoch(shard) }).collect();
        if wanted.is_empty() {
            return Ok(false);
        }
        for token in self.succeed(&wanted, Some(me.incarnation)).await? {
            self.host.start(token).await;
            self.cluster.set_hosted(token.shard, Some(token.epoch));
        }
        Ok(true)
    }

    async fn hand_off(&mut self, view: &View, me: &Member) -> Result<bool, StoreError> {
        // A shard stays put rather than wait, unowned, for a node that may be dead.
        let heir = |shard| {
            let heir = view.member(view.target(shard)?)?;
            (heir.name != me.name && self.watch.is_responsive(&heir.name)).then_some(heir)
        };
        let moves = self.cluster.hosted().filter_map(|token| Some((token, heir(token.shard)?)));
        let (tokens, heirs): (Vec<_>, Vec<_>) = moves.take(MOVES_AT_ONCE_MAX).unzip();
        if tokens.is_empty() {
            return Ok(false);
        }
        tokens.iter().for_each(|token| self.cluster.set_hosted(token.shard, None));
        let hints = join_all(tokens.iter().map(|token| self.host.drain(token.shard))).await;
        self.succeed(&tokens, None).await?;
        metrics::counter!("kupon_cluster_handoffs_total").increment(tokens.len() as u64);
        for ((token, heir), hint) in tokens.into_iter().zip(heirs).zip(hints) {
            let (cluster, heir, offer) = (self.cluster.clone(), heir.clone(), Message::Offer(token.shard, hint));
            // If this is lost, the heir still claims the shard, a little later and cold.
            self.cluster.0.tasks.spawn(async move { _ = timeout(STEP_TIMEOUT * 3, cluster.send(&heir, &offer)).await });
        }
        Ok(true)
    }

    /// Gives each shard whose token is still current to `owner`, and returns the new tokens.
    async fn succeed(&self, tokens: &[FencingToken], owner: Option<u64>) -> Result<Vec<FencingToken>, StoreError> {
        let me = &self.cluster.me();
        let succeed = |transaction: Transaction| async move {
            let keys: Vec<_> = tokens.iter().map(|token| records::ownership_key(token.shard)).collect();
            let registered = transaction.load::<Member>(&records::member_key(&me.name)).await?;
            let mut successors = Vec::new();
            if registered.is_none_or(|member| member.incarnation != me.incarnation) {
                return Ok(successors);
            }
            let stored = transaction.load_many::<Ownership>(&keys).await?;
            for ((token, key), stored) in tokens.iter().zip(keys).zip(stored) {
                if stored.is_some_and(|stored| stored.epoch == token.epoch) {
                    let epoch = Epoch(token.epoch.0 + 1);
                    transaction.save(key, &Ownership { epoch, owner });
                    successors.push(FencingToken { epoch, ..*token });
                }
            }
            Ok(successors)
        };
        self.cluster.0.store.transact(control(STEP_TIMEOUT), succeed).await
    }
}
