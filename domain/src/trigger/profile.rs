//! What recipes remember of one user: recent pushes, and the variant of each recipe.

use super::VariantNumber;
use super::fatigue::SentPush;
use crate::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(super) pushes: Vec<SentPush>,
    enrolments: Vec<Enrolment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Enrolment {
    variant: VariantNumber,
    at: Timestamp,
    has_bought: bool,
}

impl Profile {
    /// Those that the user has been in, the latest first.
    pub(super) fn variants(&self) -> impl Iterator<Item = VariantNumber> {
        self.enrolments.iter().rev().map(|enrolment| enrolment.variant)
    }

    /// Says whether the user is new to it.
    pub fn enrol(&mut self, variant: VariantNumber, now: Timestamp) -> bool {
        let is_new = self.variants().all(|known| known != variant);
        self.enrolments.extend(is_new.then_some(Enrolment { variant, at: now, has_bought: false }));
        is_new
    }

    pub fn keep_variants(&mut self, exists: impl Fn(VariantNumber) -> bool) {
        self.enrolments.retain(|enrolment| exists(enrolment.variant));
    }

    /// Returns the variants for which this is the user's first order since joining.
    pub fn note_order(&mut self, at: Timestamp) -> Vec<VariantNumber> {
        let open = self.enrolments.iter_mut().filter(|enrolment| !enrolment.has_bought && enrolment.at < at);
        let close = |enrolment: &mut Enrolment| {
            enrolment.has_bought = true;
            enrolment.variant
        };
        open.map(close).collect()
    }
}
