//! A snapshot of a wallet with its terms. The node that took the request prices on it.

use super::Task;
use crate::call::{Call, Reply};
use crate::node::PATIENCE;
use crate::terms::Types;
use crate::{Error, Node};
use kupon_domain::pricing::Holding;
use kupon_domain::{Id, wallet::Wallet};
use std::sync::Arc;

pub struct WalletView {
    wallet: Arc<Wallet>,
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

impl Node {
    pub async fn wallet(&self, user: &Id) -> Result<WalletView, Error> {
        let shard = self.cluster.shard_of(user);
        let reply = match self.read_cache(shard, user) {
            Some(reply) => reply,
            // Boxed, so that the hot path's future stays small.
            None => Box::pin(self.route(shard, Call::Shard(shard, Task::Load(user.clone())), PATIENCE)).await?,
        };
        let Reply::Wallet { wallet, stale } = reply else {
            return Err(reply.unexpected());
        };
        let (mut types, is_behind) = (self.terms.types(), self.terms.is_behind());
        if !types.covers(&wallet) && !is_behind {
            _ = Box::pin(self.terms.catch_up()).await;
            types = self.terms.types();
        }
        Ok(WalletView { stale: stale || is_behind || !types.covers(&wallet), wallet, types })
    }
}
