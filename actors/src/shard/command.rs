//! A wallet command: work on some users' wallets, which runs in their shard with nobody else at those wallets.

use super::context::Context;
use crate::{call::Message, error::Error};
use futures::future::BoxFuture;
use kupon_domain::{Id, wallet::Wallet};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::sync::oneshot;

/// Decides how a command is admitted, where it runs, and whether it makes a wallet hot.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Load,
    Order,
    /// A shopper gets a coupon. It has permits of its own, so that a rush for coupons turns no order away.
    Claim,
    /// Background work that somebody waits for.
    Prompt,
    Bulk,
}

impl Class {
    /// Only a shopper's own requests make a wallet hot, and count as a shard's load.
    pub(super) fn is_shoppers(self) -> bool {
        matches!(self, Self::Load | Self::Order | Self::Claim)
    }
}

/// Commands that share a user run in the order of their arrival. One may run twice, if its shard moves meanwhile.
pub trait Command: Message {
    /// Names it to other nodes.
    const NAME: &str;
    /// For `Mailbox::send_batches`. So many rows of a grant fit in one log entry, whatever their users' ids.
    const BATCH_ROWS_MAX: usize = 2_048;
    type Reply: Message;
    /// What it needs on the node where it runs.
    type Handles: Send + Sync + 'static;

    /// Each user once, all of one shard.
    fn users(&self) -> Vec<Id>;

    fn class(&self) -> Class;

    /// Most commands call `Context::decide` for one wallet, or `Context::write` for many.
    fn run(
        &self,
        handles: &Self::Handles,
        context: &mut Context,
    ) -> impl Future<Output = Result<Self::Reply, Error>> + Send;
}

/// A command whose type is forgotten, with the way back to its caller.
pub(super) trait Envelope: Send {
    /// Returns what sends the reply, which the actor calls once its cache has the result.
    fn run(self: Box<Self>, context: &mut Context) -> BoxFuture<'_, Box<dyn FnOnce() + Send>>;

    fn refuse(self: Box<Self>, error: Error);
}

pub(super) struct Addressed<C: Command> {
    pub command: Arc<C>,
    pub handles: Arc<C::Handles>,
    pub reply: oneshot::Sender<Result<C::Reply, Error>>,
}

impl<C: Command> Envelope for Addressed<C> {
    fn run(self: Box<Self>, context: &mut Context) -> BoxFuture<'_, Box<dyn FnOnce() + Send>> {
        Box::pin(async move {
            let outcome = match context.settle().await {
                Ok(()) => self.command.run(&self.handles, context).await,
                Err(error) => Err(error),
            };
            Box::new(move || _ = self.reply.send(outcome)) as Box<dyn FnOnce() + Send>
        })
    }

    fn refuse(self: Box<Self>, error: Error) {
        _ = self.reply.send(Err(error));
    }
}

/// Makes these users' wallets hot, and returns them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Load(pub Vec<Id>);

impl Command for Load {
    const NAME: &str = "load";
    type Reply = Vec<Arc<Wallet>>;
    type Handles = ();

    fn users(&self) -> Vec<Id> {
        self.0.clone()
    }

    fn class(&self) -> Class {
        Class::Load
    }

    async fn run(&self, (): &(), context: &mut Context) -> Result<Self::Reply, Error> {
        context.load(&self.0).await
    }
}

/// Does nothing but what comes before every command: it settles these users' unknown commits.
#[derive(Serialize, Deserialize)]
pub(super) struct Settle(pub Vec<Id>);

impl Command for Settle {
    const NAME: &str = "settle";
    type Reply = ();
    type Handles = ();

    fn users(&self) -> Vec<Id> {
        self.0.clone()
    }

    fn class(&self) -> Class {
        Class::Prompt
    }

    async fn run(&self, (): &(), _: &mut Context) -> Result<(), Error> {
        Ok(())
    }
}
