use super::{Act, Scene};
use crate::recipe::outcome::{Message, Withheld};
use kupon_domain::limits::{PUSH_BODY_CHARS_MAX, PUSH_TITLE_CHARS_MAX};
use kupon_domain::{Invalid, template::Template};
use serde::{Deserialize, Serialize};

/// Sends a message to the inbox and to the webhooks, unless a fatigue cap is reached.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with title and body")]
pub struct Push {
    title: Template,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Template>,
}

impl Push {
    fn texts(&self) -> impl Iterator<Item = (&'static str, &Template, usize)> {
        let body = self.body.iter().map(|body| ("body", body, PUSH_BODY_CHARS_MAX));
        [("title", &self.title, PUSH_TITLE_CHARS_MAX)].into_iter().chain(body)
    }
}

impl Act for Push {
    fn perform(&self, scene: &mut Scene) -> Result<(), Withheld> {
        if scene.lacks_coupon {
            return Err(Withheld::NoCoupon);
        }
        let mut texts = self.texts().map(|(_, template, chars_max)| {
            let text = template.fill_up_to(&scene.event.data, 4 * chars_max).map_err(Withheld::Text)?;
            Ok(if text.len() <= chars_max { text } else { text.chars().take(chars_max).collect() })
        });
        let mut next = || texts.next().unwrap_or(Ok(String::new()));
        let message = Message { title: next()?, body: next()?, clicked_at: None };
        let sender = scene.event.sender.as_ref();
        scene.fatigue.admit(&mut scene.profile.pushes, sender, scene.service, scene.now).map_err(Withheld::Fatigue)?;
        scene.message = Some(message);
        Ok(())
    }

    fn check(&self) -> Result<(), Invalid> {
        match self.texts().find(|(_, template, chars_max)| template.as_str().chars().count() > *chars_max) {
            Some((key, _, chars_max)) => Err(Invalid::value(key, format!("the limit is {chars_max} characters"))),
            None if self.title.as_str().trim().is_empty() => Err(Invalid::value("title", "is empty")),
            None => Ok(()),
        }
    }

    fn fields(&self) -> Vec<(&'static str, &str)> {
        self.texts().flat_map(|(key, template, _)| template.fields().map(move |field| (key, field))).collect()
    }

    fn sends_message(&self) -> bool {
        true
    }
}
