//! A purchase that did not go through Kupon's own orders.

use crate::product::check_labels;
use kupon_domain::{Id, Invalid, Timestamp};
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "a purchase object")]
pub struct Purchase {
    /// An id counts once.
    pub id: Id,
    pub product_id: Id,
    /// The product ranks in these, beside those that the catalog gives it.
    categories: Option<Vec<Id>>,
    pub at: Timestamp,
    /// This and the next two feed only targeting.
    pub user_id: Option<Id>,
    pub seller_id: Option<Id>,
    pub brand_id: Option<Id>,
}

impl Purchase {
    pub fn check(self, now: Timestamp) -> Result<Self, Invalid> {
        self.at.check_past("at", now)?;
        Ok(Self { categories: Some(check_labels("categories", self.categories)?), ..self })
    }

    pub fn categories(&self) -> &[Id] {
        self.categories.as_deref().unwrap_or_default()
    }
}
