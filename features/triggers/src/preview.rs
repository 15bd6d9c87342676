//! What a recipe would make of an event: the real code on the first of its audience, never committed.

use super::round::Case;
use crate::recipe::{Event, Message, Outcome, Recipe, RecipeSpec, Skip, Verdict, Who};
use crate::round::{Occasion, Server};
use crate::{keys, recipes::Recipes, relations::Relations};
use kupon_actors::shard::{BATCH_USERS_MAX, WalletTransaction};
use kupon_actors::{Error, bulk::BulkRequests};
use kupon_domain::{Id, Timestamp, wallet::VariantNumber};
use kupon_store::{StoreError, Transaction, Urgency};
use std::collections::BTreeMap;

const SAMPLE_USERS: usize = 5_000;
/// Past this many, the users of the shards that were counted stand for all.
const COUNTED_USERS: usize = 100_000;
const PAGE_USERS: usize = 8_192;

#[derive(Default)]
pub struct Reach {
    /// Why the event would reach nobody.
    pub skip: Option<Skip>,
    pub audience: u64,
    /// The users that were tried. If that is not all, the counts below are scaled up from them.
    pub sampled: u64,
    /// By the filter's position.
    pub filtered: BTreeMap<u8, u64>,
    pub variants: Vec<VariantReach>,
}

pub struct VariantReach {
    pub name: Id,
    pub users: u64,
    /// By action.
    pub done: BTreeMap<String, u64>,
    /// By the reason's code.
    pub withheld: BTreeMap<&'static str, u64>,
    pub example: Option<Message>,
}

#[derive(Clone)]
pub struct Previews {
    pub(crate) recipes: Recipes,
    pub(crate) relations: Relations,
    pub(crate) server: Server,
    pub(crate) bulk: BulkRequests,
}

impl Reach {
    fn take(&mut self, outcome: Outcome) {
        match outcome.verdict {
            Verdict::Skipped(Skip::Filtered { position, .. }) => *self.filtered.entry(position).or_default() += 1,
            Verdict::Skipped(_) => {}
            Verdict::Served { variant, steps, message, .. } => {
                let Some(reach) = self.variants.iter_mut().find(|known| known.name == variant) else { return };
                (reach.users, reach.example) = (reach.users + 1, reach.example.take().or(message));
                for step in steps {
                    match step.withheld {
                        Some(withheld) => *reach.withheld.entry(withheld.code()).or_default() += 1,
                        None => *reach.done.entry(step.action).or_default() += 1,
                    }
                }
            }
        }
    }

    fn scale_up(&mut self) {
        let of_variants = self
            .variants
            .iter_mut()
            .flat_map(|it| it.done.values_mut().chain(it.withheld.values_mut()).chain([&mut it.users]));
        let factor = self.audience as f64 / self.sampled.max(1) as f64;
        self.filtered
            .values_mut()
            .chain(of_variants)
            .for_each(|count| *count = (*count as f64 * factor).round() as u64);
    }
}

impl Previews {
    /// `spec` stands in for the saved recipe, whose users keep their variants. A pause is ignored.
    pub async fn preview(&self, id: Id, spec: RecipeSpec, event: Event) -> Result<Reach, Error> {
        self.recipes.check_coupon_types(&spec).await?;
        let previews = self.clone();
        self.bulk.run(async move { previews.try_recipe(id, spec, event).await }).await
    }

    async fn try_recipe(&self, id: Id, spec: RecipeSpec, event: Event) -> Result<Reach, Error> {
        let (rules, mut unused) = (self.recipes.rules.current().await?, (0..=u32::MAX).rev().map(VariantNumber));
        let recipe = Recipe::new(id.clone(), spec, rules.recipes.get(&id), || unused.next().expect("few are needed"));
        let empty = |name: &Id| VariantReach {
            name: name.clone(),
            users: 0,
            done: BTreeMap::new(),
            withheld: BTreeMap::new(),
            example: None,
        };
        let variants = recipe.spec.variants.iter().map(|variant| empty(&variant.name)).collect();
        let (audience, sample) = match recipe.audience(&event) {
            Ok(who) => self.size_up(&who).await?,
            Err(skip) => return Ok(Reach { skip: Some(skip), variants, ..Reach::default() }),
        };
        let mut reach = Reach { audience, sampled: sample.len() as u64, variants, ..Reach::default() };
        let occasion = &Occasion::new(event, id);
        let case = |(user, related_at)| Case { user, related_at, occasion, recipe: Ok(&recipe) };
        let mut cases: Vec<_> = sample.into_iter().map(case).collect();
        cases.sort_by_cached_key(|case| self.relations.cluster.shard_of(&case.user));
        let by_shard =
            cases.chunk_by(|a, b| self.relations.cluster.shard_of(&a.user) == self.relations.cluster.shard_of(&b.user));
        for cases in Vec::from_iter(by_shard.flat_map(|same| same.chunks(BATCH_USERS_MAX))) {
            let (shard, rules) = (self.relations.cluster.shard_of(&cases[0].user), &rules);
            let rehearse = |transaction: Transaction| async move {
                let outcomes =
                    self.server.serve(&WalletTransaction::rehearsal(transaction.clone(), shard), rules, cases).await;
                transaction.discard();
                outcomes
            };
            self.relations
                .store
                .transact(Urgency::request(), rehearse)
                .await??
                .into_iter()
                .for_each(|outcome| reach.take(outcome));
        }
        reach.scale_up();
        Ok(reach)
    }

    /// The size of an audience, and its first users. They come by shard, which is as good as at random.
    async fn size_up(&self, who: &Who) -> Result<(u64, Vec<(Id, Option<Timestamp>)>), StoreError> {
        let (mut sample, mut after, mut by_shard) =
            (Vec::new(), None, vec![0; self.relations.cluster.shard_count().into()]);
        loop {
            let (members, last) = self.relations.members(who, after, PAGE_USERS).await?.unwrap_or_default();
            members.iter().for_each(|(user, _)| by_shard[self.relations.cluster.shard_of(user).index()] += 1);
            sample.extend(members.into_iter().take(SAMPLE_USERS - sample.len()));
            let Some(last) = last else {
                return Ok((by_shard.iter().sum::<usize>() as u64, sample));
            };
            let whole = &by_shard[..keys::user_of_relation_to(&last)?.0.index()];
            if whole.iter().sum::<usize>() >= COUNTED_USERS {
                return Ok(((whole.iter().sum::<usize>() * by_shard.len() / whole.len()) as u64, sample));
            }
            after = Some(last);
        }
    }
}
