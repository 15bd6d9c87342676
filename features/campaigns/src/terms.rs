//! A seller's demand for a campaign: its terms, and what its budget buys.

use kupon_domain::coupon_type::{CouponType, TypeSpec};
use kupon_domain::json::{self, ReadOnly};
use kupon_domain::limits::{AUDIENCE_MAX, DEMAND_TERMS_BYTES_MAX};
use kupon_domain::{Digest, Id, Invalid, InvalidKind, Money, cost};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

const SUMMARY_FIELDS: [&str; 7] = ["name", "currency", "discount", "min_spend", "starts_at", "ends_at", "time_zone"];

#[expect(dead_code, reason = "the fields of a reply are accepted, and ignored")]
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a demand object")]
#[schema(as = DemandRequest)]
pub struct DemandSpec {
    /// A seller's key sets its own.
    pub seller_id: Option<Id>,
    /// The most that the seller pays, in the terms' currency.
    pub budget: Money,
    /// A coupon type without a `group`. Its `name` may be left to CRM.
    #[schema(value_type = Object)]
    pub terms: Value,
    /// If given, it repeats the id in the path.
    pub id: Option<Id>,
    version: Option<ReadOnly>,
    status: Option<ReadOnly>,
    requested_at: Option<ReadOnly>,
    reason: Option<ReadOnly>,
    r#type: Option<ReadOnly>,
    group: Option<ReadOnly>,
    job: Option<ReadOnly>,
    issued: Option<ReadOnly>,
}

impl Approval {
    /// Tells a repeat from another approval.
    pub(crate) fn digest(&self) -> [u8; 8] {
        let Self { name, description, image_url, user_ids, audience_size } = self;
        Digest::of(&(name, description, image_url, user_ids, audience_size)).sha256()
    }
}

/// What CRM adds.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an approval object")]
pub struct Approval {
    /// Required unless the terms have one.
    name: Option<String>,
    /// An empty text, here or in `image_url`, removes what the seller wrote.
    description: Option<String>,
    image_url: Option<String>,
    /// Without these the targeting chooses.
    pub user_ids: Option<Vec<Id>>,
    /// How many users the targeting chooses. Unless given, as many as the budget buys coupons for.
    pub audience_size: Option<u64>,
}

/// A demand's terms with every default spelt one way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DemandTerms(Map<String, Value>);

impl From<DemandTerms> for Value {
    fn from(DemandTerms(terms): DemandTerms) -> Self {
        terms.into()
    }
}

fn compile(id: &Id, terms: &Map<String, Value>) -> Result<CouponType, Invalid> {
    CouponType::new(id.clone(), json::parse::<TypeSpec>(&serde_json::to_vec(terms).map_err(Invalid::unreadable)?)?)
}

impl DemandTerms {
    /// Returns them also as a type, under a stand-in name if they have none.
    pub fn new(terms: Value, seller: &Id) -> Result<(Self, CouponType), Invalid> {
        let Value::Object(mut terms) = terms else {
            return Err(Invalid::value("terms", "must be a coupon type object"));
        };
        terms.retain(|field, value| {
            !(value.is_null() && ["id", "group", "name", "seller_id"].contains(&field.as_str()))
        });
        if let Some(field) = ["id", "group"].into_iter().find(|field| terms.contains_key(*field)) {
            return Err(Invalid::value(field, "leave it out; the approval makes a type and a group").within("terms"));
        }
        let has_name = terms.contains_key("name");
        terms.entry("name").or_insert("unnamed".into());
        terms.entry("seller_id").or_insert(seller.as_str().into());
        let compiled = compile(seller, &terms).map_err(|invalid| invalid.within("terms"))?;
        if compiled.seller() != Some(seller) {
            return Err(Invalid::value("terms.seller_id", "differs from the demand's seller_id"));
        }
        let mut terms: Map<_, _> =
            serde_json::to_value(compiled.spec()).and_then(serde_json::from_value).map_err(Invalid::unreadable)?;
        if serde_json::to_vec(&terms).is_ok_and(|text| text.len() > DEMAND_TERMS_BYTES_MAX) {
            let problem = format!("the limit is {} MiB of JSON a demand", DEMAND_TERMS_BYTES_MAX >> 20);
            return Err(Invalid { kind: InvalidKind::TooLarge, ..Invalid::value("terms", problem) });
        }
        terms.retain(|field, _| has_name || field != "name");
        Ok((Self(terms), compiled))
    }

    /// Without the conditions, whose id lists can run to megabytes.
    pub fn summary(&self) -> Self {
        Self(SUMMARY_FIELDS.iter().filter_map(|&field| Some((field.into(), self.0.get(field)?.clone()))).collect())
    }

    /// The type that an approval makes. Its group has the same id.
    pub fn approved(self, id: &Id, approval: &Approval) -> Result<CouponType, Invalid> {
        let Self(mut terms) = self;
        let added =
            [("name", &approval.name), ("description", &approval.description), ("image_url", &approval.image_url)];
        terms.extend(added.into_iter().filter_map(|(field, text)| Some((field.into(), text.as_deref()?.into()))));
        terms.retain(|field, value| !(["description", "image_url"].contains(&field.as_str()) && value == ""));
        terms.insert("group".into(), id.as_str().into());
        if !terms.contains_key("name") {
            return Err(Invalid::value("name", "required, as the demand's terms have none"));
        }
        compile(id, &terms)
    }
}

/// How many coupons `budget` pays for if all are used. `None` if nothing says what one costs.
pub fn coupons_bought(budget: Money, terms: &CouponType, average_basket: Option<Money>) -> Option<u64> {
    let cost = cost::typical(terms, average_basket)?;
    Some((budget.0 / cost.0.max(1)).clamp(1, AUDIENCE_MAX))
}
