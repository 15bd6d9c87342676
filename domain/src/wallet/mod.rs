//! A user's coupons, in the compact form that is both stored and cached.

mod archive;
mod packed;

pub use archive::{ArchiveBatch, ArchiveBatchId, Archived};

use crate::Timestamp;
use crate::coupon_type::{CouponType, TypeNumber};
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Range, str::FromStr};

/// Names the job or request that gave a coupon, so that a retry gives none twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GrantId(pub [u8; 7]);

/// Names one variant of an experiment. Its coupons carry the number as their grant, so that their uses can be counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariantNumber(pub u32);

impl VariantNumber {
    const GRANT_MARK: [u8; 3] = *b"\0rv";

    pub fn grant(self) -> GrantId {
        let mut grant = [0; 7];
        grant[..3].copy_from_slice(&Self::GRANT_MARK);
        grant[3..].copy_from_slice(&self.0.to_be_bytes());
        GrantId(grant)
    }

    pub fn of_grant(GrantId(grant): GrantId) -> Option<Self> {
        Some(Self(u32::from_be_bytes(grant.strip_prefix(&Self::GRANT_MARK)?.try_into().ok()?)))
    }
}

impl fmt::Display for GrantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for GrantId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CouponState {
    Unused,
    Held,
    Used,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CouponStatus {
    Active,
    Held,
    Used,
    Expired,
}

/// Coupons that agree in all of this are interchangeable, so they need no id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coupon {
    pub type_number: TypeNumber,
    issued_at_second: u32,
    pub grant: GrantId,
    pub state: CouponState,
}

const _: () = assert!(size_of::<Coupon>() == 16);

impl Coupon {
    pub fn new(type_number: TypeNumber, grant: GrantId, now: Timestamp) -> Self {
        let issued_at_second = (now.millis() / 1_000).clamp(0, u32::MAX.into()) as u32;
        Self { type_number, issued_at_second, grant, state: CouponState::Unused }
    }

    pub fn issued_at(&self) -> Timestamp {
        Timestamp::from_millis(i64::from(self.issued_at_second) * 1_000)
    }

    pub fn in_state(self, state: CouponState) -> Self {
        Self { state, ..self }
    }

    pub fn status(&self, terms: &CouponType, now: Timestamp) -> CouponStatus {
        match self.state {
            CouponState::Used => CouponStatus::Used,
            CouponState::Held => CouponStatus::Held,
            CouponState::Unused if now >= terms.end_of(self.issued_at()) => CouponStatus::Expired,
            CouponState::Unused => CouponStatus::Active,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wallet {
    /// Raised by every write to this user's coupons or orders.
    pub version: u64,
    /// The expiry index lists this user at this time, so a coupon that ends later needs no entry.
    pub listed_by: Option<Timestamp>,
    /// By type, and within a type in the order given.
    #[serde(with = "packed")]
    coupons: Vec<Coupon>,
    pub archived: Option<Archived>,
}

impl Wallet {
    pub fn coupons(&self) -> &[Coupon] {
        &self.coupons
    }

    /// The coupons, one slice a type.
    pub fn by_type(&self) -> impl Iterator<Item = &[Coupon]> {
        self.coupons.chunk_by(|a, b| a.type_number == b.type_number)
    }

    pub fn of_type(&self, number: TypeNumber) -> &[Coupon] {
        &self.coupons[self.span(number)]
    }

    pub fn add(&mut self, coupon: Coupon, count: usize) {
        let end = self.span(coupon.type_number).end;
        // No more than is needed, since hot wallets are most of a node's memory.
        self.coupons.reserve_exact(count);
        self.coupons.extend(std::iter::repeat_n(coupon, count));
        self.coupons[end..].rotate_right(count);
    }

    /// The first version is the time, so that a wallet which follows an erased one repeats none of its versions.
    pub fn raise_version(&mut self, now: Timestamp) {
        self.version = if self.version == 0 { now.millis().max(1) as u64 } else { self.version + 1 };
    }

    /// Takes out one coupon equal to `coupon`, and says whether there was one.
    pub fn remove(&mut self, coupon: Coupon) -> bool {
        self.coupons.extract_if(self.span(coupon.type_number), |it| *it == coupon).next().is_some()
    }

    /// Takes out the unused coupons of a type, or only those that `grant` gave. Returns how many.
    pub fn withdraw(&mut self, number: TypeNumber, grant: Option<GrantId>) -> usize {
        let is_meant = |it: &mut Coupon| it.state == CouponState::Unused && grant.is_none_or(|grant| grant == it.grant);
        self.coupons.extract_if(self.span(number), is_meant).count()
    }

    /// Moves one coupon equal to `coupon` into `state`. A used one may have gone to the archive, and stays there.
    pub(crate) fn transition(&mut self, coupon: Coupon, state: CouponState) {
        let span = self.span(coupon.type_number);
        let may_be_gone = coupon.state == CouponState::Used && self.may_have_archived(coupon.type_number);
        match self.coupons[span].iter_mut().find(|candidate| **candidate == coupon) {
            Some(found) => found.state = state,
            None => assert!(may_be_gone, "an order's coupon is in the wallet, in the state that the order left it"),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.coupons.capacity() * size_of::<Coupon>()
    }

    fn span(&self, number: TypeNumber) -> Range<usize> {
        let start = self.coupons.partition_point(|coupon| coupon.type_number < number);
        start..start + self.coupons[start..].partition_point(|coupon| coupon.type_number == number)
    }
}
