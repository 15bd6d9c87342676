//! Where the live store and the archive are, and opening them.

use super::data_folder::{DataFolder, StoreKind};
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use kupon_domain::Id;
use kupon_store::{Store, embedded};
use std::path::PathBuf;

/// It is mostly written, and read a user at a time.
const ARCHIVE_CACHE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct StoreOptions {
    /// The data folder. With --fdb it holds only what can be rebuilt
    #[arg(long, env = "KUPON_DATA", default_value = "kupon-data")]
    pub data: PathBuf,
    /// The archive's folder, without --fdb [default: `archive` in the data folder]
    #[arg(long, env = "KUPON_ARCHIVE_DATA", conflicts_with = "fdb")]
    archive_data: Option<PathBuf>,
    /// The free space below which the embedded store refuses writes [default: a tenth of the disk, at most 256MiB]
    #[arg(long, env = "KUPON_DISK_RESERVE")]
    disk_reserve: Option<ByteSize>,
    /// A FoundationDB cluster file. Nodes that share it form one cluster
    #[arg(long, env = "KUPON_FDB")]
    pub fdb: Option<PathBuf>,
    /// Prefixes every key, so that deployments can share a FoundationDB
    #[arg(long, env = "KUPON_FDB_NAMESPACE", default_value = "kupon")]
    fdb_namespace: Id,
    /// The cluster file of the archive's FoundationDB [default: --fdb]
    #[arg(long, env = "KUPON_ARCHIVE_FDB", requires = "fdb")]
    archive_fdb: Option<PathBuf>,
    /// Prefixes the archive's keys [default: --fdb-namespace with `-archive` added]
    #[arg(long, env = "KUPON_ARCHIVE_NAMESPACE", requires = "fdb")]
    archive_namespace: Option<Id>,
}

impl StoreOptions {
    pub fn kind(&self) -> Result<StoreKind> {
        ensure!(
            self.fdb.is_none() || cfg!(feature = "fdb"),
            "--fdb: this build has no FoundationDB support. Install the FoundationDB 7.3 client and libclang, \
             then build with `cargo build --release --features fdb`"
        );
        Ok(if self.fdb.is_some() { StoreKind::FoundationDb } else { StoreKind::Embedded })
    }

    pub fn claim_folder(&self) -> Result<DataFolder> {
        DataFolder::claim(&self.data, self.kind()?)
    }

    /// The live store, then the archive.
    #[cfg_attr(not(feature = "fdb"), expect(unused_variables))]
    pub fn open(&self, zone: Option<&Id>) -> Result<[Store; 2]> {
        #[cfg(feature = "fdb")]
        if let Some(cluster_file) = self.fdb.clone() {
            let (namespace, datacenter) = (self.fdb_namespace.to_string(), zone.map(Id::to_string));
            return self.open_fdb(kupon_store::fdb::Options {
                cluster_file,
                namespace,
                datacenter,
                client_buggify: false,
            });
        }
        let folder = self.archive_data.clone().unwrap_or_else(|| self.data.join("archive"));
        ensure!(folder != self.data, "--archive-data must differ from --data");
        super::data_folder::create_private(&folder)?;
        let options =
            embedded::Options { disk_reserve_bytes: self.disk_reserve.map(|it| it.as_u64()), ..Default::default() };
        let live = embedded::open(&self.data, &options)?;
        Ok([live, embedded::open(&folder, &embedded::Options { cache_bytes: ARCHIVE_CACHE_BYTES, ..options })?])
    }

    #[cfg(feature = "fdb")]
    fn open_fdb(&self, live: kupon_store::fdb::Options) -> Result<[Store; 2]> {
        tracing::info!("connecting to FoundationDB through {}", live.cluster_file.display());
        let archive = kupon_store::fdb::Options {
            cluster_file: self.archive_fdb.clone().unwrap_or_else(|| live.cluster_file.clone()),
            namespace: self
                .archive_namespace
                .as_ref()
                .map_or_else(|| format!("{}-archive", live.namespace), Id::to_string),
            ..live.clone()
        };
        let are_one = (&archive.cluster_file, &archive.namespace) == (&live.cluster_file, &live.namespace);
        ensure!(!are_one, "--archive-namespace must differ from --fdb-namespace");
        let is_readable =
            archive.cluster_file == live.cluster_file || std::fs::File::open(&archive.cluster_file).is_ok();
        ensure!(is_readable, "--archive-fdb: cannot read {}", archive.cluster_file.display());
        Ok([kupon_store::fdb::open(&live)?, kupon_store::fdb::open(&archive)?])
    }
}
