//! Reading wallets: through their shard's cache for shoppers, and straight from the store for bulk work.

use crate::Error;
use crate::call::{Calls, Method};
use crate::layout::{self, Stored};
use crate::shard::{Load, Shards};
use crate::terms::{Terms, Types};
use kupon_domain::{Id, pricing::Holding, wallet::Wallet};
use kupon_store::batches;
use kupon_store::{BULK_TIMEOUT, Key, Pairs, Scan, Store, StoreError, TIMEOUT, Transaction, Urgency, background};
use std::{sync::Arc, sync::atomic::Ordering::Relaxed};
use tokio::time::Instant;

/// A snapshot of a wallet with its terms. The node that took the request prices on it.
pub struct WalletView {
    pub wallet: Arc<Wallet>,
    types: Arc<Types>,
    /// It may lack a recent change to the wallet or to terms.
    pub stale: bool,
}

impl WalletView {
    pub fn holdings(&self) -> impl Iterator<Item = Holding<'_>> {
        self.wallet.by_type().filter_map(|coupons| {
            let entry = self.types.get(coupons[0].type_number)?;
            Some(Holding { terms: &entry.terms, coupons, headroom: entry.headroom() })
        })
    }

    pub fn coupon_count(&self) -> usize {
        self.wallet.coupons().len()
    }
}

#[derive(Clone)]
pub struct Wallets {
    store: Store,
    terms: Terms,
    shards: Shards,
    /// Answers with the wallet, and whether it may be stale.
    loads: Method<Id, (Arc<Wallet>, bool)>,
}

async fn load(shards: Shards, user: Id, deadline: Instant) -> Result<(Arc<Wallet>, bool), Error> {
    let shard = shards.cluster().shard_of(&user);
    if let Some(hot) = shards.read_cache(shard, &user) {
        return Ok(hot);
    }
    let has_lease = shards.cluster().has_lease();
    shards.misses.fetch_add(shards.cluster().hosts(shard).into(), Relaxed);
    Ok((shards.run(shard, Arc::new(Load(vec![user])), Arc::default(), deadline).await?.remove(0), !has_lease))
}

impl Wallets {
    pub(crate) fn new(store: &Store, terms: &Terms, calls: &Calls, shards: &Shards) -> Self {
        let callee = shards.clone();
        let loads = calls.register("wallet", move |user, deadline| load(callee.clone(), user, deadline));
        Self { store: store.clone(), terms: terms.clone(), shards: shards.clone(), loads }
    }

    /// As the user's shard has it, which makes it hot.
    pub async fn view(&self, user: &Id) -> Result<WalletView, Error> {
        let shard = self.loads.cluster.shard_of(user);
        let (wallet, stale) = match self.shards.read_cache(shard, user) {
            Some(hot) => hot,
            // Boxed, so that the hot path's future stays small.
            None => Box::pin(self.loads.route(shard, user.clone(), TIMEOUT)).await?,
        };
        let (mut types, is_behind) = (self.terms.types(), self.terms.is_behind());
        if !types.covers(&wallet) && !is_behind {
            _ = self.terms.catch_up().await;
            types = self.terms.types();
        }
        Ok(WalletView { stale: stale || is_behind || !types.covers(&wallet), wallet, types })
    }

    pub fn key(&self, user: &str) -> Key {
        layout::wallet(self.loads.cluster.shard_of(user), user)
    }

    /// As the store has them, in order, but not from one snapshot.
    pub async fn stored(&self, users: &[Id]) -> Result<Vec<Option<Arc<Wallet>>>, StoreError> {
        let keys = Vec::from_iter(users.iter().map(|user| self.key(user)));
        let stored = batches::read::<Stored<Wallet>>(&self.store, &keys, BULK_TIMEOUT).await?;
        Ok(stored.into_iter().map(|stored| Some(stored?.0)).collect())
    }

    pub(crate) async fn stored_one(&self, user: &str) -> Result<Option<Arc<Wallet>>, StoreError> {
        Ok(self.store.load::<Stored<Wallet>>(Urgency::cleanup(), &self.key(user)).await?.map(|stored| stored.0))
    }

    /// Goes through all wallets after the key `after`. `decode_wallets` reads a page of them.
    pub(crate) fn scan(&self, after: &[u8], page_length: usize) -> Scan<'_> {
        self.store.scan(layout::wallets().after(after), page_length, Urgency::bulk)
    }
}

/// The wallets of a page that `transaction` has read, each with its user.
pub async fn decode_wallets(transaction: &Transaction, pairs: &Pairs) -> Result<Vec<(Id, Arc<Wallet>)>, StoreError> {
    let mut wallets = Vec::with_capacity(pairs.len());
    for (key, head) in pairs {
        background::step();
        wallets.push((layout::user_of_wallet(key)?, transaction.complete::<Stored<Wallet>>(key, head).await?.0));
    }
    Ok(wallets)
}
