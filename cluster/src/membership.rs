//! Joining, heartbeats, noticing that another node has gone silent, and leaving.

use crate::lease::Lease;
use crate::records::{self, Beat, Member, Ownership, Plan, ShardId};
use crate::{Cluster, JoinError, SHARDS_DEFAULT, View};
use kupon_store::{KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use std::collections::HashMap;
use std::time::{Duration, Instant};

const JOIN_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn control(timeout: Duration) -> Urgency {
    Urgency::within(timeout).at(Priority::Control)
}

pub(crate) async fn settle_shard_count(store: &Store, asked: Option<u16>) -> Result<u16, JoinError> {
    let settle = |transaction: Transaction| async move {
        if let Some(plan) = transaction.load::<Plan>(&records::plan_key()).await? {
            return Ok(plan.targets.len());
        }
        let count = asked.unwrap_or(SHARDS_DEFAULT);
        transaction.save(records::plan_key(), &Plan { nodes: Vec::new(), targets: vec![0; count.into()] });
        (0..count).for_each(|shard| transaction.save(records::ownership_key(ShardId(shard)), &Ownership::default()));
        Ok(count.into())
    };
    let stored = store.transact(control(JOIN_TIMEOUT), settle).await?;
    match asked {
        Some(asked) if usize::from(asked) != stored => Err(JoinError::ShardCount { stored, asked }),
        _ => Ok(stored as u16),
    }
}

/// Takes the name, once any earlier holder's lease has run out.
pub(crate) async fn register(store: &Store, me: &Member, lease: &Lease) -> Result<(), JoinError> {
    let mut outlasted = None;
    loop {
        let sent = Instant::now();
        let take_name = |transaction: Transaction| async move {
            let holder = transaction.load::<Beat>(&records::beat_key(&me.name)).await?;
            let is_other = holder.is_some_and(|holder| holder.incarnation != me.incarnation);
            if me.address.is_none() {
                transaction.clear_range(records::members());
                transaction.clear_range(KeyRange::extending(&records::drained_key()));
            } else if is_other && holder != outlasted {
                return Ok(holder);
            }
            transaction.save(records::member_key(&me.name), me);
            let first = Beat { incarnation: me.incarnation, count: 0, lease_duration: lease.duration };
            transaction.save(records::beat_key(&me.name), &first);
            Ok(None)
        };
        match store.transact(control(JOIN_TIMEOUT), take_name).await? {
            None => {
                lease.renew(sent);
                return Ok(());
            }
            Some(_) if outlasted.is_some() => return Err(JoinError::NameInUse(me.name.clone())),
            Some(holder) => {
                outlasted = Some(holder);
                tokio::time::sleep(holder.silence_max()).await;
            }
        }
    }
}

pub(crate) async fn heartbeat(cluster: Cluster) {
    let (lease, key) = (&cluster.0.lease, &records::beat_key(cluster.name()));
    loop {
        let (sent, incarnation) = (Instant::now(), cluster.me().incarnation);
        let beat = |transaction: Transaction| async move {
            let last = transaction.load::<Beat>(key).await?.filter(|last| last.incarnation == incarnation);
            if let Some(last) = last {
                transaction.save(key.clone(), &Beat { count: last.count + 1, ..last });
            }
            Ok(last.is_some())
        };
        match cluster.0.store.transact(control(lease.duration / 2), beat).await {
            Ok(true) => lease.renew(sent),
            Ok(false) => cluster.0.look_now.notify_one(),
            Err(error) => tracing::warn!(%error, "a heartbeat failed"),
        }
        tokio::time::sleep_until((sent + lease.heartbeat_interval()).into()).await;
    }
}

/// When this node first saw each member's latest heartbeat.
#[derive(Default)]
pub(crate) struct Watch(HashMap<String, (Beat, Instant)>);

impl Watch {
    pub fn observe(&mut self, view: &View) {
        let beats = view.members.iter().zip(&view.beats).filter_map(|(member, beat)| Some((&member.name, (*beat)?)));
        let seen = |name, beat| self.0.get(name).copied().filter(|(earlier, _)| *earlier == beat);
        self.0 = beats.map(|(name, beat)| (name.clone(), seen(name, beat).unwrap_or((beat, Instant::now())))).collect();
    }

    pub fn is_responsive(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|(beat, seen)| seen.elapsed() < beat.interval() * 2)
    }

    /// Evicts the members whose leases have surely run out, and says whether there were any.
    pub async fn evict_silent(&self, cluster: &Cluster) -> Result<bool, StoreError> {
        let Some(steady_since) = cluster.0.lease.steady_since() else {
            return Ok(false);
        };
        let mut evicted = false;
        for (name, &(beat, seen)) in self.0.iter().filter(|(name, _)| *name != cluster.name()) {
            if seen.max(steady_since).elapsed() > beat.silence_max() {
                tracing::warn!(node = name, "evicting a silent node");
                remove(&cluster.0.store, name, |last| last == beat).await?;
                metrics::counter!("kupon_cluster_evictions_total").increment(1);
                evicted = true;
            }
        }
        Ok(evicted)
    }
}

async fn remove(store: &Store, name: &str, only_if: impl Fn(Beat) -> bool + Copy) -> Result<(), StoreError> {
    let remove = |transaction: Transaction| async move {
        if transaction.load(&records::beat_key(name)).await?.is_some_and(only_if) {
            transaction.clear(records::beat_key(name));
            transaction.clear(records::member_key(name));
        }
        Ok(())
    };
    store.transact(control(Duration::from_secs(1)), remove).await
}

impl Cluster {
    /// Hands this node's shards to the others, if any can take them, and waits for that.
    pub async fn hand_over(&self, timeout: Duration) -> Result<(), StoreError> {
        self.0.me.lock().leaving = true;
        let (me, deadline) = (&self.me(), Instant::now() + timeout);
        let announce = |transaction: Transaction| async move {
            let key = records::member_key(&me.name);
            if transaction.load::<Member>(&key).await?.is_some_and(|stored| stored.incarnation == me.incarnation) {
                transaction.save(key, me);
            }
            Ok(())
        };
        self.0.store.transact(control(self.0.lease.duration), announce).await?;
        while Instant::now() < deadline && self.has_lease() {
            let view = self.view();
            if view.shards_of(me) == 0 || view.members.iter().all(|other| other.leaving || other.name == me.name) {
                break;
            }
            self.wait_for_news().await;
        }
        Ok(())
    }

    /// Frees this node's name and shards. Call after `stop`, which gives up the lease.
    pub async fn depart(&self) -> Result<(), StoreError> {
        let me = self.me();
        remove(&self.0.store, &me.name, |last| last.incarnation == me.incarnation).await
    }
}
