//! Coupons that shoppers get by themselves: by collecting them, or on a wheel.
//!
//! Either runs like a checkout. The shard decides on facts just read, and one actor for the type or
//! the wheel checks and raises its counter in batches, so a limit is exact under a rush.

mod collect;
mod collectable;
mod spin;
mod wheel;

pub(crate) use collect::Collect;
pub use collectable::{Collectable, CollectableFilter};
pub(crate) use spin::Spin;
pub use spin::SpinOutcome;
#[cfg(test)]
pub(crate) use wheel::WheelRecord;
pub use wheel::WheelStanding;

use crate::event::Event;
use crate::group::{Change, Take};
use crate::layout::Stored;
use crate::shard::Turn;
use crate::{TypeEntry, archive};
use kupon_domain::Id;
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_store::{log::Items, record::encode};
use std::sync::Arc;

/// A user's coupons, those in the archive too.
struct Holder<'a> {
    user: &'a Id,
    wallet: Arc<Wallet>,
    archived: Vec<Coupon>,
}

struct Gift<'a> {
    entry: &'a TypeEntry,
    grant: GrantId,
    wheel: Option<&'a Id>,
}

impl Holder<'_> {
    fn coupons_of(&self, entry: &TypeEntry) -> impl Iterator<Item = &Coupon> {
        let number = entry.number;
        self.wallet.of_type(number).iter().chain(self.archived.iter().filter(move |it| it.type_number == number))
    }

    fn is_at_per_user(&self, entry: &TypeEntry) -> bool {
        self.coupons_of(entry).count() >= entry.terms.per_user() as usize
    }
}

impl Turn {
    /// Raises the wallet's version, with the gift in it if there is one.
    fn giving(&self, holder: &Holder, gift: Option<Gift>, take: Option<Take>) -> (Change, Arc<Wallet>) {
        let (user, now, mut wallet) = (holder.user, self.node.clock.now(), Wallet::clone(&holder.wallet));
        let mut change = Change { take, ..Change::on(self.tenure, self.wallet_key(user), wallet.version) };
        if let Some(Gift { entry, grant, wheel }) = gift {
            let coupon = Coupon::new(entry.number, grant, now);
            wallet.add(coupon, 1);
            wallet.expect_end(entry.terms.end_of(coupon.issued_at()), now);
            let filed = wallet.listed_by.filter(|_| wallet.listed_by != holder.wallet.listed_by);
            change.appends.extend(filed.map(|due| archive::entry_for(self.tenure.shard, due, vec![user.clone()])));
            change.type_versions.push((entry.number, entry.version));
            change.events =
                Items::of(&[Event::Won { user: user.clone(), type_number: entry.number, wheel: wheel.cloned() }]);
        }
        wallet.raise_version(now);
        let wallet = Arc::new(wallet);
        change.writes.push((change.wallet_key.clone(), Some(encode(&Stored(wallet.clone())))));
        (change, wallet)
    }
}
