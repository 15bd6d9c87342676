//! One transaction of a mailing: filters, variant, fatigue, message, coupon and counts, all or nothing.

use super::inbox::OutcomeList;
use super::mailing::Occasion;
use super::people::Person;
use super::{Counts, Filed};
use crate::archive::file_users;
use crate::event::{EVENTS, Event};
use crate::layout::{self, Owned, Stored};
use crate::rules::Rules;
use crate::terms::Types;
use crate::webhook::{self, Endpoint};
use crate::{Error, Node};
use foldhash::HashMap;
use kupon_cluster::ShardId;
use kupon_domain::coupon_type::{TypeNumber, TypeStatus};
use kupon_domain::trigger::action::Scene;
use kupon_domain::trigger::results::Measure;
use kupon_domain::trigger::{Member, Outcome, Recipe, Skip, Verdict, Withheld, own};
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::encode;
use kupon_store::{StoreError, Transaction, background, log::Items};
use serde_json::json;
use std::sync::Arc;

/// One user's turn in one run.
pub(super) struct Case<'a> {
    pub user: Id,
    pub related_at: Option<Timestamp>,
    pub occasion: &'a Occasion,
    pub recipe: Result<&'a Recipe, Skip>,
}

#[derive(Default)]
pub(super) struct Served {
    /// Without those that were there before.
    pub outcomes: Vec<Outcome>,
    pub wallets: Vec<(Id, Arc<Wallet>)>,
}

/// Each type, and how many of it.
type Given = Vec<(TypeNumber, u32)>;

struct Round<'a> {
    node: &'a Node,
    rules: &'a Rules,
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

impl Node {
    /// `cases` go by user. With an inner error, nothing is written.
    pub(super) async fn serve(
        &self,
        transaction: &Transaction,
        shard: ShardId,
        rules: &Rules,
        cases: &[Case<'_>],
    ) -> Result<Result<Served, Error>, StoreError> {
        let (by_user, types): (Vec<_>, _) = (cases.chunk_by(|a, b| a.user == b.user).collect(), self.terms.types());
        let keys: Vec<_> = cases.iter().map(|case| case.occasion.message.key(shard, &case.user)).collect();
        let (earlier, mut people) =
            futures::try_join!(transaction.get_many(&keys), self.read_people(transaction, shard, &by_user))?;
        if let Err(error) = self.read_archives(&types, cases, &by_user, &mut people).await {
            return Ok(Err(error));
        }
        let (counts, issued, now) = (Counts::default(), HashMap::default(), self.clock.now());
        let mut round = Round { node: self, rules, types: &types, now, counts, issued };
        let endpoints: Vec<_> = rules.all::<Endpoint>().filter(|(_, it)| it.spec.wants(own::PUSH_SENT.name)).collect();
        let (mut served, mut written, mut expiring) = (Served::default(), Vec::new(), Vec::new());
        let mut slots = keys.into_iter().zip(earlier);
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
                    webhook::post(transaction, endpoints.iter().map(|(_, endpoint)| *endpoint), &push, now);
                }
                transaction.save(key, &filed);
                written.push((user.clone(), *message));
                served.outcomes.push(filed.outcome);
            }
            if person.profile != profile {
                person.profile.keep_variants(|number| rules.has_variant(number));
                transaction.save(layout::profile(shard, user), &Owned(person.profile));
            }
            if person.wallet.version != wallet.version {
                let filed = person.wallet.listed_by.filter(|_| person.wallet.listed_by != wallet.listed_by);
                expiring.extend(filed.map(|due| (due, user.clone())));
                transaction.save(layout::wallet(shard, user), &Stored(person.wallet.clone()));
                served.wallets.push((user.clone(), person.wallet));
            }
        }
        if !written.is_empty() {
            transaction.append(&layout::outcome_list(now), encode(&OutcomeList { shard, outcomes: written }));
        }
        file_users(transaction, shard, expiring);
        let issued: Vec<_> =
            round.issued.into_iter().map(|(grant, coupons)| Event::Issued { grant, coupons }).collect();
        EVENTS.extend(transaction, now.millis(), [&Items::of(&issued)]);
        round.counts.write(transaction);
        Ok(Ok(served))
    }
}

impl Round<'_> {
    fn decide(&mut self, case: &Case, person: &mut Person) -> Result<Verdict, Skip> {
        let (recipe, event, user, now) = (case.recipe.clone()?, &case.occasion.event.0, &case.user, self.now);
        recipe.admit(&Member { user, related_at: case.related_at, lists: &person.lists }, event, now)?;
        let (variant, number) = recipe.variant_of(user, &person.profile);
        let (is_new, mut given) = (person.profile.enrol(recipe, number, now), Vec::new());
        let mut give = |type_id: &Id| {
            given.push((self.give(type_id, number.grant(), &mut person.wallet, &person.archived)?, 1));
            Ok(())
        };
        let mut scene = Scene {
            event,
            service: recipe.service(),
            now,
            fatigue: self.rules.fatigue(),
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
        let entry = self.node.terms.find(self.types, type_id).ok_or(Withheld::CouponUnavailable)?;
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
        let (wallet, coupon) = (Arc::make_mut(wallet), Coupon::new(number, grant, self.now));
        wallet.add(coupon, 1);
        wallet.expect_end(terms.end_of(coupon.issued_at()), self.now);
        wallet.raise_version(self.now);
        Ok(number)
    }
}

fn as_push(case: &Case, Filed { id, outcome }: &Filed) -> Option<kupon_domain::trigger::Event> {
    let (variant, message) = outcome.message()?;
    let data = json!({"user_id": case.user, "message_id": id.to_string(), "recipe": outcome.recipe, "variant": variant,
        "event": outcome.event, "title": message.title, "body": message.body});
    Some(own::PUSH_SENT.event(&(&case.user, id), &case.user, case.occasion.event.0.sender.as_ref(), outcome.at, data))
}
