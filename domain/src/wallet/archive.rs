//! What leaves a wallet for the archive, and what the wallet remembers of that.

use super::{Coupon, CouponState, Wallet};
use crate::Timestamp;
use crate::coupon_type::TypeNumber;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// So many fit in one value of the store.
const COUPONS_PER_BATCH_MAX: usize = 3_000;
/// A wallet is looked at this often at least, since a campaign may be cut short after it was filed.
const LISTED_AHEAD_MAX: Duration = Duration::from_secs(365 * 24 * 3_600);

/// Names the coupons that left a wallet together. It starts with the second at which they did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ArchiveBatchId(pub u64);

/// A batch counts only once the wallet names it, or names one that leads to it. So one that was
/// written before a crash doubles nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ArchiveBatch {
    pub previous: Option<ArchiveBatchId>,
    /// Each with its end.
    pub coupons: Vec<(Coupon, Timestamp)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archived {
    pub last: ArchiveBatchId,
    /// No later type has a coupon there.
    pub highest_type: TypeNumber,
}

impl ArchiveBatchId {
    pub fn new(at: Timestamp, salt: u32) -> Self {
        Self(((at.millis() / 1_000).max(0) as u64) << 32 | u64::from(salt))
    }

    pub fn archived_at(self) -> Timestamp {
        Timestamp::from_millis((self.0 >> 32) as i64 * 1_000)
    }
}

impl Coupon {
    /// One that an order holds stays in its wallet.
    pub fn is_due(&self, cutoff: Timestamp, end_of: impl Fn(&Self) -> Timestamp) -> bool {
        self.state != CouponState::Held && end_of(self) <= cutoff
    }
}

impl Wallet {
    pub fn may_have_archived(&self, number: TypeNumber) -> bool {
        self.archived.is_some_and(|archived| number <= archived.highest_type)
    }

    /// Brings `listed_by` forward for a coupon that ends at `end`.
    pub fn expect_end(&mut self, end: Timestamp, now: Timestamp) {
        self.listed_by = self.listed_by.into_iter().chain([end, now.plus(LISTED_AHEAD_MAX)]).min();
    }

    /// Takes out the coupons that are due, as many as fit.
    pub fn pack(
        &mut self,
        id: ArchiveBatchId,
        cutoff: Timestamp,
        end_of: impl Fn(&Coupon) -> Timestamp,
    ) -> Option<ArchiveBatch> {
        let due = self.coupons.extract_if(.., |coupon| coupon.is_due(cutoff, &end_of));
        let coupons: Vec<_> = due.take(COUPONS_PER_BATCH_MAX).map(|coupon| (coupon, end_of(&coupon))).collect();
        let highest_type = coupons.last()?.0.type_number.max(self.archived.map_or(TypeNumber(0), |it| it.highest_type));
        self.coupons.shrink_to_fit();
        let previous = self.archived.replace(Archived { last: id, highest_type }).map(|archived| archived.last);
        Some(ArchiveBatch { previous, coupons })
    }
}
