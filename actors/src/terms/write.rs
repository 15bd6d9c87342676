//! Creating and changing coupon types, one or many to a transaction.

use super::{Edit, Notice, TypeEntry, Written};
use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::{Audited, Error, Group, Node, Revision, layout};
use bytes::Bytes;
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::{Id, Invalid, json};
use kupon_store::blob::{Blob, PIECE_BYTES};
use kupon_store::{Store, StoreError, Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};
use std::{collections::HashSet, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

const INLINE_BYTES_MAX: usize = 90_000;
/// How long a blob outlives its use, for the nodes that are still reading it.
const BLOB_GRACE: Duration = Duration::from_secs(3_600);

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
    pub async fn compile(self, store: &Store) -> Result<CouponType, StoreError> {
        let compile = move |bytes: &[u8]| CouponType::new(self.id, json::parse(bytes)?);
        let blob = match self.body {
            Body::Inline(bytes) => return compile(&bytes).map_err(layout::unreadable),
            Body::Blob(blob) => blob,
        };
        let mut bytes = Vec::new();
        for piece in 0..blob.pieces() {
            bytes.extend(blob.read_piece(store, Urgency::within(BULK_PATIENCE), piece).await?);
        }
        let compiled = tokio::task::spawn_blocking(move || compile(&bytes)).await;
        compiled.map_err(|error| StoreError::Unavailable(error.to_string()))?.map_err(layout::unreadable)
    }
}

struct Pending<'a> {
    position: usize,
    next: &'a CouponType,
    current: Option<Arc<TypeEntry>>,
    body: Body,
    revision: Revision,
}

type Outcome = Result<Written, Error>;

impl Node {
    pub async fn put_type(&self, next: CouponType, edit: &Edit) -> Result<(Arc<TypeEntry>, Written), Error> {
        let id = next.id().clone();
        let written = self.put_types(&[next], edit, false).await?.pop().ok_or(Error::TimedOut)??;
        Ok((self.terms.find(&self.terms.types(), &id).ok_or(Error::TimedOut)?.clone(), written))
    }

    /// One outcome a type. Each is judged against memory, and written only if the store agrees with that.
    pub(crate) async fn put_types(
        &self,
        types: &[CouponType],
        edit: &Edit,
        is_dry_run: bool,
    ) -> Result<Vec<Outcome>, Error> {
        self.terms.catch_up().await?;
        let queued = timeout(BULK_PATIENCE, self.terms.writing.lock()).await;
        let _writing = queued.map_err(|_| Error::Overloaded("changes to coupon types".into()))?;
        let deadline = Instant::now() + BULK_PATIENCE;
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
            for (pending, outcome) in pending.iter().zip(self.store.transact(Urgency::within(PATIENCE), write).await?) {
                outcomes[pending.position] = outcome;
            }
            self.terms.catch_up_within(BULK_PATIENCE).await?;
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
            match edit.judge(next, current.as_deref()) {
                Ok(Written::Created | Written::Changed) => {
                    ids.insert(next.id());
                    let before = current.as_ref().map(|entry| entry.terms.spec());
                    let revision = Revision::new(Audited::CouponType, next.id(), before, Some(next.spec()));
                    pending.push(Pending { position, next, current, body: self.stage(next).await?, revision });
                }
                refused_or_same => outcomes[position] = Some(refused_or_same),
            }
        }
        Ok(pending)
    }

    async fn stage(&self, terms: &CouponType) -> Result<Body, StoreError> {
        let bytes = Bytes::from(serde_json::to_vec(terms.spec()).map_err(layout::unreadable)?);
        if bytes.len() <= INLINE_BYTES_MAX {
            return Ok(Body::Inline(bytes));
        }
        let mut blob = Blob::new(self.clock.millis_in(BLOB_GRACE));
        for piece in bytes.chunks(PIECE_BYTES) {
            blob.push(&self.store, Urgency::within(PATIENCE), &bytes.slice_ref(piece)).await?;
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
            let written = if pending.current.is_some() { Written::Changed } else { Written::Created };
            outcomes.push(outcome.map(|outcome| outcome.map(|_| written)));
        }
        self.announce(transaction, notices);
        Ok(outcomes)
    }

    async fn write_type(
        &self,
        transaction: &Transaction,
        Pending { next, current, body, revision, .. }: &Pending<'_>,
        edit: &Edit,
    ) -> Result<Option<Result<TypeNumber, Error>>, StoreError> {
        let stored = match transaction.load(&layout::type_number(next.id())).await? {
            Some(number) => transaction.load::<TypeRecord>(&layout::coupon_type(TypeNumber(number))).await?,
            None => None,
        };
        if stored.as_ref().map(|record| record.version) != current.as_ref().map(|entry| entry.version) {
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
        self.audit(transaction, &edit.author, revision.clone());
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
