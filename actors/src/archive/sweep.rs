//! Finds what is due in the expiry index, and moves it.

use super::Retirements;
use super::expiry::Expiring;
use crate::call::{Call, Reply};
use crate::layout::{self, Owned, Stored};
use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::shard::Task;
use crate::terms::Types;
use crate::{Error, Node};
use futures::{StreamExt, stream};
use kupon_cluster::ShardId;
use kupon_domain::wallet::{Coupon, Parcel, ParcelId, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Priority, Transaction, Urgency, background, record::decode};
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);
const GRAIN_MAX: Duration = Duration::from_secs(3_600);
const SHARDS_AT_ONCE: usize = 4;
const ENTRIES_A_READ: usize = 128;
/// Few, since a checkout of any of them waits for the batch.
const USERS_A_BATCH: usize = 128;
const BATCH_BYTES_AIM: usize = 1 << 20;
/// In memory. A shorter wallet fits in one value of the store.
const LONG_WALLET_BYTES: usize = kupon_store::VALUE_BYTES_MAX / 2;

/// A user, and the time under which an exact entry has them.
type Visit = (Id, Option<Timestamp>);

pub(crate) async fn sweep_forever(node: Node) {
    while let Err(error) = node.check_archive().await {
        tracing::error!(%error, "no coupons move to the archive");
        metrics::counter!("kupon_archive_failures_total").increment(1);
        sleep(PAUSE_AFTER_FAILURE).await;
    }
    loop {
        let shards: Vec<_> = node.shards.running().map(|shard| shard.tenure.shard).collect();
        let sweeps = stream::iter(shards.clone()).map(|shard| node.sweep_shard(shard));
        let mut outcomes: Vec<_> = sweeps.buffer_unordered(SHARDS_AT_ONCE).collect().await;
        if shards.contains(&ShardId(0)) {
            outcomes.push(node.purge_archive().await);
        }
        match outcomes.iter().find_map(|outcome| outcome.as_ref().err()) {
            Some(error) => {
                tracing::warn!(%error, "coupons wait for the next sweep to the archive");
                metrics::counter!("kupon_archive_failures_total").increment(1);
                node.wait_for_room().await;
            }
            None if outcomes.iter().any(|has_more| matches!(has_more, Ok(true))) => {}
            None => sleep(INTERVAL).await,
        }
    }
}

/// What one batch of wallets is judged by.
struct Judge {
    types: Arc<Types>,
    now: Timestamp,
    cutoff: Timestamp,
    /// Later visits are rounded up to this, so that users share entries.
    grain_millis: i64,
}

impl Judge {
    fn end_of(&self, coupon: &Coupon) -> Timestamp {
        self.types.get(coupon.type_number).map_or(self.now.plus(INTERVAL), |it| it.terms.end_of(coupon.issued_at()))
    }

    fn has_due(&self, wallet: &Wallet) -> bool {
        wallet.coupons().iter().any(|coupon| coupon.is_due(self.cutoff, |coupon| self.end_of(coupon)))
    }

    /// Makes `wallet` what it will be once the parcel is in the archive.
    fn pack(&self, wallet: &mut Wallet, id: ParcelId) -> Option<Parcel> {
        let parcel = wallet.pack(id, self.cutoff, |coupon| self.end_of(coupon));
        let first_end = wallet.coupons().iter().map(|coupon| self.end_of(coupon)).min();
        (wallet.version, wallet.listed_by) = (wallet.version + 1, None);
        first_end.inspect(|end| wallet.expect_end((*end).max(self.cutoff), self.now));
        let round_up = |due: Timestamp| (due.millis().div_euclid(self.grain_millis) + 1) * self.grain_millis;
        // What did not fit in the parcel goes in the next round.
        let has_due = self.has_due(wallet);
        wallet.listed_by =
            wallet.listed_by.map(|due| if has_due { due } else { Timestamp::from_millis(round_up(due)) });
        parcel
    }
}

impl Node {
    fn archive_judge(&self) -> Judge {
        let (now, delay) = (self.clock.now(), self.settings.archive_after);
        let grain_millis = (delay / 100).clamp(INTERVAL, GRAIN_MAX).as_millis() as i64;
        Judge { types: self.terms.types(), now, cutoff: now.minus(delay), grain_millis }
    }

    /// Sweeping while the live store refuses writes would fill the archive with parcels that no wallet names.
    async fn wait_for_room(&self) {
        let probe = |transaction: Transaction| async move {
            transaction.clear(layout::write_probe());
            Ok(())
        };
        sleep(PAUSE_AFTER_FAILURE).await;
        while self.store.transact(Urgency::within(PATIENCE).at(Priority::Bulk), probe).await.is_err() {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    /// Says whether more is due.
    async fn sweep_shard(&self, shard: ShardId) -> Result<bool, Error> {
        let due = &layout::expiries_until(shard, self.archive_judge().cutoff);
        let read = |transaction: Transaction| async move { transaction.range(due, ENTRIES_A_READ).await };
        let page = self.store.transact(Urgency::within(BULK_PATIENCE), read).await?;
        if page.pairs.is_empty() {
            return Ok(false);
        }
        let mut visits = Vec::<Visit>::new();
        for (key, value) in &page.pairs {
            let (Expiring { users, is_exact }, due) = (decode(value)?, layout::parse_expiry(key)?);
            visits.extend(users.into_iter().map(|user| (user, is_exact.then_some(due))));
        }
        visits.sort_unstable();
        let (by_user, mut is_whole): (Vec<_>, _) = (visits.chunk_by(|a, b| a.0 == b.0).collect(), true);
        for batch in by_user.chunks(USERS_A_BATCH) {
            is_whole &= self.archive_users(shard, batch).await?;
        }
        // Last, since an entry that outlives its visit is only visited again.
        let entries = &page.pairs;
        let clear = |transaction: Transaction| async move {
            entries.iter().filter(|_| is_whole).for_each(|(key, _)| transaction.clear(key.clone()));
            Ok(())
        };
        self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Cleanup), clear).await?;
        Ok(page.more)
    }

    /// Takes the visits of each user. Says whether all are dealt with.
    async fn archive_users(&self, shard: ShardId, by_user: &[&[Visit]]) -> Result<bool, Error> {
        let keys = &by_user.iter().map(|visits| layout::wallet(shard, &visits[0].0)).collect::<Vec<_>>();
        let read =
            |transaction: Transaction| async move { transaction.snapshot().load_many::<Stored<Wallet>>(keys).await };
        let wallets = self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Bulk), read).await?;
        let is_filed_here = |(visits, Stored(wallet)): &(&&[Visit], Stored<Wallet>)| {
            visits.iter().any(|(_, due)| due.is_none() || *due == wallet.listed_by)
        };
        let mut wallets = by_user
            .iter()
            .zip(wallets)
            .filter_map(|(visits, wallet)| Some((visits, wallet?)))
            .filter(is_filed_here)
            .collect::<Vec<_>>()
            .into_iter()
            .peekable();
        let mut is_whole = true;
        while wallets.peek().is_some() {
            let (judge, mut bytes) = (self.archive_judge(), 0);
            let (id, mut parcels, mut batch) =
                (ParcelId::new(judge.now, rand::random()), Vec::new(), Retirements::default());
            while let Some((visits, Stored(mut wallet))) = wallets.next_if(|_| bytes < BATCH_BYTES_AIM) {
                background::step();
                let user = &visits[0].0;
                bytes += wallet.heap_bytes();
                batch.were_long.extend((wallet.heap_bytes() >= LONG_WALLET_BYTES).then(|| user.clone()));
                parcels.extend(judge.pack(Arc::make_mut(&mut wallet), id).map(|parcel| (user.clone(), Owned(parcel))));
                batch.wallets.push((user.clone(), wallet));
            }
            let moved = parcels.iter().flat_map(|(_, Owned(parcel))| &parcel.coupons);
            let entries = moved.filter_map(|(coupon, _)| judge.types.get(coupon.type_number));
            batch.type_versions = entries.map(|entry| (entry.number, entry.version)).collect();
            self.write_parcels(id, &parcels).await?;
            let work = batch.wallets.len().max(parcels.iter().map(|(_, Owned(parcel))| parcel.coupons.len()).sum());
            is_whole &= self.retire(shard, batch, (id, &parcels)).await?;
            self.rest_after(work).await;
        }
        Ok(is_whole)
    }

    async fn retire(
        &self,
        shard: ShardId,
        batch: Retirements,
        (id, parcels): (ParcelId, &[(Id, Owned<Parcel>)]),
    ) -> Result<bool, Error> {
        let left = match self.route(shard, Call::Shard(shard, Task::Retire(Arc::new(batch))), BULK_PATIENCE).await? {
            Reply::Unretired(users) => users,
            other => return Err(other.unexpected()),
        };
        let moved =
            parcels.iter().filter(|(user, _)| !left.contains(user)).map(|(_, Owned(parcel))| parcel.coupons.len());
        metrics::counter!("kupon_archived_coupons_total").increment(moved.sum::<usize>() as u64);
        if let Some((first_user, _)) = parcels.first() {
            self.drop_parcels_of_erased(id, first_user, &left).await?;
        }
        Ok(left.is_empty())
    }

    /// Archives what a campaign that was cut short has left in `wallet`, which the index has under its
    /// earlier end. Says whether it tried.
    pub(crate) async fn archive_overlooked(&self, user: &Id, wallet: &Wallet) -> bool {
        let judge = self.archive_judge();
        let is_overlooked = wallet.listed_by > Some(judge.cutoff.plus(INTERVAL)) && judge.has_due(wallet);
        if is_overlooked {
            let visits = [(user.clone(), None)];
            _ = timeout(PATIENCE / 2, Box::pin(self.archive_users(self.cluster.shard_of(user), &[&visits]))).await;
        }
        is_overlooked
    }
}
