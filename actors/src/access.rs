//! API keys. Only a key's SHA-256 is stored; every node keeps all of them in memory.

use crate::node::PATIENCE;
use crate::terms::Notice;
use crate::{Audited, Author, Error, Listing, Node, PageRequest, Revision, layout};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, decode_earlier};
use kupon_store::{Priority, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{fmt, num::NonZeroU32, sync::Arc};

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

/// A key as a client sends it. It never prints.
#[derive(Clone)]
pub struct Secret(pub String);

impl Secret {
    pub fn generate() -> Self {
        Self(format!("kupon_{}", hex::encode(rand::random::<[u8; 24]>())))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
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
    const VERSION: u8 = 2;

    /// Version 1 had no rate limit.
    fn upgrade(version: u8, payload: &[u8]) -> Result<Self, StoreError> {
        decode_earlier(version, payload)
    }
}

/// A key as a node remembers it.
#[derive(Clone)]
pub(crate) struct Access {
    pub role: Role,
    pub limit: Option<(NonZeroU32, Arc<DefaultDirectRateLimiter>)>,
}

/// What a valid key amounts to, for one request.
pub struct Admission {
    pub role: Role,
    /// The rate limit that this request is past.
    pub exceeded: Option<NonZeroU32>,
    hash: KeyHash,
}

impl Admission {
    pub fn author(&self) -> Author {
        Author(Some(key_id(&self.hash)))
    }
}

impl ApiKey {
    pub(crate) fn into_grant(self, has_given_key: bool, default_rate: Option<NonZeroU32>) -> Option<(KeyHash, Access)> {
        let is_void = self.is_revoked || self.is_stand_in && has_given_key;
        let rate = self.rate_limit.or(default_rate.filter(|_| self.role != Role::Admin));
        let limit = rate.map(|rate| (rate, Arc::new(RateLimiter::direct(Quota::per_second(rate)))));
        (!is_void).then_some((self.hash, Access { role: self.role, limit }))
    }

    fn as_audited(&self) -> Option<serde_json::Value> {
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

impl Node {
    /// Counts a request against the key's rate limit.
    pub async fn authenticate(&self, secret: &str) -> Option<Admission> {
        let hash = hash(secret);
        let mut known = self.terms.access(&hash);
        if known.is_none() && !self.terms.is_behind() {
            // Another node may have made the key a moment ago.
            _ = Box::pin(self.terms.catch_up_within(PATIENCE / 2)).await;
            known = self.terms.access(&hash);
        }
        let Access { role, limit } = known?;
        let exceeded = limit.filter(|(_, limiter)| limiter.check().is_err()).map(|(rate, _)| rate);
        Some(Admission { role, exceeded, hash })
    }

    pub fn new_key(&self, secret: &Secret, role: Role, name: Option<String>) -> ApiKey {
        let (hash, created_at) = (hash(&secret.0), self.clock.now());
        ApiKey { hash, role, name, created_at, is_revoked: false, is_stand_in: false, rate_limit: None }
    }

    /// The admin key of a deployment that was given none.
    pub async fn create_stand_in_key(&self, secret: &Secret) -> Result<ApiKey, Error> {
        let key = self.new_key(secret, Role::Admin, Some("first start".into()));
        self.create_key(&ApiKey { is_stand_in: true, ..key }, &Author::default()).await
    }

    /// Once an admin key is given, a start without it must not bring a leaked one back. Says whether there was one.
    pub async fn revoke_stand_in_keys(&self, given: &Secret) -> Result<bool, Error> {
        let all = PageRequest { limit: 1_000, cursor: None };
        let (mut page, mut has_revoked) = (Some(all), false);
        while let Some(request) = page {
            let is_replaced = |key: &ApiKey| key.is_stand_in && !key.is_revoked && key.hash != hash(&given.0);
            let Listing { items, next } = self.list(layout::api_keys(), &request, is_replaced).await?;
            for key in items {
                has_revoked = self.revoke_key(&key.id(), &Author::default()).await.map(|_| true)?;
            }
            page = next.map(|cursor| PageRequest { cursor: Some(cursor), ..request });
        }
        Ok(has_revoked)
    }

    pub async fn create_key(&self, key: &ApiKey, author: &Author) -> Result<ApiKey, Error> {
        // What is stored stays, so that an attempt that lands late cannot bring a revoked key back.
        self.edit_key(&key.id(), author, |stored| stored.or(Some(key.clone()))).await
    }

    /// The record stays, so that a repeat can be told from a mistyped id.
    pub async fn revoke_key(&self, id: &str, author: &Author) -> Result<ApiKey, Error> {
        self.edit_key(id, author, |stored| Some(ApiKey { is_revoked: true, ..stored? })).await
    }

    pub async fn limit_key(&self, id: &str, rate_limit: Option<NonZeroU32>, author: &Author) -> Result<ApiKey, Error> {
        self.edit_key(id, author, |stored| Some(ApiKey { rate_limit, ..stored.filter(|key| !key.is_revoked)? })).await
    }

    async fn edit_key(
        &self,
        id: &str,
        author: &Author,
        edit: impl Fn(Option<ApiKey>) -> Option<ApiKey>,
    ) -> Result<ApiKey, Error> {
        let edit = &edit;
        let write = |transaction: Transaction| async move {
            let stored = transaction.load::<ApiKey>(&layout::api_key(id)).await?;
            let (before, key) = (stored.as_ref().and_then(ApiKey::as_audited), edit(stored));
            if let Some(key) = key.as_ref().filter(|key| key.as_audited() != before) {
                transaction.save(layout::api_key(id), key);
                self.audit(&transaction, author, Revision::new(Audited::Key, id, before, key.as_audited()));
                self.announce(&transaction, vec![Notice::Key(id.into())]);
            }
            Ok(key)
        };
        let key = self.store.transact(Urgency::within(PATIENCE).at(Priority::Control), write).await?;
        let key = key.ok_or_else(|| Error::NotFound("there is no key with this id; see GET /v1/keys".into()))?;
        self.terms.catch_up().await.map(|()| key)
    }

    /// Revoked ones too. A key that a node was given at its start is not stored.
    pub async fn keys_by_id(&self, ids: &[&str]) -> Result<Vec<Option<ApiKey>>, Error> {
        let keys = Vec::from_iter(ids.iter().map(|id| layout::api_key(id)));
        Ok(crate::batches::read(&self.store, &keys, PATIENCE).await?)
    }

    pub async fn keys(&self, page: &PageRequest) -> Result<Listing<ApiKey>, Error> {
        self.terms.catch_up().await?;
        self.list(layout::api_keys(), page, |key: &ApiKey| self.terms.access(&key.hash).is_some()).await
    }

    pub fn has_admin_key(&self) -> bool {
        self.terms.has_role(&Role::Admin)
    }
}
