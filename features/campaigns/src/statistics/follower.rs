//! Follows the event log into the statistics and the interests, off the path of any checkout.
//!
//! One node does it for all. Each round stores its sums with its checkpoint, so an event counts once.

use super::{Gap, Row, Statistics};
use crate::keys;
use async_trait::async_trait;
use foldhash::HashMap;
use kupon_actors::event::{EVENTS, Event};
use kupon_actors::{Error, erasure::UserData};
use kupon_catalog::interests::Interests;
use kupon_cluster::Failure;
use kupon_cluster::follower::{Batch, Follower};
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::{Currency, Timestamp, coupon_type::TypeNumber};
use kupon_store::log::{Cursor, Entry, Log};
use kupon_store::{BULK_TIMEOUT, Key, StoreError, Transaction, Urgency, background, batches};
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const STATISTICS_READER: &str = "statistics";
/// A round ends once it has this much to write, or has read for this long. Large rounds write each key less often.
const ROWS_PER_ROUND: usize = 12_000;
const INTEREST_BYTES_PER_ROUND: usize = 4_000_000;
const READING_TIME_PER_ROUND: Duration = Duration::from_secs(2);
const WAIT_MAX: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct StatisticsFollower {
    pub statistics: Statistics,
    /// What a round's size is divided by, after rounds that were too large for a transaction.
    pub shrinkage: usize,
}

#[derive(Default)]
struct Round {
    figures: HashMap<(Scope, Day, Currency), Figures>,
    /// By number, since an import gives coupons by the million.
    given: HashMap<(TypeNumber, Day), Figures>,
    interests: Interests,
}

impl Round {
    fn take(&mut self, Entry { at_millis, event: events, .. }: Entry<Vec<Event>>, complete_from: Option<Timestamp>) {
        let today = Day::of(Timestamp::from_millis(at_millis));
        for event in events.into_iter().inspect(|_| background::step()) {
            match event {
                Event::Issued { coupons, .. } => {
                    for (number, count) in coupons.into_iter().flat_map(|(_, types)| types) {
                        self.given.entry((number, today)).or_default().issued += i64::from(count);
                    }
                }
                Event::Won { type_number, wheel, .. } => {
                    let given = self.given.entry((type_number, today)).or_default();
                    *(if wheel.is_some() { &mut given.won } else { &mut given.collected }) += 1;
                }
                // An earlier order may never have been counted, so nothing is taken back from it.
                Event::Counted { at, currency, figures } if complete_from.is_none_or(|from| from <= at) => {
                    figures.into_iter().for_each(|(scope, it)| {
                        self.figures.entry((scope, Day::of(at), currency)).or_default().add(it)
                    });
                }
                Event::Bought { user, at, goods } => {
                    goods.iter().for_each(|it| self.interests.note_purchase(&user, at, it))
                }
                _ => {}
            }
        }
    }

    fn is_full(&self, shrinkage: usize) -> bool {
        (self.figures.len() + self.given.len()) * shrinkage >= ROWS_PER_ROUND
            || self.interests.bytes() * shrinkage >= INTEREST_BYTES_PER_ROUND
    }
}

/// Records that figures from before `until` may be lacking.
pub fn note_gap(transaction: &Transaction, until: Timestamp) {
    transaction.save(keys::statistics_gap(), &Gap(until));
}

impl Follower for StatisticsFollower {
    type Event = Vec<Event>;

    const LOG: Log<Vec<Event>> = EVENTS;
    const INTERVAL: Duration = Duration::from_secs(1);

    async fn apply(&mut self, batch: &mut Batch<Vec<Event>>) -> Result<(), Failure> {
        let (statistics, mut round, started) = (&self.statistics, Round::default(), Instant::now());
        let (now, earlier_gap) = (statistics.clock.now(), statistics.complete_from().await?);
        while batch.has_more() && !round.is_full(self.shrinkage) {
            let complete_from = if batch.has_missed() { Some(now) } else { earlier_gap };
            match batch.next() {
                Some(entry) => round.take(entry, complete_from),
                None if started.elapsed() < READING_TIME_PER_ROUND => batch.read_on().await?,
                None => break,
            }
        }
        statistics.name_types(&mut round).await?;
        let (sums, has_missed) = (statistics.new_sums(&round).await?, batch.has_missed());
        let write = |transaction: &Transaction| {
            sums.iter().for_each(|(key, sum)| transaction.save(key.clone(), sum));
            round.interests.write(transaction, now);
            if has_missed {
                note_gap(transaction, now);
            }
        };
        let outcome = batch.commit(&write).await;
        let is_too_large = matches!(outcome, Err(StoreError::TooLarge(_)));
        self.shrinkage = if is_too_large { (2 * self.shrinkage).min(ROWS_PER_ROUND) } else { 1 };
        metrics::counter!("kupon_digest_gaps_total").increment((has_missed && outcome.is_ok()).into());
        Ok(outcome?)
    }
}

#[async_trait]
impl UserData for Statistics {
    async fn has_read(&self, transaction: &Transaction, last: Cursor) -> Result<bool, StoreError> {
        EVENTS.has_read(transaction, STATISTICS_READER, last).await
    }
}

impl Statistics {
    async fn name_types(&self, round: &mut Round) -> Result<(), Error> {
        if round.given.keys().any(|(number, _)| !self.terms.types().has_heard_of(*number)) {
            self.terms.catch_up().await?;
        }
        let types = self.terms.types();
        for ((number, day), given) in round.given.drain() {
            // A type that cannot be loaded must not hold up the figures of all others.
            let Some(terms) = types.get(number).map(|entry| &entry.terms) else {
                tracing::error!(
                    number = number.0,
                    "coupons of a type that cannot be loaded are left out of the statistics"
                );
                metrics::counter!("kupon_digest_gaps_total").increment(1);
                continue;
            };
            for scope in [Scope::Type(terms.id().clone()), Scope::Funder(terms.seller().cloned()), Scope::All] {
                round.figures.entry((scope, day, terms.spec().currency)).or_default().add(given);
            }
        }
        Ok(())
    }

    /// Read ahead in small parts. Whoever changes these also moves the checkpoint, which the commit checks.
    async fn new_sums(&self, round: &Round) -> Result<Vec<(Key, Row)>, StoreError> {
        let rows =
            Vec::from_iter(round.figures.keys().map(|(scope, day, currency)| keys::figures(scope, *day, *currency)));
        let stored = batches::read::<Row>(&self.store, &rows, BULK_TIMEOUT).await?;
        let sum = |(stored, &(mut sum)): (Option<Row>, &Figures)| {
            stored.into_iter().for_each(|Row(stored)| sum.add(stored));
            Row(sum)
        };
        Ok(rows.into_iter().zip(stored.into_iter().zip(round.figures.values()).map(sum)).collect())
    }

    /// Waits a while for the orders placed before `moment` to be in the interests.
    pub(crate) async fn wait_for(&self, moment: Timestamp) -> Result<(), Error> {
        let is_behind = |transaction: Transaction| async move {
            let next = EVENTS
                .next_after(&transaction, EVENTS.checkpoint(&transaction, STATISTICS_READER).await?.cursor)
                .await?;
            Ok(next.is_some_and(|next| next.at_millis <= moment.millis()))
        };
        let started = Instant::now();
        while self.store.transact(Urgency::background(), is_behind).await? && started.elapsed() < WAIT_MAX {
            sleep(StatisticsFollower::INTERVAL / 10).await;
        }
        Ok(())
    }
}
