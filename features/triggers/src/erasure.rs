//! Erases a user from relations, inboxes, events and the webhooks' outboxes.

use crate::events::{EventHeading, Events, Run};
use crate::feed::{CouponFeed, DeliveryFeed, Feed};
use crate::recipe::{Event, Profile, own};
use crate::webhooks::Letter;
use crate::{inbox::OutcomeList, keys, relations::Relations, relay::RELAY, reminders::Holders, rules::TriggerRules};
use async_trait::async_trait;
use kupon_actors::erased::{Erased, nobody};
use kupon_actors::erasure::{SharedList, UserData, clear_all, edit, without};
use kupon_actors::{Error, layout};
use kupon_domain::{Id, Timestamp, template::lookup};
use kupon_store::record::{Json, decode};
use kupon_store::{Key, KeyRange, StoreError, Transaction, log::Cursor};
use serde_json::Value;
use std::time::Duration;

/// A run that takes longer is stuck, and holds up no erasure.
const RUN_TIMEOUT: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone)]
pub(crate) struct ErasedTriggers {
    pub relations: Relations,
    pub events: Events,
}

impl ErasedTriggers {
    fn profile_key(&self, user: &Id) -> Key {
        keys::profile(self.events.cluster.shard_of(user), user)
    }
}

#[async_trait]
impl UserData for ErasedTriggers {
    async fn erase(&self, user: &Id) -> Result<(), Error> {
        let (store, profile) = (&self.events.store, self.profile_key(user));
        let unrelate = |transaction: &Transaction, _, value: &[u8]| {
            decode(value).map(|relation| self.relations.erase_relation(transaction, &relation))
        };
        clear_all(store, keys::relations_of(user), &unrelate).await?;
        let clear = |transaction: &Transaction, key, _: &[u8]| {
            if key == profile {
                transaction.clear_record(key)
            } else {
                transaction.clear(key)
            };
            Ok(())
        };
        Ok(clear_all(store, KeyRange::extending(&profile), &clear).await?)
    }

    /// Until the erasure ends, this keeps earlier events from reaching the user.
    fn begin(&self, transaction: &Transaction, user: &Id, at: Timestamp) {
        transaction.save(self.profile_key(user), &Profile::erased(at));
    }

    async fn has_read(&self, transaction: &Transaction, last: Cursor) -> Result<bool, StoreError> {
        Ok(CouponFeed::LOG.has_read(transaction, &CouponFeed::reader_name(RELAY), last).await?
            && DeliveryFeed::LOG.has_read(transaction, &DeliveryFeed::reader_name(RELAY), last).await?)
    }

    async fn finish(&self, transaction: &Transaction, user: &Id, at: Timestamp) -> Result<(), StoreError> {
        let key = self.profile_key(user);
        match transaction.load::<Profile>(&key).await?.filter(|profile| profile.erased_at == Some(at)) {
            Some(profile) if profile == Profile::erased(at) => transaction.clear(key),
            Some(mut profile) => {
                profile.erased_at = None;
                transaction.save(key, &profile);
            }
            None => {}
        }
        Ok(())
    }

    fn shared_lists(&self) -> Vec<Box<dyn SharedList>> {
        let plain = <dyn SharedList>::plain;
        vec![
            plain(layout::space("holders"), |transaction, erased, key, value| {
                let (_, issued_at) = keys::parse_holders(key)?;
                edit(transaction, key, value, |Holders(users)| without(users, |user| erased.had(user, issued_at)))
            }),
            Box::new(self.events.clone()),
            plain(layout::space("outcomes-at"), |transaction, erased, key, value| {
                edit(transaction, key, value, |OutcomeList { shard, outcomes }| {
                    // This also deletes what came of earlier events just as the user was being erased.
                    for (user, id) in outcomes.extract_if(.., |(user, id)| erased.had(user, id.event_at)) {
                        transaction.clear(id.key(*shard, &user));
                    }
                    !outcomes.is_empty()
                })
            }),
            plain(layout::space("outbox"), |transaction, erased, key, value| {
                edit(transaction, key, value, |letter: &mut Letter| !erased.is_in_envelope(&letter.body))
            }),
        ]
    }
}

#[async_trait]
impl SharedList for Events {
    fn range(&self) -> KeyRange {
        layout::space("event")
    }

    /// A URL may spell an id with escapes.
    fn may_name(&self, erased: &Erased, _: &[u8], value: &[u8]) -> bool {
        value.contains(&b'%') || erased.may_be_in(value)
    }

    async fn scrub(
        &self,
        transaction: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError> {
        let (is_run, rules) = (layout::texts_of(key)?.len() > 2, self.rules.seen_by(transaction).await?);
        let stored = (!is_run).then(|| decode::<Json<Event>>(value)).transpose()?;
        let Some(event) = stored.and_then(|Json(event)| scrubbed(erased, &rules, &event)) else { return Ok(true) };
        let runs = transaction.scan(KeyRange::extending(key).after(key)).await?;
        for (_, run) in &runs {
            // Others are still to get their messages from it.
            if decode::<Run>(run)?.is_running() && self.clock.now() < event.at.plus(RUN_TIMEOUT) {
                return Ok(false);
            }
        }
        let heading_key = keys::event_heading(event.at, &event.id);
        if let Some(heading) =
            transaction.load::<EventHeading>(&heading_key).await?.filter(|it| it.target != event.target)
        {
            transaction.save(heading_key, &EventHeading { target: event.target.clone(), ..heading });
            for (key, run) in runs {
                transaction
                    .save(key, &Run { audience: "those of a target that has been erased".into(), ..decode(&run)? });
            }
        }
        transaction.save(key.into(), &Json(event));
        Ok(true)
    }
}

/// What is left of an event that names one of them. All of its data goes, since the rest may be about the user too.
fn scrubbed(erased: &Erased, rules: &TriggerRules, event: &Event) -> Option<Event> {
    let (at, data) = (event.at, Value::Object(event.data.clone()));
    let is_named = match own::is_own(&event.kind) {
        true => erased.is_in_own(&data, at),
        false => {
            let answering = rules.recipes.all().map(|(_, recipe)| recipe).filter(|recipe| recipe.spec.on == event.kind);
            let mut audiences = answering.filter_map(|recipe| lookup(&event.data, recipe.user_field()?));
            audiences.any(|users| erased.is_in(users, true, at))
                || erased.is_in(&data, false, at)
                || event.sender.iter().chain([&event.target]).any(|id| erased.is_name(id, false, at))
        }
    };
    let scrub = |id: &Id| if erased.had(id, at) { nobody() } else { id.clone() };
    let (target, sender) = (scrub(&event.target), event.sender.as_ref().map(scrub));
    is_named.then(|| Event { target, sender, data: Default::default(), ..event.clone() })
}
