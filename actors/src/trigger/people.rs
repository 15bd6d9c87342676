//! What a round reads of its users.

use super::round::Case;
use crate::layout::{self, Owned, Stored};
use crate::terms::Types;
use crate::{Error, Node};
use futures::future::try_join_all;
use kupon_cluster::ShardId;
use kupon_domain::trigger::{Profile, SUPPRESS};
use kupon_domain::wallet::{Coupon, Wallet};
use kupon_domain::{Id, relation::Relation};
use kupon_store::{StoreError, Transaction};
use std::{collections::BTreeSet, sync::Arc};

pub(super) struct Person {
    pub profile: Profile,
    /// Of suppressed users.
    pub lists: Vec<Id>,
    /// Empty unless a recipe of the round may give the user a coupon.
    pub wallet: Arc<Wallet>,
    pub archived: Vec<Coupon>,
}

impl Node {
    pub(super) async fn read_people(
        &self,
        transaction: &Transaction,
        shard: ShardId,
        by_user: &[&[Case<'_>]],
    ) -> Result<Vec<Person>, StoreError> {
        let (mut profile_keys, mut wallet_keys, mut list_keys) = (Vec::new(), Vec::new(), Vec::new());
        let (mut wallet_owners, mut list_owners) = (Vec::new(), Vec::new());
        for (at, cases) in by_user.iter().enumerate() {
            let user = &cases[0].user;
            profile_keys.push(layout::profile(shard, user));
            if cases.iter().any(Case::may_give) {
                wallet_keys.push(layout::wallet(shard, user));
                wallet_owners.push(at);
            }
            let lists = cases.iter().flat_map(|case| &case.recipe).flat_map(|recipe| recipe.suppression_lists());
            list_keys.extend(BTreeSet::from_iter(lists).into_iter().map(|list| layout::relation(user, SUPPRESS, list)));
            list_owners.resize(list_keys.len(), at);
        }
        let (profiles, wallets, lists) = futures::try_join!(
            transaction.load_many::<Owned<Profile>>(&profile_keys),
            transaction.load_many::<Stored<Wallet>>(&wallet_keys),
            transaction.load_many::<Owned<Relation>>(&list_keys),
        )?;
        let no_wallet = Arc::<Wallet>::default();
        let person = |stored: Option<Owned<Profile>>| {
            let (profile, wallet) = (stored.map(|Owned(profile)| profile).unwrap_or_default(), no_wallet.clone());
            Person { profile, wallet, lists: Vec::new(), archived: Vec::new() }
        };
        let (mut people, now): (Vec<_>, _) = (profiles.into_iter().map(person).collect(), self.clock.now());
        for (at, Stored(wallet)) in wallet_owners.into_iter().zip(wallets).filter_map(|(at, it)| Some((at, it?))) {
            people[at].wallet = wallet;
        }
        for (at, Owned(relation)) in list_owners.into_iter().zip(lists).filter_map(|(at, it)| Some((at, it?))) {
            people[at].lists.extend(relation.stands_at(now).then_some(relation.tie.target));
        }
        Ok(people)
    }

    /// `per_user` counts archived coupons too.
    pub(super) async fn read_archives(
        &self,
        types: &Types,
        cases: &[Case<'_>],
        by_user: &[&[Case<'_>]],
        people: &mut [Person],
    ) -> Result<(), Error> {
        let ids = BTreeSet::from_iter(cases.iter().flat_map(Case::coupon_types));
        // A recipe names only types that exist, so this node has yet to hear of a missing one.
        let entries: Option<Vec<_>> = ids.into_iter().map(|id| self.terms.find(types, id)).collect();
        let entries = &entries.ok_or(Error::TimedOut)?;
        let mut reads = Vec::new();
        for (cases, person) in by_user.iter().zip(people).filter(|(_, person)| person.wallet.archived.is_some()) {
            let (user, entries) = (&cases[0].user, entries.clone());
            reads.push(async move {
                self.archived_among(user, &person.wallet, entries.into_iter()).await.map(|it| person.archived = it)
            });
        }
        try_join_all(reads).await.map(drop)
    }
}
