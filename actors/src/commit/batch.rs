//! The one transaction behind every order: checks each member, leaves out those that fail, and
//! writes counters, wallets, orders, ledger and log for the rest.

use super::{Change, Take, Verdict};
use crate::event::{EVENTS, SALES};
use crate::terms::{Group, GroupLocks, Notice, Terms, announce};
use crate::{clock::Clock, layout};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures::future::try_join_all;
use kupon_cluster::FencingToken;
use kupon_domain::{Id, group::Draw};
use kupon_store::record::{decode, decode_start, encode};
use kupon_store::{Key, Store, StoreError, Transaction, Urgency};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

const BATCH_TIMEOUT: Duration = Duration::from_millis(1_500);

/// What the members' decisions rested on, as stored now.
struct ReadSet {
    current_tokens: Vec<FencingToken>,
    values: HashMap<Key, Bytes>,
    groups: HashMap<Id, Group>,
}

pub(super) struct BatchWriter {
    pub store: Store,
    pub clock: Clock,
    pub terms: Terms,
    pub locks: GroupLocks,
    pub is_fenced: bool,
}

impl BatchWriter {
    pub async fn commit_batch(&self, members: &[Arc<Change>]) -> Vec<Verdict> {
        let ids: BTreeSet<&Id> = members.iter().flat_map(|member| &member.draws).map(|draw| &draw.group).collect();
        let cells: Vec<_> = ids.iter().map(|id| self.terms.group(id)).collect();
        let urgency = Urgency::within(BATCH_TIMEOUT);
        let lock = tokio::time::timeout_at(urgency.deadline, self.locks.lock(&cells)).await;
        metrics::histogram!("kupon_batch_members").record(members.len() as f64);
        let ids = &ids;
        let decide = |transaction: Transaction| async move {
            let mut read_set = ReadSet::read(&transaction, members, ids, self.is_fenced).await?;
            let verdicts = self.write_batch(&transaction, members, &mut read_set)?;
            Ok((verdicts, read_set.groups))
        };
        let outcome = self.store.transact_at_most_once(urgency, decide).await;
        drop(lock);
        match outcome {
            Ok((verdicts, groups)) => {
                cells
                    .iter()
                    .for_each(|cell| groups.get(&cell.id).into_iter().for_each(|group| cell.update(&group.standing())));
                verdicts
            }
            Err(StoreError::Unknown(_)) => vec![Verdict::Unknown; members.len()],
            Err(error) => vec![Verdict::Failed(error); members.len()],
        }
    }

    fn write_batch(
        &self,
        transaction: &Transaction,
        members: &[Arc<Change>],
        read_set: &mut ReadSet,
    ) -> Result<Vec<Verdict>, StoreError> {
        let before: HashMap<_, _> =
            read_set.groups.values().map(|group| (group.id.clone(), group.standing())).collect();
        let (mut verdicts, mut wallets) = (Vec::new(), HashSet::default());
        for member in members {
            let is_fenced = self.is_fenced;
            let verdict = if is_fenced && !read_set.current_tokens.contains(&member.token) {
                Verdict::Deposed
            } else if is_fenced && !(wallets.insert(&member.wallet_key) && read_set.has_wallet_of(member)?) {
                Verdict::Outdated
            } else if read_set.has_terms_of(member)?
                && read_set.draw(&member.draws)
                && read_set.take(transaction, member)?
            {
                write_member(transaction, member);
                Verdict::Committed
            } else {
                Verdict::Outdated
            };
            verdicts.push(verdict);
        }
        let mut notices = Vec::new();
        for group in read_set.groups.values() {
            let (before, after) = (&before[&group.id], group.standing());
            if after.revision != before.revision {
                transaction.save(layout::group(&group.id), group);
            }
            if (after.has_uses, after.budget_left) != (before.has_uses, before.budget_left) {
                notices.push(Notice::Group(after));
            }
        }
        announce(transaction, self.clock.now(), &notices);
        let committed = members.iter().zip(&verdicts).filter(|(_, verdict)| matches!(verdict, Verdict::Committed));
        let now = self.clock.now().millis();
        EVENTS.extend(transaction, now, committed.clone().map(|(member, _)| &member.events));
        SALES.extend(transaction, now, committed.map(|(member, _)| &member.sales));
        Ok(verdicts)
    }
}

fn write_member(transaction: &Transaction, member: &Change) {
    for (key, value) in member.writes.iter().cloned() {
        match value {
            Some(encoded) => transaction.save_encoded(key, encoded),
            None => transaction.clear(key),
        }
    }
    member.appends.iter().for_each(|(prefix, entry)| transaction.append(prefix, entry.clone()));
}

impl ReadSet {
    async fn read(
        transaction: &Transaction,
        members: &[Arc<Change>],
        groups: &BTreeSet<&Id>,
        is_fenced: bool,
    ) -> Result<Self, StoreError> {
        let fenced = if is_fenced { members } else { &[] };
        let mut tokens: Vec<_> = fenced.iter().map(|member| member.token).collect();
        tokens.sort_unstable_by_key(|token| (token.shard, token.epoch.0));
        tokens.dedup();
        let types: BTreeSet<_> =
            members.iter().flat_map(|member| &member.type_versions).map(|(number, _)| *number).collect();
        let takes = members.iter().filter_map(|member| member.take.as_ref());
        let stock_keys: BTreeSet<_> =
            takes.flat_map(|take| take.rests_on.iter().map(|(key, _)| key).chain([&take.counter])).collect();
        let keys: Vec<Key> = (fenced.iter().map(|member| member.wallet_key.clone()))
            .chain(members.iter().filter_map(|member| member.must_be_absent.clone()))
            .chain(stock_keys.into_iter().cloned())
            .chain(types.into_iter().map(layout::type_version))
            .collect();
        let group_keys: Vec<_> = groups.iter().map(|id| layout::group(id)).collect();
        let (are_current, values, groups) = futures::try_join!(
            try_join_all(tokens.iter().map(|token| token.is_current(transaction))),
            transaction.get_many(&keys),
            transaction.load_many::<Group>(&group_keys),
        )?;
        Ok(Self {
            current_tokens: tokens.into_iter().zip(are_current).filter_map(|(token, is)| is.then_some(token)).collect(),
            values: keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect(),
            groups: groups.into_iter().flatten().map(|group| (group.id.clone(), group)).collect(),
        })
    }

    fn has_wallet_of(&self, member: &Change) -> Result<bool, StoreError> {
        let stored = self.values.get(&member.wallet_key).map_or(Ok(0), |wallet| decode_start::<u64>(wallet))?;
        Ok(stored == member.wallet_version)
    }

    fn has_terms_of(&self, member: &Change) -> Result<bool, StoreError> {
        for &(number, version) in &member.type_versions {
            if self.values.get(&layout::type_version(number)).map(|stored| decode(stored)).transpose()? != Some(version)
            {
                return Ok(false);
            }
        }
        Ok(member.must_be_absent.as_ref().is_none_or(|key| !self.values.contains_key(key)))
    }

    /// Counts the member's take, if its stock has one left. A change with a take has no draws to undo.
    fn take(&mut self, transaction: &Transaction, member: &Change) -> Result<bool, StoreError> {
        let Some(Take { counter, limit, rests_on, .. }) = &member.take else {
            return Ok(true);
        };
        let number_at = |key: &Key| self.values.get(key).map_or(Ok(0), |stored| decode_start::<u64>(stored));
        let taken = number_at(counter)?;
        let is_current =
            rests_on.as_ref().map_or(Ok(true), |(key, version)| number_at(key).map(|it| it == *version))?;
        if !is_current || limit.is_some_and(|limit| taken >= limit) {
            return Ok(false);
        }
        self.values.insert(counter.clone(), encode(&(taken + 1)));
        transaction.set(counter.clone(), self.values[counter].clone());
        Ok(true)
    }

    /// All of the draws, or none. An order has at most one coupon of a group.
    fn draw(&mut self, draws: &[Draw]) -> bool {
        let admit =
            |draw: &Draw| self.groups.get(&draw.group).and_then(|group| group.caps.admit(group.usage, draw.movement));
        let Some(usages) = draws.iter().map(admit).collect::<Option<Vec<_>>>() else {
            return false;
        };
        for (draw, usage) in draws.iter().zip(usages) {
            if let Some(group) = self.groups.get_mut(&draw.group) {
                (group.usage, group.revision) = (usage, group.revision + 1);
            }
        }
        true
    }
}
