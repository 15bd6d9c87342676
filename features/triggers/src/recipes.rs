//! Saving recipes and fatigue caps, and counting what each variant does.

use crate::recipe::results::{MEASURES, Measure};
use crate::recipe::{Fatigue, Profile, Recipe, RecipeSpec};
use crate::{keys, rules::TriggerRules};
use foldhash::HashMap;
use futures::future::try_join_all;
use kupon_actors::document::{Edit, Precondition};
use kupon_actors::rules::{Rules, Versioned};
use kupon_actors::{Error, Node, terms::Terms};
use kupon_cluster::Cluster;
use kupon_domain::{Id, Invalid, Timestamp, wallet::VariantNumber};
use kupon_store::{KeyRange, Store, StoreError, Transaction, Urgency, batches};
use std::sync::Arc;

/// What a transaction adds to the variants' counters.
#[derive(Default)]
pub(crate) struct Counts(HashMap<(VariantNumber, Measure), i64>);

impl Counts {
    pub fn add(&mut self, variant: VariantNumber, measure: Measure, more: i64) {
        if more != 0 {
            *self.0.entry((variant, measure)).or_default() += more;
        }
    }

    pub fn write(&self, transaction: &Transaction) {
        self.0.iter().for_each(|(&(variant, it), &more)| transaction.add(keys::variant_count(variant, it), more));
    }
}

async fn read_counts(transaction: &Transaction, variant: VariantNumber) -> Result<[u64; MEASURES], StoreError> {
    let mut counts = [0; MEASURES];
    for (key, value) in transaction.scan(KeyRange::extending(&keys::variant_counts(variant))).await? {
        let count = i64::from_le_bytes(value[..].try_into().map_err(StoreError::unreadable)?);
        counts[keys::parse_variant_count(&key)?] = count.max(0) as u64;
    }
    Ok(counts)
}

#[derive(Clone)]
pub struct Recipes {
    store: Store,
    cluster: Cluster,
    terms: Terms,
    pub(crate) rules: Arc<Rules<TriggerRules>>,
}

impl Recipes {
    pub(crate) fn new(node: &Node, rules: &Arc<Rules<TriggerRules>>) -> Self {
        Self {
            store: node.store.clone(),
            cluster: node.cluster.clone(),
            terms: node.terms.clone(),
            rules: rules.clone(),
        }
    }

    pub async fn put(&self, id: &Id, spec: &RecipeSpec, edit: &Edit) -> Result<Versioned<Recipe>, Error> {
        self.check_coupon_types(spec).await?;
        let make = |before: Option<&Recipe>, serial: &mut u32| {
            Recipe::new(id.clone(), spec.clone(), before, || {
                *serial += 1;
                VariantNumber(*serial)
            })
        };
        self.rules.put(id, edit, make).await
    }

    pub(crate) async fn check_coupon_types(&self, spec: &RecipeSpec) -> Result<(), Error> {
        self.terms.catch_up().await?;
        let types = self.terms.types();
        for (at, variant) in spec.variants.iter().enumerate() {
            if let Some((action, id)) = variant.coupon_types().find(|(_, id)| self.terms.find(&types, id).is_none()) {
                let field = format!("variants[{at}].actions[{action}].grant.type");
                return Err(Invalid::value(field, format!("there is no coupon type {id:?}")).into());
            }
        }
        Ok(())
    }

    /// Until caps are saved there are none, at version 0.
    pub async fn put_fatigue(&self, fatigue: &Fatigue, mut edit: Edit) -> Result<Versioned<Fatigue>, Error> {
        edit.precondition = match edit.precondition {
            Precondition::Version(0) => Precondition::Absent,
            Precondition::AnyVersion => Precondition::Unconditional,
            other => other,
        };
        self.rules.put(&"all".parse().expect("this is an id"), &edit, |_, _| fatigue.clone()).await
    }

    /// By variant, and within one by `Measure`.
    pub async fn counts(&self, recipe: &Recipe) -> Result<Vec<[u64; MEASURES]>, Error> {
        let numbers = &Vec::from_iter(recipe.variants().map(|(_, number)| number));
        let read = |transaction: Transaction| async move {
            try_join_all(numbers.iter().map(|number| read_counts(&transaction, *number))).await
        };
        Ok(self.store.transact(Urgency::request(), read).await?)
    }

    /// Counts each user's first order since joining a variant. Doing it twice changes nothing.
    pub(crate) async fn note_buyers_of(
        &self,
        rules: &TriggerRules,
        orders: &[(Id, Timestamp)],
    ) -> Result<(), StoreError> {
        let write = |transaction: Transaction, orders: &[(Id, Timestamp)]| {
            let latest = orders.iter().map(|(user, at)| (keys::profile(self.cluster.shard_of(user), user), *at));
            let (profile_keys, times): (Vec<_>, Vec<_>) = HashMap::from_iter(latest).into_iter().unzip();
            async move {
                let (profiles, mut counts) =
                    (transaction.load_many::<Profile>(&profile_keys).await?, Counts::default());
                for ((key, at), profile) in profile_keys.into_iter().zip(times).zip(profiles) {
                    let Some(mut profile) = profile else { continue };
                    let variants = profile.note_order(at);
                    variants.iter().for_each(|&it| counts.add(it, Measure::Buyers, rules.has_variant(it).into()));
                    if !variants.is_empty() {
                        transaction.save(key, &profile);
                    }
                }
                counts.write(&transaction);
                Ok(Vec::<()>::new())
            }
        };
        batches::write(&self.store, batches::cut(orders, |_| 1_000, |_, _| false), write).await.map(drop)
    }
}
