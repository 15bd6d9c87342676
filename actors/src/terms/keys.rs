//! An API key as it is stored, and as a node remembers it. Only its SHA-256 is kept.

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::Record;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{num::NonZeroU32, sync::Arc};

pub(crate) type KeyHash = [u8; 32];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Admin,
    Crm,
    Storefront,
    Seller(Id),
    Support,
}

impl Role {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Crm => "crm",
            Self::Storefront => "storefront",
            Self::Seller(_) => "seller",
            Self::Support => "support",
        }
    }

    /// The seller whose things alone this role may touch.
    pub fn seller(&self) -> Option<&Id> {
        if let Self::Seller(seller) = self { Some(seller) } else { None }
    }
}

pub(crate) fn hash(secret: &str) -> KeyHash {
    Sha256::digest(secret).into()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApiKey {
    pub(crate) hash: KeyHash,
    pub role: Role,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub(crate) is_revoked: bool,
    /// Made for lack of `Settings::admin_key`. A node that has one does not accept it.
    pub(crate) is_stand_in: bool,
    /// Requests a second, on each node.
    pub rate_limit: Option<NonZeroU32>,
}

impl Record for ApiKey {
    /// Version 1 had no rate limit.
    const VERSION: u8 = 2;
}

/// A key as a node remembers it.
#[derive(Clone)]
pub(crate) struct Access {
    pub role: Role,
    pub limit: Option<(NonZeroU32, Arc<DefaultDirectRateLimiter>)>,
}

impl ApiKey {
    pub(crate) fn access(self, has_given_key: bool, default_rate: Option<NonZeroU32>) -> Option<(KeyHash, Access)> {
        let is_void = self.is_revoked || self.is_stand_in && has_given_key;
        let rate = self.rate_limit.or(default_rate.filter(|_| self.role != Role::Admin));
        let limit = rate.map(|rate| (rate, Arc::new(RateLimiter::direct(Quota::per_second(rate)))));
        (!is_void).then_some((self.hash, Access { role: self.role, limit }))
    }

    pub(crate) fn as_audited(&self) -> Option<serde_json::Value> {
        let Self { role, name, rate_limit, .. } = self;
        let shown = serde_json::json!({"role": role.name(), "seller_id": role.seller(), "name": name, "rate_limit": rate_limit});
        (!self.is_revoked).then_some(shown)
    }

    pub fn id(&self) -> String {
        key_id(&self.hash)
    }
}

pub(crate) fn key_id(hash: &KeyHash) -> String {
    hex::encode(&hash[..8])
}

/// Tells secrets apart without showing them.
pub fn fingerprint(secret: &str) -> String {
    key_id(&hash(secret))
}
