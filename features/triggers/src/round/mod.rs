//! One transaction of a fan-out: filters, variant, fatigue, message, coupon and counts, all or nothing.

mod people;

use super::{Filed, inbox::OutcomeList};
use crate::recipe::{Event, Member, Outcome, Recipe, Skip, Verdict, Withheld, own};
use crate::rules::TriggerRules;
use crate::{inbox::MessageId, keys, recipe::action::Scene, recipe::results::Measure, recipes::Counts, webhooks};
use foldhash::HashMap;
use kupon_actors::event::{EVENTS, Event as Item};
use kupon_actors::terms::{Terms, Types};
use kupon_actors::{Clock, Error, Node, archive::ArchiveBatches, shard::WalletTransaction};
use kupon_domain::coupon_type::{TypeNumber, TypeStatus};
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Json, encode};
use kupon_store::{StoreError, background, log::Items};
use people::Person;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;

/// An event, and a recipe that answers it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Occasion {
    pub event: Json<Event>,
    pub recipe: Id,
    pub message: MessageId,
}

impl Occasion {
    pub fn new(event: Event, recipe: Id) -> Self {
        Self { message: MessageId::of(&event, &recipe), event: Json(event), recipe }
    }
}

/// One user's turn in one run.
pub(crate) struct Case<'a> {
    pub user: Id,
    pub related_at: Option<Timestamp>,
    pub occasion: &'a Occasion,
    pub recipe: Result<&'a Recipe, Skip>,
}

#[derive(Clone)]
pub(crate) struct Server {
    clock: Clock,
    terms: Terms,
    archive: ArchiveBatches,
}

/// Each type, and how many of it.
type Given = Vec<(TypeNumber, u32)>;

struct Round<'a> {
    terms: &'a Terms,
    rules: &'a TriggerRules,
    types: &'a Types,
    now: Timestamp,
    counts: Counts,
    issued: HashMap<GrantId, Vec<(Id, Given)>>,
}

impl Case<'_> {
    pub fn coupon_types(&self) -> impl Iterator<Item = &Id> {
        self.recipe.iter().flat_map(|recipe| recipe.variants()).flat_map(|(it, _)| it.coupon_types()).map(|(_, id)| id)
    }

    pub fn may_give(&self) -> bool {
        self.coupon_types().next().is_some()
    }
}

impl Server {
    pub fn new(node: &Node) -> Self {
        Self { clock: node.clock.clone(), terms: node.terms.clone(), archive: node.archive.batches.clone() }
    }

    /// `cases` go by user. Returns the outcomes that are new. With an inner error, nothing is written.
    pub async fn serve(
        &self,
        writer: &WalletTransaction,
        rules: &TriggerRules,
        cases: &[Case<'_>],
    ) -> Result<Result<Vec<Outcome>, Error>, StoreError> {
        let (transaction, shard) = (&writer.transaction, writer.shard);
        let (by_user, types): (Vec<_>, _) = (cases.chunk_by(|a, b| a.user == b.user).collect(), self.terms.types());
        let slots: Vec<_> = cases.iter().map(|case| case.occasion.message.key(shard, &case.user)).collect();
        let (earlier, mut people) = futures::try_join!(
            transaction.get_many(&slots),
            people::read(transaction, shard, &by_user, self.clock.now())
        )?;
        if let Err(error) = self.read_archives(&types, cases, &by_user, &mut people).await {
            return Ok(Err(error));
        }
        let (counts, issued, now) = (Counts::default(), HashMap::default(), self.clock.now());
        let mut round = Round { terms: &self.terms, rules, types: &types, now, counts, issued };
        let endpoints: Vec<_> = rules.webhooks.all().filter(|(_, it)| it.spec.wants(own::PUSH_SENT.name)).collect();
        let (mut outcomes, mut written) = (Vec::new(), Vec::new());
        let mut slots = slots.into_iter().zip(earlier);
        for (cases, mut person) in by_user.into_iter().zip(people) {
            background::step();
            let (user, profile, wallet) = (&cases[0].user, person.profile.clone(), person.wallet.clone());
            for (case, (key, _)) in cases.iter().zip(&mut slots).filter(|(_, (_, earlier))| earlier.is_none()) {
                let Occasion { event, recipe, message } = case.occasion;
                if person.profile.erased_at >= Some(event.0.at) {
                    continue;
                }
                let verdict = round.decide(case, &mut person).unwrap_or_else(Verdict::Skipped);
                let outcome = Outcome { event: event.0.id.clone(), recipe: recipe.clone(), at: now, verdict };
                let filed = Filed { id: *message, outcome };
                if let Some(push) = (!endpoints.is_empty()).then(|| as_push(case, &filed)).flatten() {
                    webhooks::post(transaction, endpoints.iter().map(|(_, endpoint)| *endpoint), &push, now);
                }
                transaction.save(key, &filed);
                written.push((user.clone(), *message));
                outcomes.push(filed.outcome);
            }
            if person.profile != profile {
                person.profile.keep_variants(|number| rules.has_variant(number));
                transaction.save(keys::profile(shard, user), &person.profile);
            }
            if person.wallet.version != wallet.version {
                writer.save(user, person.wallet, wallet.listed_by);
            }
        }
        if !written.is_empty() {
            transaction.append(&keys::outcome_list(now), encode(&OutcomeList { shard, outcomes: written }));
        }

        let issued: Vec<_> = round.issued.into_iter().map(|(grant, coupons)| Item::Issued { grant, coupons }).collect();
        EVENTS.extend(transaction, now.millis(), [&Items::of(&issued)]);
        round.counts.write(transaction);
        Ok(Ok(outcomes))
    }
}

impl Round<'_> {
    fn decide(&mut self, case: &Case, person: &mut Person) -> Result<Verdict, Skip> {
        let (recipe, event, user, now) = (case.recipe.clone()?, &case.occasion.event.0, &case.user, self.now);
        recipe.admit(&Member { user, related_at: case.related_at, lists: &person.lists }, event, now)?;
        let (variant, number) = recipe.variant_of(user, &person.profile);
        let (is_new, mut given) = (person.profile.enrol(&recipe.numbers, number, now), Vec::new());
        let mut give = |type_id: &Id| {
            given.push((self.give(type_id, number.grant(), &mut person.wallet, &person.archived)?, 1));
            Ok(())
        };
        let mut scene = Scene {
            event,
            service: recipe.service(),
            now,
            fatigue: self.rules.fatigue().0,
            profile: &mut person.profile,
            give: &mut give,
            lacks_coupon: false,
            message: None,
        };
        let (steps, message) = (variant.perform(&mut scene), scene.message);
        let is_fatigued = steps.iter().any(|step| matches!(step.withheld, Some(Withheld::Fatigue(_))));
        self.counts.add(number, Measure::Users, is_new.into());
        self.counts.add(number, Measure::Sends, message.is_some().into());
        self.counts.add(number, Measure::Fatigued, is_fatigued.into());
        self.counts.add(number, Measure::CouponsGranted, given.len() as i64);
        if !given.is_empty() {
            self.issued.entry(number.grant()).or_default().push((user.clone(), given));
        }
        Ok(Verdict::Served { variant: variant.name.clone(), number, steps, message })
    }

    fn give(
        &self,
        type_id: &Id,
        grant: GrantId,
        wallet: &mut Arc<Wallet>,
        archived: &[Coupon],
    ) -> Result<TypeNumber, Withheld> {
        let entry = self.terms.find(self.types, type_id).ok_or(Withheld::CouponUnavailable)?;
        let (terms, number) = (&entry.terms, entry.number);
        let owned = wallet.of_type(number).len() + archived.iter().filter(|it| it.type_number == number).count();
        match terms.status(self.now) {
            TypeStatus::Expired | TypeStatus::Paused => return Err(Withheld::CouponUnavailable),
            _ if terms.status(terms.end_of(self.now)) == TypeStatus::Scheduled => {
                return Err(Withheld::CouponUnavailable);
            }
            _ if entry.is_sold_out() => return Err(Withheld::CouponUnavailable),
            _ if owned >= terms.per_user() as usize => return Err(Withheld::AtPerUser),
            _ if !self.types.has_room(wallet, 1, self.now) => return Err(Withheld::WalletFull),
            TypeStatus::Active | TypeStatus::Scheduled => {}
        }
        let wallet = Arc::make_mut(wallet);
        entry.give(wallet, 1, grant, self.now);
        wallet.raise_version(self.now);
        Ok(number)
    }
}

fn as_push(case: &Case, Filed { id, outcome }: &Filed) -> Option<Event> {
    let (variant, message) = outcome.message()?;
    let data = json!({"user_id": case.user, "message_id": id.to_string(), "recipe": outcome.recipe, "variant": variant,
        "event": outcome.event, "title": message.title, "body": message.body});
    Some(own::PUSH_SENT.event(&(&case.user, id), &case.user, case.occasion.event.0.sender.as_ref(), outcome.at, data))
}
