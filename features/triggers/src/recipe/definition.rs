//! A recipe joins a kind of event to an audience, filters, and variants of what to do.

use super::action::{Action, Scene};
use super::{Event, Filter, Member, Profile, Skip, Step, Who, audience::Audience, own};
use kupon_domain::limits::{RECIPE_FILTERS_MAX, RECIPE_VARIANTS_MAX, VARIANT_ACTIONS_MAX};
use kupon_domain::{Id, Invalid, Timestamp, wallet::VariantNumber};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const WEIGHT_MAX: f64 = 1e15;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a recipe object")]
#[schema(as = RecipeRequest)]
pub struct RecipeSpec {
    /// If given, it repeats the id in the path.
    #[serde(skip_serializing)]
    pub id: Option<Id>,
    /// The kind of event.
    pub on: Id,
    audience: Audience,
    #[serde(skip_serializing_if = "Option::is_none")]
    filters: Option<Vec<Filter>>,
    /// What fatigue counts its pushes under. The recipe's id unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Id>,
    pub variants: Vec<Variant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a variant object")]
pub struct Variant {
    pub name: Id,
    /// Its share of new users. 1 unless given; at 0 its users move to the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<f64>,
    /// None makes it a holdout.
    #[serde(skip_serializing_if = "Option::is_none")]
    actions: Option<Vec<Action>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub id: Id,
    pub spec: RecipeSpec,
    /// By variant.
    pub(crate) numbers: Vec<VariantNumber>,
}

impl Variant {
    fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }

    fn actions(&self) -> &[Action] {
        self.actions.as_deref().unwrap_or_default()
    }

    pub fn is_holdout(&self) -> bool {
        self.actions().is_empty()
    }

    /// Each with its action's position.
    pub fn coupon_types(&self) -> impl Iterator<Item = (usize, &Id)> {
        self.actions().iter().enumerate().filter_map(|(at, action)| Some((at, action.named().1.coupon_type()?)))
    }

    pub fn perform(&self, scene: &mut Scene) -> Vec<Step> {
        let (last, first): (Vec<_>, Vec<_>) =
            self.actions().iter().map(Action::named).partition(|it| it.1.sends_message());
        let actions = first.into_iter().chain(last);
        actions.map(|(name, action)| Step { action: name.into(), withheld: action.perform(scene).err() }).collect()
    }

    fn check(&self, kind: Option<&own::Kind>) -> Result<(), Invalid> {
        if !(0.0..=WEIGHT_MAX).contains(&self.weight()) {
            return Err(Invalid::value("weight", "must be from 0 to 10^15"));
        }
        Invalid::check_count("actions", self.actions().len(), VARIANT_ACTIONS_MAX, "actions a variant")?;
        let mut messages = 0;
        for (at, (name, action)) in self.actions().iter().map(Action::named).enumerate() {
            let within = |invalid: Invalid| invalid.within(format_args!("actions[{at}].{name}"));
            action.check().map_err(within)?;
            action
                .fields()
                .into_iter()
                .try_for_each(|(key, field)| own::check_field(kind, key, field))
                .map_err(within)?;
            messages += usize::from(action.sends_message());
            if messages > 1 {
                return Err(within(Invalid::value("", "a variant sends one message; use a second recipe")));
            }
        }
        Ok(())
    }
}

impl RecipeSpec {
    pub fn check(self) -> Result<Self, Invalid> {
        let kind = own::find("on", &self.on)?;
        if kind.is_some_and(|kind| !kind.is_for_recipes()) {
            return Err(Invalid::value("on", format!("{} is only for other systems, and not for recipes", self.on)));
        }
        self.audience.check(kind)?;
        Invalid::check_count("filters", self.filters().len(), RECIPE_FILTERS_MAX, "filters a recipe")?;
        for (at, filter) in self.filters().iter().enumerate() {
            let field = filter.field().map_or(Ok(()), |field| own::check_field(kind, "data.field", field));
            let checked = filter.check(self.audience.is_by_relation()).and(field);
            checked.map_err(|invalid| invalid.within(format_args!("filters[{at}]")))?;
        }
        Invalid::check_count("variants", self.variants.len(), RECIPE_VARIANTS_MAX, "variants a recipe")?;
        for (at, variant) in self.variants.iter().enumerate() {
            let is_twice = self.variants[..at].iter().any(|earlier| earlier.name == variant.name);
            let checked = if is_twice { Err(Invalid::value("name", "is used twice")) } else { variant.check(kind) };
            checked.map_err(|invalid| invalid.within(format_args!("variants[{at}]")))?;
        }
        match self.variants.iter().any(|variant| variant.weight() > 0.0) {
            true => Ok(self),
            false => Err(Invalid::value("variants", "needs one with a weight above 0")),
        }
    }

    fn filters(&self) -> &[Filter] {
        self.filters.as_deref().unwrap_or_default()
    }
}

impl Recipe {
    /// The field of an event's data that holds its users' ids as they are.
    pub fn user_field(&self) -> Option<&str> {
        self.spec.audience.user_field()
    }

    /// A variant whose name `before` has keeps its number, and with it its users and its results.
    pub fn new(id: Id, spec: RecipeSpec, before: Option<&Self>, mut next: impl FnMut() -> VariantNumber) -> Self {
        let known = |name: &Id| before?.variants().find(|(variant, _)| variant.name == *name).map(|(_, number)| number);
        let numbers = spec.variants.iter().map(|variant| known(&variant.name).unwrap_or_else(&mut next)).collect();
        Self { id, spec, numbers }
    }

    pub fn variants(&self) -> impl Iterator<Item = (&Variant, VariantNumber)> {
        self.spec.variants.iter().zip(self.numbers.iter().copied())
    }

    pub fn is_paused(&self) -> bool {
        self.spec.paused == Some(true)
    }

    pub fn service(&self) -> &Id {
        self.spec.service.as_ref().unwrap_or(&self.id)
    }

    pub fn suppression_lists(&self) -> impl Iterator<Item = &Id> {
        self.spec.filters().iter().filter_map(Filter::list)
    }

    fn first_to(&self, event: &Event, stops: impl Fn(&Filter) -> bool) -> Result<(), Skip> {
        match self.spec.filters().iter().zip(0..).find(|(filter, _)| stops(filter)) {
            Some((filter, position)) => {
                Err(Skip::Filtered { position, name: filter.name().into(), cause: filter.cause(event) })
            }
            None => Ok(()),
        }
    }

    /// Whom the event is for, if it passes the filters on its data.
    pub fn audience(&self, event: &Event) -> Result<Who, Skip> {
        self.first_to(event, |filter| filter.stops_event(event))?;
        self.spec.audience.of(event).map_err(Skip::NoAudience)
    }

    pub fn admit(&self, member: &Member, event: &Event, now: Timestamp) -> Result<(), Skip> {
        self.first_to(event, |filter| filter.stops_member(member, event, now))
    }

    /// The one that the user is in, while it has a weight. Else a hash of the user and the recipe chooses.
    pub fn variant_of(&self, user: &Id, profile: &Profile) -> (&Variant, VariantNumber) {
        let open = || self.variants().filter(|(variant, _)| variant.weight() > 0.0);
        let known = profile.variants().find_map(|known| open().find(|(_, number)| *number == known));
        let drawn = || {
            let hash =
                xxhash_rust::xxh3::xxh3_64_with_seed(user.as_bytes(), xxhash_rust::xxh3::xxh3_64(self.id.as_bytes()));
            let mut rest = hash as f64 / u64::MAX as f64 * open().map(|(variant, _)| variant.weight()).sum::<f64>();
            let is_hit = |(variant, _): &(&Variant, VariantNumber)| {
                rest -= variant.weight();
                rest < 0.0
            };
            open().find(is_hit).or_else(|| open().last())
        };
        known.or_else(drawn).expect("a recipe has a variant with a weight")
    }
}
