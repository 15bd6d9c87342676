//! Issuing one type to a list of users while the caller waits.

use super::{Forecast, GrantItem, Grants, Wanted, wallet_full};
use crate::{Conflict, Error, layout};
use kupon_domain::{Digest, Id, Invalid, limits::ISSUE_USERS_MAX, wallet::GrantId};
use kupon_store::{Transaction, Urgency, trash};
use std::time::Duration;

/// After this a key may come back with other users. A repeat of the same request is harmless for good.
const KEY_RETENTION: Duration = Duration::from_secs(7 * 24 * 3_600);

#[derive(Default)]
pub struct Issued {
    pub issued: u32,
    /// Those at `per_user`.
    pub skipped: u32,
    /// Users whose wallets are full.
    pub refused: Vec<Id>,
    /// For a dry run.
    pub forecast: Option<Forecast>,
}

impl Grants {
    /// A user who is listed twice asks for two coupons.
    pub async fn issue(
        &self,
        type_id: &Id,
        mut users: Vec<Id>,
        idempotency_key: Option<&[u8]>,
        is_dry_run: bool,
    ) -> Result<Issued, Error> {
        Invalid::check_count("user_ids", users.len(), ISSUE_USERS_MAX, "users an issue request")?;
        let entry = self.terms.coupon_type(type_id).await?;
        users.sort_unstable();
        let (type_number, per_user) = (entry.number, entry.terms.per_user());
        let grant = match idempotency_key {
            Some(key) if is_dry_run => GrantId(Digest::of(&(type_id, key)).sha256()),
            Some(key) => {
                self.claim_key(GrantId(Digest::of(&(type_id, key)).sha256()), Digest::of(&users).sha256()).await?
            }
            None if per_user == 1 || is_dry_run => GrantId(rand::random()),
            None => {
                return Err(Invalid::value("Idempotency-Key", "this header is required, as per_user is above 1").into());
            }
        };
        let items = users.chunk_by(Id::eq).map(|same| GrantItem {
            user: same[0].clone(),
            type_number,
            per_user,
            wanted: Wanted::Count(same.len() as u32),
        });
        let mut outcome = Issued::default();
        let (grants, items) = (self.clone(), items.collect());
        let (given, named) = match is_dry_run {
            true => self.bulk.run(async move { grants.rehearse(grant, items).await }).await?,
            false => (self.grant(grant, items).await?, 0),
        };
        for (item, given) in given {
            match (item.wanted, given) {
                (Wanted::Count(wanted), Some(given)) => {
                    outcome.issued += given;
                    outcome.skipped += wanted.saturating_sub(given);
                }
                _ => outcome.refused.push(item.user),
            }
        }
        if is_dry_run {
            let forecast = self.forecast(named, &[(type_number, outcome.issued.into())]).await?;
            return Ok(Issued { forecast: Some(forecast), ..outcome });
        }
        match outcome.refused.first() {
            Some(user) if outcome.issued + outcome.skipped == 0 => {
                Err(Error::Conflict(Conflict::WalletFull, wallet_full(user)))
            }
            _ => Ok(outcome),
        }
    }

    async fn claim_key(&self, grant: GrantId, users_digest: [u8; 8]) -> Result<GrantId, Error> {
        let (key, digest) = (&layout::issue_request(grant), u64::from_be_bytes(users_digest));
        let claim = |transaction: Transaction| async move {
            let earlier = transaction.load::<u64>(key).await?;
            if earlier.is_none() {
                transaction.save(key.clone(), &digest);
                trash::mark(&transaction, self.clock.millis_in(KEY_RETENTION), key);
            }
            Ok(earlier.is_none_or(|earlier| earlier == digest))
        };
        if self.store.transact(Urgency::request(), claim).await? {
            return Ok(grant);
        }
        Err(Error::Conflict(
            Conflict::IdempotencyKey,
            "Idempotency-Key: it was used with other user_ids; use a new one".into(),
        ))
    }
}
