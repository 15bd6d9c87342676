//! Webhooks, to the Standard Webhooks specification. Each endpoint has an outbox in the store and
//! turns of its own, so one that is dead delays nothing else.

mod addresses;
mod outbox;
mod sender;

use crate::rules::{Endpoint, TriggerRules};
use crate::{feed, keys, recipe::Event, webhook::WebhookSpec};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use kupon_actors::dead_letter::{DeadLetter, DeadLetters, Origin};
use kupon_actors::rules::{Rules, Versioned};
use kupon_actors::{Clock, Error, Node, document::Edit};
use kupon_cluster::{Cluster, queue::Wakeup};
use kupon_domain::{Id, Invalid, Timestamp};
use kupon_store::record::{Record, encode};
use kupon_store::{Store, Transaction};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const SECRET_PREFIX: &str = "whsec_";
/// A secret that was replaced signs beside the new one for this long, while the receiver changes over.
const ROTATION: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone)]
pub struct Webhooks {
    store: Store,
    clock: Clock,
    cluster: Cluster,
    rules: Arc<Rules<TriggerRules>>,
    dead_letters: DeadLetters,
    guard: addresses::Guard,
    pub(crate) wakeup: Wakeup,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub id: Id,
    pub body: Bytes,
    pub queued_at: Timestamp,
    pub failures: u32,
}

impl Record for Letter {}

fn key_of(secret: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret.strip_prefix(SECRET_PREFIX)?).ok().filter(|key| (24..=64).contains(&key.len()))
}

pub(crate) fn post<'a>(
    transaction: &Transaction,
    to: impl Iterator<Item = &'a Endpoint>,
    event: &Event,
    now: Timestamp,
) {
    let letter = encode(&Letter { id: event.id.clone(), body: feed::envelope(event), queued_at: now, failures: 0 });
    to.for_each(|endpoint| transaction.append(&keys::unsent(endpoint.serial), letter.clone()));
}

impl Webhooks {
    pub(crate) fn start(node: &Node, rules: &Arc<Rules<TriggerRules>>, allowed: &[ipnet::IpNet]) -> Self {
        let (store, clock, cluster, rules) =
            (node.store.clone(), node.clock.clone(), node.cluster.clone(), rules.clone());
        let (dead_letters, guard) = (node.dead_letters.clone(), addresses::Guard::new(allowed));
        let webhooks = Self { store, clock, cluster, rules, dead_letters, guard, wakeup: Wakeup::default() };
        kupon_cluster::queue::run(&node.tasks.bulk(), &webhooks.wakeup, webhooks.clone());
        webhooks
    }

    /// Puts dead letters of the webhook `id` back into its outbox.
    pub async fn replay(&self, id: &Id, origin: &Origin, letters: &[DeadLetter]) -> Result<(), Error> {
        let (outbox, now) = (keys::unsent(self.rules.get::<Endpoint>(id).await?.rule.serial), self.clock.now());
        let resend = |transaction: &Transaction, dead: &DeadLetter| {
            let letter = Letter { id: dead.id.clone(), body: dead.body.clone(), queued_at: now, failures: 0 };
            transaction.append(&outbox, encode(&letter));
        };
        Ok(self.dead_letters.resolve(origin, letters, &resend).await?)
    }

    pub async fn put(&self, id: &Id, spec: &WebhookSpec, edit: &Edit) -> Result<Versioned<Endpoint>, Error> {
        if spec.secret.as_deref().is_some_and(|secret| key_of(secret).is_none()) {
            return Err(Invalid::value("secret", format!("write {SECRET_PREFIX} and 24 to 64 bytes in base64")).into());
        }
        self.guard.check_ahead(&spec.url).await.map_err(|problem| Invalid::value("url", problem))?;
        let (serial, fresh) =
            (rand::random(), format!("{SECRET_PREFIX}{}", STANDARD.encode(rand::random::<[u8; 32]>())));
        self.rules
            .put(id, edit, |before: Option<&Endpoint>, _| {
                let earlier = before.and_then(|before| before.spec.secret.clone());
                let secret = spec.secret.clone().or(earlier.clone()).or(Some(fresh.clone()));
                let retired_secret = match earlier.filter(|earlier| Some(earlier) != secret.as_ref()) {
                    Some(replaced) => Some((replaced, self.clock.now().plus(ROTATION))),
                    None => before.and_then(|before| before.retired_secret.clone()),
                };
                let serial = before.map_or(serial, |before| before.serial);
                Endpoint { spec: WebhookSpec { secret, ..spec.clone() }, serial, retired_secret }
            })
            .await
    }
}
