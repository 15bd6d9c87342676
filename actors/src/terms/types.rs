//! A coupon type as it is stored, and as a node holds it.

use super::groups::GroupCell;
use crate::error::Error;
use bytes::Bytes;
use kupon_cluster::Tasks;
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::wallet::{Coupon, CouponStatus, GrantId, Wallet};
use kupon_domain::{Id, Timestamp, group::Headroom, json, limits::WALLET_LIVE_COUPONS_MAX};
use kupon_store::{Store, StoreError, Urgency, blob::Blob, record::Record};
use serde::{Deserialize, Serialize};
use std::{panic::catch_unwind, sync::Arc};

/// The terms are kept as the JSON that the API takes, so a new optional field needs no migration.
#[derive(Serialize, Deserialize)]
pub(crate) struct TypeRecord {
    pub number: TypeNumber,
    pub version: u64,
    pub id: Id,
    pub body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Body {
    Inline(Bytes),
    Blob(Blob),
}

impl Record for TypeRecord {}

impl TypeRecord {
    pub async fn compile(self, store: &Store, tasks: &Tasks) -> Result<CouponType, StoreError> {
        let compile = move |bytes: &[u8]| match catch_unwind(|| CouponType::new(self.id, json::parse(bytes)?)) {
            Ok(compiled) => compiled.map_err(StoreError::unreadable),
            Err(_) => Err(StoreError::unreadable("compiling its terms panicked")),
        };
        let blob = match self.body {
            Body::Inline(bytes) => return compile(&bytes),
            Body::Blob(blob) => blob,
        };
        let mut bytes = Vec::new();
        for piece in 0..blob.pieces() {
            bytes.extend(blob.read_piece(store, Urgency::background(), piece).await?);
        }
        tasks.block(move || compile(&bytes)).await.ok_or(StoreError::Unavailable("the node is stopping".into()))?
    }
}

/// In the order written, so that what every basket reads is together.
#[derive(Debug)]
#[repr(C)]
pub struct TypeEntry {
    pub(crate) group: Option<Arc<GroupCell>>,
    pub number: TypeNumber,
    pub terms: CouponType,
    pub version: u64,
}

impl TypeEntry {
    /// As last heard.
    pub fn is_sold_out(&self) -> bool {
        self.headroom().is_none_left()
    }

    /// As last heard. A checkout reads the counters themselves.
    pub(crate) fn headroom(&self) -> Headroom {
        self.group.as_ref().map_or(Headroom::UNLIMITED, |group| group.headroom())
    }

    /// Puts `count` new coupons of this type into `wallet`.
    pub fn give(&self, wallet: &mut Wallet, count: u32, grant: GrantId, now: Timestamp) {
        let coupon = Coupon::new(self.number, grant, now);
        wallet.add(coupon, count as usize);
        wallet.expect_end(self.terms.end_of(coupon.issued_at()), now);
    }
}

/// Stands for a stored type that this node cannot load. Its coupons stay in their wallets, and apply to nothing.
#[derive(Debug)]
pub(crate) struct UnreadableType {
    pub version: u64,
    pub cause: String,
}

impl UnreadableType {
    pub fn explain(&self, id: &Id) -> Error {
        let Self { version, cause } = self;
        let cure = format!("replace it by PUT with If-Match: \"{version}\"");
        StoreError::Unreadable(format!("coupon type {id:?} is out of use ({cause}); {cure}")).into()
    }
}

/// Every type, by number. Numbers are given out in commit order, so there are no holes.
#[derive(Debug, Clone, Default)]
pub struct Types(pub(super) Vec<Result<Arc<TypeEntry>, Arc<UnreadableType>>>);

impl Types {
    pub fn get(&self, number: TypeNumber) -> Option<&Arc<TypeEntry>> {
        self.0.get(number.0 as usize)?.as_ref().ok()
    }

    pub fn has_heard_of(&self, number: TypeNumber) -> bool {
        (number.0 as usize) < self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<TypeEntry>> {
        self.starting_at(TypeNumber(0))
    }

    pub fn starting_at(&self, first: TypeNumber) -> impl Iterator<Item = &Arc<TypeEntry>> {
        self.0.iter().skip(first.0 as usize).flatten()
    }

    /// Whether `count` more coupons stay within the limit of live ones.
    pub fn has_room(&self, wallet: &Wallet, count: u32, now: Timestamp) -> bool {
        let is_live = |coupon: &&Coupon| {
            let status = self.get(coupon.type_number).map(|entry| coupon.status(&entry.terms, now));
            !matches!(status, Some(CouponStatus::Used | CouponStatus::Expired))
        };
        let fits_beside = |others: usize| others + count as usize <= WALLET_LIVE_COUPONS_MAX;
        fits_beside(wallet.coupons().len()) || fits_beside(wallet.coupons().iter().filter(is_live).count())
    }

    pub fn covers(&self, wallet: &Wallet) -> bool {
        wallet.coupons().last().is_none_or(|last| self.has_heard_of(last.type_number))
    }
}
