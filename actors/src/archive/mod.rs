//! The second store, to which coupons move some time after their end.
//!
//! No transaction spans both stores. A batch is written to the archive first, and counts from the
//! moment at which the wallet, without those coupons, names it.

mod batches;
mod retire;
mod sweep;

pub use batches::{ArchiveBatches, ArchivedCoupon};
pub(crate) use batches::{Recipients, drop_batches};

use crate::shard::{Mailbox, Shards};
use crate::wallets::{WalletView, Wallets};
use crate::{clock::Clock, error::Error, settings::Settings, terms::Terms};
use kupon_cluster::Tasks;
use kupon_cluster::queue::{self, Wakeup};
use kupon_domain::Id;
use kupon_store::Store;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

#[derive(Clone)]
pub struct Archive {
    pub batches: ArchiveBatches,
    store: Store,
    clock: Clock,
    terms: Terms,
    shards: Shards,
    wallets: Wallets,
    retirements: Mailbox<retire::Retire>,
    /// How long after its end a coupon moves, and how many move in a second while the node has shoppers.
    delay: Duration,
    rate: u32,
    /// When the work done so far is paid for.
    paid_at: Arc<Mutex<Option<Instant>>>,
}

impl Archive {
    pub(crate) fn new(
        archive: Store,
        store: &Store,
        terms: &Terms,
        shards: &Shards,
        wallets: &Wallets,
        settings: &Settings,
    ) -> Self {
        Self {
            batches: ArchiveBatches::new(archive, store, terms, settings),
            store: store.clone(),
            clock: settings.clock.clone(),
            terms: terms.clone(),
            shards: shards.clone(),
            wallets: wallets.clone(),
            retirements: shards.register(()),
            delay: settings.archive_after,
            rate: settings.archive_rate,
            paid_at: Arc::default(),
        }
    }

    pub(crate) fn sweep(&self, tasks: &Tasks) {
        queue::run(&tasks.bulk(), &Wakeup::default(), self.clone());
    }

    /// As `Wallets::view`, for a list of its coupons, which must not show any that should be in the archive.
    pub async fn swept_wallet(&self, user: &Id) -> Result<WalletView, Error> {
        let view = self.wallets.view(user).await?;
        if !view.stale && self.move_overlooked(user, &view.wallet).await {
            self.wallets.view(user).await
        } else {
            Ok(view)
        }
    }
}
