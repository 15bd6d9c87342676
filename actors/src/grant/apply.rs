//! A batch of grants, inside its shard.

use super::{GrantBatch, GrantItem, Wanted};
use crate::Error;
use crate::event::{EVENTS, Event, Events};
use crate::layout::{self, Stored};
use crate::shard::Turn;
use crate::terms::Types;
use foldhash::HashMap;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::limits::WALLET_LIVE_COUPONS_MAX;
use kupon_domain::wallet::{Coupon, CouponStatus, GrantId, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, encode};
use kupon_store::{Key, Priority, StoreError, Transaction, background};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const WALLETS_A_READ: usize = 128;
const TRANSACTION_BYTES_AIM: usize = 1 << 20;

/// The lines of one import that name the same user and type. Kept only where `per_user` is above 1.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally(pub Vec<u64>);

/// The users whose first end one transaction brought forward, filed under the earliest of those ends.
#[derive(Serialize, Deserialize)]
pub(crate) struct Expiring(pub Vec<Id>);

impl Record for Tally {}
impl Record for Expiring {}

/// One transaction's share of a batch.
struct Round<'a> {
    transaction: &'a Transaction,
    types: Arc<Types>,
    grant: GrantId,
    now: Timestamp,
    given: Vec<Option<u32>>,
    issued: Vec<(Id, Vec<(TypeNumber, u32)>)>,
    expiring: Vec<Id>,
    /// Read ahead for the items being served.
    tallies: HashMap<Key, Tally>,
    earliest_end: Option<Timestamp>,
}

impl Turn {
    pub(crate) async fn run_grant(&mut self, batch: &GrantBatch) -> Result<Vec<Option<u32>>, Error> {
        let by_user: Vec<_> = batch.by_user().collect();
        let (mut rest, mut given) = (by_user.as_slice(), Vec::new());
        while !rest.is_empty() {
            let (turn, mut users_max) = (&*self, rest.len());
            let write = |transaction: Transaction| {
                // Each retry takes fewer, so that a store too slow or shaky for a whole batch still gets through it.
                let users = &rest[..users_max];
                users_max = users_max.div_ceil(2);
                async move { turn.write_round(&transaction, batch.grant, users).await }
            };
            match self.node.store.transact_at_most_once(self.urgency().at(Priority::BulkUnderWay), write).await {
                Ok(None) => return Err(Error::moved()),
                Ok(Some((wallets, counts))) => {
                    rest = &rest[wallets.len()..];
                    self.learned.extend(wallets);
                    given.extend(counts);
                }
                // Going on settles it: each of these wallets is written again, or found to be written.
                Err(StoreError::Unknown(_)) if self.doubtful.is_empty() => {
                    self.doubtful = rest.iter().map(|items| items[0].user.clone()).collect();
                }
                Err(StoreError::Unknown(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.doubtful.clear();
        Ok(given)
    }

    /// Serves the first of `by_user`, as many as fit. `None` if the shard has moved on.
    async fn write_round(
        &self,
        transaction: &Transaction,
        grant: GrantId,
        by_user: &[&[GrantItem]],
    ) -> Result<Option<(Vec<(Id, Arc<Wallet>)>, Vec<Option<u32>>)>, StoreError> {
        if !self.is_current(transaction).await? {
            return Ok(None);
        }
        let (types, now) = (self.node.terms.types(), self.node.clock.now());
        let (given, issued, expiring, tallies, earliest_end) = Default::default();
        let mut round = Round { transaction, types, grant, now, given, issued, expiring, tallies, earliest_end };
        let (mut served, mut bytes) = (Vec::new(), 0);
        'reading: for chunk in by_user.chunks(WALLETS_A_READ) {
            let users: Vec<_> = chunk.iter().map(|items| items[0].user.clone()).collect();
            let (wallets, ()) = futures::try_join!(self.read_wallets(transaction, &users), round.read_tallies(chunk))?;
            for ((user, items), mut wallet) in users.into_iter().zip(chunk).zip(wallets) {
                background::step();
                if round.serve(items, Arc::make_mut(&mut wallet)) {
                    transaction.save(self.wallet_key(&user), &Stored(wallet.clone()));
                }
                bytes += wallet.heap_bytes();
                served.push((user, wallet));
                if bytes >= TRANSACTION_BYTES_AIM {
                    break 'reading;
                }
            }
        }
        if let Some(due) = round.earliest_end {
            transaction.append(&layout::expiries(self.tenure.shard, due), encode(&Expiring(round.expiring)));
        }
        if !round.issued.is_empty() {
            EVENTS.append(transaction, now.millis(), Events(vec![Event::Issued { grant, coupons: round.issued }]));
        }
        Ok(Some((served, round.given)))
    }
}

impl Round<'_> {
    async fn read_tallies(&mut self, by_user: &[&[GrantItem]]) -> Result<(), StoreError> {
        let tallied = by_user.iter().copied().flatten();
        let tallied = tallied.filter(|item| item.per_user > 1 && matches!(item.wanted, Wanted::Row(_)));
        let keys: Vec<_> = tallied.map(|item| layout::job_tally(self.grant, &item.user, item.type_number)).collect();
        let stored = self.transaction.load_many(&keys).await?;
        self.tallies = keys.into_iter().zip(stored).filter_map(|(key, tally)| Some((key, tally?))).collect();
        Ok(())
    }

    /// Says whether the wallet changed.
    fn serve(&mut self, items: &[GrantItem], wallet: &mut Wallet) -> bool {
        let (mut issued, listed_by) = (Vec::with_capacity(items.len()), wallet.listed_by);
        for item in items {
            let owned = wallet.of_type(item.type_number);
            let (count, from_grant) =
                (owned.len() as u32, owned.iter().filter(|coupon| coupon.grant == self.grant).count() as u32);
            let lacking = match item.wanted {
                Wanted::Count(wanted) => wanted.saturating_sub(from_grant),
                Wanted::Row(row) => self.tally(item, row).saturating_sub(count),
            };
            let giving = lacking.min(item.per_user.saturating_sub(count));
            let fits = giving == 0 || self.has_room(wallet, giving);
            if fits && giving > 0 {
                self.give(item, giving, wallet);
                issued.push((item.type_number, giving));
            }
            self.given.push(fits.then_some(from_grant + giving));
        }
        if issued.is_empty() {
            return false;
        }
        if wallet.listed_by != listed_by {
            self.expiring.push(items[0].user.clone());
            self.earliest_end = self.earliest_end.into_iter().chain(wallet.listed_by).min();
        }
        self.issued.push((items[0].user.clone(), issued));
        wallet.version += 1;
        true
    }

    fn give(&self, item: &GrantItem, count: u32, wallet: &mut Wallet) {
        let coupon = Coupon::new(item.type_number, self.grant, self.now);
        wallet.add(coupon, count as usize);
        // Too early is harmless, since whoever reads the index checks the ends again.
        let end = self.types.get(item.type_number).map_or(self.now, |entry| entry.terms.end_of(coupon.issued_at()));
        wallet.listed_by = Some(wallet.listed_by.map_or(end, |listed_by| listed_by.min(end)));
    }

    /// How many lines of the import so far name this user and type.
    fn tally(&mut self, item: &GrantItem, row: u64) -> u32 {
        if item.per_user == 1 {
            return 1;
        }
        let key = layout::job_tally(self.grant, &item.user, item.type_number);
        let tally = self.tallies.entry(key.clone()).or_default();
        if tally.0.len() < item.per_user as usize && !tally.0.contains(&row) {
            tally.0.push(row);
            self.transaction.save(key, tally);
        }
        tally.0.len() as u32
    }

    fn has_room(&self, wallet: &Wallet, count: u32) -> bool {
        let is_live = |coupon: &&Coupon| {
            let status = self.types.get(coupon.type_number).map(|entry| coupon.status(&entry.terms, self.now));
            !matches!(status, Some(CouponStatus::Used | CouponStatus::Expired))
        };
        let fits_beside = |others: usize| others + count as usize <= WALLET_LIVE_COUPONS_MAX;
        fits_beside(wallet.coupons().len()) || fits_beside(wallet.coupons().iter().filter(is_live).count())
    }
}
