//! A user's outcomes: the messages among them, their clicks, and the answer to "why".

use super::Run;
use crate::events::{Events, RETENTION};
use crate::recipe::{Event, Outcome};
use crate::{keys, recipe::results::Measure, recipes::Counts};
use kupon_actors::{Clock, Error, Node};
use kupon_cluster::{Cluster, ShardId};
use kupon_domain::{Digest, Id, Timestamp};
use kupon_store::record::{Record, decode};
use kupon_store::{Key, Listing, PageRequest, Store, StoreError, TIMEOUT, Transaction, Urgency, batches};
use serde::{Deserialize, Serialize};
use std::fmt;

const EXPIRED_LISTS_PER_ROUND: usize = 16;

/// Names a run. With a user, it names an outcome and its message.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct MessageId {
    pub(crate) event_at: Timestamp,
    run: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Filed {
    pub id: MessageId,
    pub outcome: Outcome,
}

/// What one transaction wrote, so that it can be deleted without a scan.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutcomeList {
    pub shard: ShardId,
    pub outcomes: Vec<(Id, MessageId)>,
}

impl Record for Filed {}
impl Record for OutcomeList {}

impl MessageId {
    pub(crate) fn of(event: &Event, recipe: &Id) -> Self {
        Self { event_at: event.at, run: u64::from_be_bytes(Digest::of(&(&event.id, recipe)).sha256()) }
    }

    fn parse(text: &str) -> Option<Self> {
        let number = u128::from_str_radix(text, 16).ok()?;
        Some(Self { event_at: Timestamp::from_millis((number >> 64).try_into().ok()?), run: number as u64 })
    }

    pub(crate) fn key(self, shard: ShardId, user: &str) -> Key {
        keys::outcome(shard, user, self.event_at, self.run)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}{:016x}", self.event_at.millis(), self.run)
    }
}

#[derive(Clone)]
pub struct Inboxes {
    store: Store,
    clock: Clock,
    cluster: Cluster,
    events: Events,
}

impl Inboxes {
    pub(crate) fn start(node: &Node, events: &Events) -> Self {
        let inboxes = Self {
            store: node.store.clone(),
            clock: node.clock.clone(),
            cluster: node.cluster.clone(),
            events: events.clone(),
        };
        node.retain("outcomes", inboxes.clone(), Self::delete_old);
        inboxes
    }

    /// The newest event first.
    pub async fn outcomes(
        &self,
        user: &Id,
        page: &PageRequest,
        keep: impl Fn(&Outcome) -> bool,
    ) -> Result<Listing<Filed>, Error> {
        Ok(self
            .store
            .list(keys::outcomes(self.cluster.shard_of(user), user), page, |filed: &Filed| keep(&filed.outcome))
            .await?)
    }

    /// Only the first click counts.
    pub async fn click(&self, user: &Id, id: &str) -> Result<Filed, Error> {
        let not_found = || Error::NotFound(format!("user {user:?} has no message {id:?}"));
        let key = &MessageId::parse(id).ok_or_else(not_found)?.key(self.cluster.shard_of(user), user);
        let click = |transaction: Transaction| async move {
            let (mut stored, rules) =
                futures::try_join!(transaction.load::<Filed>(key), self.events.rules.seen_by(&transaction))?;
            if let Some(filed) = &mut stored
                && let Some(variant) = filed.outcome.click(self.clock.now())
            {
                let mut counts = Counts::default();
                counts.add(variant, Measure::Clicks, rules.has_variant(variant).into());
                counts.write(&transaction);
                transaction.save(key.clone(), filed);
            }
            Ok(stored.filter(|filed| filed.outcome.message().is_some()))
        };
        self.store.transact(Urgency::request(), click).await?.ok_or_else(not_found)
    }

    /// Each run of the event, with what it did for the user if the user's turn has come.
    pub async fn explain(&self, event: &Id, user: &Id) -> Result<(Event, Vec<(Run, Option<Filed>)>), Error> {
        let ((event, runs), shard) = (self.events.get(event).await?, self.cluster.shard_of(user));
        let keys: Vec<_> = runs.iter().map(|run| MessageId::of(&event, &run.recipe).key(shard, user)).collect();
        let outcomes = batches::read(&self.store, &keys, TIMEOUT).await?;
        Ok((event, runs.into_iter().zip(outcomes).collect()))
    }

    /// Deletes some that are past their retention, and says whether more are.
    async fn delete_old(self) -> Result<bool, StoreError> {
        let due = &keys::outcome_lists_until(self.clock.now().minus(RETENTION));
        let delete = |transaction: Transaction| async move {
            let page = transaction.range(due, EXPIRED_LISTS_PER_ROUND).await?;
            for (key, value) in page.pairs {
                let OutcomeList { shard, outcomes } = decode(&value)?;
                outcomes.iter().for_each(|(user, id)| transaction.clear(id.key(shard, user)));
                transaction.clear(key);
            }
            Ok(page.more)
        };
        self.store.transact(Urgency::cleanup(), delete).await
    }
}
