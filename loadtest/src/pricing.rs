//! `loadtest pricing`: the pricing rules alone, from a parsed basket to its best set.

use crate::market::{self, Market, User};
use anyhow::Result;
use kupon_domain::basket::{Basket, BasketSpec};
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::group::Headroom;
use kupon_domain::pricing::{self, Explain, Holding};
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Timestamp, json};
use std::hint::black_box;
use std::time::Instant;

/// Enough that the processor cannot learn one by heart.
const BASKETS: u64 = 500;
const PASSES: usize = 51;
const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

pub fn run() -> Result<bool> {
    let (types, market) = (market::compiled_types()?, Market { coupons: 5_000_000 });
    measure(&types, 5, (0..BASKETS).map(|number| market.typical_user(number)))?;
    measure(&types, 60, (0..).map(User).filter(|user| user.wallet_size() == 250).take(BASKETS as usize))?;
    Ok(true)
}

pub fn wallet_of(user: User) -> Wallet {
    let mut wallet = Wallet::default();
    user.wallet().for_each(|number| wallet.add(Coupon::new(TypeNumber(number as u32), GrantId([0; 7]), NOW), 1));
    wallet
}

/// For types that draw on no group.
pub fn holdings<'a>(types: &'a [CouponType], wallet: &'a Wallet) -> impl Iterator<Item = Holding<'a>> {
    wallet.by_type().filter_map(|coupons| {
        Some(Holding { terms: types.get(coupons[0].type_number.0 as usize)?, coupons, headroom: Headroom::UNLIMITED })
    })
}

fn measure(types: &[CouponType], lines: u64, users: impl Iterator<Item = User>) -> Result<()> {
    let case = |user| {
        let mut text = Vec::new();
        market::write_basket(&mut text, user, 0, lines);
        Ok((wallet_of(user), json::parse::<BasketSpec>(&text)?.check()?))
    };
    let cases: Vec<(Wallet, Basket)> = users.map(case).collect::<Result<_>>()?;
    let quotes = || {
        cases.iter().map(|(wallet, basket)| pricing::quote(holdings(types, wallet), basket, NOW, Explain::NearMisses))
    };
    let mut passes = [(); PASSES].map(|()| {
        let started = Instant::now();
        quotes().for_each(|quote| drop(black_box(quote)));
        started.elapsed() / cases.len() as u32
    });
    passes.sort_unstable();
    let mean = |count: fn(pricing::Quote) -> usize| quotes().map(count).sum::<usize>() as f64 / cases.len() as f64;
    println!(
        "{lines} lines, {} coupons: {:.1?} a basket; {:.1} apply, the best set has {:.1}, {:.0}% proved optimal",
        cases[0].0.coupons().len(),
        passes[PASSES / 2],
        mean(|quote| quote.applicable.len()),
        mean(|quote| quote.best.len()),
        100.0 * mean(|quote| quote.optimal.into()),
    );
    Ok(())
}
