//! Relations, kept in both directions.
//!
//! Those of one target are spread by their users' shards, and none is counted, so a seller with
//! millions of followers has no key that they all write.

use crate::demand::Interests;
use crate::event::{EVENTS, Event};
use crate::layout::Owned;
use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::{Error, Listing, Node, PageRequest, batches, layout};
use kupon_domain::demand::targeting::{Deed, Goods, Signal};
use kupon_domain::relation::{FAVORITE, FOLLOW, Relation, RelationSpec, Tie};
use kupon_domain::{Id, trigger::is_news};
use kupon_store::{Key, KeyRange, Priority, StoreError, Transaction, Urgency, background, log::Items, record::encode};

const EXPIRED_A_ROUND: usize = 400;

/// `None` deletes.
type Write<'a> = (&'a Tie, Option<&'a RelationSpec>);

impl Node {
    /// Also says whether it is new.
    pub async fn put_relation(&self, tie: &Tie, spec: RelationSpec) -> Result<(Relation, bool), Error> {
        let (spec, now) = (&spec.check(&tie.kind, self.clock.now())?, self.clock.now());
        let write = |transaction: Transaction| async move {
            self.write_relations(&transaction, &[(tie, Some(spec))], true).await
        };
        let [before, after] = self.store.transact(Urgency::within(PATIENCE), write).await?.remove(0);
        Ok((after.expect("a write leaves a relation"), before.is_none_or(|before| !before.stands_at(now))))
    }

    pub async fn delete_relation(&self, tie: &Tie) -> Result<(), Error> {
        let delete =
            |transaction: Transaction| async move { self.write_relations(&transaction, &[(tie, None)], true).await };
        Ok(self.store.transact(Urgency::within(PATIENCE), delete).await.map(drop)?)
    }

    /// By target.
    pub async fn relations_of_user(
        &self,
        user: &Id,
        kind: &Id,
        page: &PageRequest,
    ) -> Result<Listing<Relation>, Error> {
        self.list_relations(layout::relations(user, kind), page).await
    }

    /// By shard, then by user.
    pub async fn relations_to(&self, kind: &Id, target: &Id, page: &PageRequest) -> Result<Listing<Relation>, Error> {
        self.list_relations(layout::relations_to(kind, target), page).await
    }

    async fn list_relations(&self, range: KeyRange, page: &PageRequest) -> Result<Listing<Relation>, Error> {
        let now = self.clock.now();
        Ok(self.list(range, page, |Owned::<Relation>(it)| it.stands_at(now)).await?.map(|Owned(relation)| relation))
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
    pub(crate) async fn delete_expired_relations(&self) -> Result<bool, StoreError> {
        let due = &layout::relation_expiries_until(self.clock.now());
        let delete = |transaction: Transaction| async move {
            let page = transaction.range(due, EXPIRED_A_ROUND).await?;
            let ties: Vec<_> =
                page.pairs.iter().map(|(key, _)| layout::parse_relation_expiry(key)).collect::<Result<_, _>>()?;
            self.write_relations(&transaction, &ties.iter().map(|tie| (tie, None)).collect::<Vec<_>>(), false).await?;
            Ok(page.more)
        };
        self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Cleanup), delete).await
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
            futures::try_join!(transaction.load_many::<Owned<Relation>>(&keys), self.goods_of(transaction, favoured))?;
        let (mut outcomes, mut interests, mut events) = (Vec::new(), Interests::default(), Vec::new());
        for (same, before) in by_tie.into_iter().zip(stored) {
            background::step();
            let (tie, before) = (same[0].0, before.map(|Owned(relation)| relation));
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
        [layout::relation(user, kind, target), layout::relation_to(kind, target, self.cluster.shard_of(user), user)]
    }

    fn replace_relation(
        &self,
        transaction: &Transaction,
        tie: &Tie,
        before: Option<&Relation>,
        after: Option<&Relation>,
    ) {
        let expiry = |relation: Option<&Relation>| Some(layout::relation_expiry(relation?.expires_at?, tie));
        expiry(before).into_iter().for_each(|key| transaction.clear(key));
        expiry(after).into_iter().for_each(|key| transaction.set(key, Vec::new()));
        let encoded = after.map(|relation| encode(&Owned(relation.clone())));
        for key in self.keys_of(tie) {
            match &encoded {
                Some(encoded) => transaction.set(key, encoded.clone()),
                None => transaction.clear(key),
            }
        }
    }
}
