//! Reads a range that is too long for one transaction, a page to a transaction.
//!
//! The pages are not from one snapshot. Whoever needs every change also follows a log from before the scan.

use crate::keys::{Key, KeyRange};
use crate::retry::{Store, Urgency};
use crate::{error::StoreError, transaction::Transaction};
use bytes::Bytes;
use futures::future::BoxFuture;

pub struct Scan<'a> {
    store: &'a Store,
    /// `None` once all is read.
    rest: Option<KeyRange>,
    page_length: usize,
    urgency: fn() -> Urgency,
}

pub type Pairs = Vec<(Key, Bytes)>;

impl Store {
    pub fn scan(&self, range: KeyRange, page_length: usize, urgency: fn() -> Urgency) -> Scan<'_> {
        Scan { store: self, rest: Some(range), page_length, urgency }
    }
}

impl Scan<'_> {
    /// What is yet to be read.
    pub fn rest(&self) -> Option<&KeyRange> {
        self.rest.as_ref()
    }

    pub fn next_page(&mut self) -> BoxFuture<'_, Result<Option<Pairs>, StoreError>> {
        Box::pin(self.next_with(|_, pairs| async { Ok(pairs) }))
    }

    /// Runs `body` in the transaction that reads the next page. That read makes no conflict.
    ///
    /// Each retry takes half as many pairs, since a record may bring along far more than its own size.
    pub async fn next_with<T, F>(&mut self, body: impl Fn(Transaction, Pairs) -> F) -> Result<Option<T>, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let (Some(range), body, mut length) = (&self.rest, &body, 2 * self.page_length) else { return Ok(None) };
        let (rest, value) = loop {
            let attempt = |transaction: Transaction| {
                length = length.div_ceil(2);
                async move {
                    let page = transaction.snapshot().range(range, length).await?;
                    Ok((page.rest_of(range), body(transaction, page.pairs).await?))
                }
            };
            match self.store.transact((self.urgency)(), attempt).await {
                Err(StoreError::TooLarge(_)) if length > 1 => {}
                outcome => break outcome?,
            }
        };
        self.rest = rest;
        Ok(Some(value))
    }
}
