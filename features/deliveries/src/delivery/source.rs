//! One team's events: how they are validated, and how they map to the delivery contract.

use super::times::{self, PlainDate};
use super::{DeliveryEvent, State};
use jiff::tz::TimeZone;
use kupon_domain::template::{Fields, Template, Unfilled};
use kupon_domain::{Id, Invalid, Timestamp, json, time_zone};
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a delivery source object")]
#[schema(as = DeliverySourceRequest)]
pub struct Source {
    /// If given, it repeats the name in the path.
    #[serde(skip_serializing)]
    pub id: Option<Id>,
    /// A JSON Schema that each event must meet. It can refer to nothing outside itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    schema: Option<Schema>,
    fields: Mapping,
    /// The team's names for the states. Unless given, they are those of the contract.
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<BTreeMap<String, State>>,
    /// Events in these states are accepted, and change nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored_states: Option<Vec<String>>,
    /// Tried in turn: `rfc3339` (the default), `unix`, `unix_ms`, or a pattern such as `%d.%m.%Y %H:%M`.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_formats: Option<Vec<String>>,
    /// For times without an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<String>,
    #[serde(skip)]
    zone: OnceLock<Option<TimeZone>>,
}

/// Each field of the contract as a text such as `{parcel.id}`. An optional one that an event cannot fill is absent.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with delivery_no, state and at")]
#[schema(as = DeliveryMapping)]
pub struct Mapping {
    delivery_no: Template,
    state: Template,
    at: Template,
    order_id: Option<Template>,
    user_id: Option<Template>,
    seller_id: Option<Template>,
    city: Option<Template>,
    region: Option<Template>,
    recipient: Option<Template>,
    carrier: Option<Template>,
    promised_at: Option<Template>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
struct Schema(Value, Arc<jsonschema::Validator>);

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        match jsonschema::options().offline().should_validate_formats(true).build(&schema) {
            Ok(validator) => Ok(Self(schema, Arc::new(validator))),
            Err(error) => Err(format!("this is no JSON Schema: {}", describe(&error))),
        }
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.0
    }
}

fn describe(error: &jsonschema::ValidationError) -> String {
    match error.instance_path().as_str() {
        "" => format!("{:.300}", error.masked_with("the whole").to_string()),
        path => format!("at {path:.100}, {:.300}", error.to_string()),
    }
}

/// `None` if the event has no such field, or a blank one.
fn text(name: &str, template: Option<&Template>, fields: &Fields) -> Result<Option<String>, Invalid> {
    match template.map(|template| template.fill(fields)) {
        None | Some(Err(Unfilled::Missing(_))) => Ok(None),
        Some(Err(unfilled)) => Err(Invalid::value(name, unfilled)),
        Some(Ok(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
    }
}

impl Source {
    pub fn check(self) -> Result<Self, Invalid> {
        let zone = self.time_zone.as_deref().map(time_zone).transpose()?;
        if self.time_formats.as_ref().is_some_and(Vec::is_empty) {
            return Err(Invalid::value("time_formats", "is empty; leave it out for RFC 3339"));
        }
        for (at, format) in self.time_formats.iter().flatten().enumerate() {
            times::check(format, zone.as_ref()).map_err(|it| Invalid::value(format!("time_formats[{at}]"), it))?;
        }
        let Mapping { delivery_no, at, order_id, user_id, recipient, promised_at, state, .. } = &self.fields;
        let varying = [
            ("delivery_no", Some(delivery_no)),
            ("at", Some(at)),
            ("order_id", order_id.as_ref()),
            ("user_id", user_id.as_ref()),
            ("recipient", recipient.as_ref()),
            ("promised_at", promised_at.as_ref()),
            ("state", Some(state).filter(|state| self.state(state.as_str()).is_err())),
        ];
        for (name, template) in varying.into_iter().filter_map(|(name, template)| Some((name, template?))) {
            if template.fields().count() == 0 {
                let problem = format!("names no field; write {{{}}}", template.as_str());
                return Err(Invalid::value(format!("fields.{name}"), problem));
            }
        }
        Ok(self)
    }

    /// Without a source, the line is in the contract as it is. `None` for an event in an ignored state.
    pub fn take(source: Option<&Self>, line: &[u8]) -> Result<Option<DeliveryEvent>, Invalid> {
        source.map_or_else(|| json::parse::<DeliveryEvent>(line)?.check().map(Some), |source| source.translate(line))
    }

    fn translate(&self, line: &[u8]) -> Result<Option<DeliveryEvent>, Invalid> {
        let event: Value = json::parse(line)?;
        if let Some(Schema(_, validator)) = &self.schema {
            validator.validate(&event).map_err(|error| Invalid::value("schema", describe(&error)))?;
        }
        let fields = event.as_object().ok_or_else(|| Invalid::value("", "an event is a JSON object"))?;
        let required = |name, template: &Template| {
            let blank = || Invalid::value(name, format!("the event has no value for {}", template.as_str()));
            text(name, Some(template), fields)?.ok_or_else(blank)
        };
        let to_id = |name, text: String| text.parse::<Id>().map_err(|problem| Invalid::value(name, problem));
        let id =
            |name, from: &Option<Template>| text(name, from.as_ref(), fields)?.map(|it| to_id(name, it)).transpose();
        let (mapping, state) = (&self.fields, required("state", &self.fields.state)?);
        if self.ignored_states.as_ref().is_some_and(|ignored| ignored.contains(&state)) {
            return Ok(None);
        }
        let promised_at = text("promised_at", mapping.promised_at.as_ref(), fields)?;
        let event = DeliveryEvent {
            delivery_no: to_id("delivery_no", required("delivery_no", &mapping.delivery_no)?)?,
            state: self.state(&state)?,
            at: self.time("at", &required("at", &mapping.at)?, PlainDate::Start)?,
            order_id: id("order_id", &mapping.order_id)?,
            user_id: id("user_id", &mapping.user_id)?,
            seller_id: id("seller_id", &mapping.seller_id)?,
            city: text("city", mapping.city.as_ref(), fields)?,
            region: id("region", &mapping.region)?,
            recipient: text("recipient", mapping.recipient.as_ref(), fields)?,
            carrier: text("carrier", mapping.carrier.as_ref(), fields)?,
            promised_at: promised_at.map(|text| self.time("promised_at", &text, PlainDate::End)).transpose()?,
        };
        event.check().map(Some)
    }

    fn state(&self, name: &str) -> Result<State, Invalid> {
        let state = match &self.states {
            Some(states) => states.get(name).copied(),
            None => State::deserialize(name.into_deserializer()).map_err(|_: serde::de::value::Error| ()).ok(),
        };
        let unknown =
            || format!("{:?} is unknown; add it to the source's states or ignored_states", format!("{name:.60}"));
        state.ok_or_else(|| Invalid::value("state", unknown()))
    }

    fn time(&self, name: &str, text: &str, plain: PlainDate) -> Result<Timestamp, Invalid> {
        let zone = self.zone.get_or_init(|| time_zone(self.time_zone.as_deref()?).ok()).as_ref();
        let formats = || self.time_formats.iter().flatten().map(String::as_str);
        let formats = || formats().chain(self.time_formats.is_none().then_some(times::RFC_3339));
        formats().find_map(|format| times::read(text, format, zone, plain).ok()).ok_or_else(|| {
            let (text, formats) = (format!("{text:.60}"), formats().collect::<Vec<_>>().join(", "));
            Invalid::value(name, format!("{text:?} is no time in any of the source's time_formats: {formats}"))
        })
    }
}
