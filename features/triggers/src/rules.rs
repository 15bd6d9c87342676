//! What is set up at run time: recipes, fatigue, capture rules and webhooks.

use crate::recipe::{Event, Fatigue, Recipe, Skip};
use crate::{keys, recipe::capture::CaptureRule, webhook::WebhookSpec};
use foldhash::HashSet;
use kupon_actors::rules::{Rule, RuleSet, Shelf};
use kupon_actors::{audit::Audited, dead_letter::Origin, document::Document, terms::fingerprint};
use kupon_domain::{Id, Timestamp, wallet::VariantNumber};
use kupon_store::{Key, StoreError, Transaction, log::Cursor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Every recipe listens to this too: orders and coupons' uses, for its results.
pub(crate) const RESULTS: &str = "results";

#[derive(Default)]
pub struct TriggerRules {
    pub(crate) recipes: Shelf<Recipe>,
    caps: Shelf<Fatigue>,
    pub(crate) captures: Shelf<CaptureRule>,
    pub(crate) webhooks: Shelf<Endpoint>,
    variants: HashSet<VariantNumber>,
    no_caps: Fatigue,
}

/// A webhook as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    /// With its secret.
    pub spec: WebhookSpec,
    /// Names its outbox and its dead letters, which a later webhook of the same id does not share.
    pub(crate) serial: u64,
    pub(crate) retired_secret: Option<(String, Timestamp)>,
}

impl Endpoint {
    pub fn origin(&self, id: Id) -> Origin {
        Origin::Webhook { id, name: Id::derived("", &self.serial) }
    }
}

macro_rules! rule {
    ($rule:ty, $shelf:ident, $name:literal, $kind:ident, $content:expr) => {
        impl Document for $rule {
            const NAME: &str = $name;
            const KIND: Audited = Audited::$kind;

            fn content(&self) -> Value {
                $content(self)
            }
        }

        impl AsRef<Shelf<$rule>> for TriggerRules {
            fn as_ref(&self) -> &Shelf<$rule> {
                &self.$shelf
            }
        }
    };
}

rule!(Fatigue, caps, "fatigue", Fatigue, |it| json!(it));
rule!(CaptureRule, captures, "capture rule", CaptureRule, |it| json!(it));
rule!(Recipe, recipes, "recipe", Recipe, |it: &Recipe| json!(it.spec));
rule!(Endpoint, webhooks, "webhook", Webhook, |it: &Endpoint| {
    let secret = it.spec.secret.as_deref().map(|secret| format!("digest {}", fingerprint(secret)));
    json!(WebhookSpec { secret, ..it.spec.clone() })
});

impl Rule for Fatigue {
    const COUNT_MAX: usize = 1;
}

impl Rule for CaptureRule {
    const COUNT_MAX: usize = 200;
}

impl Rule for Recipe {
    const COUNT_MAX: usize = 500;

    fn listens_to(&self) -> Vec<&str> {
        (!self.is_paused()).then_some(&*self.spec.on).into_iter().chain([RESULTS]).collect()
    }

    fn belongings(&self) -> Vec<Key> {
        self.variants().map(|(_, number)| keys::variant_counts(number)).collect()
    }
}

impl Rule for Endpoint {
    const COUNT_MAX: usize = 50;

    fn listens_to(&self) -> Vec<&str> {
        self.spec.events.iter().map(String::as_str).collect()
    }

    fn belongings(&self) -> Vec<Key> {
        vec![keys::outbox(self.serial)]
    }
}

impl RuleSet for TriggerRules {
    async fn read(transaction: &Transaction) -> Result<Self, StoreError> {
        let (recipes, caps, captures, webhooks) = futures::try_join!(
            Shelf::<Recipe>::read(transaction),
            Shelf::read(transaction),
            Shelf::read(transaction),
            Shelf::read(transaction),
        )?;
        let variants = recipes.all().flat_map(|(_, recipe)| recipe.variants()).map(|(_, number)| number).collect();
        Ok(Self { recipes, caps, captures, webhooks, variants, no_caps: Fatigue::default() })
    }
}

impl TriggerRules {
    /// The caps, and their version if any have been saved.
    pub fn fatigue(&self) -> (&Fatigue, Option<u64>) {
        self.caps.0.values().next().map_or((&self.no_caps, None), |saved| (&saved.body.0, Some(saved.version())))
    }

    pub(crate) fn has_variant(&self, number: VariantNumber) -> bool {
        self.variants.contains(&number)
    }

    /// Where the first of those who listen to such kinds began to.
    pub(crate) fn listened_since(&self, is_kind: impl Fn(&str) -> bool) -> Option<Cursor> {
        let all =
            self.recipes.0.values().flat_map(|it| &it.since).chain(self.webhooks.0.values().flat_map(|it| &it.since));
        all.filter(|(kind, _)| is_kind(kind)).map(|(_, since)| *since).min()
    }

    /// The recipe as it is now, if it still answers the event.
    pub(crate) fn answering(&self, recipe: &Id, event: &Event) -> Result<&Recipe, Skip> {
        match self.recipes.get(recipe).filter(|recipe| recipe.spec.on == event.kind) {
            Some(recipe) if recipe.is_paused() => Err(Skip::Paused),
            recipe => recipe.ok_or(Skip::Withdrawn),
        }
    }
}
