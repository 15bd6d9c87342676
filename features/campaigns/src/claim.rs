//! What a collect and a spin share.
//!
//! Either runs like a checkout. The shard decides on what it has just read, and one actor for the type or
//! the wheel checks and raises its counter in batches, so a limit is exact under a rush.

use kupon_actors::commit::{Change, Take};
use kupon_actors::{Error, archive::ArchiveBatches, event::Event, shard::Context, terms::TypeEntry};
use kupon_domain::Id;
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_store::log::Items;
use std::sync::Arc;

/// A user's coupons, those in the archive too.
pub(crate) struct Holder<'a> {
    pub user: &'a Id,
    pub wallet: &'a Wallet,
    archived: Vec<Coupon>,
}

pub(crate) struct Gift<'a> {
    pub entry: &'a TypeEntry,
    pub grant: GrantId,
    pub wheel: Option<&'a Id>,
}

impl<'a> Holder<'a> {
    /// With the archived coupons of `types`.
    pub async fn read(
        archive: &ArchiveBatches,
        user: &'a Id,
        wallet: &'a Wallet,
        types: &[Arc<TypeEntry>],
    ) -> Result<Self, Error> {
        Ok(Self { user, wallet, archived: archive.among(user, wallet, types).await? })
    }

    pub fn coupons_of(&self, entry: &TypeEntry) -> impl Iterator<Item = &Coupon> {
        let number = entry.number;
        self.wallet.of_type(number).iter().chain(self.archived.iter().filter(move |it| it.type_number == number))
    }

    pub fn is_at_per_user(&self, entry: &TypeEntry) -> bool {
        self.coupons_of(entry).count() >= entry.terms.per_user() as usize
    }

    /// The change that takes from a stock, and puts the gift into the wallet if there is one.
    pub fn claim(&self, context: &Context, gift: Option<Gift>, take: Option<Take>) -> (Box<Change>, Arc<Wallet>) {
        let mut wallet = self.wallet.clone();
        gift.iter().for_each(|gift| gift.entry.give(&mut wallet, 1, gift.grant, context.now()));
        let (mut change, wallet) = context.change(self.user, self.wallet, wallet);
        if let Some(Gift { entry, wheel, .. }) = gift {
            change.type_versions.push((entry.number, entry.version));
            change.events =
                Items::of(&[Event::Won { user: self.user.clone(), type_number: entry.number, wheel: wheel.cloned() }]);
        }
        change.take = take;
        (change, wallet)
    }
}
