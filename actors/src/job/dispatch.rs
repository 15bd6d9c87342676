//! Starts the queued jobs whose shards run on this node.

use crate::node::PATIENCE;
use crate::{ImportKind, Node, layout};
use kupon_domain::wallet::GrantId;
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, time::Duration};
use tokio::sync::oneshot::{self, error::TryRecvError};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const JOBS_AT_ONCE_MAX: usize = 4;
const QUEUE_HEAD: usize = 200;

#[derive(Serialize, Deserialize)]
pub(crate) struct Queued {
    pub id: GrantId,
    pub kind: ImportKind,
    pub is_sellers: bool,
}

impl Record for Queued {}

pub(crate) async fn dispatch(node: Node) {
    let mut running = HashMap::<GrantId, oneshot::Receiver<()>>::new();
    loop {
        _ = tokio::time::timeout(POLL_INTERVAL, node.job_queued.notified()).await;
        running.retain(|_, ended| ended.try_recv() == Err(TryRecvError::Empty));
        let mut waits_for_types = false;
        for (queue_key, Queued { id, kind, is_sellers }) in read_queue(&node).await.unwrap_or_default() {
            // Coupons that were uploaded after their types must find them. No seller can hold them up so.
            let may_start = (kind == ImportKind::CouponTypes || !waits_for_types) && running.len() < JOBS_AT_ONCE_MAX;
            waits_for_types |= kind == ImportKind::CouponTypes && !is_sellers;
            let home = node.shards.get(node.cluster.shard_of(&id.to_string()));
            if let Some(home) = home.filter(|_| may_start && !running.contains_key(&id)) {
                let (runner, (alive, ended)) = (node.clone(), oneshot::channel());
                running.insert(id, ended);
                let run = async move {
                    let outcome = runner.run_job(id, queue_key, home.tenure).await;
                    drop(alive);
                    match outcome {
                        Ok(()) => runner.job_queued.notify_one(),
                        Err(error) => tracing::warn!(job = %id, %error, "a job paused, and goes on from its last part"),
                    }
                };
                // Loading types holds the lock on terms for most of its time.
                if kind == ImportKind::CouponTypes { node.spawn(run) } else { node.spawn_bulk(run) }
            }
        }
    }
}

async fn read_queue(node: &Node) -> Result<Vec<(Key, Queued)>, StoreError> {
    let queue = &KeyRange::extending(&layout::job_queue());
    let read = |transaction: Transaction| async move { transaction.range(queue, QUEUE_HEAD).await };
    let page = node.store.transact(Urgency::within(PATIENCE), read).await?;
    page.pairs.into_iter().map(|(key, value)| Ok((key, decode(&value)?))).collect()
}
