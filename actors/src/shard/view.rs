//! A snapshot of a wallet with its terms. The node that took the request prices on it.

use super::Task;
use crate::call::{Call, Reply};
use crate::node::PATIENCE;
use crate::terms::Types;
use crate::{ArchivedCoupon, Error, Node};
use kupon_domain::pricing::Holding;
use kupon_domain::{Id, wallet::Wallet};
use std::sync::Arc;

pub struct WalletView {
    pub(crate) wallet: Arc<Wallet>,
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
    /// As `wallet`, for a list of its coupons, which must not show any that should be in the archive.
    pub async fn swept_wallet(&self, user: &Id) -> Result<WalletView, Error> {
        let view = self.wallet(user).await?;
        if !view.stale && self.archive_overlooked(user, &view.wallet).await {
            self.wallet(user).await
        } else {
            Ok(view)
        }
    }

    /// Oldest first.
    pub async fn archive_of(&self, user: &Id, view: &WalletView) -> Result<Vec<ArchivedCoupon>, Error> {
        self.archived_coupons(user, &view.wallet).await
    }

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
