//! A command's sole use of its users' wallets, with the two ways to change them.
//!
//! Both handle an unknown commit in the same way. Such a commit may land later, so the wallets' versions are raised
//! before anything else touches them. From then on the late commit must fail its version check, and the next read
//! shows for good whether it landed.

use crate::commit::{Change, Committers, Verdict};
use crate::expiry::{entry_for, file_users};
use crate::layout::{self, Stored};
use crate::{clock::Clock, error::Error, settings::Settings, terms::Terms};
use futures::future::BoxFuture;
use kupon_cluster::{Cluster, FencingToken, ShardId, Tasks};
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use kupon_store::{Priority, Store, StoreError, Transaction, Urgency, batches::Batcher, record::encode};
use parking_lot::Mutex;
use std::{sync::Arc, sync::atomic::AtomicUsize};
use tokio::time::Instant;

/// Few enough that the largest wallets fit in one transaction.
const SETTLED_PER_TRANSACTION: usize = 16;
/// In memory. A shorter wallet fits in one value of the store, and so leaves nothing behind when it shrinks.
pub(crate) const LONG_WALLET_BYTES: usize = kupon_store::VALUE_BYTES_MAX / 2;

/// What all shards of a node share.
pub(super) struct Environment {
    pub store: Store,
    pub clock: Clock,
    pub terms: Terms,
    pub cluster: Cluster,
    pub committers: Committers,
    pub tasks: Tasks,
    pub bulk_tasks: Tasks,
    pub settings: Settings,
    /// How many run on this node.
    pub shard_count: AtomicUsize,
}

pub struct Context {
    pub(super) environment: Arc<Environment>,
    pub(super) token: FencingToken,
    pub(super) deadline: Instant,
    /// For a shopper's command, the wallet if that is hot.
    pub(super) cached: Option<Arc<Wallet>>,
    /// Wallets as the store has them, oldest news first.
    pub(super) learned: Vec<(Id, Arc<Wallet>)>,
    /// Users with an unknown commit.
    pub(super) unsettled: Vec<Id>,
    /// A hold may run out as early as this.
    pub(super) next_hold: Option<Timestamp>,
}

/// A change to one wallet that is decided on what was read, and commits only if all of that still holds.
pub trait Decide: Sync {
    /// What the decision rests on, apart from the wallet.
    type ReadSet: Send;
    type Reply: Send;

    fn user(&self) -> &Id;

    /// A guess from memory that spares a hot wallet the read. The change must then check what was guessed.
    fn assume(&self, _: &Context) -> Option<Self::ReadSet> {
        None
    }

    /// Reads from the snapshot that the wallet comes from.
    fn read(
        &self,
        context: &Context,
        transaction: &Transaction,
    ) -> impl Future<Output = Result<Self::ReadSet, StoreError>> + Send;

    /// `has_tried` says that an earlier decision of this very command may have committed.
    fn decide(
        &self,
        context: &Context,
        wallet: &Arc<Wallet>,
        read_set: Self::ReadSet,
        has_tried: bool,
    ) -> impl Future<Output = Result<Decision<Self::Reply>, Error>> + Send;
}

pub enum Decision<R> {
    /// Nothing has to change.
    Reply(R),
    /// The change comes from `Context::change`. Without a reply, the command is decided again afterwards.
    Commit(Box<Change>, Arc<Wallet>, Option<R>),
    /// This node's terms are behind the store.
    CatchUp,
}

/// One attempt at a transaction on many wallets.
#[derive(Clone)]
pub struct WalletTransaction {
    pub transaction: Transaction,
    pub shard: ShardId,
    written: Arc<Mutex<WrittenWallets>>,
}

#[derive(Default)]
struct WrittenWallets {
    wallets: Vec<(Id, Arc<Wallet>)>,
    /// The users whose first end has changed, each with it.
    expiring: Vec<(Timestamp, Id)>,
}

impl WalletTransaction {
    /// For a dry run, which never commits.
    pub fn rehearsal(transaction: Transaction, shard: ShardId) -> Self {
        Self { transaction, shard, written: Arc::default() }
    }

    pub async fn wallets(&self, users: &[Id]) -> Result<Vec<Arc<Wallet>>, StoreError> {
        read_wallets(&self.transaction, self.shard, users).await
    }

    /// The wallet must have its next version. `listed_by` is the time under which the expiry index has the user.
    pub fn save(&self, user: &Id, wallet: Arc<Wallet>, listed_by: Option<Timestamp>) {
        self.transaction.save(layout::wallet(self.shard, user), &Stored(wallet.clone()));
        let written = &mut *self.written.lock();
        written.expiring.extend(wallet.listed_by.filter(|due| Some(*due) != listed_by).map(|due| (due, user.clone())));
        written.wallets.push((user.clone(), wallet));
    }

    /// Deletes the wallet, with the overflow of a long one. A `save` may follow.
    pub fn delete(&self, user: &Id) {
        self.transaction.clear_record(layout::wallet(self.shard, user));
        self.written.lock().wallets.push((user.clone(), Arc::default()));
    }
}

async fn read_wallets(transaction: &Transaction, shard: ShardId, users: &[Id]) -> Result<Vec<Arc<Wallet>>, StoreError> {
    let keys: Vec<_> = users.iter().map(|user| layout::wallet(shard, user)).collect();
    let stored = transaction.load_many::<Stored<Wallet>>(&keys).await?;
    Ok(stored.into_iter().map(|stored| stored.unwrap_or_default().0).collect())
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.environment.clock.now()
    }

    pub fn clock(&self) -> &Clock {
        &self.environment.clock
    }

    pub fn terms(&self) -> &Terms {
        &self.environment.terms
    }

    pub fn shard(&self) -> ShardId {
        self.token.shard
    }

    /// A change that does nothing yet but replace the wallet `before` by `after`, whose version it raises.
    pub fn change(&self, user: &Id, before: &Wallet, mut after: Wallet) -> (Box<Change>, Arc<Wallet>) {
        after.raise_version(self.now());
        let (wallet, key) = (Arc::new(after), layout::wallet(self.token.shard, user));
        let mut change = Box::new(Change::on(self.token, key.clone(), before.version));
        change.writes.reserve_exact(4);
        change.writes.push((key, Some(encode(&Stored(wallet.clone())))));
        let filed = wallet.listed_by.filter(|_| wallet.listed_by != before.listed_by);
        change.appends.extend(filed.map(|due| entry_for(self.token.shard, due, vec![user.clone()])));
        (change, wallet)
    }

    /// Has the shard look at its holds by `deadline`.
    pub(crate) fn expect_hold(&mut self, deadline: Option<Timestamp>) {
        self.next_hold = self.next_hold.into_iter().chain(deadline).min();
    }

    /// Reads, decides and commits, again and again until a decision stands. A refusal always rests on a fresh read.
    pub async fn decide<D: Decide>(&mut self, command: &D) -> Result<D::Reply, Error> {
        let mut assumed = self.cached.take().and_then(|wallet| Some((wallet, command.assume(self)?)));
        let mut has_tried = false;
        while Instant::now() < self.deadline {
            self.settle().await?;
            let is_assumed = assumed.is_some();
            let (wallet, read_set) = match assumed.take() {
                Some(assumed) => assumed,
                // Boxed, so that the future of a hot checkout stays small.
                None => Box::pin(self.read(command)).await?,
            };
            match command.decide(self, &wallet, read_set, has_tried).await {
                Ok(Decision::Commit(change, wallet, reply)) => {
                    let verdict = self.commit(command.user(), *change, wallet, has_tried).await?;
                    has_tried |= matches!(verdict, Verdict::Unknown);
                    if let (Verdict::Committed, Some(reply)) = (verdict, reply) {
                        return Ok(reply);
                    }
                }
                _ if is_assumed => {}
                Ok(Decision::CatchUp) => self.terms().catch_up_within(self.deadline - Instant::now()).await?,
                Ok(Decision::Reply(reply)) => return Ok(reply),
                Err(refusal) => return Err(refusal),
            }
        }
        Err(Error::TimedOut)
    }

    /// All from one snapshot, in which this is still the shard's activation.
    async fn read<D: Decide>(&mut self, command: &D) -> Result<(Arc<Wallet>, D::ReadSet), Error> {
        let (context, users) = (&*self, std::slice::from_ref(command.user()));
        let read = |transaction: Transaction| async move {
            let wallets = read_wallets(&transaction, context.token.shard, users);
            futures::try_join!(context.is_current(&transaction), wallets, command.read(context, &transaction))
        };
        let (is_current, mut wallets, read_set) = self.environment.store.transact(self.urgency(), read).await?;
        let wallet = wallets.pop().filter(|_| is_current).ok_or_else(Error::moved)?;
        self.learned.push((command.user().clone(), wallet.clone()));
        Ok((wallet, read_set))
    }

    /// After an unknown commit it stays on this node, since the group's node may be the one that does not answer.
    async fn commit(
        &mut self,
        user: &Id,
        change: Change,
        wallet: Arc<Wallet>,
        stays_here: bool,
    ) -> Result<Verdict, Error> {
        let verdict = self.environment.committers.commit(change, stays_here, self.deadline).await?;
        match &verdict {
            Verdict::Committed => self.learned.push((user.clone(), wallet)),
            Verdict::Outdated => {}
            Verdict::Unknown => self.unsettled.push(user.clone()),
            Verdict::Deposed => return Err(Error::moved()),
            Verdict::Failed(error) => return Err(error.clone().into()),
        }
        Ok(verdict)
    }

    /// Works through `rows` in as few transactions as fit, and returns what `body` gives for each transaction.
    /// `body` must do nothing more for rows that it has done. With an inner error, nothing is written.
    pub async fn write<'a, T: Sync, O, F>(
        &mut self,
        priority: Priority,
        rows: &'a [T],
        body: impl Fn(WalletTransaction, &'a [T]) -> F + Sync,
    ) -> Result<Vec<O>, Error>
    where
        F: Future<Output = Result<Result<O, Error>, StoreError>>,
    {
        let (mut batcher, mut outcomes, written) =
            (Batcher::new(rows), Vec::new(), Arc::<Mutex<WrittenWallets>>::default());
        while !batcher.is_done() {
            let (context, written) = (&*self, &written);
            let attempt = |transaction: Transaction| {
                *written.lock() = WrittenWallets::default();
                let wallets = WalletTransaction {
                    transaction: transaction.clone(),
                    shard: context.shard(),
                    written: written.clone(),
                };
                let working = body(wallets, batcher.attempt());
                async move {
                    let (is_current, outcome) = futures::try_join!(context.is_current(&transaction), working)?;
                    file_users(&transaction, context.shard(), std::mem::take(&mut written.lock().expiring));
                    Ok(if is_current { outcome } else { Err(Error::moved()) }.inspect_err(|_| transaction.discard()))
                }
            };
            let outcome = self.environment.store.transact_at_most_once(self.urgency().at(priority), attempt).await;
            let wallets = std::mem::take(&mut written.lock().wallets);
            match outcome {
                Err(StoreError::Unknown(_)) => {
                    self.unsettled = wallets.into_iter().map(|(user, _)| user).collect();
                    self.unsettled.dedup();
                    self.settle().await?;
                }
                Err(error) if batcher.can_shrink_past(&error) => {}
                outcome => {
                    outcomes.push(outcome??);
                    self.learned.extend(wallets);
                    batcher.advance(batcher.last_attempt().len());
                }
            }
        }
        Ok(outcomes)
    }

    pub(super) async fn load(&mut self, users: &[Id]) -> Result<Vec<Arc<Wallet>>, Error> {
        // Concurrent misses queue behind the first, and find what it loaded.
        if let Some(wallet) = self.cached.take() {
            return Ok(vec![wallet]);
        }
        let shard = self.token.shard;
        let read = |transaction: Transaction| async move { read_wallets(&transaction, shard, users).await };
        let wallets = self.environment.store.transact(self.urgency(), read).await?;
        self.learned.extend(users.iter().cloned().zip(wallets.iter().cloned()));
        Ok(wallets)
    }

    pub(super) async fn settle(&mut self) -> Result<(), Error> {
        while !self.unsettled.is_empty() {
            self.settle_some().await?;
        }
        Ok(())
    }

    fn settle_some(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let rest = self.unsettled.len().saturating_sub(SETTLED_PER_TRANSACTION);
            let (context, users) = (&*self, &self.unsettled[rest..]);
            let raise = |transaction: Transaction| async move {
                let (is_current, mut wallets) = futures::try_join!(
                    context.is_current(&transaction),
                    read_wallets(&transaction, context.shard(), users)
                )?;
                for (user, wallet) in users.iter().zip(&mut wallets).filter(|_| is_current) {
                    Arc::make_mut(wallet).raise_version(context.now());
                    transaction.save(layout::wallet(context.shard(), user), &Stored(wallet.clone()));
                }
                Ok(is_current.then_some(wallets))
            };
            let wallets = self.environment.store.transact(self.urgency(), raise).await?.ok_or_else(Error::moved)?;
            metrics::counter!("kupon_doubts_settled_total").increment(wallets.len() as u64);
            self.learned.extend(self.unsettled.drain(rest..).zip(wallets));
            // The unknown commit may have placed a hold.
            (self.cached, self.next_hold) = (None, Some(Timestamp::MIN));
            Ok(())
        })
    }

    fn urgency(&self) -> Urgency {
        Urgency::until(self.deadline)
    }

    async fn is_current(&self, transaction: &Transaction) -> Result<bool, StoreError> {
        Ok(!self.environment.settings.is_fenced() || self.token.is_current(transaction).await?)
    }
}
