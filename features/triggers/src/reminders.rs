//! Finds the coupons that are about to expire, while anything listens for that.
//!
//! Holders are listed by type and time of issue, never by end, so the list stays right when a campaign is
//! extended or cut short. It is filled by one scan of the wallets, and from then on from the log.

use crate::{keys, recipe::own::COUPON_EXPIRING, rules::TriggerRules};
use foldhash::HashMap;
use kupon_actors::event::{EVENTS, Event};
use kupon_actors::terms::{Terms, TypeEntry};
use kupon_actors::wallets::{Wallets, decode_wallets};
use kupon_actors::{Clock, Error, Node, layout, rules::Rules};
use kupon_cluster::Cluster;
use kupon_domain::coupon_type::{TypeNumber, TypeStatus};
use kupon_domain::wallet::{Coupon, CouponState, VariantNumber};
use kupon_domain::{Id, Timestamp};
use kupon_store::log::{Cursor, Items};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Key, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const INTERVAL: Duration = Duration::from_secs(1);
/// A collected coupon has its time from one node, and its place among the holders from another.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
const USERS_PER_ENTRY: usize = 256;
const ENTRIES_PER_READ: usize = 64;
const USERS_PER_ROUND: usize = 2_048;
const WALLETS_PER_READ: usize = 1_000;
const COUPONS_PER_SCAN_STEP: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Holders(pub Vec<Id>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HolderScan {
    /// Where in the log the listening began for which this scan is made.
    pub since: Cursor,
    /// `None` once it is done.
    pub after: Option<Key>,
}

impl Record for Holders {}
impl Record for HolderScan {}

/// Takes each user with a type, and the time at which it was given.
pub(crate) fn file_holders(transaction: &Transaction, holders: &[(Id, TypeNumber, Timestamp)]) {
    let mut by_key = HashMap::<Key, Vec<Id>>::default();
    holders.iter().for_each(|(user, it, at)| by_key.entry(keys::holders(*it, *at)).or_default().push(user.clone()));
    for (key, users) in by_key {
        users.chunks(USERS_PER_ENTRY).for_each(|users| transaction.append(&key, encode(&Holders(users.to_vec()))));
    }
}

#[derive(Clone)]
struct Reminders {
    store: Store,
    clock: Clock,
    cluster: Cluster,
    terms: Terms,
    wallets: Wallets,
    rules: Arc<Rules<TriggerRules>>,
    notice: Duration,
}

pub(crate) fn start(node: &Node, rules: &Arc<Rules<TriggerRules>>, notice: Duration) {
    let (store, clock, cluster, terms) =
        (node.store.clone(), node.clock.clone(), node.cluster.clone(), node.terms.clone());
    let reminders =
        Reminders { store, clock, cluster, terms, wallets: node.wallets.clone(), rules: rules.clone(), notice };
    node.tasks.bulk().every("reminders", INTERVAL, reminders, |it| async move {
        Ok(it.cluster.is_coordinator() && it.remind().await?)
    });
}

impl Reminders {
    /// Says whether more is to do.
    async fn remind(&self) -> Result<bool, Error> {
        let since = self.rules.current().await?.listened_since(|kind| kind == COUPON_EXPIRING.name);
        let mut has_more = false;
        if let Some(since) = since {
            has_more = self.scan_for_holders(since).await?;
        }
        let (types, horizon) = (self.terms.types(), self.clock.now().plus(self.notice));
        let may_be_due = |entry: &TypeEntry| entry.terms.end_of(Timestamp::from_millis(0)) <= horizon;
        let mut next = TypeNumber(0);
        while let Some(entry) = types.starting_at(next).find(|entry| may_be_due(entry)) {
            let range = &keys::holders_from(entry.number);
            let page = self.store.range(Urgency::background(), range, ENTRIES_PER_READ).await?;
            let Some((first, _)) = page.pairs.first() else { break };
            let (mut entries, mut users) = (Vec::new(), Vec::new());
            next = keys::parse_holders(first)?.0.max(TypeNumber(entry.number.0 + 1));
            for (key, value) in &page.pairs {
                let (number, issued_at) = keys::parse_holders(key)?;
                if number == entry.number && entry.terms.end_of(issued_at) <= horizon && users.len() < USERS_PER_ROUND {
                    entries.push(key.clone());
                    users.extend(decode::<Holders>(value)?.0);
                }
            }
            if !entries.is_empty() {
                users.retain(|_| since.is_some());
                self.announce_expiries(entry, horizon, &entries, users).await?;
                has_more = true;
            }
        }
        Ok(has_more)
    }

    async fn announce_expiries(
        &self,
        entry: &TypeEntry,
        horizon: Timestamp,
        entries: &[Key],
        mut users: Vec<Id>,
    ) -> Result<(), StoreError> {
        let now = self.clock.now();
        // A recipe may answer an expiry with a coupon that is about to expire from the start, and would go round.
        let is_last_chance = |coupon: &Coupon| {
            let first_notice = coupon.issued_at().plus(self.notice + INTERVAL);
            VariantNumber::of_grant(coupon.grant).is_some() && entry.terms.end_of(coupon.issued_at()) <= first_notice
        };
        users.retain(|_| entry.terms.status(now) != TypeStatus::Paused && !entry.is_sold_out());
        users.sort_unstable();
        users.dedup();
        let (wallets, mut events) = (self.wallets.stored(&users).await?, Vec::new());
        for (user, wallet) in users.into_iter().zip(wallets).filter_map(|(user, it)| Some((user, it?))) {
            let unused = wallet.of_type(entry.number).iter().filter(|coupon| coupon.state == CouponState::Unused);
            let ends =
                unused.filter(|coupon| !is_last_chance(coupon)).map(|coupon| entry.terms.end_of(coupon.issued_at()));
            let ends = std::collections::BTreeSet::from_iter(
                ends.filter(|end| now < *end && *end <= horizon.plus(CLOCK_SKEW)),
            );
            let event = |&ends_at| Event::Expiring { user: user.clone(), type_number: entry.number, ends_at };
            events.extend(ends.last().map(event));
        }
        let events = &Items::of(&events);
        let write = |transaction: Transaction| async move {
            if transaction.get_many(entries).await?.iter().all(Option::is_some) {
                entries.iter().for_each(|key| transaction.clear(key.clone()));
                EVENTS.extend(&transaction, now.millis(), [events]);
            }
            Ok(())
        };
        self.store.transact(Urgency::bulk(), write).await
    }

    /// One step. Says whether more wallets are left.
    async fn scan_for_holders(&self, since: Cursor) -> Result<bool, StoreError> {
        let step = |transaction: Transaction| async move {
            let stored = transaction.load::<HolderScan>(&keys::holder_scan()).await?.filter(|it| it.since == since);
            let Some(after) = stored.map_or(Some(layout::wallets().begin), |scan| scan.after) else {
                return Ok(false);
            };
            let snapshot = transaction.snapshot();
            let page = snapshot.range(&layout::wallets().after(&after), WALLETS_PER_READ).await?;
            let (types, now, mut holders, mut after) = (self.terms.types(), self.clock.now(), Vec::new(), None);
            for (user, wallet) in decode_wallets(&snapshot, &page.pairs).await? {
                if holders.len() >= COUPONS_PER_SCAN_STEP {
                    break;
                }
                let live = wallet.coupons().iter().filter(|coupon| {
                    let end = types.get(coupon.type_number).map(|entry| entry.terms.end_of(coupon.issued_at()));
                    end.is_none_or(|end| end > now)
                });
                holders.extend(live.map(|coupon| (user.clone(), coupon.type_number, coupon.issued_at())));
                after = Some(self.wallets.key(&user));
            }
            file_holders(&transaction, &holders);
            transaction.save(keys::holder_scan(), &HolderScan { since, after: after.clone() });
            Ok(after.is_some())
        };
        self.store.transact(Urgency::bulk(), step).await
    }
}
