//! A backup of both stores as of one moment, taken while the node serves.

mod file;
mod restore;

pub use file::{Contents, FileError, inspect};
pub(crate) use file::{Frame, Heading};
pub use restore::{RestoreError, restore};

use crate::{Conflict, Error, archive::ArchiveBatches, format::FORMAT_VERSION};
use bytes::Bytes;
use file::Writer;
use futures::{Stream, stream};
use kupon_cluster::Tasks;
use kupon_domain::Timestamp;
use kupon_store::{KeyRange, Store, StoreError, Transaction};
use tokio::sync::mpsc;

const RECORDS_PER_FRAME: usize = 10_000;

/// The bytes of the file. If they end in an error, or early, no reader takes the file for whole.
pub async fn back_up(
    store: &Store,
    archive: &ArchiveBatches,
    tasks: &Tasks,
    taken_at: Timestamp,
) -> Result<impl Stream<Item = Result<Bytes, Error>> + use<>, Error> {
    archive.check().await?;
    let deleting = archive.deleting.lock().await;
    // The live store first: a batch is in the archive before any wallet names it.
    let (Some(live), Some(archive)) = (store.freeze(), archive.store.freeze()) else {
        let advice = "this node is on FoundationDB, which has no snapshot that lasts; back up with its own fdbbackup";
        return Err(Error::Conflict(Conflict::NoSnapshot, advice.into()));
    };
    drop(deleting);
    let heading = Heading { format: FORMAT_VERSION, taken_at, versions: [live.read_version(), archive.read_version()] };
    let (sender, mut parts) = mpsc::channel(2);
    tasks.bulk().spawn(async move {
        if let Err(error) = write(heading, [live, archive], &sender).await {
            _ = sender.send(Err(error)).await;
        }
    });
    Ok(stream::poll_fn(move |context| parts.poll_recv(context)))
}

async fn write(
    heading: Heading,
    stores: [Transaction; 2],
    to: &mpsc::Sender<Result<Bytes, Error>>,
) -> Result<(), Error> {
    let mut writer = Writer::new();
    let mut send = async |frame: Frame| {
        let part = writer.write(&frame).map_err(StoreError::unreadable)?;
        to.send(Ok(part)).await.map_err(|_| Error::TimedOut)
    };
    send(Frame::Heading(heading)).await?;
    for (store, is_archive) in stores.into_iter().zip([false, true]) {
        let mut rest = Some(KeyRange::all());
        while let Some(range) = &rest {
            let page = store.range(range, RECORDS_PER_FRAME).await?;
            rest = page.rest_of(range);
            let kept = page.pairs.into_iter().filter(|(key, _)| !kupon_cluster::is_about_nodes(key));
            send(Frame::Records { is_archive, pairs: kept.map(|(key, value)| (key.into(), value)).collect() }).await?;
        }
    }
    send(Frame::End).await
}
