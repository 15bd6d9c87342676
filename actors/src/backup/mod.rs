//! A backup of both stores as of one moment, taken while the node serves.

mod file;
mod restore;

pub use file::{Contents, FileError, inspect};
pub(crate) use file::{Frame, Heading};
pub use restore::{RestoreError, restore};

use crate::{Conflict, Error, FORMAT_VERSION, Node, layout};
use bytes::Bytes;
use file::Writer;
use futures::{Stream, stream};
use kupon_store::{KeyRange, Transaction};
use tokio::sync::mpsc;

const RECORDS_A_FRAME: usize = 10_000;

impl Node {
    /// The bytes of the file. If they end in an error, or early, no reader takes the file for whole.
    pub async fn back_up(&self) -> Result<impl Stream<Item = Result<Bytes, Error>> + use<>, Error> {
        self.check_archive().await?;
        let deleting = self.archive.deleting.lock().await;
        // The live store first: a parcel is in the archive before any wallet names it.
        let (Some(live), Some(archive)) = (self.store.freeze(), self.archive.store.freeze()) else {
            let advice =
                "this node is on FoundationDB, which has no snapshot that lasts; back up with its own fdbbackup";
            return Err(Error::Conflict(Conflict::NoSnapshot, advice.into()));
        };
        drop(deleting);
        let versions = [live.read_version(), archive.read_version()];
        let heading = Heading { format: FORMAT_VERSION, taken_at: self.clock.now(), versions };
        let (sender, mut parts) = mpsc::channel(2);
        self.spawn_bulk(async move {
            if let Err(error) = write(heading, [live, archive], &sender).await {
                _ = sender.send(Err(error)).await;
            }
        });
        Ok(stream::poll_fn(move |context| parts.poll_recv(context)))
    }
}

async fn write(
    heading: Heading,
    stores: [Transaction; 2],
    to: &mpsc::Sender<Result<Bytes, Error>>,
) -> Result<(), Error> {
    let mut writer = Writer::new();
    let mut send = async |frame: Frame| {
        let part = writer.write(&frame).map_err(layout::unreadable)?;
        to.send(Ok(part)).await.map_err(|_| Error::TimedOut)
    };
    send(Frame::Heading(heading)).await?;
    for (store, is_archive) in stores.into_iter().zip([false, true]) {
        let mut rest = Some(KeyRange::all());
        while let Some(range) = &rest {
            let page = store.range(range, RECORDS_A_FRAME).await?;
            rest = page.rest_of(range);
            let kept = page.pairs.into_iter().filter(|(key, _)| !kupon_cluster::is_about_nodes(key));
            send(Frame::Records { is_archive, pairs: kept.map(|(key, value)| (key.into(), value)).collect() }).await?;
        }
    }
    send(Frame::End).await
}
