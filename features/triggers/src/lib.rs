//! If this, then that: relations, events, the recipes that answer them, fatigue, and webhooks.
//!
//! An event is stored with a run for each recipe that answers it. A run is worked off page by page, and each user's
//! part is decided and stored in that user's shard. A user's outcome of a run has one key, so whatever is done twice
//! finds it, and does nothing. `recipe`, `relation` and `webhook` are the rules, as plain functions.

mod capture;
mod erasure;
mod events;
mod fan_out;
pub mod feed;
#[cfg(test)]
mod golden;
mod inbox;
mod keys;
mod mail;
mod preview;
pub mod recipe;
mod recipes;
pub mod relation;
mod relations;
mod relay;
mod reminders;
mod round;
mod rules;
pub mod webhook;
mod webhooks;

pub use capture::{Capture, CaptureReport, CapturedLine};
pub use events::{EventHeading, Events, Run, RunState};
pub use inbox::{Filed, Inboxes, MessageId};
pub use preview::{Previews, Reach, VariantReach};
pub use recipes::Recipes;
pub use relations::{RELATIONS, Relations, follows};
pub use relay::RELAY;
pub use rules::{Endpoint, TriggerRules};
pub use webhooks::Webhooks;

use kupon_actors::{Node, rules::Rules};
use kupon_store::StoreError;
use std::{sync::Arc, time::Duration};

#[derive(Debug, Clone)]
pub struct Settings {
    /// How long before its end a coupon is about to expire.
    pub expiry_notice: Duration,
    /// The private networks that webhooks may reach.
    pub webhook_networks: Vec<ipnet::IpNet>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { expiry_notice: Duration::from_secs(24 * 3_600), webhook_networks: Vec::new() }
    }
}

pub struct Triggers {
    pub rules: Arc<Rules<TriggerRules>>,
    pub relations: Relations,
    pub events: Events,
    pub recipes: Recipes,
    pub inboxes: Inboxes,
    pub previews: Previews,
    pub capture: Capture,
    pub webhooks: Webhooks,
}

impl Triggers {
    pub async fn start(node: &Node, settings: &Settings) -> Result<Self, StoreError> {
        let rules = Rules::new(&node.store, &node.clock);
        let (relations, events, recipes) =
            (Relations::start(node), Events::start(node, &rules), Recipes::new(node, &rules));
        let (webhooks, server) = (Webhooks::start(node, &rules, &settings.webhook_networks), round::Server::new(node));
        let mail = node.shards.register((server.clone(), rules.clone(), webhooks.wakeup.clone()));
        fan_out::start(node, &events, &relations, mail);
        relay::start(node, &events, &recipes, &webhooks).await?;
        reminders::start(node, &rules, settings.expiry_notice);
        node.erasures
            .register(Arc::new(erasure::ErasedTriggers { relations: relations.clone(), events: events.clone() }));
        Ok(Self {
            inboxes: Inboxes::start(node, &events),
            previews: Previews {
                recipes: recipes.clone(),
                relations: relations.clone(),
                server,
                bulk: node.bulk.clone(),
            },
            capture: Capture { relations: relations.clone(), events: events.clone(), bulk: node.bulk.clone() },
            rules,
            relations,
            events,
            recipes,
            webhooks,
        })
    }
}
