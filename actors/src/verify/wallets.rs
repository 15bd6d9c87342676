//! A wallet's held and used coupons are exactly those of its user's orders.

use super::{Verification, Verifier};
use crate::{Error, layout, wallets::decode_wallets};
use futures::future::try_join_all;
use kupon_domain::Id;
use kupon_domain::wallet::{Coupon, CouponState, Wallet};
use kupon_store::{Pairs, Transaction};
use std::sync::Arc;

const WALLETS_PER_READ: usize = 500;

pub(super) struct Account {
    pub user: Id,
    pub wallet: Arc<Wallet>,
    pub claims: Vec<Coupon>,
    /// Between two reads of the user's orders.
    pub has_changed: bool,
}

impl Account {
    pub fn new(user: Id, wallet: Arc<Wallet>) -> Self {
        Self { user, wallet, claims: Vec::new(), has_changed: false }
    }
}

fn taken(wallet: &Wallet) -> impl Iterator<Item = &Coupon> {
    wallet.coupons().iter().filter(|coupon| coupon.state != CouponState::Unused)
}

impl Verifier {
    pub(super) async fn check_account(&self, account: Account, report: &mut Verification) -> Result<(), Error> {
        let (Account { user, mut wallet, claims, has_changed }, types) = (account, self.terms.types());
        let name = |coupon: &Coupon| {
            let id = types.get(coupon.type_number).map_or("", |entry| entry.terms.id());
            format!("a {} coupon of {id:?}", if coupon.state == CouponState::Held { "held" } else { "used" })
        };
        let mut problems = Vec::new();
        for claim in claims {
            let may_be_archived = claim.state == CouponState::Used && wallet.may_have_archived(claim.type_number);
            if !Arc::make_mut(&mut wallet).remove(claim) && !may_be_archived {
                problems.push(format!("an order has {} that the wallet lacks", name(&claim)));
            }
        }
        problems.extend(taken(&wallet).map(|it| format!("it has {} that is in no order", name(it))));
        if problems.is_empty() {
            return Ok(());
        }
        // An erasure may have taken the rest of the orders between two reads.
        if has_changed || self.wallets.stored_one(&user).await?.map_or(0, |now| now.version) != wallet.version {
            report.unchecked += 1;
        } else {
            problems.into_iter().for_each(|problem| report.note("wallet", &user, problem));
        }
        Ok(())
    }

    /// The scan of the orders has seen all others.
    pub(super) async fn check_wallets_without_orders(&self, report: &mut Verification) -> Result<(), Error> {
        let read = |transaction: Transaction, pairs: Pairs| async move {
            let mut wallets = decode_wallets(&transaction, &pairs).await?;
            wallets.retain(|(_, wallet)| taken(wallet).next().is_some());
            let ranges = Vec::from_iter(wallets.iter().map(|(user, _)| layout::orders_of(user)));
            let orders = try_join_all(Vec::from_iter(ranges.iter().map(|it| transaction.range(it, 1)))).await?;
            let alone = wallets.into_iter().zip(orders).filter(|(_, orders)| orders.pairs.is_empty());
            Ok((pairs.len(), Vec::from_iter(alone.map(|((user, wallet), _)| Account::new(user, wallet)))))
        };
        let mut scan = self.wallets.scan(&[], WALLETS_PER_READ);
        while let Some((count, accounts)) = scan.next_with(read).await? {
            for account in accounts {
                self.check_account(account, report).await?;
            }
            report.wallets += count as u64;
        }
        Ok(())
    }
}
