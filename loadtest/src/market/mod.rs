//! A made-up marketplace. All of it follows from numbers, so the seed, the load and the baselines
//! agree without sharing a file.

mod baskets;
mod products;
mod types;

pub use baskets::write_basket;
pub use products::{BRANDS, CATEGORIES, DEPARTMENTS, SELLERS, WORDS, products_file, purchases_file};
pub use types::{CAMPAIGN_DISCOUNT, TYPES, campaign, compile, compiled_types, seller_of_user, terms, type_id, type_of};

use std::fmt;

pub const TYPICAL_WALLET: u64 = 20;
/// Of every hundred users, how many have a wallet of each size. The mean is the typical size.
const WALLETS: [(u64, u64); 7] =
    [(TYPICAL_PER_HUNDRED, TYPICAL_WALLET), (30, 5), (25, 10), (15, 40), (3, 60), (1, 70), (1, 250)];
const TYPICAL_PER_HUNDRED: u64 = 25;
const COUPONS_PER_HUNDRED: u64 = 100 * TYPICAL_WALLET;

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Market {
    /// The size of the made-up market, such as 5M. Its users have 20 coupons on average
    #[arg(long, default_value = "5M", value_parser = parse_coupons)]
    pub coupons: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct User(pub u64);

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "u{}", 100_000_000 + self.0)
    }
}

impl User {
    pub fn wallet_size(self) -> u64 {
        let mut place = self.0 % 100;
        let holds_place = |&&(users, _): &&(u64, u64)| place.checked_sub(users).map(|rest| place = rest).is_none();
        WALLETS.iter().find(holds_place).map_or(0, |&(_, size)| size)
    }

    /// The type of each coupon, in no order.
    pub fn wallet(self) -> impl Iterator<Item = u64> {
        (0..self.wallet_size()).map(move |slot| type_of(self, slot))
    }
}

impl Market {
    pub fn users(self) -> u64 {
        self.coupons / TYPICAL_WALLET
    }

    pub fn typical_users(self) -> u64 {
        self.users() / 100 * TYPICAL_PER_HUNDRED
    }

    /// The users with exactly 20 coupons, numbered from 0.
    pub fn typical_user(self, number: u64) -> User {
        User(number / TYPICAL_PER_HUNDRED * 100 + number % TYPICAL_PER_HUNDRED)
    }
}

/// Shuffles `0..count`, for any count that this prime does not divide.
pub fn scatter(number: u64, count: u64) -> u64 {
    (u128::from(number) * 2_147_483_647_u128.pow(2) % u128::from(count)) as u64
}

/// A fixed draw from `0..below` for `number`; `salt` tells one property of it from another.
pub fn draw(number: u64, salt: u64, below: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), salt) % below
}

/// A whole number, with an optional `k`, `M` or `B`.
pub fn parse_count(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "" => Some(1),
        "k" | "K" => Some(1_000),
        "m" | "M" => Some(1_000_000),
        "b" | "B" => Some(1_000_000_000),
        _ => None,
    };
    let count = digits.replace('_', "").parse::<u64>().ok().zip(unit).and_then(|(count, unit)| count.checked_mul(unit));
    count.filter(|&count| count <= 1 << 40).ok_or_else(|| "give a whole number such as 2000, 40k or 5M".into())
}

fn parse_coupons(text: &str) -> Result<u64, String> {
    match parse_count(text)? {
        count if count > 0 && count.is_multiple_of(COUPONS_PER_HUNDRED) => Ok(count),
        _ => Err(format!("give a multiple of {COUPONS_PER_HUNDRED}, which is what each hundred users hold")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn a_market_has_exactly_its_coupons_and_no_user_has_one_twice() {
        let market = Market { coupons: parse_coupons("6k").unwrap() };
        let distinct = |user| User(user).wallet().collect::<HashSet<_>>().len();
        assert_eq!((0..market.users()).map(distinct).sum::<usize>(), 6_000);
        assert!((0..market.typical_users()).all(|number| market.typical_user(number).wallet_size() == 20));
        assert_eq!((0..300).map(|number| scatter(number, 300)).collect::<HashSet<_>>().len(), 300);
    }
}
