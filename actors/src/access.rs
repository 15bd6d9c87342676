//! Making, revoking and checking API keys. Every node keeps all of them in memory, so a check needs no store.

use crate::audit::{Audited, Author, Revision};
use crate::terms::{Access, ApiKey, KeyHash, Notice, Role, Terms, announce, hash, key_id};
use crate::{clock::Clock, error::Error, layout, settings::Secret};
use kupon_store::{Listing, PageRequest, Priority, Store, TIMEOUT, Transaction, Urgency, batches};
use std::num::NonZeroU32;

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

#[derive(Clone)]
pub struct Keys {
    store: Store,
    clock: Clock,
    terms: Terms,
}

impl Keys {
    pub(crate) fn new(store: &Store, clock: &Clock, terms: &Terms) -> Self {
        Self { store: store.clone(), clock: clock.clone(), terms: terms.clone() }
    }

    /// Counts a request against the key's rate limit.
    pub async fn authenticate(&self, secret: &str) -> Option<Admission> {
        let hash = hash(secret);
        let mut known = self.terms.access(&hash);
        if known.is_none() && !self.terms.is_behind() {
            // Another node may have made the key a moment ago.
            _ = self.terms.catch_up_within(TIMEOUT / 2).await;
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
        self.create(&ApiKey { is_stand_in: true, ..key }, &Author::default()).await
    }

    /// Once an admin key is given, a start without it must not bring a leaked one back. Says whether there was one.
    pub async fn revoke_stand_in_keys(&self, given: &Secret) -> Result<bool, Error> {
        let all = PageRequest { limit: 1_000, cursor: None };
        let (mut page, mut has_revoked) = (Some(all), false);
        while let Some(request) = page {
            let is_replaced = |key: &ApiKey| key.is_stand_in && !key.is_revoked && key.hash != hash(&given.0);
            let Listing { items, next } = self.store.list(layout::api_keys(), &request, is_replaced).await?;
            for key in items {
                has_revoked = self.revoke(&key.id(), &Author::default()).await.map(|_| true)?;
            }
            page = next.map(|cursor| PageRequest { cursor: Some(cursor), ..request });
        }
        Ok(has_revoked)
    }

    pub async fn create(&self, key: &ApiKey, author: &Author) -> Result<ApiKey, Error> {
        // What is stored stays, so that an attempt that lands late cannot bring a revoked key back.
        self.edit_key(&key.id(), author, |stored| stored.or(Some(key.clone()))).await
    }

    /// The record stays, so that a repeat can be told from a mistyped id.
    pub async fn revoke(&self, id: &str, author: &Author) -> Result<ApiKey, Error> {
        self.edit_key(id, author, |stored| Some(ApiKey { is_revoked: true, ..stored? })).await
    }

    pub async fn limit(&self, id: &str, rate_limit: Option<NonZeroU32>, author: &Author) -> Result<ApiKey, Error> {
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
                Revision::new(Audited::Key, id, before, key.as_audited()).record(
                    &transaction,
                    author,
                    self.clock.now(),
                );
                announce(&transaction, self.clock.now(), &[Notice::Key(id.into())]);
            }
            Ok(key)
        };
        let key = self.store.transact(Urgency::request().at(Priority::Control), write).await?;
        let key = key.ok_or_else(|| Error::NotFound("there is no key with this id; see GET /v1/keys".into()))?;
        self.terms.catch_up().await.map(|()| key)
    }

    /// Revoked ones too. A key that a node was given at its start is not stored.
    pub async fn by_id(&self, ids: &[&str]) -> Result<Vec<Option<ApiKey>>, Error> {
        let keys = Vec::from_iter(ids.iter().map(|id| layout::api_key(id)));
        Ok(batches::read(&self.store, &keys, TIMEOUT).await?)
    }

    pub async fn list(&self, page: &PageRequest) -> Result<Listing<ApiKey>, Error> {
        self.terms.catch_up().await?;
        Ok(self.store.list(layout::api_keys(), page, |key: &ApiKey| self.terms.access(&key.hash).is_some()).await?)
    }
}
