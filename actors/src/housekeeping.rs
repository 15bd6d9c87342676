//! What a node does by the clock.

use crate::catalog::PRODUCT_CHANGES;
use crate::delivery::DELIVERY_CHANGES;
use crate::event::EVENTS;
use crate::{Node, terms};
use kupon_cluster::ShardId;
use kupon_store::trash;
use std::time::Duration;
use tokio::time::sleep;

const TICK: Duration = Duration::from_millis(200);
const RETENTION_INTERVAL: Duration = Duration::from_secs(2);
const COMMITTER_IDLE: Duration = Duration::from_secs(30);

pub(crate) fn start(node: &Node) {
    every(node, TICK, |node| async move { node.shards.tick() });
    every(node, TICK, |node| async move { node.terms.follow().await });
    every(node, COMMITTER_IDLE, |node| async move { node.committers.passivate_idle() });
    every(node, crate::status::SAMPLE_INTERVAL, |node| async move { node.sample_load() });
    every(node, RETENTION_INTERVAL, enforce_retention);
}

fn every<F: Future<Output = ()> + Send>(node: &Node, interval: Duration, chore: impl Fn(Node) -> F + Send + 'static) {
    let handle = node.clone();
    node.spawn(async move {
        loop {
            sleep(interval).await;
            chore(handle.clone()).await;
        }
    });
}

/// The owner of the first shard does this for all; two at once would only conflict.
async fn enforce_retention(node: Node) {
    while node.shards.get(ShardId(0)).is_some() {
        let now = node.clock.now().millis();
        let chores = [
            trash::empty(&node.store, now).await,
            EVENTS.trim(&node.store, now, node.settings.log_caps).await,
            PRODUCT_CHANGES.trim(&node.store, now, node.settings.log_caps).await,
            DELIVERY_CHANGES.trim(&node.store, now, node.settings.log_caps).await,
            node.delete_old_events().await,
            node.delete_old_outcomes().await,
            node.delete_expired_relations().await,
            terms::NOTICES.trim(&node.store, now, terms::NOTICE_CAPS).await,
        ];
        if let Some(error) = chores.iter().find_map(|has_more| has_more.as_ref().err()) {
            tracing::warn!(%error, "cannot delete what is past its retention");
        }
        if !chores.iter().any(|has_more| matches!(has_more, Ok(true))) {
            break;
        }
    }
}
