//! What a recipe made of an event for one user, kept so that "why" has an answer.

use super::FatigueLevel;
use kupon_domain::{Id, Timestamp, template::Unfilled, wallet::VariantNumber};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub event: Id,
    pub recipe: Id,
    /// When the user's turn came.
    pub at: Timestamp,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Verdict {
    Skipped(Skip),
    /// A holdout has no steps.
    Served {
        variant: Id,
        number: VariantNumber,
        steps: Vec<Step>,
        message: Option<Message>,
    },
}

/// Why a recipe passed over an event, or over one user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Skip {
    #[error("the recipe was paused")]
    Paused,
    #[error("the recipe was deleted, or changed to other events or another audience")]
    Withdrawn,
    #[error("filters[{position}] ({name}) stopped it{}", cause.as_ref().map_or(String::new(), |it| format!(": {it}")))]
    Filtered { position: u8, name: String, cause: Option<String> },
    #[error("the audience is unknown: {0}")]
    NoAudience(String),
}

/// One action, and why it was not done.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub action: String,
    pub withheld: Option<Withheld>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Withheld {
    #[error("the user has had as many pushes as the {0} cap allows")]
    Fatigue(FatigueLevel),
    #[error("the event cannot fill the text: {0}")]
    Text(Unfilled),
    #[error("the user has as many of this coupon as per_user allows")]
    AtPerUser,
    #[error("the coupon's type has ended, is paused, is sold out, or starts only after the coupon would end")]
    CouponUnavailable,
    #[error("the user's wallet is full")]
    WalletFull,
    #[error("the coupon that goes with it could not be given")]
    NoCoupon,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    pub title: String,
    pub body: String,
    pub clicked_at: Option<Timestamp>,
}

impl Skip {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Withdrawn => "withdrawn",
            Self::Filtered { .. } => "filtered",
            Self::NoAudience(_) => "no_audience",
        }
    }
}

impl Withheld {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Fatigue(FatigueLevel::User) => "user_fatigue",
            Self::Fatigue(FatigueLevel::Service) => "service_fatigue",
            Self::Fatigue(FatigueLevel::Sender) => "sender_fatigue",
            Self::Text(_) => "missing_field",
            Self::AtPerUser => "at_per_user",
            Self::CouponUnavailable => "coupon_unavailable",
            Self::WalletFull => "wallet_full",
            Self::NoCoupon => "no_coupon",
        }
    }
}

impl Outcome {
    pub fn message(&self) -> Option<(&Id, &Message)> {
        match &self.verdict {
            Verdict::Served { variant, message, .. } => Some((variant, message.as_ref()?)),
            Verdict::Skipped(_) => None,
        }
    }

    /// The variant to count it for, if this is the message's first click.
    pub fn click(&mut self, now: Timestamp) -> Option<VariantNumber> {
        match &mut self.verdict {
            Verdict::Served { number, message: Some(Message { clicked_at: at @ None, .. }), .. } => {
                *at = Some(now);
                Some(*number)
            }
            _ => None,
        }
    }
}
