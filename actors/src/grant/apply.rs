//! A batch of grants, inside its shard.

use super::{GrantBatch, GrantItem, Wanted};
use crate::Error;
use crate::archive::file_users;
use crate::event::{EVENTS, Event};
use crate::layout::{self, Stored};
use crate::shard::Turn;
use crate::terms::Types;
use foldhash::HashMap;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::Record;
use kupon_store::{Key, Priority, StoreError, Transaction, background};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const WALLETS_A_READ: usize = 128;
const TRANSACTION_BYTES_AIM: usize = 1 << 20;

/// The lines of one import that name the same user and type, where `per_user` is above 1. Or the messages of a
/// stream that gave one, whatever `per_user` is, since it may be raised before they come again.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally(pub Vec<u64>);

impl Record for Tally {}

/// The wallets, and what the grant has given for each item.
type Served = (Vec<(Id, Arc<Wallet>)>, Vec<Option<u32>>);

/// One transaction's share of a batch.
struct Round<'a> {
    transaction: &'a Transaction,
    types: Arc<Types>,
    grant: GrantId,
    now: Timestamp,
    given: Vec<Option<u32>>,
    issued: Vec<(Id, Vec<(TypeNumber, u32)>)>,
    /// The users whose first end has come forward, each with it.
    expiring: Vec<(Timestamp, Id)>,
    /// Read ahead for the items being served.
    tallies: HashMap<Key, Tally>,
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
                Ok(Err(error)) => return Err(error),
                Ok(Ok((wallets, counts))) => {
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

    /// Serves the first of `by_user`, as many as fit. With an inner error, nothing is written.
    async fn write_round(
        &self,
        transaction: &Transaction,
        grant: GrantId,
        by_user: &[&[GrantItem]],
    ) -> Result<Result<Served, Error>, StoreError> {
        if !self.is_current(transaction).await? {
            return Ok(Err(Error::moved()));
        }
        let (types, now) = (self.node.terms.types(), self.node.clock.now());
        let (given, issued, expiring, tallies) = Default::default();
        let mut round = Round { transaction, types, grant, now, given, issued, expiring, tallies };
        let (mut served, mut bytes) = (Vec::new(), 0);
        let by_user = &by_user[..by_user.len().min(WALLETS_A_READ)];
        let users: Vec<_> = by_user.iter().map(|items| items[0].user.clone()).collect();
        let (wallets, ()) = futures::try_join!(self.read_wallets(transaction, &users), round.read_tallies(by_user))?;
        let archived = match self.read_archived(&round.types, by_user, &wallets).await {
            Ok(archived) => archived,
            Err(error) => return Ok(Err(error)),
        };
        for ((user, items), mut wallet) in users.into_iter().zip(by_user).zip(wallets) {
            background::step();
            if round.serve(items, Arc::make_mut(&mut wallet), archived.get(&user).map_or(&[], Vec::as_slice)) {
                transaction.save(self.wallet_key(&user), &Stored(wallet.clone()));
            }
            bytes += wallet.heap_bytes();
            served.push((user, wallet));
            if bytes >= TRANSACTION_BYTES_AIM {
                break;
            }
        }
        file_users(transaction, self.tenure.shard, round.expiring);
        if !round.issued.is_empty() {
            EVENTS.append(transaction, now.millis(), vec![Event::Issued { grant, coupons: round.issued }]);
        }
        Ok(Ok((served, round.given)))
    }

    /// By user, for the few whose archive may hold coupons of the types that they are to be given.
    async fn read_archived(
        &self,
        types: &Types,
        by_user: &[&[GrantItem]],
        wallets: &[Arc<Wallet>],
    ) -> Result<HashMap<Id, Vec<Coupon>>, Error> {
        let mut reads = Vec::new();
        for (items, wallet) in by_user.iter().zip(wallets).filter(|(_, wallet)| wallet.archived.is_some()) {
            let (user, entries) =
                (&items[0].user, Vec::from_iter(items.iter().filter_map(|it| types.get(it.type_number))));
            reads.push(async move {
                Ok((user.clone(), self.node.archived_among(user, wallet, entries.into_iter()).await?))
            });
        }
        futures::future::try_join_all(reads).await.map(HashMap::from_iter)
    }
}

impl Round<'_> {
    async fn read_tallies(&mut self, by_user: &[&[GrantItem]]) -> Result<(), StoreError> {
        let tallied = by_user.iter().copied().flatten();
        let tallied = tallied.filter(|item| match item.wanted {
            Wanted::Count(_) => false,
            Wanted::Row(_) => item.per_user > 1,
            Wanted::Message(_) => true,
        });
        let keys: Vec<_> = tallied.map(|item| layout::job_tally(self.grant, &item.user, item.type_number)).collect();
        let stored = self.transaction.load_many(&keys).await?;
        self.tallies = keys.into_iter().zip(stored).filter_map(|(key, tally)| Some((key, tally?))).collect();
        Ok(())
    }

    /// Says whether the wallet changed.
    fn serve(&mut self, items: &[GrantItem], wallet: &mut Wallet, archived: &[Coupon]) -> bool {
        let (mut issued, listed_by) = (Vec::with_capacity(items.len()), wallet.listed_by);
        for item in items {
            let owned = wallet
                .of_type(item.type_number)
                .iter()
                .chain(archived.iter().filter(|it| it.type_number == item.type_number));
            let (count, from_grant) =
                (owned.clone().count() as u32, owned.filter(|it| it.grant == self.grant).count() as u32);
            let lacking = match item.wanted {
                Wanted::Count(wanted) => wanted.saturating_sub(from_grant),
                Wanted::Row(row) => self.tally(item, row).saturating_sub(count),
                Wanted::Message(message) => (!self.has_given(item, message)).into(),
            };
            let giving = lacking.min(item.per_user.saturating_sub(count));
            let fits = giving == 0 || self.types.has_room(wallet, giving, self.now);
            if fits && giving > 0 {
                self.give(item, giving, wallet);
                self.note_given(item);
                issued.push((item.type_number, giving));
            }
            self.given.push(fits.then_some(from_grant + giving));
        }
        if issued.is_empty() {
            return false;
        }
        self.expiring
            .extend(wallet.listed_by.filter(|&due| Some(due) != listed_by).map(|due| (due, items[0].user.clone())));
        self.issued.push((items[0].user.clone(), issued));
        wallet.raise_version(self.now);
        true
    }

    fn give(&self, item: &GrantItem, count: u32, wallet: &mut Wallet) {
        let coupon = Coupon::new(item.type_number, self.grant, self.now);
        wallet.add(coupon, count as usize);
        // Too early is harmless, since whoever reads the index checks the ends again.
        let end = self.types.get(item.type_number).map_or(self.now, |entry| entry.terms.end_of(coupon.issued_at()));
        wallet.expect_end(end, self.now);
    }

    fn has_given(&self, item: &GrantItem, message: u64) -> bool {
        let tally = self.tallies.get(&layout::job_tally(self.grant, &item.user, item.type_number));
        tally.is_some_and(|tally| tally.0.contains(&message))
    }

    /// A message before the last `per_user` gave a coupon that even the archive has deleted.
    fn note_given(&mut self, item: &GrantItem) {
        if let Wanted::Message(message) = item.wanted {
            let key = layout::job_tally(self.grant, &item.user, item.type_number);
            let tally = self.tallies.entry(key.clone()).or_default();
            tally.0.push(message);
            tally.0.drain(..tally.0.len().saturating_sub(item.per_user as usize));
            self.transaction.save(key, tally);
        }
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
}
