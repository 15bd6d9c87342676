//! API keys. Only a key's SHA-256 is stored; every node keeps all of them in memory.

use crate::node::PATIENCE;
use crate::terms::Notice;
use crate::{Error, Listing, Node, PageRequest, layout};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Priority, Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fmt;

pub(crate) type KeyHash = [u8; 32];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Admin,
    Crm,
    Storefront,
    Seller(Id),
}

impl Role {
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
}

impl Record for ApiKey {}

impl ApiKey {
    pub(crate) fn into_grant(self, has_given_key: bool) -> Option<(KeyHash, Role)> {
        let is_void = self.is_revoked || self.is_stand_in && has_given_key;
        (!is_void).then_some((self.hash, self.role))
    }

    pub fn id(&self) -> String {
        key_id(&self.hash)
    }
}

pub(crate) fn key_id(hash: &KeyHash) -> String {
    hex::encode(&hash[..8])
}

impl Node {
    pub async fn authenticate(&self, secret: &str) -> Option<Role> {
        let hash = hash(secret);
        let known = self.terms.role(&hash);
        if known.is_some() || self.terms.is_behind() {
            return known;
        }
        // Another node may have made the key a moment ago.
        _ = Box::pin(self.terms.catch_up_within(PATIENCE / 2)).await;
        self.terms.role(&hash)
    }

    pub async fn create_key(&self, secret: &Secret, role: Role, name: Option<String>) -> Result<ApiKey, Error> {
        self.store_key(&self.new_key(secret, role, name)).await
    }

    /// The admin key of a deployment that was given none.
    pub async fn create_stand_in_key(&self, secret: &Secret) -> Result<ApiKey, Error> {
        let key = self.new_key(secret, Role::Admin, Some("first start".into()));
        self.store_key(&ApiKey { is_stand_in: true, ..key }).await
    }

    fn new_key(&self, secret: &Secret, role: Role, name: Option<String>) -> ApiKey {
        let (hash, created_at) = (hash(&secret.0), self.clock.now());
        ApiKey { hash, role, name, created_at, is_revoked: false, is_stand_in: false }
    }

    async fn store_key(&self, key: &ApiKey) -> Result<ApiKey, Error> {
        let create = |transaction: Transaction| async move {
            // Read, so that an attempt that lands late cannot bring a revoked key back.
            if transaction.get(&layout::api_key(&key.id())).await?.is_none() {
                transaction.save(layout::api_key(&key.id()), key);
                self.announce(&transaction, vec![Notice::Key(key.id())]);
            }
            Ok(())
        };
        self.store.transact(Urgency::within(PATIENCE), create).await?;
        self.terms.catch_up().await?;
        Ok(key.clone())
    }

    /// The record stays, so that a repeat can be told from a mistyped id.
    pub async fn revoke_key(&self, id: &str) -> Result<(), Error> {
        let revoke = |transaction: Transaction| async move {
            let stored = transaction.load::<ApiKey>(&layout::api_key(id)).await?;
            if let Some(key) = stored.clone().filter(|key| !key.is_revoked) {
                transaction.save(layout::api_key(id), &ApiKey { is_revoked: true, ..key });
                self.announce(&transaction, vec![Notice::Key(id.into())]);
            }
            Ok(stored)
        };
        let stored = self.store.transact(Urgency::within(PATIENCE).at(Priority::Control), revoke).await?;
        stored.ok_or_else(|| Error::NotFound("there is no key with this id; see GET /v1/keys".into()))?;
        self.terms.catch_up().await
    }

    pub async fn keys(&self, page: &PageRequest) -> Result<Listing<ApiKey>, Error> {
        self.terms.catch_up().await?;
        self.list(layout::api_keys(), page, |key: &ApiKey| self.terms.role(&key.hash).is_some()).await
    }

    pub fn has_admin_key(&self) -> bool {
        self.terms.has_role(&Role::Admin)
    }
}
