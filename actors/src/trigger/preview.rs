//! What a recipe would make of an event: the real code on the first of its audience, never committed.

use super::RunState;
use super::mailing::{BATCH_RECIPIENTS_MAX, Occasion};
use super::round::Case;
use crate::{Error, Node, layout};
use kupon_domain::trigger::{Event, Message, Outcome, Recipe, RecipeSpec, Skip, VariantNumber, Verdict, Who};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Priority, StoreError};
use std::collections::BTreeMap;

const SAMPLE_USERS: usize = 5_000;
/// Past this many, the users of the shards that were counted stand for all.
const COUNTED_USERS: usize = 100_000;
const PAGE_USERS: usize = 8_192;
const ATTEMPTS: usize = 20;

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

type Members = Vec<(Id, Option<Timestamp>)>;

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

impl Node {
    /// `spec` stands in for the saved recipe, whose users keep their variants. A pause is ignored.
    pub async fn preview(&self, id: Id, spec: RecipeSpec, event: Event) -> Result<Reach, Error> {
        self.check_coupon_types(&spec).await?;
        let node = self.clone();
        self.take_in_bulk(async move { node.try_recipe(id, spec, event).await }).await
    }

    async fn try_recipe(&self, id: Id, spec: RecipeSpec, event: Event) -> Result<Reach, Error> {
        let (rules, mut unused) = (self.current_rules().await?, (0..=u32::MAX).rev().map(VariantNumber));
        let recipe = Recipe::new(id.clone(), spec, rules.get(&id), || unused.next().expect("few are needed"));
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
        cases.sort_by_cached_key(|case| self.cluster.shard_of(&case.user));
        let by_shard = cases.chunk_by(|a, b| self.cluster.shard_of(&a.user) == self.cluster.shard_of(&b.user));
        for cases in Vec::from_iter(by_shard.flat_map(|same| same.chunks(BATCH_RECIPIENTS_MAX))) {
            let (shard, mut attempts) = (self.cluster.shard_of(&cases[0].user), 1);
            let served = loop {
                let attempt =
                    async { self.serve(&self.store.begin(Priority::Normal).await?, shard, &rules, cases).await };
                match tokio::time::timeout(crate::node::PATIENCE, attempt).await.map_err(|_| Error::TimedOut)? {
                    Err(StoreError::Conflict | StoreError::Unavailable(_)) if attempts < ATTEMPTS => attempts += 1,
                    served => break served??,
                }
            };
            served.outcomes.into_iter().for_each(|outcome| reach.take(outcome));
        }
        reach.scale_up();
        Ok(reach)
    }

    /// The size of an audience, and its first users. They come by shard, which is as good as at random.
    async fn size_up(&self, who: &Who) -> Result<(u64, Members), StoreError> {
        let (mut sample, mut after, mut by_shard) = (Vec::new(), None, vec![0; self.cluster.shard_count().into()]);
        loop {
            let (members, state) = self.members(who, after, PAGE_USERS).await?;
            members.iter().for_each(|(user, _)| by_shard[self.cluster.shard_of(user).index()] += 1);
            sample.extend(members.into_iter().take(SAMPLE_USERS - sample.len()));
            let RunState::Running(Some(last)) = state else {
                return Ok((by_shard.iter().sum::<usize>() as u64, sample));
            };
            let whole = &by_shard[..layout::user_of_relation_to(&last)?.0.index()];
            if whole.iter().sum::<usize>() >= COUNTED_USERS {
                return Ok(((whole.iter().sum::<usize>() * by_shard.len() / whole.len()) as u64, sample));
            }
            after = Some(last);
        }
    }
}
