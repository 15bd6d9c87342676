//! Dry runs: what a grant would give, and the most that this could cost. No wallet changes.

use super::{GrantItem, Grants, Wanted};
use crate::layout::{self, Stored};
use crate::{Error, terms::Group};
use foldhash::HashMap;
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Currency, Id, cost, coupon_type::TypeNumber, group::Headroom};
use kupon_store::{BULK_TIMEOUT, TIMEOUT, Transaction, background, batches, record::Record};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const USERS_PER_READ: usize = 512;

pub struct Forecast {
    /// Those who are named, each once.
    pub users: u64,
    pub coupons: u64,
    /// `None` where nothing bounds it.
    pub worst_case: BTreeMap<Currency, Option<u128>>,
}

/// The lines of a file so far that name one user, up to `per_user` a type, and whether each would give a coupon.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rehearsed(pub Vec<(u64, TypeNumber, bool)>);

impl Record for Rehearsed {}

/// As `Grants::grant` returns it, and the users who are named for the first time.
pub(crate) type Rehearsal = (Vec<(GrantItem, Option<u32>)>, u64);

impl Grants {
    /// For the items of a file, it keeps notes under the job. Doing those of one part again gives the same.
    pub(crate) async fn rehearse(&self, grant: GrantId, mut items: Vec<GrantItem>) -> Result<Rehearsal, Error> {
        items.sort_by(|a, b| a.user.cmp(&b.user));
        let (mut given, mut new_users) = (Vec::with_capacity(items.len()), 0);
        for by_user in Vec::from_iter(items.chunk_by(|a, b| a.user == b.user)).chunks(USERS_PER_READ) {
            let users = || by_user.iter().map(|items| &items[0].user);
            let wallet_keys = Vec::from_iter(users().map(|user| self.wallets.key(user)));
            let note_keys = Vec::from_iter(users().map(|user| layout::job_notes(grant, user)));
            let (wallets, notes) = futures::try_join!(
                batches::read::<Stored<Wallet>>(&self.store, &wallet_keys, BULK_TIMEOUT),
                batches::read::<Rehearsed>(&self.store, &note_keys, BULK_TIMEOUT),
            )?;
            let mut changed = Vec::new();
            for (((items, wallet), notes), key) in by_user.iter().zip(wallets).zip(notes).zip(note_keys) {
                background::step();
                let (Stored(wallet), mut notes) = (wallet.unwrap_or_default(), notes.unwrap_or_default());
                if let Wanted::Row(first) = items[0].wanted {
                    notes.0.retain(|(row, ..)| *row < first);
                }
                new_users += u64::from(notes.0.is_empty());
                given.extend(self.rehearse_for_user(grant, items, &wallet, &mut notes).await?);
                changed.extend((!notes.0.is_empty()).then_some((key, notes)));
            }
            let write = |transaction: Transaction, changed: &[(Vec<u8>, Rehearsed)]| {
                changed.iter().for_each(|(key, notes)| transaction.save(key.clone(), notes));
                async { Ok(Vec::<()>::new()) }
            };
            batches::write(&self.store, vec![&changed], write).await?;
        }
        Ok((items.into_iter().zip(given).collect(), new_users))
    }

    async fn rehearse_for_user(
        &self,
        grant: GrantId,
        items: &[GrantItem],
        wallet: &Wallet,
        Rehearsed(notes): &mut Rehearsed,
    ) -> Result<Vec<Option<u32>>, Error> {
        let (types, now) = (self.terms.types(), self.clock.now());
        let entries = Vec::from_iter(items.iter().filter_map(|item| types.get(item.type_number).cloned()));
        let archived = self.archive.among(&items[0].user, wallet, &entries).await?;
        let mut added = notes.iter().filter(|(.., gives)| *gives).count() as u32;
        let rehearse = |item: &GrantItem| {
            let is_of_type = |coupon: &&Coupon| coupon.type_number == item.type_number;
            let owned = wallet.of_type(item.type_number).iter().chain(archived.iter().filter(is_of_type));
            let count = owned.clone().count() as u32;
            let (earlier, giving) = match item.wanted {
                Wanted::Count(wanted) => {
                    let earlier = owned.filter(|coupon| coupon.grant == grant).count() as u32;
                    (earlier, wanted.saturating_sub(earlier).min(item.per_user.saturating_sub(count)))
                }
                Wanted::Row(row) | Wanted::Message(row) => {
                    let named = notes.iter().filter(|(_, number, _)| *number == item.type_number).count() as u32;
                    let gives = (count..item.per_user).contains(&named);
                    notes.extend((named < item.per_user).then_some((row, item.type_number, gives)));
                    (0, gives.into())
                }
            };
            added += giving;
            (giving == 0 || types.has_room(wallet, added, now)).then_some(earlier + giving)
        };
        Ok(items.iter().map(rehearse).collect())
    }

    /// By the terms and the groups as they are now.
    pub async fn forecast(&self, users: u64, coupons: &[(TypeNumber, u64)]) -> Result<Forecast, Error> {
        self.terms.catch_up().await?;
        let types = self.terms.types();
        let coupons = Vec::from_iter(coupons.iter().filter_map(|&(it, count)| Some((&types.get(it)?.terms, count))));
        let ids = BTreeSet::from_iter(coupons.iter().filter_map(|(terms, _)| terms.group()));
        let keys = Vec::from_iter(ids.into_iter().map(|id| layout::group(id)));
        let groups = batches::read::<Group>(&self.store, &keys, TIMEOUT).await?.into_iter().flatten();
        let headrooms: HashMap<Id, Headroom> = groups.map(|group| (group.id.clone(), group.headroom())).collect();
        let headroom_of = |id: &Id| headrooms.get(id).copied().unwrap_or(Headroom::UNLIMITED);
        let count = coupons.iter().map(|(_, count)| count).sum();
        Ok(Forecast { users, coupons: count, worst_case: cost::worst_case(coupons, headroom_of) })
    }
}
