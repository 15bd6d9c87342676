//! Finds what is due in the expiry index, and moves it.

use super::{Archive, retire::Retire};
use crate::layout::{self, Stored};
use crate::shard::{BATCH_USERS_MAX, LONG_WALLET_BYTES};
use crate::{Error, expiry::Expiring, terms::Types};
use kupon_cluster::queue::{Next, Owner, Queue};
use kupon_cluster::{Failure, ShardId};
use kupon_domain::wallet::{ArchiveBatch, ArchiveBatchId, Coupon, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Priority, TIMEOUT, Transaction, Urgency, background, record::decode};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep_until, timeout};

const INTERVAL: Duration = Duration::from_secs(1);

const GRAIN_MAX: Duration = Duration::from_secs(3_600);

const ENTRIES_PER_READ: usize = 128;

const BATCH_BYTES_AIM: usize = 1 << 20;
/// Below this many requests a second, a node sweeps as fast as it can.
const BUSY_RATE: f64 = 100.0;
/// Timers fire late; this much of that is made up for.
const SLACK: Duration = Duration::from_millis(10);

/// A user, and the time under which an exact entry has them.
type Visit = (Id, Option<Timestamp>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Sweep {
    Shard(ShardId),
    /// Deletes what the archive has kept for long enough.
    Purge,
}

impl Queue for Archive {
    type Item = Sweep;
    /// Whether its last turn failed.
    type State = bool;

    const NAME: &str = "archive";
    const INTERVAL: Duration = INTERVAL;
    const TURNS_AT_ONCE: usize = 4;

    async fn list(&self) -> Result<Vec<(Owner, Sweep)>, Failure> {
        self.batches.check().await.inspect_err(count_failure)?;
        let cluster = self.shards.cluster();
        let sweeps =
            cluster.hosted().map(|it| Sweep::Shard(it.shard)).chain(cluster.is_coordinator().then_some(Sweep::Purge));
        Ok(sweeps.map(|sweep| (Owner::default(), sweep)).collect())
    }

    async fn work(&self, sweep: &Sweep, has_failed: &mut bool) -> Result<Next, Failure> {
        if std::mem::replace(has_failed, true) {
            // Sweeping while the live store refuses writes would fill the archive with batches that no wallet names.
            self.store.write(Urgency::request().at(Priority::Bulk), &|it| it.clear(layout::write_probe())).await?;
        }
        let outcome = match sweep {
            Sweep::Shard(shard) => self.sweep_shard(*shard).await,
            Sweep::Purge => self.batches.purge().await,
        };
        *has_failed = outcome.is_err();
        Ok(Next::now_if(outcome.inspect_err(count_failure)?))
    }
}

fn count_failure(_: &Error) {
    metrics::counter!("kupon_archive_failures_total").increment(1);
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

    /// Makes `wallet` what it will be once the batch is in the archive.
    fn pack(&self, wallet: &mut Wallet, id: ArchiveBatchId) -> Option<ArchiveBatch> {
        let batch = wallet.pack(id, self.cutoff, |coupon| self.end_of(coupon));
        let first_end = wallet.coupons().iter().map(|coupon| self.end_of(coupon)).min();
        (wallet.version, wallet.listed_by) = (wallet.version + 1, None);
        first_end.inspect(|end| wallet.expect_end((*end).max(self.cutoff), self.now));
        let round_up = |due: Timestamp| (due.millis().div_euclid(self.grain_millis) + 1) * self.grain_millis;
        // What did not fit in the batch goes in the next round.
        let has_due = self.has_due(wallet);
        wallet.listed_by =
            wallet.listed_by.map(|due| if has_due { due } else { Timestamp::from_millis(round_up(due)) });
        batch
    }
}

impl Archive {
    fn judge(&self) -> Judge {
        let (now, delay) = (self.clock.now(), self.delay);
        let grain_millis = (delay / 100).clamp(INTERVAL, GRAIN_MAX).as_millis() as i64;
        Judge { types: self.terms.types(), now, cutoff: now.minus(delay), grain_millis }
    }

    /// Spreads the work out while the node has shoppers.
    async fn rest_after(&self, coupons: usize) {
        if self.shards.running().map(|shard| shard.requests.per_second()).sum::<f64>() > BUSY_RATE {
            let (cost, earliest) = (Duration::from_secs(coupons as u64) / self.rate, Instant::now() - SLACK);
            let until = {
                let paid_at = &mut *self.paid_at.lock();
                *paid_at.insert(paid_at.map_or(earliest, |at| at.max(earliest)) + cost)
            };
            sleep_until(until).await;
        }
    }

    /// Says whether more is due.
    async fn sweep_shard(&self, shard: ShardId) -> Result<bool, Error> {
        let due = &layout::expiries_until(shard, self.judge().cutoff);
        let page = self.store.range(Urgency::background(), due, ENTRIES_PER_READ).await?;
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
        for batch in by_user.chunks(BATCH_USERS_MAX) {
            is_whole &= self.archive_users(shard, batch).await?;
        }
        // Last, since an entry that outlives its visit is only visited again.
        let clear =
            |it: &Transaction| page.pairs.iter().filter(|_| is_whole).for_each(|(key, _)| it.clear(key.clone()));
        self.store.write(Urgency::cleanup(), &clear).await?;
        Ok(page.more)
    }

    /// Takes the visits of each user. Says whether all are dealt with.
    async fn archive_users(&self, shard: ShardId, by_user: &[&[Visit]]) -> Result<bool, Error> {
        let keys = &by_user.iter().map(|visits| layout::wallet(shard, &visits[0].0)).collect::<Vec<_>>();
        let read =
            |transaction: Transaction| async move { transaction.snapshot().load_many::<Stored<Wallet>>(keys).await };
        let wallets = self.store.transact(Urgency::bulk(), read).await?;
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
            let (judge, mut bytes) = (self.judge(), 0);
            let (id, mut batches, mut retire) =
                (ArchiveBatchId::new(judge.now, rand::random()), Vec::new(), Retire::default());
            while let Some((visits, Stored(mut wallet))) = wallets.next_if(|_| bytes < BATCH_BYTES_AIM) {
                background::step();
                let user = &visits[0].0;
                bytes += wallet.heap_bytes();
                retire.were_long.extend((wallet.heap_bytes() >= LONG_WALLET_BYTES).then(|| user.clone()));
                batches.extend(
                    judge.pack(Arc::make_mut(&mut wallet), id).map(|batch| (user.clone(), Stored(Arc::new(batch)))),
                );
                retire.wallets.push((user.clone(), wallet));
            }
            let moved = batches.iter().flat_map(|(_, Stored(batch))| &batch.coupons);
            let entries = moved.filter_map(|(coupon, _)| judge.types.get(coupon.type_number));
            retire.type_versions = entries.map(|entry| (entry.number, entry.version)).collect();
            self.batches.write(id, &batches).await?;
            let work = retire.wallets.len().max(batches.iter().map(|(_, Stored(batch))| batch.coupons.len()).sum());
            is_whole &= self.retire(retire, (id, &batches)).await?;
            self.rest_after(work).await;
        }
        Ok(is_whole)
    }

    /// Says whether every wallet was written.
    async fn retire(
        &self,
        retire: Retire,
        (id, batches): (ArchiveBatchId, &[(Id, Stored<ArchiveBatch>)]),
    ) -> Result<bool, Error> {
        let left = self.retirements.send(&retire.wallets[0].0.clone(), retire).await?;
        let moved =
            batches.iter().filter(|(user, _)| !left.contains(user)).map(|(_, Stored(batch))| batch.coupons.len());
        metrics::counter!("kupon_archived_coupons_total").increment(moved.sum::<usize>() as u64);
        if let Some((first_user, _)) = batches.first() {
            // An erasure would take a batch that was packed after it for a new user's.
            let stored = self.wallets.stored(&left).await?;
            let erased = left.iter().zip(stored).filter(|(_, wallet)| wallet.is_none()).map(|(user, _)| user.clone());
            self.batches.drop_fresh(id, first_user, &Vec::from_iter(erased)).await?;
        }
        Ok(left.is_empty())
    }

    /// Archives what a campaign that was cut short has left in `wallet`, which the index has under its
    /// earlier end. Says whether it tried.
    pub(super) async fn move_overlooked(&self, user: &Id, wallet: &Wallet) -> bool {
        let judge = self.judge();
        let is_overlooked = wallet.listed_by > Some(judge.cutoff.plus(INTERVAL)) && judge.has_due(wallet);
        if is_overlooked {
            let visits = [(user.clone(), None)];
            _ = timeout(TIMEOUT / 2, Box::pin(self.archive_users(self.shards.cluster().shard_of(user), &[&visits])))
                .await;
        }
        is_overlooked
    }
}
