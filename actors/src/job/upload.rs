//! A file on its way into the store.

use super::{Job, Jobs, Mode, kind::JobKind};
use crate::{Error, audit::Author};
use bytes::BytesMut;
use kupon_domain::Id;
use kupon_store::blob::{Blob, PIECE_BYTES};
use kupon_store::{BULK_TIMEOUT, Priority, TIMEOUT, Transaction, Urgency};
use std::time::Duration;

/// An upload that has not ended by then is deleted.
const UPLOAD_DURATION_MAX: Duration = Duration::from_secs(24 * 3_600);

/// What to do with a file.
pub struct UploadFor {
    pub kind: JobKind,
    pub seller: Option<Id>,
    pub is_dry_run: bool,
    /// For coupons: every row is of this type, and need not say so.
    pub type_id: Option<Id>,
    pub name: Option<String>,
}

pub struct Upload {
    jobs: Jobs,
    file: Blob,
    unwritten: BytesMut,
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.unwritten.extend_from_slice(bytes);
        while self.unwritten.len() >= PIECE_BYTES {
            self.flush(PIECE_BYTES).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, bytes: usize) -> Result<(), Error> {
        let timeout = if self.jobs.terms.is_behind() { TIMEOUT } else { BULK_TIMEOUT };
        let urgency = Urgency::within(timeout).at(Priority::Bulk);
        Ok(self.file.push(&self.jobs.store, urgency, &self.unwritten.split_to(bytes).freeze()).await?)
    }

    pub async fn finish(&mut self, purpose: UploadFor, author: &Author) -> Result<Job, Error> {
        let UploadFor { kind, seller, is_dry_run, type_id, name } = purpose;
        self.flush(self.unwritten.len()).await?;
        let mode = if is_dry_run { Mode::DryRun { users: 0 } } else { Mode::Load };
        let job = Job { seller, file: self.file, mode, type_id, name, ..self.jobs.new_job(&kind, author) };
        self.jobs.start(job, None).await
    }

    /// Writes a whole file that gives one coupon to each user.
    pub async fn write_audience(&mut self, users: &[Id], type_id: &Id) -> Result<Blob, Error> {
        for user in users {
            self.write(format!("{}\n", serde_json::json!({"user_id": user, "type": type_id})).as_bytes()).await?;
        }
        self.flush(self.unwritten.len()).await.map(|()| self.file)
    }

    /// Frees the space of an upload that will not be finished.
    pub async fn abort(self) {
        let (file, now) = (self.file, self.jobs.clock.now().millis());
        let discard = |transaction: Transaction| async move {
            // Fails if a `finish` in doubt did keep the file, and stops one that has not yet.
            file.keep(&transaction).await?;
            file.discard(&transaction, now);
            Ok(())
        };
        if file.bytes() > 0 {
            _ = self.jobs.store.transact(Urgency::request().at(Priority::Cleanup), discard).await;
        }
    }
}

impl Jobs {
    pub fn begin_upload(&self) -> Upload {
        Upload {
            jobs: self.clone(),
            file: Blob::new(self.clock.millis_in(UPLOAD_DURATION_MAX)),
            unwritten: BytesMut::new(),
        }
    }
}
