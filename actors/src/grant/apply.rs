//! A batch of grants, inside its shard.

use super::{GrantItem, Wanted};
use crate::event::{EVENTS, Event};
use crate::shard::{Class, Command, Context, WalletTransaction};
use crate::{Error, archive::ArchiveBatches, layout, terms::Types};
use foldhash::HashMap;
use futures::future::try_join_all;
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber};
use kupon_store::{Key, Priority, StoreError, Transaction, background, record::Record};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub grant: GrantId,
    /// Sorted by user.
    pub items: Vec<GrantItem>,
}

/// The lines of one import that name the same user and type, where `per_user` is above 1. Or the messages of a
/// stream that gave one, whatever `per_user` is, since it may be raised before they come again.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally(pub Vec<u64>);

impl Record for Tally {}

/// One transaction's share of a batch.
struct Round<'a> {
    transaction: &'a Transaction,
    types: Arc<Types>,
    grant: GrantId,
    now: Timestamp,
    given: Vec<Option<u32>>,
    issued: Vec<(Id, Vec<(TypeNumber, u32)>)>,

    /// Read ahead for the items being served.
    tallies: HashMap<Key, Tally>,
}

impl Command for Grant {
    const NAME: &str = "grant";
    /// By item: the coupons that this grant has given, or `None` if the wallet is full.
    type Reply = Vec<Option<u32>>;
    type Handles = ArchiveBatches;

    fn users(&self) -> Vec<Id> {
        self.by_user().map(|items| items[0].user.clone()).collect()
    }

    fn class(&self) -> Class {
        Class::Bulk
    }

    async fn run(&self, archive: &ArchiveBatches, context: &mut Context) -> Result<Self::Reply, Error> {
        let (by_user, terms, clock) =
            (Vec::from_iter(self.by_user()), context.terms().clone(), context.clock().clone());
        let write = |wallets, by_user| self.write(wallets, by_user, archive, terms.types(), clock.now());
        Ok(context.write(Priority::BulkUnderWay, &by_user, write).await?.concat())
    }
}

impl Grant {
    fn by_user(&self) -> impl Iterator<Item = &[GrantItem]> {
        self.items.chunk_by(|a, b| a.user == b.user)
    }

    async fn write(
        &self,
        writer: WalletTransaction,
        by_user: &[&[GrantItem]],
        archive: &ArchiveBatches,
        types: Arc<Types>,
        now: Timestamp,
    ) -> Result<Result<Vec<Option<u32>>, Error>, StoreError> {
        let (transaction, grant, (given, issued, tallies)) = (&writer.transaction, self.grant, Default::default());
        let mut round = Round { transaction, types, grant, now, given, issued, tallies };
        let users: Vec<_> = by_user.iter().map(|items| items[0].user.clone()).collect();
        let (wallets, ()) = futures::try_join!(writer.wallets(&users), round.read_tallies(by_user))?;
        // Few users have an archive that may hold coupons of the types that they are to be given.
        let mut reads = Vec::new();
        for (items, wallet) in by_user.iter().zip(&wallets).filter(|(_, wallet)| wallet.archived.is_some()) {
            let (user, entries) = (
                &items[0].user,
                Vec::from_iter(items.iter().filter_map(|it| round.types.get(it.type_number).cloned())),
            );
            reads.push(
                async move { archive.among(user, wallet, &entries).await.map(|coupons| (user.clone(), coupons)) },
            );
        }
        let archived = match try_join_all(reads).await {
            Ok(archived) => HashMap::from_iter(archived),
            Err(error) => return Ok(Err(error)),
        };
        for ((user, items), mut wallet) in users.iter().zip(by_user).zip(wallets) {
            background::step();
            let listed_by = wallet.listed_by;
            if round.serve(items, Arc::make_mut(&mut wallet), archived.get(user).map_or(&[], Vec::as_slice)) {
                writer.save(user, wallet, listed_by);
            }
        }
        if !round.issued.is_empty() {
            EVENTS.append(transaction, now.millis(), vec![Event::Issued { grant, coupons: round.issued }]);
        }
        Ok(Ok(round.given))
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
        let mut issued = Vec::with_capacity(items.len());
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
