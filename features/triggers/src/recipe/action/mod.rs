//! What a recipe can do for a user. An action is one file here, and its name in the list below.

mod grant;
mod push;

use super::{Event, Fatigue, Message, Profile, Withheld};
use kupon_domain::{Id, Invalid, Timestamp};
use serde::{Deserialize, Serialize};

/// All that an action sees and changes. Whatever it changes is stored in one transaction.
pub struct Scene<'a> {
    pub event: &'a Event,
    pub service: &'a Id,
    pub now: Timestamp,
    pub fatigue: &'a Fatigue,
    pub profile: &'a mut Profile,
    /// Puts a coupon of a type into the user's wallet.
    pub give: &'a mut dyn FnMut(&Id) -> Result<(), Withheld>,
    /// Set when the user is left without a coupon that a message may speak of.
    pub lacks_coupon: bool,
    /// For the inbox and the webhooks.
    pub message: Option<Message>,
}

pub(super) trait Act {
    fn perform(&self, scene: &mut Scene) -> Result<(), Withheld>;

    fn check(&self) -> Result<(), Invalid> {
        Ok(())
    }

    /// The fields of the event that it reads, each with the key that names it.
    fn fields(&self) -> Vec<(&'static str, &str)> {
        Vec::new()
    }

    /// The type of the coupon that it may give.
    fn coupon_type(&self) -> Option<&Id> {
        None
    }

    /// Such an action comes last, so that it knows how the others went. A variant has at most one.
    fn sends_message(&self) -> bool {
        false
    }
}

macro_rules! actions {
    ($($module:ident::$action:ident),*) => {
        #[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Action {
            $($action($module::$action)),*
        }

        impl Action {
            pub(super) fn named(&self) -> (&'static str, &dyn Act) {
                match self {
                    $(Self::$action(action) => (stringify!($module), action)),*
                }
            }
        }
    };
}

actions!(grant::Grant, push::Push);
