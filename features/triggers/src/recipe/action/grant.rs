use super::{Act, Scene};
use crate::recipe::outcome::Withheld;
use kupon_domain::Id;
use serde::{Deserialize, Serialize};

/// Gives one coupon, within its type's `per_user`.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a type")]
pub struct Grant {
    r#type: Id,
}

impl Act for Grant {
    fn perform(&self, scene: &mut Scene) -> Result<(), Withheld> {
        (scene.give)(&self.r#type).inspect_err(|withheld| scene.lacks_coupon |= *withheld != Withheld::AtPerUser)
    }

    fn coupon_type(&self) -> Option<&Id> {
        Some(&self.r#type)
    }
}
