//! A wallet's held and used coupons are exactly those of its user's orders.

use super::{Verification, urgency};
use crate::layout::{self, Stored};
use crate::{Error, Node};
use futures::future::try_join_all;
use kupon_domain::Id;
use kupon_domain::wallet::{Coupon, CouponState, Wallet};
use kupon_store::{Transaction, background};
use std::sync::Arc;

const WALLETS_A_READ: usize = 500;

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

impl Node {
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
        if has_changed || self.stored_wallet(&user).await?.map_or(0, |now| now.version) != wallet.version {
            report.unchecked += 1;
        } else {
            problems.into_iter().for_each(|problem| report.note("wallet", &user, problem));
        }
        Ok(())
    }

    /// The scan of the orders has seen all others.
    pub(super) async fn check_wallets_without_orders(&self, report: &mut Verification) -> Result<(), Error> {
        let mut rest = Some(layout::wallets());
        while let Some(range) = &rest {
            let mut limit = 2 * WALLETS_A_READ;
            let read = |transaction: Transaction| {
                limit = limit.div_ceil(2);
                async move {
                    let (page, mut accounts) = (transaction.range(range, limit).await?, Vec::new());
                    for (key, head) in &page.pairs {
                        background::step();
                        let Stored::<Wallet>(wallet) = transaction.complete(key, head).await?;
                        if taken(&wallet).next().is_some() {
                            accounts.push(Account::new(layout::user_of_wallet(key)?, wallet));
                        }
                    }
                    let ranges = Vec::from_iter(accounts.iter().map(|account| layout::orders_of(&account.user)));
                    let orders = try_join_all(Vec::from_iter(ranges.iter().map(|it| transaction.range(it, 1)))).await?;
                    let alone = accounts.into_iter().zip(orders).filter(|(_, orders)| orders.pairs.is_empty());
                    Ok((page, Vec::from_iter(alone.map(|(account, _)| account))))
                }
            };
            let (page, accounts) = self.store.transact(urgency(), read).await?;
            for account in accounts {
                self.check_account(account, report).await?;
            }
            report.wallets += page.pairs.len() as u64;
            rest = page.rest_of(range);
        }
        Ok(())
    }
}
