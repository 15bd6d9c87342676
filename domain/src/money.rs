//! Amounts, percentages and currencies. All arithmetic is on integers.

use crate::limits::MONEY_MAX;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{fmt, iter::Sum, ops, str::FromStr};

/// A count of minor units (kuruş, cents, won).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema)]
#[serde(transparent)]
pub struct Money(pub u64);

impl Money {
    pub const ZERO: Self = Self(0);

    /// `self × part / whole`, rounded down, and the remainder of that division.
    pub fn portion(self, part: u64, whole: u64) -> (Self, u64) {
        debug_assert!(part <= whole);
        match self.0.checked_mul(part) {
            Some(product) => (Self(product / whole), product % whole),
            None => {
                let (product, whole) = (u128::from(self.0) * u128::from(part), u128::from(whole));
                (Self((product / whole) as u64), (product % whole) as u64)
            }
        }
    }
}

impl ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.checked_add(other.0).expect("money stays within 64 bits"))
    }
}

impl ops::Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.checked_sub(other.0).expect("money never goes below zero"))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // Input is capped; a stored total, such as a group's spend, may pass the cap.
        if from.is_human_readable() { from.deserialize_u64(MoneyVisitor) } else { u64::deserialize(from).map(Self) }
    }
}

struct MoneyVisitor;

impl de::Visitor<'_> for MoneyVisitor {
    type Value = Money;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a whole number of minor units from 0 to the limit of 10^15")
    }

    fn visit_u64<E: de::Error>(self, units: u64) -> Result<Money, E> {
        if units > MONEY_MAX {
            return Err(E::invalid_value(de::Unexpected::Unsigned(units), &self));
        }
        Ok(Money(units))
    }
}

/// Above 0 and at most 100, with at most two decimals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, utoipa::ToSchema)]
#[schema(value_type = f64)]
pub struct Percent(u16);

impl Percent {
    /// The basis points in 100%.
    pub const WHOLE: u64 = 10_000;

    pub fn basis_points(self) -> u64 {
        self.0.into()
    }

    /// This part of `base`, rounded half up.
    pub fn of(self, base: Money) -> Money {
        let (floor, remainder) = base.portion(self.basis_points(), Self::WHOLE);
        Money(floor.0 + u64::from(remainder * 2 >= Self::WHOLE))
    }
}

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 % 100 {
            0 => to.serialize_u16(self.0 / 100),
            _ => to.serialize_f64(f64::from(self.0) / 100.0),
        }
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let percent = f64::deserialize(from)?;
        let basis_points = (percent * 100.0).round();
        if !(1.0..=Self::WHOLE as f64).contains(&basis_points) || basis_points / 100.0 != percent {
            let rule = "a percent is above 0 and at most 100, with at most two decimals";
            return Err(de::Error::custom(format_args!("{rule}, not {percent}")));
        }
        Ok(Self(basis_points as u16))
    }
}

/// An ISO 4217 code, such as `TRY`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String)]
pub struct Currency([u8; 3]);

impl Currency {
    pub fn code(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..1_000).filter_map(|number| iso_currency::Currency::from_numeric(number)?.code().parse().ok())
    }

    /// How many digits of an amount are its minor units.
    pub fn decimals(self) -> u16 {
        iso_currency::Currency::from_code(self.code()).and_then(|it| it.exponent()).unwrap_or(0)
    }

    /// For people, such as `12.50 TRY`.
    pub fn write(self, Money(units): Money) -> String {
        match self.decimals() {
            0 => format!("{units} {self}"),
            digits => {
                let (scale, digits) = (10_u64.pow(digits.into()), usize::from(digits));
                format!("{}.{:0digits$} {self}", units / scale, units % scale)
            }
        }
    }
}

impl FromStr for Currency {
    type Err = String;

    fn from_str(code: &str) -> Result<Self, String> {
        iso_currency::Currency::from_code(code)
            .and_then(|_| code.as_bytes().try_into().ok())
            .map(Self)
            .ok_or_else(|| format!("unknown currency {code:?}; use an ISO 4217 code in capitals, such as TRY"))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

impl Serialize for Currency {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.serialize_str(self.code()) } else { self.0.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Currency {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return Deserialize::deserialize(from).map(Self);
        }
        compact_str::CompactString::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}
