//! Creating and changing coupon types, one or many to a transaction.

use crate::audit::{Audited, Revision};
use crate::document::{Document, Edit, Written, is_campaign, revision};
use crate::terms::{Body, Group, Notice, Terms, TypeEntry, TypeRecord, announce};
use crate::{Error, clock::Clock, layout};
use bytes::Bytes;
use futures::future::OptionFuture;
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::{Id, Invalid};
use kupon_store::blob::{Blob, PIECE_BYTES};
use kupon_store::{BULK_TIMEOUT, Store, StoreError, Transaction, Urgency};
use serde_json::{Value, json};
use std::{collections::HashSet, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

const INLINE_BYTES_MAX: usize = 90_000;
/// How long a blob outlives its use, for the nodes that are still reading it.
const BLOB_GRACE: Duration = Duration::from_secs(3_600);

#[derive(Clone)]
pub struct CouponTypes {
    store: Store,
    clock: Clock,
    terms: Terms,
    /// Writers of new types all raise one counter; on one node they queue instead of conflicting.
    writing: Arc<tokio::sync::Mutex<()>>,
}

impl Document for CouponType {
    const NAME: &str = "coupon type";
    const KIND: Audited = Audited::CouponType;

    fn content(&self) -> Value {
        json!(self.spec())
    }

    fn is_same(&self, other: &Self) -> bool {
        self.spec() == other.spec()
    }

    fn owner(&self) -> Option<&Id> {
        self.seller()
    }

    fn check_change(&self, stored: &Self) -> Result<(), Error> {
        Ok(stored.check_successor(self)?)
    }
}

/// Refuses a seller's key what only the platform decides.
pub fn check_privileges(edit: &Edit, next: &CouponType, before: Option<&CouponType>) -> Result<(), Error> {
    let Some(seller) = &edit.by_seller else { return Ok(()) };
    before.map_or(Ok(()), |before| edit.check_owner(&format!("coupon type {:?}", next.id()), before.seller()))?;
    let is_of_demand = is_campaign(next.id()) || next.group().is_some_and(is_campaign);
    let problem = match () {
        () if next.seller() != Some(seller) => &format!("seller_id: this key writes only types with {seller:?} there"),
        () if next.spec().stack.as_ref() != before.and_then(|before| before.spec().stack.as_ref()) => {
            "stack: a seller's key cannot set it"
        }
        () if next.is_featured() != before.is_some_and(CouponType::is_featured) => {
            "collect.featured: a seller's key can neither set nor remove it; a collect.limit of 0 stops collecting"
        }
        () if is_of_demand && !before.is_some_and(|before| before.is_paused_by(next)) => {
            "this type or its group belongs to a demand that CRM has approved; a seller's key can only pause it"
        }
        () => return Ok(()),
    };
    Err(Error::Forbidden(problem.into()))
}

struct Pending<'a> {
    position: usize,
    next: &'a CouponType,
    current: Option<Arc<TypeEntry>>,
    /// Of what is stored, also if this node cannot load it.
    version: Option<u64>,
    body: Body,
    revision: Revision,
}

type Outcome = Result<Written, Error>;

impl CouponTypes {
    pub(crate) fn new(store: &Store, clock: &Clock, terms: &Terms) -> Self {
        Self { store: store.clone(), clock: clock.clone(), terms: terms.clone(), writing: Arc::default() }
    }

    pub async fn put(&self, next: CouponType, edit: &Edit) -> Result<(Arc<TypeEntry>, Written), Error> {
        let id = next.id().clone();
        let written = self.put_many(&[next], edit, false).await?.remove(0)?;
        Ok((self.terms.known_type(&id).await?, written))
    }

    /// One outcome a type. Each is judged against memory, and written only if the store agrees with that.
    pub(crate) async fn put_many(
        &self,
        types: &[CouponType],
        edit: &Edit,
        is_dry_run: bool,
    ) -> Result<Vec<Outcome>, Error> {
        self.terms.catch_up().await?;
        // A dry run writes nothing, and so makes nobody wait.
        let queued = timeout(BULK_TIMEOUT, OptionFuture::from((!is_dry_run).then(|| self.writing.lock()))).await;
        let _writing = queued.map_err(|_| Error::Overloaded("changes to coupon types".into()))?;
        let deadline = Instant::now() + BULK_TIMEOUT;
        let mut outcomes: Vec<Option<Outcome>> = vec![None; types.len()];
        loop {
            let pending = &self.prepare(types, edit, &mut outcomes).await?;
            if pending.is_empty() {
                return Ok(outcomes.into_iter().flatten().collect());
            }
            if Instant::now() > deadline {
                return Err(Error::TimedOut);
            }
            let write = |transaction: Transaction| async move {
                let outcomes = self.write_types(&transaction, pending, edit).await?;
                if is_dry_run {
                    transaction.discard();
                }
                Ok(outcomes)
            };
            for (pending, outcome) in pending.iter().zip(self.store.transact(Urgency::request(), write).await?) {
                outcomes[pending.position] = outcome;
            }
            self.terms.catch_up_within(BULK_TIMEOUT).await?;
        }
    }

    async fn prepare<'a>(
        &self,
        types: &'a [CouponType],
        edit: &Edit,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<Vec<Pending<'a>>, Error> {
        let (known, mut pending, mut ids) = (self.terms.types(), Vec::new(), HashSet::new());
        for (position, next) in types.iter().enumerate() {
            // A repeated id waits for the next round, to be judged against the first.
            if outcomes[position].is_some() || ids.contains(next.id()) {
                continue;
            }
            let current = self.terms.find(&known, next.id()).cloned();
            match self.judge(edit, next, current.as_deref()) {
                Ok((Written::Created | Written::Changed, version)) => {
                    ids.insert(next.id());
                    let revision = revision(next.id(), current.as_ref().map(|entry| &entry.terms), Some(next));
                    pending.push(Pending { position, next, current, version, body: self.stage(next).await?, revision });
                }
                refused_or_same => outcomes[position] = Some(refused_or_same.map(|(written, _)| written)),
            }
        }
        Ok(pending)
    }

    /// Also returns the version that is stored.
    fn judge(
        &self,
        edit: &Edit,
        next: &CouponType,
        current: Option<&TypeEntry>,
    ) -> Result<(Written, Option<u64>), Error> {
        if let Some(unreadable) = self.terms.find_unreadable(next.id()) {
            let (what, version) = (&format!("coupon type {:?}", next.id()), Some(unreadable.version));
            // Whose it is cannot be read either, so no seller may replace it.
            edit.check_owner(what, None)?;
            return edit.precondition.check(what, version).map(|()| (Written::Changed, version));
        }
        let stored = current.map(|entry| (entry.version, &entry.terms));
        check_privileges(edit, next, stored.map(|(_, terms)| terms))?;
        Ok((edit.judge(next.id(), stored, Some(next))?, stored.map(|(version, _)| version)))
    }

    async fn stage(&self, terms: &CouponType) -> Result<Body, StoreError> {
        let bytes = Bytes::from(serde_json::to_vec(terms.spec()).map_err(StoreError::unreadable)?);
        if bytes.len() <= INLINE_BYTES_MAX {
            return Ok(Body::Inline(bytes));
        }
        let mut blob = Blob::new(self.clock.millis_in(BLOB_GRACE));
        for piece in bytes.chunks(PIECE_BYTES) {
            blob.push(&self.store, Urgency::request(), &bytes.slice_ref(piece)).await?;
        }
        Ok(Body::Blob(blob))
    }

    /// `None` for a type that is no longer as it was judged.
    async fn write_types(
        &self,
        transaction: &Transaction,
        pending: &[Pending<'_>],
        edit: &Edit,
    ) -> Result<Vec<Option<Outcome>>, StoreError> {
        let (mut outcomes, mut notices) = (Vec::new(), Vec::new());
        for pending in pending {
            let outcome = self.write_type(transaction, pending, edit).await?;
            notices.extend(outcome.iter().flatten().map(|&number| Notice::Type(number)));
            let written = if pending.version.is_some() { Written::Changed } else { Written::Created };
            outcomes.push(outcome.map(|outcome| outcome.map(|_| written)));
        }
        announce(transaction, self.clock.now(), &notices);
        Ok(outcomes)
    }

    async fn write_type(
        &self,
        transaction: &Transaction,
        Pending { next, current, version, body, revision, .. }: &Pending<'_>,
        edit: &Edit,
    ) -> Result<Option<Result<TypeNumber, Error>>, StoreError> {
        let stored = match transaction.load(&layout::type_number(next.id())).await? {
            Some(number) => transaction.load::<TypeRecord>(&layout::coupon_type(TypeNumber(number))).await?,
            None => None,
        };
        if stored.as_ref().map(|record| record.version) != *version {
            return Ok(None);
        }
        // On every other write, or a seller could raise its discount in a group that CRM put its type in.
        let is_pause = current.as_ref().is_some_and(|entry| entry.terms.is_paused_by(next));
        if let Some(group) = next.group().filter(|_| !is_pause)
            && let Err(refusal) = join_group(transaction, group, next, edit).await?
        {
            return Ok(Some(Err(refusal)));
        }
        let number = match &stored {
            Some(record) => record.number,
            None => allocate_number(transaction, next.id()).await?,
        };
        if let Some(TypeRecord { body: Body::Blob(replaced), .. }) = &stored {
            replaced.discard(transaction, self.clock.millis_in(BLOB_GRACE));
        }
        if let Body::Blob(blob) = body {
            blob.keep(transaction).await?;
        }
        let version = stored.map_or(1, |record| record.version + 1);
        transaction.save(
            layout::coupon_type(number),
            &TypeRecord { number, version, id: next.id().clone(), body: body.clone() },
        );
        transaction.save(layout::type_version(number), &version);
        revision.clone().record(transaction, &edit.author, self.clock.now());
        Ok(Some(Ok(number)))
    }
}

async fn allocate_number(transaction: &Transaction, id: &Id) -> Result<TypeNumber, StoreError> {
    let count: u32 = transaction.load(&layout::type_count()).await?.unwrap_or(0);
    transaction.save(layout::type_count(), &(count + 1));
    transaction.save(layout::type_number(id), &count);
    Ok(TypeNumber(count))
}

async fn join_group(
    transaction: &Transaction,
    id: &Id,
    terms: &CouponType,
    edit: &Edit,
) -> Result<Result<(), Error>, StoreError> {
    let (key, currency) = (layout::group(id), terms.spec().currency);
    // A group's owner never changes and its currencies only grow, so a busy group need not conflict.
    let Some(mut group) = transaction.snapshot().load::<Group>(&key).await? else {
        return Ok(Err(Invalid::value("group", format!("there is no group {id:?}; create it first")).into()));
    };
    if let Err(refusal) = edit.check_owner(&format!("group: {id:?}"), group.seller.as_ref()) {
        return Ok(Err(refusal));
    }
    if !group.caps.takes(currency) {
        return Ok(Err(Invalid::value("group", format!("the budget of {id:?} is not in {currency}")).into()));
    }
    if !group.type_currencies.contains(&currency) {
        transaction.get(&key).await?;
        group.type_currencies.push(currency);
        transaction.save(key, &group);
    }
    Ok(Ok(()))
}
