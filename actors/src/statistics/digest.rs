//! Follows the event log into the statistics and the interests, off the path of any checkout.
//!
//! One node does it for all. Each round stores its sums with its cursor, so an event counts once.

use crate::demand::Interests;
use crate::event::{EVENTS, Event};
use crate::layout::Owned;
use crate::node::BULK_PATIENCE;
use crate::{Error, Node, batches, layout};
use foldhash::HashMap;
use kupon_cluster::ShardId;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::{Currency, Timestamp};
use kupon_store::log::{Cursor, Entry, Reading};
use kupon_store::{Key, Priority, StoreError, Transaction, Urgency, background, record::Record};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_secs(1);
const ENTRIES_A_READ: usize = 2_000;
/// A round ends once it has this much to write, or has read for this long. Large rounds write each key less often.
const ROWS_A_ROUND: usize = 12_000;
const INTEREST_BYTES_A_ROUND: usize = 4_000_000;
const READING_TIME_A_ROUND: Duration = Duration::from_secs(2);
const WAIT_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub cursor: Cursor,
    /// Set once events have been missed: what happened before this may be lacking.
    pub complete_from: Option<Timestamp>,
}

impl Record for Progress {}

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

    fn is_full(&self) -> bool {
        self.figures.len() + self.given.len() >= ROWS_A_ROUND || self.interests.bytes() >= INTEREST_BYTES_A_ROUND
    }
}

pub(crate) async fn digest_forever(node: Node) {
    loop {
        let outcome = if node.shards.get(ShardId(0)).is_some() { node.digest().await } else { Ok(false) };
        if let Err(error) = &outcome {
            tracing::warn!(%error, "cannot bring the statistics up to date");
        }
        if !outcome.unwrap_or(false) {
            sleep(INTERVAL).await;
        }
    }
}

pub(super) async fn read_progress(transaction: &Transaction) -> Result<Progress, StoreError> {
    Ok(transaction.load(&layout::digest_progress()).await?.unwrap_or_default())
}

impl Node {
    /// One round. Says whether the log has more.
    async fn digest(&self) -> Result<bool, Error> {
        let urgency = || Urgency::within(BULK_PATIENCE);
        let before =
            self.store.transact(urgency(), |transaction| async move { read_progress(&transaction).await }).await?;
        let (mut round, mut after, started, mut has_more) = (Round::default(), before, Instant::now(), true);
        while has_more && !round.is_full() && started.elapsed() < READING_TIME_A_ROUND {
            let cursor = after.cursor;
            let read = |transaction| async move { EVENTS.read(&transaction, cursor, ENTRIES_A_READ).await };
            match self.store.transact(urgency(), read).await? {
                Reading::Entries { entries, more, .. } => {
                    let mut entries = entries.into_iter().peekable();
                    while let Some(entry) = entries.next_if(|_| !round.is_full()) {
                        after.cursor = entry.cursor;
                        round.take(entry, after.complete_from);
                    }
                    has_more = more || entries.peek().is_some();
                }
                Reading::Gap { resumes } => after = self.after_gap(resumes),
            }
        }
        if after != before {
            self.name_types(&mut round).await?;
            match self.write_round(&round, before, after).await {
                // It could never be written, and would hold up all that follows.
                Err(StoreError::TooLarge(_)) => {
                    self.write_round(&Round::default(), before, self.after_gap(after.cursor)).await
                }
                outcome => outcome,
            }?;
        }
        Ok(has_more)
    }

    fn after_gap(&self, cursor: Cursor) -> Progress {
        tracing::error!("events were lost to the statistics and the targeting; raise --event-log-size");
        metrics::counter!("kupon_digest_gaps_total").increment(1);
        Progress { cursor, complete_from: Some(self.clock.now()) }
    }

    async fn name_types(&self, round: &mut Round) -> Result<(), Error> {
        if round.given.keys().any(|(number, _)| self.terms.types().get(*number).is_none()) {
            let node = self.clone();
            self.at_full_priority(async move { node.terms.catch_up().await }).await?;
        }
        let types = self.terms.types();
        for ((number, day), given) in round.given.drain() {
            let terms = &types.get(number).ok_or(Error::TimedOut)?.terms;
            for scope in [Scope::Type(terms.id().clone()), Scope::Funder(terms.seller().cloned()), Scope::All] {
                round.figures.entry((scope, day, terms.spec().currency)).or_default().add(given);
            }
        }
        Ok(())
    }

    /// Read ahead in small parts. Whoever changes these also changes the progress, which the write checks.
    async fn sums(&self, round: &Round) -> Result<Vec<(Key, Owned<Figures>)>, StoreError> {
        let keys: Vec<_> =
            round.figures.keys().map(|(scope, day, currency)| layout::figures(scope, *day, *currency)).collect();
        let stored = batches::read::<Owned<Figures>>(&self.store, &keys, BULK_PATIENCE).await?;
        let sum = |(stored, more): (Option<Owned<Figures>>, &Figures)| {
            let mut sum = *more;
            stored.into_iter().for_each(|Owned(stored)| sum.add(stored));
            Owned(sum)
        };
        Ok(keys.into_iter().zip(stored.into_iter().zip(round.figures.values()).map(sum)).collect())
    }

    async fn write_round(&self, round: &Round, before: Progress, after: Progress) -> Result<(), StoreError> {
        let sums = &self.sums(round).await?;
        let write = |transaction: Transaction| async move {
            if read_progress(&transaction).await? == before {
                sums.iter().for_each(|(key, sum)| transaction.save(key.clone(), sum));
                round.interests.write(&transaction, self.clock.now());
                transaction.save(layout::digest_progress(), &after);
            }
            Ok(())
        };
        self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::BulkUnderWay), write).await
    }

    /// Waits a while for the orders placed before `moment` to be in the interests.
    pub(crate) async fn let_digest_reach(&self, moment: Timestamp) -> Result<(), Error> {
        let is_behind = |transaction: Transaction| async move {
            let next = EVENTS.read(&transaction, read_progress(&transaction).await?.cursor, 1).await?;
            Ok(
                matches!(next, Reading::Entries { entries, .. } if entries.iter().any(|it| it.at_millis <= moment.millis())),
            )
        };
        let started = Instant::now();
        while self.store.transact(Urgency::within(BULK_PATIENCE), is_behind).await? && started.elapsed() < WAIT_MAX {
            sleep(INTERVAL / 10).await;
        }
        Ok(())
    }
}
