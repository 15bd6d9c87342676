//! Each shared list that can name a user, and how a record of it is changed.

use super::{Subject, urgency};
use crate::archive::{Expiring, Recipients, drop_parcels};
use crate::delivery::DELIVERY_CHANGES;
use crate::demand::Interest;
use crate::event::EVENTS;
use crate::layout::{self, Json, Stored};
use crate::rules::Rules;
use crate::trigger::{Holders, OutcomeList};
use crate::webhook::Letter;
use crate::{DeadLetter, EventHeading, Job, LedgerEntry, Node, RowError, Run};
use aho_corasick::AhoCorasick;
use foldhash::HashMap;
use kupon_domain::erasure::Erased;
use kupon_domain::trigger::{Event, Recipe};
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{KeyRange, StoreError, Transaction, log::Cursor};
use std::{sync::Arc, time::Duration};

/// A run that takes longer is stuck, and holds up no erasure.
const RUN_PATIENCE: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Ledger,
    EventLog,
    DeliveryLog,
    Interests,
    Expiries,
    Holders,
    Events,
    Outcomes,
    Outboxes,
    DeadLetters,
    Tallies,
    JobErrors,
    Jobs,
    Archive,
}

impl Place {
    /// Whatever is made from another comes after it. A stored pass refers to these by position.
    pub const ALL: [Self; 14] = [
        Self::Ledger,
        Self::EventLog,
        Self::DeliveryLog,
        Self::Interests,
        Self::Expiries,
        Self::Holders,
        Self::Events,
        Self::Outcomes,
        Self::Outboxes,
        Self::DeadLetters,
        Self::Tallies,
        Self::JobErrors,
        Self::Jobs,
        Self::Archive,
    ];

    pub fn range(self) -> KeyRange {
        layout::space(match self {
            Self::EventLog => return EVENTS.entries(),
            Self::DeliveryLog => return DELIVERY_CHANGES.entries(),
            Self::Ledger => "ledger",
            Self::Interests => "interest",
            Self::Expiries => "expiry",
            Self::Holders => "holders",
            Self::Events => "event",
            Self::Outcomes => "outcomes-at",
            Self::Outboxes => "outbox",
            Self::DeadLetters => "dead-letter",
            Self::Tallies => "job-tally",
            Self::JobErrors => "job-error",
            Self::Jobs => "job",
            Self::Archive => "purge",
        })
    }
}

/// The erasures of one pass.
pub(super) struct Batch {
    erased: Erased,
    cutoffs: HashMap<Id, Cursor>,
    names: AhoCorasick,
}

impl Batch {
    /// `subjects` are in commit order.
    pub fn new(subjects: &[(Cursor, Subject)], rules: &Rules) -> Result<Self, StoreError> {
        let (mut erased, mut cutoffs) = (Erased::default(), HashMap::default());
        for (cursor, subject) in subjects {
            match subject {
                Subject::User { id, at, .. } => {
                    erased.users.insert(id.to_string(), *at);
                    cutoffs.insert(id.clone(), *cursor);
                }
                Subject::Delivery(no) => _ = erased.deliveries.insert(no.to_string()),
            }
        }
        let field_of = |(_, recipe): (_, &Recipe)| Some((recipe.spec.on.clone(), recipe.user_field()?.into()));
        erased.user_fields = rules.all().filter_map(field_of).collect();
        let names = erased.users.keys().chain(&erased.deliveries);
        let spellings = names.flat_map(|name| [name.clone(), name.replace('\\', "\\\\").replace('"', "\\\"")]);
        Ok(Self { names: AhoCorasick::new(spellings).map_err(layout::unreadable)?, erased, cutoffs })
    }

    /// Spares most records their decoding.
    pub fn may_be_in(&self, place: Place, key: &[u8], value: &[u8]) -> bool {
        match place {
            Place::DeadLetters => true,
            Place::Tallies => self.names.is_match(key),
            Place::Events if value.contains(&b'%') => true,
            _ => self.names.is_match(value),
        }
    }

    /// For a key that ends in a versionstamp.
    fn had(&self, user: &Id, key: &[u8]) -> bool {
        self.cutoffs.get(user).is_some_and(|cutoff| Cursor::of(key) <= *cutoff)
    }
}

/// `change` says whether anything is left of the record.
fn edit<R: Record>(
    transaction: &Transaction,
    key: &[u8],
    value: &[u8],
    change: impl FnOnce(&mut R) -> bool,
) -> Result<(), StoreError> {
    let mut record = decode(value)?;
    let before = encode(&record);
    match change(&mut record).then(|| encode(&record)) {
        Some(after) if after == before => {}
        Some(after) => transaction.set(key.into(), after),
        None => transaction.clear(key.into()),
    }
    Ok(())
}

fn without(users: &mut Vec<Id>, is_erased: impl Fn(&Id) -> bool) -> bool {
    users.retain(|user| !is_erased(user));
    !users.is_empty()
}

impl Node {
    /// False if the record is still in use, and has to be looked at again.
    pub(super) async fn scrub(
        &self,
        transaction: &Transaction,
        batch: &Batch,
        place: Place,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError> {
        let (erased, had) = (&batch.erased, |user: &Id| batch.had(user, key));
        match place {
            Place::Ledger => edit(transaction, key, value, |entry: &mut LedgerEntry| {
                entry.user.take_if(|user| had(user));
                true
            })?,
            Place::EventLog => {
                EVENTS.rewrite(transaction, key, value, |events| events.iter_mut().for_each(|it| it.erase(had)))?
            }
            Place::DeliveryLog => DELIVERY_CHANGES.rewrite(transaction, key, value, |changes| {
                for delivery in changes.iter_mut().map(|change| &mut change.delivery) {
                    if erased.deliveries.contains(&*delivery.no) || delivery.user_id.get().is_some_and(had) {
                        delivery.erase();
                    }
                }
            })?,
            Place::Interests => edit(transaction, key, value, |interest: &mut Interest| {
                interest.signals.retain(|signal| !had(&signal.user) && !erased.had(&signal.user, signal.at));
                !interest.signals.is_empty()
            })?,
            Place::Expiries => edit(transaction, key, value, |entry: &mut Expiring| without(&mut entry.users, had))?,
            Place::Holders => {
                let (_, issued_at) = layout::parse_holders(key)?;
                edit(transaction, key, value, |Holders(users)| without(users, |user| erased.had(user, issued_at)))?
            }
            Place::Events => return scrub_event(transaction, erased, key, value, self.clock.now()).await,
            Place::Outcomes => edit(transaction, key, value, |OutcomeList { shard, outcomes }| {
                // This also deletes what came of earlier events just as the user was being erased.
                for (user, id) in outcomes.extract_if(.., |(user, id)| erased.had(user, id.event_at)) {
                    transaction.clear(id.key(*shard, &user));
                }
                !outcomes.is_empty()
            })?,
            Place::Outboxes => {
                edit(transaction, key, value, |letter: &mut Letter| !erased.is_in_envelope(&letter.body))?
            }
            Place::DeadLetters => decode::<DeadLetter>(value)?.erase(transaction, key, erased).await?,
            Place::Tallies => {
                // One who has a wallet again needs them, so that no line or message gives twice.
                if let Some(Some(user)) = layout::texts_of(key)?.get(2)
                    && erased.users.contains_key(user)
                    && self.stored_wallet(user).await?.is_none()
                {
                    transaction.clear_stored(key.into(), value);
                }
            }
            Place::JobErrors => edit(transaction, key, value, |error: &mut RowError| {
                scrub_error(erased, error);
                true
            })?,
            Place::Jobs => edit(transaction, key, value, |job: &mut Job| {
                job.failure.iter_mut().for_each(|error| scrub_error(erased, error));
                true
            })?,
            Place::Archive => self.scrub_parcels(transaction, erased, key, value).await?,
        }
        Ok(true)
    }

    async fn scrub_parcels(
        &self,
        archive: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<(), StoreError> {
        let (id, Recipients(users), mut gone) = (layout::parse_purge(key)?, decode(value)?, Vec::new());
        for user in users.into_iter().filter(|user| erased.had(user, id.archived_at())) {
            // An id has only its second, in which a new user of the same id may have got a parcel.
            let is_older = erased.had(&user, id.archived_at().plus(Duration::from_secs(1)));
            if is_older || self.stored_wallet(&user).await?.is_none_or(|wallet| wallet.archived.is_none()) {
                gone.push(user);
            }
        }
        drop_parcels(archive, key, &gone).await
    }

    pub(crate) async fn stored_wallet(&self, user: &str) -> Result<Option<Arc<Wallet>>, StoreError> {
        let key = &layout::wallet(self.cluster.shard_of(user), user);
        let read = |transaction: Transaction| async move { transaction.load::<Stored<Wallet>>(key).await };
        Ok(self.store.transact(urgency(), read).await?.map(|Stored(wallet)| wallet))
    }
}

fn scrub_error(erased: &Erased, RowError { detail, .. }: &mut RowError) {
    let is_quoted = detail.split(['"', ',', ';', '`']).any(|part| erased.users.contains_key(part));
    if is_quoted || erased.is_in_words(detail, Timestamp::MIN) {
        *detail = "the line was refused, and named a user who has been erased since".into();
    }
}

async fn scrub_event(
    transaction: &Transaction,
    erased: &Erased,
    key: &[u8],
    value: &[u8],
    now: Timestamp,
) -> Result<bool, StoreError> {
    let is_run = layout::texts_of(key)?.len() > 2;
    let Some(event) =
        (!is_run).then(|| decode::<Json<Event>>(value)).transpose()?.and_then(|it| erased.scrubbed(&it.0))
    else {
        return Ok(true);
    };
    let runs = transaction.scan(KeyRange::extending(key).after(key)).await?;
    for (_, run) in &runs {
        // Others are still to get their messages from it.
        if decode::<Run>(run)?.is_running() && now < event.at.plus(RUN_PATIENCE) {
            return Ok(false);
        }
    }
    let heading_key = layout::event_heading(event.at, &event.id);
    if let Some(heading) = transaction.load::<EventHeading>(&heading_key).await?.filter(|it| it.target != event.target)
    {
        transaction.save(heading_key, &EventHeading { target: event.target.clone(), ..heading });
        for (key, run) in runs {
            transaction.save(key, &Run { audience: "those of a target that has been erased".into(), ..decode(&run)? });
        }
    }
    transaction.save(key.into(), &Json(event));
    Ok(true)
}
