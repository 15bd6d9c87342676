//! Keeps a node's terms up to date: a full load at the start or after a gap, then the log of notices.

use super::write::TypeRecord;
use super::{Terms, TypeEntry, Types};
use crate::access;
use crate::group::Standing;
use crate::node::PATIENCE;
use crate::{ApiKey, Error, Group, Node, Settings, layout};
use foldhash::HashMap;
use kupon_domain::coupon_type::TypeNumber;
use kupon_store::log::{Caps, Cursor, Log, Reading};
use kupon_store::record::{Record, decode};
use kupon_store::{KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::{Arc, atomic::Ordering};
use std::time::{Duration, Instant};

pub(crate) const NOTICES: Log<Notices> = Log::new("terms");
pub(crate) const NOTICE_CAPS: Caps = Caps { age: Duration::from_secs(10 * 60), bytes: 64 << 20 };
/// Past this, answers from memory are marked stale.
const LAG_MAX: Duration = Duration::from_secs(1);
const READ_PATIENCE: Duration = Duration::from_secs(5);
const NOTICES_AN_ENTRY: usize = 256;
const RECORDS_A_READ: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Notices(pub Vec<Notice>);

impl Record for Notices {}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Notice {
    Type(TypeNumber),
    Group(Standing),
    Key(String),
}

/// `None` until everything has been loaded.
pub(super) type Position = Option<Cursor>;

impl Node {
    pub(crate) fn announce(&self, transaction: &Transaction, notices: Vec<Notice>) {
        for notices in notices.chunks(NOTICES_AN_ENTRY) {
            NOTICES.append(transaction, self.clock.now().millis(), Notices(notices.to_vec()));
        }
    }
}

impl Terms {
    pub async fn load(store: Store, settings: &Settings) -> Result<Self, StoreError> {
        let terms = Self {
            store,
            admin_key: settings.admin_key.as_ref().map(|secret| access::hash(&secret.0)),
            default_rate: settings.rate_limit,
            origin: Instant::now(),
            types: Default::default(),
            numbers: Default::default(),
            numbers_in_order: Default::default(),
            groups: Default::default(),
            keys: Default::default(),
            position: Default::default(),
            current_as_of: Default::default(),
            writing: Default::default(),
        };
        terms.read_to_end().await?;
        Ok(terms)
    }

    pub fn lag(&self) -> Duration {
        self.origin.elapsed().saturating_sub(Duration::from_micros(self.current_as_of.load(Ordering::Acquire)))
    }

    pub fn is_behind(&self) -> bool {
        self.lag() > LAG_MAX
    }

    pub async fn follow(&self) {
        if let Err(error) = self.read_to_end().await {
            tracing::warn!(%error, "cannot read changes to terms and keys");
        }
    }

    /// Returns once every change committed before the call is in memory.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.catch_up_within(PATIENCE).await
    }

    pub async fn catch_up_within(&self, patience: Duration) -> Result<(), Error> {
        let no_answer = |_| StoreError::Unavailable("no answer in time".into());
        Ok(tokio::time::timeout(patience, self.read_to_end()).await.map_err(no_answer)??)
    }

    async fn read_to_end(&self) -> Result<(), StoreError> {
        let asked = self.origin.elapsed().as_micros() as u64;
        let mut position = self.position.lock().await;
        // Callers that queued behind one read share the next.
        while self.current_as_of.load(Ordering::Acquire) <= asked {
            let started = self.origin.elapsed().as_micros() as u64;
            let Some(after) = *position else {
                *position = Some(self.load_everything().await?);
                continue;
            };
            match self
                .read(|transaction| async move { NOTICES.read(&transaction, after, RECORDS_A_READ).await })
                .await?
            {
                Reading::Gap { .. } => *position = None,
                Reading::Entries { entries, cursor, more } => {
                    self.heed(entries.into_iter().flat_map(|entry| entry.event.0).collect()).await?;
                    *position = Some(cursor);
                    if !more {
                        self.current_as_of.store(started, Ordering::Release);
                    }
                }
            }
        }
        Ok(())
    }

    async fn read<T, F>(&self, body: impl FnMut(Transaction) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.store.transact(Urgency::within(READ_PATIENCE).at(Priority::Control), body).await
    }

    async fn heed(&self, notices: Vec<Notice>) -> Result<(), StoreError> {
        let (mut numbers, mut key_ids) = (BTreeSet::new(), Vec::new());
        for notice in notices {
            match notice {
                Notice::Type(number) => _ = numbers.insert(number),
                Notice::Group(standing) => self.group(&standing.id).update(&standing),
                Notice::Key(id) => key_ids.push(id),
            }
        }
        let type_keys: Vec<_> = numbers.into_iter().map(layout::coupon_type).collect();
        for keys in type_keys.chunks(RECORDS_A_READ) {
            let records = self.read(|transaction| async move { transaction.load_many(keys).await }).await?;
            self.install_types(records.into_iter().flatten().collect()).await?;
        }
        if !key_ids.is_empty() {
            let keys = &key_ids.iter().map(|id| layout::api_key(id)).collect::<Vec<_>>();
            let stored = self.read(|transaction| async move { transaction.load_many::<ApiKey>(keys).await }).await?;
            let mut roles = HashMap::clone(&self.keys.load());
            roles.retain(|hash, _| !key_ids.contains(&access::key_id(hash)));
            roles.extend(
                stored
                    .into_iter()
                    .flatten()
                    .filter_map(|key| key.into_grant(self.admin_key.is_some(), self.default_rate)),
            );
            self.keys.store(Arc::new(roles));
        }
        Ok(())
    }

    /// The scans take many transactions; whatever changes during them is announced after the cursor.
    async fn load_everything(&self) -> Result<Cursor, StoreError> {
        let cursor = self.read(|transaction| async move { Ok(Cursor::at(&transaction)) }).await?;
        for group in self.scan::<Group>(layout::groups()).await? {
            self.group(&group.id).update(&group.standing());
        }
        self.install_types(self.scan(layout::coupon_types()).await?).await?;
        let keys = self.scan::<ApiKey>(layout::api_keys()).await?;
        self.keys.store(Arc::new(
            keys.into_iter().filter_map(|key| key.into_grant(self.admin_key.is_some(), self.default_rate)).collect(),
        ));
        Ok(cursor)
    }

    async fn scan<R: Record>(&self, mut rest: KeyRange) -> Result<Vec<R>, StoreError> {
        let mut records = Vec::new();
        loop {
            let range = &rest;
            let page = self.read(|transaction| async move { transaction.range(range, 1_000).await }).await?;
            for (_, value) in &page.pairs {
                records.push(decode(value)?);
            }
            match page.pairs.last() {
                Some((last, _)) if page.more => rest = rest.after(last),
                _ => return Ok(records),
            }
        }
    }

    /// `records` ascend by number.
    async fn install_types(&self, records: Vec<TypeRecord>) -> Result<(), StoreError> {
        let mut types = Types::clone(&self.types.load());
        for record in records {
            let (number, version) = (record.number, record.version);
            if types.get(number).is_some_and(|known| known.version >= version) {
                continue;
            }
            let terms = record.compile(&self.store).await?;
            let group = terms.group().map(|id| self.group(id));
            self.numbers.write().insert(terms.id().clone(), number);
            self.numbers_in_order.write().insert(terms.id().clone(), number);
            let entry = Arc::new(TypeEntry { number, version, terms, group });
            match (types.0.len(), number.0 as usize) {
                (len, index) if index < len => types.0[index] = entry,
                (len, index) if index == len => types.0.push(entry),
                (len, _) => return Err(layout::unreadable(format!("coupon type number {len} is missing"))),
            }
        }
        self.types.store(Arc::new(types));
        Ok(())
    }
}
