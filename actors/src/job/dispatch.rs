//! Starts the queued jobs whose shards run on this node.

use super::Mode;
use crate::node::PATIENCE;
use crate::{Job, JobKind, Node, layout};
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
    pub kind: JobKind,
    pub is_sellers: bool,
}

impl Record for Queued {}

pub(crate) async fn dispatch(node: Node) {
    let mut running = HashMap::<GrantId, oneshot::Receiver<()>>::new();
    loop {
        _ = tokio::time::timeout(POLL_INTERVAL, node.job_queued.notified()).await;
        running.retain(|_, ended| ended.try_recv() == Err(TryRecvError::Empty));
        let queue = read_queue(&node).await.unwrap_or_default();
        for (position, (queue_key, job)) in queue.iter().enumerate() {
            let (id, kind, queue_key) = (job.id, job.kind, queue_key.clone());
            let has_to_wait = queue[..position].iter().any(|(_, earlier)| waits_for(job, earlier));
            // An undo must not wait for a place behind the jobs that it is to undo.
            let places = JOBS_AT_ONCE_MAX * if kind == JobKind::Revocation { 2 } else { 1 };
            let may_start = job.is_stopping || !has_to_wait && running.len() < places;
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
                if kind == JobKind::CouponTypes { node.spawn(run) } else { node.spawn_bulk(run) }
            }
        }
    }
}

/// A file finds what was uploaded before it, but no seller can hold up the jobs of others.
fn waits_for(job: &Job, earlier: &Job) -> bool {
    let needs_it = match earlier.kind {
        _ if earlier.is_dry_run() => false,
        JobKind::Coupons | JobKind::Demand => matches!(job.mode, Mode::Search(it, _) if it.grant == Some(earlier.id)),
        JobKind::CouponTypes => job.kind == JobKind::Coupons,
        JobKind::Products => matches!(job.kind, JobKind::Products | JobKind::Purchases | JobKind::Relations),
        JobKind::Relations => job.kind == JobKind::Relations,
        _ => false,
    };
    needs_it && (earlier.seller.is_none() || earlier.seller == job.seller)
}

async fn read_queue(node: &Node) -> Result<Vec<(Key, Job)>, StoreError> {
    let queue = &KeyRange::extending(&layout::job_queue());
    let read = |transaction: Transaction| async move {
        let (keys, queued): (Vec<_>, Vec<_>) = transaction.range(queue, QUEUE_HEAD).await?.pairs.into_iter().unzip();
        let job_keys = queued.iter().map(|queued| Ok(layout::job(decode::<Queued>(queued)?.id)));
        let jobs = transaction.load_many::<Job>(&job_keys.collect::<Result<Vec<_>, StoreError>>()?).await?;
        Ok(keys.into_iter().zip(jobs).filter_map(|(key, job)| Some((key, job?))).collect())
    };
    node.store.transact(Urgency::within(PATIENCE), read).await
}
