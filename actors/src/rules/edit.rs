//! Saving and deleting rules.

use super::{Head, Rule, Saved};
use crate::layout::{self, Json};
use crate::node::PATIENCE;
use crate::{Author, Error, Node, Revision};
use kupon_domain::limits::RULE_BYTES_MAX;
use kupon_domain::{Id, Invalid, InvalidKind, json};
use kupon_store::{Transaction, Urgency, log::Cursor, trash};
use std::time::Duration;

/// Work that read a rule just before it went may still write for it.
const GRACE: Duration = Duration::from_secs(60);

fn too_large(problem: String) -> Error {
    Invalid { kind: InvalidKind::TooLarge, ..Invalid::value("", problem) }.into()
}

impl Node {
    /// Creates a rule, or replaces it. Says whether it is new.
    pub async fn put_rule<T: Rule>(&self, id: &Id, rule: &T, author: &Author) -> Result<(T, bool), Error> {
        self.make_rule(id, author, |_, _| rule.clone()).await
    }

    /// As `put_rule`, for one that is made from the one before.
    pub(crate) async fn make_rule<T: Rule>(
        &self,
        id: &Id,
        author: &Author,
        make: impl Fn(Option<&T>, &mut Head) -> T,
    ) -> Result<(T, bool), Error> {
        let (rule, is_new) = self.edit_rule(id, author, |before, head| Some(make(before, head))).await?;
        Ok((rule.expect("a rule was made"), is_new))
    }

    /// Deleting what is not there succeeds, so that a repeat does.
    pub async fn delete_rule<T: Rule>(&self, id: &Id, author: &Author) -> Result<(), Error> {
        self.edit_rule::<T>(id, author, |_, _| None).await.map(drop)
    }

    async fn edit_rule<T: Rule>(
        &self,
        id: &Id,
        author: &Author,
        edit: impl Fn(Option<&T>, &mut Head) -> Option<T>,
    ) -> Result<(Option<T>, bool), Error> {
        let edit = &edit;
        let write = |transaction: Transaction| async move {
            let mut head = transaction.load::<Head>(&layout::rules_head()).await?.unwrap_or_default();
            let rules = self.rules_in(&transaction).await?;
            let (shelf, key) = (T::shelf(&rules), layout::rule(T::WHAT, id));
            let (saved, before) = (shelf.get(id), rules.get::<T>(id));
            let after = edit(before, &mut head);
            let [was, is] = match [before, after.as_ref()].map(|rule| rule.map(|it| json::storable("", it)).transpose())
            {
                [was, Ok(is)] => [was.unwrap_or_default(), is],
                [_, Err(invalid)] => return Ok(Err(invalid.into())),
            };
            if is.as_ref().is_some_and(|json| json.len() > RULE_BYTES_MAX) {
                return Ok(Err(too_large(format!("the limit is {RULE_BYTES_MAX} bytes of JSON a {}", T::WHAT))));
            }
            if was.is_none() && is.is_some() && shelf.len() >= T::COUNT_MAX {
                return Ok(Err(too_large(format!("the limit is {} {}s; delete one", T::COUNT_MAX, T::WHAT))));
            }
            if was != is {
                let [from, to] = [before, after.as_ref()].map(|rule| rule.map(T::shown));
                self.audit(&transaction, author, Revision::new(T::AUDITED, id, from, to));
                match &after {
                    Some(rule) => transaction.save(key, &successor(id, saved, rule, Cursor::at(&transaction))),
                    None => transaction.clear(key),
                }
                let kept = after.as_ref().map(T::belongings).unwrap_or_default();
                let dropped = before.into_iter().flat_map(T::belongings).filter(|prefix| !kept.contains(prefix));
                dropped.for_each(|prefix| trash::mark(&transaction, self.clock.millis_in(GRACE), &prefix));
                transaction.save(layout::rules_head(), &Head { version: head.version + 1, ..head });
            }
            Ok(Ok((after, was.is_none())))
        };
        self.store.transact(Urgency::within(PATIENCE), write).await?
    }
}

fn successor<T: Rule>(id: &Id, before: Option<&Saved<T>>, rule: &T, now: Cursor) -> Saved<T> {
    let since = |kind: &str| {
        let known = before.and_then(|before| before.since.iter().find(|(known, _)| known == kind));
        known.cloned().unwrap_or_else(|| (kind.into(), now))
    };
    Saved { id: id.clone(), since: rule.listens_to().into_iter().map(since).collect(), body: Json(rule.clone()) }
}
