//! Small documents that features act on, such as recipes and webhooks, which every node keeps in memory.
//!
//! All rules share one version. Work reads it in its own transaction, and so never acts on a rule that has been
//! replaced, whichever node did that.

use crate::document::{Document, Edit, Written};
use crate::{clock::Clock, error::Error, layout};
use arc_swap::ArcSwap;
use futures::{FutureExt, future::BoxFuture};
use kupon_domain::{Id, Invalid, InvalidKind, Timestamp, json, limits::RULE_BYTES_MAX};
use kupon_store::record::{Json, Record};
use kupon_store::{Key, Listing, PageRequest, Store, StoreError, Transaction, Urgency, log::Cursor, trash};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// Work that read a rule just before it went may still write for it.
const GRACE: Duration = Duration::from_secs(60);

pub trait Rule: Document + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const COUNT_MAX: usize;

    /// The kinds of event that it acts on.
    fn listens_to(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The prefixes of what is kept for it, and goes when it no longer names them.
    fn belongings(&self) -> Vec<Key> {
        Vec::new()
    }
}

/// All the rules of one feature, as of one version.
pub trait RuleSet: Default + Send + Sync + 'static {
    fn read(transaction: &Transaction) -> impl Future<Output = Result<Self, StoreError>> + Send;
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    pub version: u64,
    /// A counter from which rules number their parts.
    pub serial: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Serialize + DeserializeOwned")]
pub struct Saved<T> {
    pub id: Id,
    /// For each kind of event that it listens to, where in the logs it began to.
    pub since: Vec<(String, Cursor)>,
    pub body: Json<T>,
    /// The shared version that this write replaced, so that a rule which is made again repeats no ETag.
    pub replaced: u64,
}

impl Record for Head {}

impl<T: Rule> Record for Saved<T> {
    /// Version 1 had no ETag.
    const VERSION: u8 = 2;
}

impl<T> Saved<T> {
    pub fn version(&self) -> u64 {
        self.replaced + 1
    }
}

/// The rules of one kind, by id.
pub struct Shelf<T>(pub BTreeMap<Id, Saved<T>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Rule> RuleSet for Shelf<T> {
    async fn read(transaction: &Transaction) -> Result<Self, StoreError> {
        let saved = transaction.load_all::<Saved<T>>(layout::rules_of(T::NAME)).await?;
        Ok(Self(saved.into_iter().map(|saved| (saved.id.clone(), saved)).collect()))
    }
}

impl<T> AsRef<Self> for Shelf<T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T> Shelf<T> {
    pub fn get(&self, id: &Id) -> Option<&T> {
        self.0.get(id).map(|saved| &saved.body.0)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Id, &T)> {
        self.0.iter().map(|(id, saved)| (id, &saved.body.0))
    }

    /// Those that listened to `kind` before the entry at `cursor` was written.
    pub fn listening<'a>(&'a self, kind: &'a str, cursor: Cursor) -> impl Iterator<Item = &'a T> {
        let listens = move |saved: &&Saved<T>| saved.since.iter().any(|(own, since)| own == kind && *since < cursor);
        self.0.values().filter(listens).map(|saved| &saved.body.0)
    }
}

/// A rule with its ETag.
pub struct Versioned<T> {
    pub version: u64,
    pub rule: T,
    pub written: Written,
}

pub struct Rules<S> {
    store: Store,
    clock: Clock,
    known: ArcSwap<(u64, Arc<S>)>,
}

fn too_large(problem: String) -> Error {
    Invalid { kind: InvalidKind::TooLarge, ..Invalid::value("", problem) }.into()
}

impl<S: RuleSet> Rules<S> {
    pub fn new(store: &Store, clock: &Clock) -> Arc<Self> {
        Arc::new(Self { store: store.clone(), clock: clock.clone(), known: ArcSwap::default() })
    }

    /// At least as new as `transaction` sees them.
    pub async fn seen_by(&self, transaction: &Transaction) -> Result<Arc<S>, StoreError> {
        let transaction = transaction.snapshot();
        let (head, known) = (transaction.load::<Head>(&layout::rules_head()).await?, self.known.load_full());
        let Some(Head { version, .. }) = head.filter(|head| head.version > known.0) else {
            return Ok(known.1.clone());
        };
        let read = Arc::new((version, Arc::new(S::read(&transaction).boxed().await?)));
        self.known.rcu(|known| Arc::clone(if known.0 < version { &read } else { known }));
        Ok(read.1.clone())
    }

    pub fn current(&self) -> BoxFuture<'_, Result<Arc<S>, StoreError>> {
        self.store
            .transact(Urgency::request(), move |transaction| async move { self.seen_by(&transaction).await })
            .boxed()
    }

    pub async fn get<T: Rule>(&self, id: &Id) -> Result<Versioned<T>, Error>
    where
        S: AsRef<Shelf<T>>,
    {
        let rules = self.current().await?;
        let saved = S::as_ref(&rules).0.get(id).ok_or_else(|| T::not_found(id))?;
        Ok(Versioned { version: saved.version(), rule: saved.body.0.clone(), written: Written::Unchanged })
    }

    /// By id.
    pub async fn list<T: Rule>(&self, page: &PageRequest) -> Result<Listing<(Id, T)>, Error>
    where
        S: AsRef<Shelf<T>>,
    {
        let (rules, after) = (self.current().await?, page.cursor.as_deref().unwrap_or_default());
        let following = S::as_ref(&rules).all().filter(|(id, _)| id.as_bytes() > after);
        let items = following.map(|(id, rule)| (id.clone(), rule.clone()));
        Ok(Listing::of(items, page.limit, |(id, _)| id.as_bytes().to_vec()))
    }

    /// Creates a rule, or replaces it. `make` gets the one before, and the counter from which rules number their parts.
    pub async fn put<T: Rule>(
        &self,
        id: &Id,
        edit: &Edit,
        make: impl Fn(Option<&T>, &mut u32) -> T + Sync,
    ) -> Result<Versioned<T>, Error> {
        let saved = self.replace(id, edit, &|before, serial| Some(make(before, serial))).await?;
        Ok(saved.expect("a rule was made"))
    }

    /// Deleting what is not there succeeds, so that a repeat does.
    pub async fn delete<T: Rule>(&self, id: &Id, edit: &Edit) -> Result<(), Error> {
        self.replace::<T>(id, edit, &|_, _| None).await.map(drop)
    }

    async fn replace<T: Rule>(
        &self,
        id: &Id,
        edit: &Edit,
        make: &(dyn Fn(Option<&T>, &mut u32) -> Option<T> + Sync),
    ) -> Result<Option<Versioned<T>>, Error> {
        let write = |transaction: Transaction| async move {
            let mut head = transaction.load::<Head>(&layout::rules_head()).await?.unwrap_or_default();
            // Not from memory, which may be newer than this transaction.
            let shelf = Shelf::<T>::read(&transaction.snapshot()).await?;
            let next = make(shelf.get(id), &mut head.serial);
            Ok(shelf.write(&transaction, self.clock.now(), (id, edit), next, head))
        };
        self.store.transact(Urgency::request(), write).await?
    }
}

impl<T: Rule> Shelf<T> {
    fn write(
        &self,
        transaction: &Transaction,
        now: Timestamp,
        (id, edit): (&Id, &Edit),
        next: Option<T>,
        head: Head,
    ) -> Result<Option<Versioned<T>>, Error> {
        let (saved, key) = (self.0.get(id), layout::rule(T::NAME, id));
        if next.as_ref().map(|rule| json::storable("", rule)).transpose()?.is_some_and(|it| it.len() > RULE_BYTES_MAX) {
            return Err(too_large(format!("the limit is {RULE_BYTES_MAX} bytes of JSON a {}", T::NAME)));
        }
        if saved.is_none() && next.is_some() && self.0.len() >= T::COUNT_MAX {
            return Err(too_large(format!("the limit is {} {}s; delete one", T::COUNT_MAX, T::NAME)));
        }
        let written = edit.apply(transaction, now, id, saved.map(|it| (it.version(), &it.body.0)), next.as_ref())?;
        if written == Written::Unchanged {
            return Ok(saved.map(|saved| Versioned { version: saved.version(), rule: saved.body.0.clone(), written }));
        }
        let since = |kind: &str| {
            let known = saved.and_then(|saved| saved.since.iter().find(|(known, _)| known == kind));
            known.cloned().unwrap_or_else(|| (kind.into(), Cursor::at(transaction)))
        };
        match &next {
            Some(rule) => {
                let since = rule.listens_to().into_iter().map(since).collect();
                transaction
                    .save(key, &Saved { id: id.clone(), since, body: Json(rule.clone()), replaced: head.version });
            }
            None => transaction.clear(key),
        }
        let kept = next.as_ref().map(T::belongings).unwrap_or_default();
        let dropped = self.get(id).into_iter().flat_map(T::belongings).filter(|prefix| !kept.contains(prefix));
        dropped.for_each(|prefix| trash::mark(transaction, now.plus(GRACE).millis(), &prefix));
        transaction.save(layout::rules_head(), &Head { version: head.version + 1, ..head });
        Ok(next.map(|rule| Versioned { version: head.version + 1, rule, written }))
    }
}
