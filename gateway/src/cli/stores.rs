//! Opens the live store and the archive.

use anyhow::{Result, ensure};
use kupon_domain::Id;
use kupon_store::{Store, embedded};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// It is mostly written, and read a user at a time.
const ARCHIVE_CACHE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct ArchiveOptions {
    /// How long after its end a coupon moves to the archive
    #[arg(long, env = "KUPON_ARCHIVE_AFTER", default_value = "30d", value_parser = humantime::parse_duration)]
    pub archive_after: Duration,
    /// How long it stays there before it is deleted for good
    #[arg(long, env = "KUPON_KEEP_ARCHIVE", default_value = "10years", value_parser = humantime::parse_duration)]
    pub keep_archive: Duration,
    /// The most coupons that a node moves in a second while it serves shoppers
    #[arg(long, env = "KUPON_ARCHIVE_RATE", default_value_t = 60_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub archive_rate: u32,
    /// The archive's folder, without --fdb [default: `archive` in the data folder]
    #[arg(long, env = "KUPON_ARCHIVE_DATA", conflicts_with = "fdb")]
    archive_data: Option<PathBuf>,
    /// The cluster file of the archive's FoundationDB [default: --fdb]
    #[arg(long, env = "KUPON_ARCHIVE_FDB", requires = "fdb")]
    archive_fdb: Option<PathBuf>,
    /// Prefixes the archive's keys [default: --fdb-namespace with `-archive` added]
    #[arg(long, env = "KUPON_ARCHIVE_NAMESPACE", requires = "fdb")]
    archive_namespace: Option<Id>,
    /// Go on with this archive although it lacks earlier coupons, which are given up
    #[arg(long, env = "KUPON_ADOPT_ARCHIVE", value_parser = clap::builder::BoolishValueParser::new())]
    pub adopt_archive: bool,
}

impl ArchiveOptions {
    /// The live store, then the archive.
    pub fn open_embedded(&self, data: &Path, disk_reserve_bytes: Option<u64>) -> Result<[Store; 2]> {
        let folder = self.archive_data.clone().unwrap_or_else(|| data.join("archive"));
        ensure!(folder != data, "--archive-data must differ from --data");
        super::data_folder::create_private(&folder)?;
        let options = embedded::Options { disk_reserve_bytes, ..Default::default() };
        let live = embedded::open(data, &options)?;
        Ok([live, embedded::open(&folder, &embedded::Options { cache_bytes: ARCHIVE_CACHE_BYTES, ..options })?])
    }

    /// The same on FoundationDB.
    #[cfg(feature = "fdb")]
    pub fn open_fdb(&self, live: kupon_store::fdb::Options) -> Result<[Store; 2]> {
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
