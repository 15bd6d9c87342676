//! Creating a group and changing its caps. It runs where the group's actor does, between two batches.

use crate::call::{Call, Reply};
use crate::demand::is_campaign;
use crate::node::PATIENCE;
use crate::terms::Notice;
use crate::{Audited, Conflict, Edit, Error, Group, Node, Revision, Written, layout};
use kupon_domain::group::{Caps, Usage};
use kupon_domain::{Id, Invalid};
use kupon_store::{Transaction, Urgency};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GroupEdit {
    id: Id,
    caps: Caps,
    seller: Option<Id>,
    edit: Edit,
}

fn as_audited(Group { caps, seller, .. }: &Group) -> serde_json::Value {
    serde_json::json!({"limit": caps.limit, "budget": caps.budget, "currency": caps.currency, "seller_id": seller})
}

impl Node {
    /// `seller` owns the group, and is the editing seller unless given. It is fixed at creation.
    pub async fn put_group(
        &self,
        id: Id,
        caps: Caps,
        seller: Option<Id>,
        edit: Edit,
    ) -> Result<(Group, Written), Error> {
        caps.check()?;
        let home = self.cluster.shard_of(&id);
        match self.route(home, Call::EditGroup(GroupEdit { id, caps, seller, edit }), PATIENCE).await? {
            Reply::Group(group, written) => Ok((group, written)),
            other => Err(other.unexpected()),
        }
    }

    pub(crate) async fn edit_group_here(&self, edit: &GroupEdit, deadline: Instant) -> Result<Reply, Error> {
        let cell = [self.terms.group(&edit.id)];
        let _turn = timeout_at(deadline, self.committers.turns.take(&cell)).await.map_err(|_| Error::TimedOut)?;
        let write = |transaction: Transaction| async move {
            let stored = transaction.load::<Group>(&layout::group(&edit.id)).await?;
            let (before, outcome) = (stored.as_ref().map(as_audited), edit.apply(stored));
            if let Ok((group, Written::Created | Written::Changed)) = &outcome {
                transaction.save(layout::group(&edit.id), group);
                let revision = Revision::new(Audited::Group, &edit.id, before, Some(as_audited(group)));
                self.audit(&transaction, &edit.edit.author, revision);
                self.announce(&transaction, vec![Notice::Group(group.standing())]);
            }
            Ok(outcome)
        };
        let (group, written) = self.store.transact(Urgency::until(deadline), write).await??;
        cell[0].update(&group.standing());
        Ok(Reply::Group(group, written))
    }
}

impl GroupEdit {
    fn apply(&self, stored: Option<Group>) -> Result<(Group, Written), Error> {
        let Self { id, caps, seller, edit } = self.clone();
        let what = &format!("group {id:?}");
        if edit.by_seller.is_some() && is_campaign(&id) {
            return Err(Error::Forbidden(format!("{what} belongs to a demand; only CRM changes its budget")));
        }
        let Some(stored) = stored else {
            let seller = seller.or(edit.by_seller.clone());
            edit.check_owner(what, seller.as_ref())?;
            edit.check_version(what, None)?;
            let (usage, type_currencies) = (Usage::default(), Vec::new());
            return Ok((Group { id, version: 1, revision: 1, seller, caps, usage, type_currencies }, Written::Created));
        };
        edit.check_owner(what, stored.seller.as_ref())?;
        if seller.is_some() && seller != stored.seller {
            return Err(Invalid::value("seller_id", "cannot change; create another group").into());
        }
        if caps == stored.caps {
            return Ok((stored, Written::Unchanged));
        }
        edit.check_version(what, Some(stored.version))?;
        if let Some(other) = stored.type_currencies.iter().find(|&&currency| !caps.takes(currency)) {
            return Err(Invalid::value("currency", format!("a coupon type in {other} draws on this group")).into());
        }
        if caps.headroom(stored.usage).is_none() {
            let Usage { used, held, spent } = stored.usage;
            let problem = match caps.limit.is_some_and(|limit| limit < used + held) {
                true => format!("limit: {used} uses are taken and {held} held; it cannot be below their sum"),
                false => format!("budget: {spent} is spent or held; it cannot be below that"),
            };
            return Err(Error::Conflict(Conflict::CapBelowUse, problem));
        }
        Ok((Group { version: stored.version + 1, revision: stored.revision + 1, caps, ..stored }, Written::Changed))
    }
}
