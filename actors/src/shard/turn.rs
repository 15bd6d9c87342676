//! A task's sole use of its users' wallets, and what it has to tell the actor afterwards.

use super::Task;
use crate::call::Reply;
use crate::group::{Change, Verdict};
use crate::layout::{self, Stored};
use crate::{Error, Node};
use kupon_cluster::Tenure;
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use kupon_store::{Key, StoreError, Transaction, Urgency};
use std::sync::Arc;
use tokio::time::Instant;

/// Few enough that the largest wallets fit in one transaction.
const SETTLED_A_TRANSACTION: usize = 16;

pub(crate) struct Turn {
    pub node: Node,
    pub tenure: Tenure,
    pub deadline: Instant,
    /// For an order, its user's wallet if that is hot.
    pub cached: Option<Arc<Wallet>>,
    /// Wallets as the store has them, oldest news first.
    pub learned: Vec<(Id, Arc<Wallet>)>,
    /// Users with a commit that may still land.
    pub doubtful: Vec<Id>,
    /// A hold may run out as early as this.
    pub next_hold: Option<Timestamp>,
    /// Set once another node has left a commit unanswered.
    commits_here: bool,
}

impl Turn {
    pub(super) fn new(node: &Node, tenure: Tenure, deadline: Instant) -> Self {
        let (learned, doubtful) = Default::default();
        Self {
            node: node.clone(),
            tenure,
            deadline,
            cached: None,
            learned,
            doubtful,
            next_hold: None,
            commits_here: false,
        }
    }

    pub(super) async fn run(&mut self, task: &Task) -> Result<Reply, Error> {
        self.settle().await?;
        // The rarer kinds of work are boxed, so that an order's future stays small.
        match task {
            Task::Load(user) => {
                let wallet = Box::pin(self.load(std::slice::from_ref(user))).await?.pop().unwrap_or_default();
                Ok(Reply::Wallet { wallet, stale: false })
            }
            Task::Order { user, order, command } => self.run_order(user, order, command).await.map(Reply::Order),
            Task::Grant(batch) => Box::pin(self.run_grant(batch)).await.map(Reply::Granted),
            Task::Collect(request) => Box::pin(self.run_collect(request)).await.map(Reply::Collected),
            Task::Spin(spin) => {
                Box::pin(self.run_spin(spin)).await.map(|(outcome, is_new)| Reply::Spun(outcome, is_new))
            }
            Task::Retire(batch) => Box::pin(self.run_retirements(batch)).await.map(Reply::Unretired),
            Task::Warm(users) => Box::pin(self.load(users)).await.map(|_| Reply::Done),
            Task::Mail(mailing) => Box::pin(self.run_mailing(mailing)).await.map(|()| Reply::Done),
            Task::Withdraw(withdrawal, users) => Box::pin(self.run_withdrawal(*withdrawal, users)).await,
            Task::Erase(user, job) => Box::pin(self.run_erasure(user, job)).await.map(|()| Reply::Done),
            Task::Settle(_) => Ok(Reply::Done),
        }
    }

    pub fn urgency(&self) -> Urgency {
        Urgency::until(self.deadline)
    }

    pub fn wallet_key(&self, user: &Id) -> Key {
        layout::wallet(self.tenure.shard, user)
    }

    pub async fn is_current(&self, transaction: &Transaction) -> Result<bool, StoreError> {
        Ok(!self.node.settings.is_fenced() || self.tenure.is_current(transaction).await?)
    }

    pub async fn read_wallets(&self, transaction: &Transaction, users: &[Id]) -> Result<Vec<Arc<Wallet>>, StoreError> {
        let keys: Vec<_> = users.iter().map(|user| self.wallet_key(user)).collect();
        let stored = transaction.load_many::<Stored<Wallet>>(&keys).await?;
        Ok(stored.into_iter().map(|stored| stored.unwrap_or_default().0).collect())
    }

    /// `None` if the shard has moved on.
    pub async fn read_own_wallet(
        &self,
        transaction: &Transaction,
        user: &Id,
    ) -> Result<Option<Arc<Wallet>>, StoreError> {
        let (is_current, mut wallets) = futures::try_join!(
            self.is_current(transaction),
            self.read_wallets(transaction, std::slice::from_ref(user))
        )?;
        Ok(wallets.pop().filter(|_| is_current))
    }

    pub async fn catch_up(&self) -> Result<(), Error> {
        self.node.terms.catch_up_within(self.deadline.duration_since(Instant::now())).await
    }

    /// False if it has to be decided again, after `settle`. `wallet` is the one that it writes.
    pub async fn commit(&mut self, user: &Id, change: Change, wallet: Arc<Wallet>) -> Result<bool, Error> {
        match self.node.commit(change, self.commits_here, self.deadline).await? {
            Verdict::Committed => {
                self.learned.push((user.clone(), wallet));
                return Ok(true);
            }
            Verdict::Outdated => {}
            Verdict::Unknown => {
                self.doubtful.push(user.clone());
                self.commits_here = true;
            }
            Verdict::Deposed => return Err(Error::moved()),
            Verdict::Failed(error) => return Err(error.into()),
        }
        Ok(false)
    }

    async fn load(&mut self, users: &[Id]) -> Result<Vec<Arc<Wallet>>, Error> {
        let turn = &*self;
        let read = |transaction: Transaction| async move { turn.read_wallets(&transaction, users).await };
        let wallets = self.node.store.transact(self.urgency(), read).await?;
        self.learned.extend(users.iter().cloned().zip(wallets.iter().cloned()));
        Ok(wallets)
    }

    /// Raises the version of each doubtful wallet, so that the commit in doubt can no longer land,
    /// and learns whether it did.
    pub async fn settle(&mut self) -> Result<(), Error> {
        while !self.doubtful.is_empty() {
            let rest = self.doubtful.len().saturating_sub(SETTLED_A_TRANSACTION);
            let (turn, users) = (&*self, &self.doubtful[rest..]);
            let raise = |transaction: Transaction| async move {
                let (is_current, mut wallets) =
                    futures::try_join!(turn.is_current(&transaction), turn.read_wallets(&transaction, users))?;
                for (user, wallet) in users.iter().zip(&mut wallets).filter(|_| is_current) {
                    Arc::make_mut(wallet).raise_version(turn.node.clock.now());
                    transaction.save(turn.wallet_key(user), &Stored(wallet.clone()));
                }
                Ok(is_current.then_some(wallets))
            };
            let wallets = Box::pin(self.node.store.transact(self.urgency(), raise)).await?.ok_or_else(Error::moved)?;
            metrics::counter!("kupon_doubts_settled_total").increment(wallets.len() as u64);
            self.learned.extend(self.doubtful.drain(rest..).zip(wallets));
            // The commit in doubt may have placed a hold.
            (self.cached, self.next_hold) = (None, Some(Timestamp::MIN));
        }
        Ok(())
    }
}
