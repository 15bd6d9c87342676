//! Webhooks, to the Standard Webhooks specification. Each endpoint has an outbox in the store and a
//! worker of its own, so one that is dead delays nothing else.

mod addresses;
mod outbox;
mod sender;

pub(crate) use outbox::deliver_forever;

use crate::{Author, DeadLetter, Error, Node, Origin, feed, layout};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use kupon_domain::{Id, Invalid, Timestamp, trigger::Event, webhook::WebhookSpec};
use kupon_store::Transaction;
use kupon_store::record::{Record, encode};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const SECRET_PREFIX: &str = "whsec_";
/// A secret that was replaced signs beside the new one for this long, while the receiver changes over.
const ROTATION: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    /// With its secret.
    pub spec: WebhookSpec,
    /// Names its outbox and its dead letters, which a later webhook of the same id does not share.
    pub(crate) serial: u64,
    pub(crate) retired_secret: Option<(String, Timestamp)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub id: Id,
    pub body: Bytes,
    pub queued_at: Timestamp,
    pub failures: u32,
}

impl Record for Letter {}

impl Endpoint {
    pub fn origin(&self, id: Id) -> Origin {
        Origin::Webhook { id, name: Id::derived("", &self.serial) }
    }
}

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
    to.for_each(|endpoint| transaction.append(&layout::unsent(endpoint.serial), letter.clone()));
}

pub(crate) fn post_again(transaction: &Transaction, to: &Endpoint, dead: &DeadLetter, now: Timestamp) {
    let letter = Letter { id: dead.id.clone(), body: dead.body.clone(), queued_at: now, failures: 0 };
    transaction.append(&layout::unsent(to.serial), encode(&letter));
}

impl Node {
    /// Also says whether it is new.
    pub async fn put_webhook(&self, id: &Id, spec: &WebhookSpec, author: &Author) -> Result<(Endpoint, bool), Error> {
        if spec.secret.as_deref().is_some_and(|secret| key_of(secret).is_none()) {
            return Err(Invalid::value("secret", format!("write {SECRET_PREFIX} and 24 to 64 bytes in base64")).into());
        }
        let guard = addresses::Guard::new(&self.settings);
        guard.check_ahead(&spec.url).await.map_err(|problem| Invalid::value("url", problem))?;
        let (serial, fresh) =
            (rand::random(), format!("{SECRET_PREFIX}{}", STANDARD.encode(rand::random::<[u8; 32]>())));
        self.make_rule(id, author, |before: Option<&Endpoint>, _| {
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
