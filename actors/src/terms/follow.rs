//! Keeps a node's terms up to date: a full load at the start or after a gap, then the log of notices.
//!
//! A record that cannot be read stops only itself, since a revoked key must still reach this node.

use super::Terms;
use super::groups::{Group, Standing};
use super::keys::{ApiKey, KeyHash, key_id};
use super::types::{TypeEntry, TypeRecord, Types, UnreadableType};
use crate::layout;
use foldhash::HashMap;
use kupon_cluster::follower::{Batch, Follower, Followers};
use kupon_cluster::{Failure, Tasks};
use kupon_domain::{Timestamp, coupon_type::TypeNumber};
use kupon_store::log::{Caps, Cursor, Log};
use kupon_store::record::{Record, decode};
use kupon_store::{Key, KeyRange, Pairs, Priority, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

const NOTICES: Log<Notices> = Log::new("terms");
const NOTICE_CAPS: Caps = Caps { age: Duration::from_secs(10 * 60), bytes: 64 << 20 };
const NOTICES_PER_ENTRY: usize = 256;
const RECORDS_PER_READ: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Notices(pub Vec<Notice>);

impl Record for Notices {}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Notice {
    Type(TypeNumber),
    Group(Standing),
    Key(String),
}

/// Call in the transaction that makes the changes.
pub(crate) fn announce(transaction: &Transaction, now: Timestamp, notices: &[Notice]) {
    for notices in notices.chunks(NOTICES_PER_ENTRY) {
        NOTICES.append(transaction, now.millis(), Notices(notices.to_vec()));
    }
}

#[derive(Clone)]
struct TermsFollower {
    terms: Terms,
    store: Store,
    tasks: Tasks,
    /// `None` until everything has been loaded.
    cursor: Option<Cursor>,
}

pub(super) fn start(terms: &Terms, store: &Store, tasks: &Tasks, followers: &Followers) {
    let fresh = TermsFollower { terms: terms.clone(), store: store.clone(), tasks: tasks.clone(), cursor: None };
    followers.cap(*NOTICES, NOTICE_CAPS);
    followers.follow_locally(tasks, "terms", &terms.0.progress, move || fresh.clone());
}

fn urgency() -> Urgency {
    Urgency::background().at(Priority::Control)
}

/// The records that can be read, of those that are stored.
fn readable<R: Record>(pairs: Pairs) -> impl Iterator<Item = R> {
    let report = |error: &StoreError| tracing::error!(%error, "a stored key or group is left out");
    pairs.into_iter().filter_map(move |(_, value)| decode(&value).inspect_err(report).ok())
}

impl Follower for TermsFollower {
    type Event = Notices;

    const LOG: Log<Notices> = NOTICES;
    const INTERVAL: Duration = Duration::from_millis(200);
    const ENTRIES_PER_READ: usize = RECORDS_PER_READ;
    const PRIORITY: Priority = Priority::Control;

    /// The scans take many transactions; whatever changes during them is announced after the cursor.
    async fn start_after(&mut self) -> Result<Option<Cursor>, Failure> {
        if self.cursor.is_none() {
            let cursor = self.store.transact(urgency(), async |transaction| Ok(Cursor::at(&transaction))).await?;
            self.install_keys(self.scan(layout::api_keys()).await?, |_| true);
            for group in readable::<Group>(self.scan(layout::groups()).await?) {
                self.terms.group(&group.id).update(&group.standing());
            }
            self.install_types(self.scan(layout::coupon_types()).await?).await?;
            self.cursor = Some(cursor);
        }
        Ok(self.cursor)
    }

    async fn apply(&mut self, batch: &mut Batch<Notices>) -> Result<(), Failure> {
        let (mut numbers, mut key_ids, mut cursor) = (BTreeSet::new(), Vec::new(), self.cursor);
        for entry in batch {
            cursor = Some(entry.cursor);
            entry.event.0.into_iter().for_each(|notice| match notice {
                Notice::Type(number) => _ = numbers.insert(number),
                Notice::Group(standing) => self.terms.group(&standing.id).update(&standing),
                Notice::Key(id) => key_ids.push(id),
            });
        }
        // Keys come first, so that a revocation waits for no large type.
        if !key_ids.is_empty() {
            let stored = self.read(&Vec::from_iter(key_ids.iter().map(|id| layout::api_key(id)))).await?;
            self.install_keys(stored, |hash| key_ids.contains(&key_id(hash)));
        }
        for keys in Vec::from_iter(numbers.into_iter().map(layout::coupon_type)).chunks(RECORDS_PER_READ) {
            self.install_types(self.read(keys).await?).await?;
        }
        self.cursor = cursor;
        Ok(())
    }
}

impl TermsFollower {
    async fn read(&self, keys: &[Key]) -> Result<Pairs, StoreError> {
        let values =
            self.store.transact(urgency(), |transaction| async move { transaction.get_many(keys).await }).await?;
        Ok(keys.iter().zip(values).filter_map(|(key, value)| Some((key.clone(), value?))).collect())
    }

    async fn scan(&self, range: KeyRange) -> Result<Pairs, StoreError> {
        let (mut scan, mut all) = (self.store.scan(range, 1_000, urgency), Vec::new());
        while let Some(pairs) = scan.next_page().await? {
            all.extend(pairs);
        }
        Ok(all)
    }

    fn install_keys(&self, stored: Pairs, is_replaced: impl Fn(&KeyHash) -> bool) {
        let (memory, mut keys) = (&self.terms.0, HashMap::clone(&self.terms.0.keys.load()));
        keys.retain(|hash, _| !is_replaced(hash));
        keys.extend(
            readable::<ApiKey>(stored).filter_map(|it| it.access(memory.admin_key.is_some(), memory.default_rate)),
        );
        memory.keys.store(Arc::new(keys));
    }

    async fn install_types(&self, stored: Pairs) -> Result<(), StoreError> {
        let Types(mut types) = Types::clone(&self.terms.types());
        for (key, value) in stored {
            let (number, record) = (layout::parse_coupon_type(&key)?, decode::<TypeRecord>(&value));
            let (index, version) = (number.0 as usize, record.as_ref().map_or(0, |record| record.version));
            if types.get(index).is_some_and(|known| known.as_ref().is_ok_and(|known| known.version == version)) {
                continue;
            }
            let entry = match async { self.compile(record?).await }.await {
                Err(StoreError::Unreadable(cause)) => {
                    tracing::error!(number = number.0, cause, "a coupon type cannot be loaded, and is out of use");
                    Err(Arc::new(UnreadableType { version, cause }))
                }
                entry => Ok(entry?),
            };
            let missing = || Err(Arc::new(UnreadableType { version: 0, cause: "its record is missing".into() }));
            types.resize_with(types.len().max(index + 1), missing);
            types[index] = entry;
        }
        metrics::gauge!("kupon_unreadable_types").set(types.iter().filter(|entry| entry.is_err()).count() as f64);
        self.terms.0.types.store(Arc::new(Types(types)));
        Ok(())
    }

    async fn compile(&self, record: TypeRecord) -> Result<Arc<TypeEntry>, StoreError> {
        let TypeRecord { number, version, .. } = record;
        self.terms.0.numbers.write().insert(record.id.clone(), number);
        self.terms.0.numbers_in_order.write().insert(record.id.clone(), number);
        let terms = record.compile(&self.store, &self.tasks).await?;
        Ok(Arc::new(TypeEntry { group: terms.group().map(|id| self.terms.group(id)), number, terms, version }))
    }
}
