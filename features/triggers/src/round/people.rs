//! What a round reads of its users.

use super::{Case, Server};
use crate::recipe::{Profile, SUPPRESS};
use crate::{keys, relation::Relation};
use futures::future::try_join_all;
use kupon_actors::layout::{self, Stored};
use kupon_actors::{Error, terms::Types};
use kupon_cluster::ShardId;
use kupon_domain::wallet::{Coupon, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::{StoreError, Transaction, record::Record};
use std::{collections::BTreeSet, sync::Arc};

pub(super) struct Person {
    pub profile: Profile,
    /// Of suppressed users.
    pub lists: Vec<Id>,
    /// Empty unless a recipe of the round may give the user a coupon.
    pub wallet: Arc<Wallet>,
    pub archived: Vec<Coupon>,
}

impl Record for Profile {}

pub(super) async fn read(
    transaction: &Transaction,
    shard: ShardId,
    by_user: &[&[Case<'_>]],
    now: Timestamp,
) -> Result<Vec<Person>, StoreError> {
    let (mut profile_keys, mut wallet_keys, mut list_keys) = (Vec::new(), Vec::new(), Vec::new());
    let (mut wallet_owners, mut list_owners) = (Vec::new(), Vec::new());
    for (at, cases) in by_user.iter().enumerate() {
        let user = &cases[0].user;
        profile_keys.push(keys::profile(shard, user));
        if cases.iter().any(Case::may_give) {
            wallet_keys.push(layout::wallet(shard, user));
            wallet_owners.push(at);
        }
        let lists = cases.iter().flat_map(|case| &case.recipe).flat_map(|recipe| recipe.suppression_lists());
        list_keys.extend(BTreeSet::from_iter(lists).into_iter().map(|list| keys::relation(user, SUPPRESS, list)));
        list_owners.resize(list_keys.len(), at);
    }
    let (profiles, wallets, lists) = futures::try_join!(
        transaction.load_many::<Profile>(&profile_keys),
        transaction.load_many::<Stored<Wallet>>(&wallet_keys),
        transaction.load_many::<Relation>(&list_keys),
    )?;
    let no_wallet = Arc::<Wallet>::default();
    let person = |stored: Option<Profile>| Person {
        profile: stored.unwrap_or_default(),
        wallet: no_wallet.clone(),
        lists: Vec::new(),
        archived: Vec::new(),
    };
    let mut people: Vec<_> = profiles.into_iter().map(person).collect();
    for (at, Stored(wallet)) in wallet_owners.into_iter().zip(wallets).filter_map(|(at, it)| Some((at, it?))) {
        people[at].wallet = wallet;
    }
    for (at, relation) in list_owners.into_iter().zip(lists).filter_map(|(at, it)| Some((at, it?))) {
        people[at].lists.extend(relation.stands_at(now).then_some(relation.tie.target));
    }
    Ok(people)
}

impl Server {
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
        if !ids.iter().all(|id| self.terms.has_heard_of(types, id)) {
            return self.terms.catch_up().await.and(Err(Error::moved()));
        }
        let entries = &Vec::from_iter(ids.into_iter().filter_map(|id| self.terms.find(types, id).cloned()));
        let mut reads = Vec::new();
        for (cases, person) in by_user.iter().zip(people).filter(|(_, person)| person.wallet.archived.is_some()) {
            let user = &cases[0].user;
            reads.push(async move {
                self.archive.among(user, &person.wallet, entries).await.map(|it| person.archived = it)
            });
        }
        try_join_all(reads).await.map(drop)
    }
}
