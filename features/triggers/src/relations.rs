//! Relations, kept in both directions.
//!
//! Those of one target are spread by their users' shards, and none is counted, so a seller with
//! millions of followers has no key that they all write.

use crate::relation::{FAVORITE, FOLLOW, Relation, RelationSpec, Tie};
use crate::{keys, recipe::Who};
use kupon_actors::event::{EVENTS, Event};
use kupon_actors::import::{Cell, Column, Import, Loaded, RowSource, Shape, optional, required};
use kupon_actors::{Clock, Error, Node};
use kupon_catalog::interests::{Deed, Interests, Signal};
use kupon_catalog::{PRODUCTS, goods_of};
use kupon_cluster::Cluster;
use kupon_domain::{Id, Invalid, Timestamp, is_news, json, order::Goods};
use kupon_store::log::Items;
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Key, KeyRange, Listing, PageRequest, Store, StoreError, Transaction, Urgency, background, batches};
use serde::Deserialize;

pub const RELATIONS: &str = "relations";
const EXPIRED_PER_ROUND: usize = 400;

/// Each user with the time of the relation, and the key after which more follow.
pub(crate) type Members = (Vec<(Id, Option<Timestamp>)>, Option<Key>);

/// `None` deletes.
type Write<'a> = (&'a Tie, Option<&'a RelationSpec>);

impl Record for Relation {}

#[derive(Clone)]
pub struct Relations {
    pub(crate) store: Store,
    clock: Clock,
    pub(crate) cluster: Cluster,
}

/// Whether `user` follows `seller` at `now`.
pub async fn follows(transaction: &Transaction, user: &Id, seller: &Id, now: Timestamp) -> Result<bool, StoreError> {
    Ok(transaction.load::<Relation>(&keys::relation(user, FOLLOW, seller)).await?.is_some_and(|it| it.stands_at(now)))
}

impl Relations {
    pub(crate) fn start(node: &Node) -> Self {
        let relations = Self { store: node.store.clone(), clock: node.clock.clone(), cluster: node.cluster.clone() };
        node.retain("relations", relations.clone(), Self::delete_expired);
        relations
    }

    /// A page of an audience. `None` if `after` is of another audience, as when the recipe has changed.
    pub(crate) async fn members(
        &self,
        who: &Who,
        after: Option<Key>,
        count: usize,
    ) -> Result<Option<Members>, StoreError> {
        let range = &match (who, after) {
            (Who::Named(users), None) => return Ok(Some((users.iter().map(|it| (it.clone(), None)).collect(), None))),
            (Who::Related { kind, target }, None) => keys::relations_to(kind, target),
            (Who::Related { kind, target }, Some(after)) if keys::relations_to(kind, target).contains(&after) => {
                keys::relations_to(kind, target).after(&after)
            }
            _ => return Ok(None),
        };
        let (mut page, now) = (self.store.range(Urgency::background(), range, count).await?, self.clock.now());
        let mut members = Vec::with_capacity(page.pairs.len());
        for (_, value) in page.pairs.iter().inspect(|_| background::step()) {
            let relation = decode::<Relation>(value)?;
            members.extend(relation.stands_at(now).then_some((relation.tie.user, Some(relation.at))));
        }
        Ok(Some((members, page.pairs.pop().filter(|_| page.more).map(|(key, _)| key))))
    }

    /// Also says whether it is new.
    pub async fn put(&self, tie: &Tie, spec: RelationSpec) -> Result<(Relation, bool), Error> {
        let (spec, now) = (&spec.check(&tie.kind, self.clock.now())?, self.clock.now());
        let write = |transaction: Transaction| async move {
            self.write_relations(&transaction, &[(tie, Some(spec))], true).await
        };
        let [before, after] = self.store.transact(Urgency::request(), write).await?.remove(0);
        Ok((after.expect("a write leaves a relation"), before.is_none_or(|before| !before.stands_at(now))))
    }

    pub async fn delete(&self, tie: &Tie) -> Result<(), Error> {
        let delete =
            |transaction: Transaction| async move { self.write_relations(&transaction, &[(tie, None)], true).await };
        Ok(self.store.transact(Urgency::request(), delete).await.map(drop)?)
    }

    /// By target.
    pub async fn of_user(&self, user: &Id, kind: &Id, page: &PageRequest) -> Result<Listing<Relation>, Error> {
        self.list_relations(keys::relations(user, kind), page).await
    }

    /// By shard, then by user.
    pub async fn to_target(&self, kind: &Id, target: &Id, page: &PageRequest) -> Result<Listing<Relation>, Error> {
        self.list_relations(keys::relations_to(kind, target), page).await
    }

    async fn list_relations(&self, range: KeyRange, page: &PageRequest) -> Result<Listing<Relation>, Error> {
        let now = self.clock.now();
        Ok(self.store.list(range, page, |it: &Relation| it.stands_at(now)).await?)
    }

    /// Unless `is_live`, they are history, and a new follow is no event.
    pub(crate) async fn load_relations(&self, rows: Vec<&(Tie, RelationSpec)>, is_live: bool) -> Result<(), Error> {
        let mut writes: Vec<Write> = rows.into_iter().map(|(tie, spec)| (tie, Some(spec))).collect();
        writes.sort_by_key(|(tie, _)| *tie);
        let bytes = |(tie, spec): &Write| {
            2 * (tie.user.len()
                + tie.kind.len()
                + tie.target.len()
                + spec.and_then(RelationSpec::data_text).map_or(0, |it| it.len()))
        };
        let write = |transaction, batch| async move { self.write_relations(&transaction, batch, is_live).await };
        Ok(batches::write(&self.store, batches::cut(&writes, bytes, |a, b| a.0 == b.0), write).await.map(drop)?)
    }

    /// Deletes some that have expired, and says whether more have.
    async fn delete_expired(self) -> Result<bool, StoreError> {
        let this = &self;
        let due = &keys::relation_expiries_until(self.clock.now());
        let delete = |transaction: Transaction| async move {
            let page = transaction.range(due, EXPIRED_PER_ROUND).await?;
            let ties: Vec<_> =
                page.pairs.iter().map(|(key, _)| keys::parse_relation_expiry(key)).collect::<Result<_, _>>()?;
            this.write_relations(&transaction, &ties.iter().map(|tie| (tie, None)).collect::<Vec<_>>(), false).await?;
            Ok(page.more)
        };
        self.store.transact(Urgency::cleanup(), delete).await
    }

    /// Leaves no sign of it, unlike a deletion.
    pub(crate) fn erase_relation(&self, transaction: &Transaction, relation: &Relation) {
        self.replace_relation(transaction, &relation.tie, Some(relation), None);
    }

    /// Writes of one tie stand together. Returns each tie's relation before and after.
    async fn write_relations(
        &self,
        transaction: &Transaction,
        writes: &[Write<'_>],
        is_live: bool,
    ) -> Result<Vec<[Option<Relation>; 2]>, StoreError> {
        let (by_tie, now) = (writes.chunk_by(|a, b| a.0 == b.0).collect::<Vec<_>>(), self.clock.now());
        let keys: Vec<_> = by_tie.iter().map(|same| self.keys_of(same[0].0)[0].clone()).collect();
        let favoured = writes.iter().filter(|(tie, _)| *tie.kind == *FAVORITE).map(|(tie, _)| &tie.target);
        let (stored, goods) =
            futures::try_join!(transaction.load_many::<Relation>(&keys), goods_of(transaction, favoured.collect()))?;
        let (mut outcomes, mut interests, mut events) = (Vec::new(), Interests::default(), Vec::new());
        for (same, before) in by_tie.into_iter().zip(stored) {
            background::step();
            let tie = same[0].0;
            let after =
                same.iter().fold(before.clone(), |stored, (_, spec)| spec.map(|it| it.applied_to(tie, stored, now)));
            if after != before {
                self.replace_relation(transaction, tie, before.as_ref(), after.as_ref());
            }
            let times = [&before, &after].map(|relation| relation.as_ref().map(|relation| relation.at));
            let interest = match &*tie.kind {
                FOLLOW => Some((Deed::Followed, Goods::new(Some(&tie.target), None, &[]))),
                FAVORITE => goods.get(&tie.target).map(|goods| (Deed::Favoured, goods.clone())),
                _ => None,
            };
            if let Some((deed, goods)) = interest.filter(|_| times[0] != times[1]) {
                let signal = |(at, is_withdrawn): (Option<_>, _)| {
                    Some(Signal { user: tie.user.clone(), at: at?, deed, is_withdrawn })
                };
                times
                    .into_iter()
                    .zip([true, false])
                    .filter_map(signal)
                    .for_each(|signal| interests.note(signal, &goods));
            }
            let [stood, stands] = [&before, &after].map(|it| it.as_ref().is_some_and(|it| it.stands_at(now)));
            if is_live && *tie.kind == *FOLLOW && stands && !stood && times[1].is_some_and(|at| is_news(at, now)) {
                events.push(Event::Followed { user: tie.user.clone(), seller: tie.target.clone() });
            }
            outcomes.push([before, after]);
        }
        interests.write(transaction, now);
        EVENTS.extend(transaction, now.millis(), [&Items::of(&events)]);
        Ok(outcomes)
    }

    fn keys_of(&self, Tie { user, kind, target }: &Tie) -> [Key; 2] {
        [keys::relation(user, kind, target), keys::relation_to(kind, target, self.cluster.shard_of(user), user)]
    }

    fn replace_relation(
        &self,
        transaction: &Transaction,
        tie: &Tie,
        before: Option<&Relation>,
        after: Option<&Relation>,
    ) {
        let expiry = |relation: Option<&Relation>| Some(keys::relation_expiry(relation?.expires_at?, tie));
        expiry(before).into_iter().for_each(|key| transaction.clear(key));
        expiry(after).into_iter().for_each(|key| transaction.set(key, Vec::new()));
        let encoded = after.map(encode);
        for key in self.keys_of(tie) {
            match &encoded {
                Some(encoded) => transaction.set(key, encoded.clone()),
                None => transaction.clear(key),
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with user_id, kind and target")]
struct RelationRow {
    user_id: Id,
    kind: Id,
    target: Id,
    at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    data: Option<serde_json::Map<String, serde_json::Value>>,
}

impl Import for Relations {
    type Row = (Tie, RelationSpec);

    fn shape(_: Option<&Id>) -> Shape {
        const COLUMNS: &[Column] = &[
            required("user_id", Cell::Id),
            required("kind", Cell::Id),
            required("target", Cell::Id),
            optional("at", Cell::Instant),
            optional("expires_at", Cell::Instant),
        ];
        Shape::flat(COLUMNS, 16_384, &[PRODUCTS, RELATIONS])
    }

    fn parse(json: &[u8], _: Option<&Id>, now: Timestamp) -> Result<Self::Row, Invalid> {
        let RelationRow { user_id, kind, target, at, expires_at, data } = json::parse(json)?;
        let spec = RelationSpec { at, expires_at, data }.check(&kind, now)?;
        Ok((Tie { user: user_id, kind, target }, spec))
    }

    async fn load(&self, source: &RowSource<'_>, _: &[u64], rows: &[Self::Row]) -> Result<Loaded, Error> {
        if !source.is_dry_run() {
            self.load_relations(rows.iter().collect(), source.is_live()).await?;
        }
        Ok(Loaded::default())
    }
}
