//! What recipes remember of one user: recent pushes, and the variant of each recipe.

use super::fatigue::SentPush;
use kupon_domain::{Timestamp, wallet::VariantNumber};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(super) pushes: Vec<SentPush>,
    enrolments: Vec<Enrolment>,
    /// Set while an erasure is under way. Events up to then are not for this user.
    pub erased_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Enrolment {
    variant: VariantNumber,
    at: Timestamp,
    /// The user has bought, or has moved to another variant.
    is_closed: bool,
}

impl Profile {
    pub fn erased(at: Timestamp) -> Self {
        Self { erased_at: Some(at), ..Self::default() }
    }

    /// Those that the user has been in, the latest first.
    pub(super) fn variants(&self) -> impl Iterator<Item = VariantNumber> {
        self.enrolments.iter().rev().map(|enrolment| enrolment.variant)
    }

    /// Says whether the user is new to it. Later orders no longer count for the recipe's other variants.
    pub fn enrol(&mut self, of_recipe: &[VariantNumber], variant: VariantNumber, now: Timestamp) -> bool {
        let is_new = self.variants().all(|known| known != variant);
        for left in self.enrolments.iter_mut().filter(|enrolment| enrolment.variant != variant) {
            left.is_closed |= of_recipe.contains(&left.variant);
        }
        self.enrolments.extend(is_new.then_some(Enrolment { variant, at: now, is_closed: false }));
        is_new
    }

    pub fn keep_variants(&mut self, exists: impl Fn(VariantNumber) -> bool) {
        self.enrolments.retain(|enrolment| exists(enrolment.variant));
    }

    /// Returns the variants for which this is the user's first order since joining.
    pub fn note_order(&mut self, at: Timestamp) -> Vec<VariantNumber> {
        let open = self.enrolments.iter_mut().filter(|enrolment| !enrolment.is_closed && enrolment.at < at);
        let close = |enrolment: &mut Enrolment| {
            enrolment.is_closed = true;
            enrolment.variant
        };
        open.map(close).collect()
    }
}
