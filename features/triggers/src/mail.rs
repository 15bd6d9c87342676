//! The wallet command that serves a batch of recipients in their shard.

use super::round::Case;
use crate::round::{Occasion, Server};
use crate::{recipe::Outcome, rules::TriggerRules};
use kupon_actors::shard::{Class, Command, Context, WalletTransaction};
use kupon_actors::{Error, rules::Rules};
use kupon_cluster::queue::Wakeup;
use kupon_domain::{Id, Timestamp};
use kupon_store::{Priority, StoreError};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Recipient {
    pub user: Id,
    pub related_at: Option<Timestamp>,
    pub occasion: Arc<Occasion>,
}

/// Recipients of one shard.
#[derive(Serialize, Deserialize)]
pub(crate) struct Mail {
    is_bulk: bool,
    occasions: Vec<Arc<Occasion>>,
    /// By user, each with a position in `occasions`.
    recipients: Vec<(Id, Option<Timestamp>, usize)>,
}

impl Mail {
    pub fn new(recipients: &[Recipient], is_bulk: bool) -> Self {
        let mut occasions = Vec::<Arc<Occasion>>::new();
        let mut place = |occasion: &Arc<Occasion>| {
            occasions.iter().position(|known| Arc::ptr_eq(known, occasion)).unwrap_or_else(|| {
                occasions.push(occasion.clone());
                occasions.len() - 1
            })
        };
        let recipients = recipients.iter().map(|it| (it.user.clone(), it.related_at, place(&it.occasion))).collect();
        Self { is_bulk, occasions, recipients }
    }
}

impl Command for Mail {
    const NAME: &str = "mail";
    /// A row runs whole recipes, and checkouts wait for the batch.
    const BATCH_ROWS_MAX: usize = kupon_actors::shard::BATCH_USERS_MAX;
    type Reply = ();
    /// The wakeup is that of the webhooks' outboxes.
    type Handles = (Server, Arc<Rules<TriggerRules>>, Wakeup);

    fn users(&self) -> Vec<Id> {
        self.recipients.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0.clone()).collect()
    }

    fn class(&self) -> Class {
        if self.is_bulk { Class::Bulk } else { Class::Prompt }
    }

    async fn run(&self, (server, rules, outboxes): &Self::Handles, context: &mut Context) -> Result<(), Error> {
        let write = |writer, recipients| self.serve(server, rules, writer, recipients);
        let outcomes = context.write(Priority::BulkUnderWay, &self.recipients, write).await?;
        metrics::counter!("kupon_recipe_outcomes_total").increment(outcomes.iter().map(|it| it.len() as u64).sum());
        outboxes.wake();
        Ok(())
    }
}

impl Mail {
    async fn serve(
        &self,
        server: &Server,
        rules: &Rules<TriggerRules>,
        writer: WalletTransaction,
        recipients: &[(Id, Option<Timestamp>, usize)],
    ) -> Result<Result<Vec<Outcome>, Error>, StoreError> {
        let (rules, mut cases) = (rules.seen_by(&writer.transaction).await?, Vec::with_capacity(recipients.len()));
        for (user, related_at, at) in recipients {
            let occasion = &*self.occasions[*at];
            let recipe = rules.answering(&occasion.recipe, &occasion.event.0);
            cases.push(Case { user: user.clone(), related_at: *related_at, occasion, recipe });
        }
        server.serve(&writer, &rules, &cases).await
    }
}
