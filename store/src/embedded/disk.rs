//! Guards against the disk: one that is filling up, and one that has forgotten commits.

use super::OpenError;
use crate::Priority;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

const RESERVE_BYTES_MAX: u64 = 256 << 20;
const CONTROL_RESERVE_BYTES: u64 = 256 << 10;

pub(super) struct Disk {
    folder: PathBuf,
    reserve_bytes: u64,
    /// The last acknowledged commit. It is not synced, so it may lag the tables but never leads them.
    marker: File,
}

impl Disk {
    /// fjall drops whatever follows damage in its journal, so `found` is checked against the marker.
    pub fn open(folder: &Path, reserve_bytes: Option<u64>, found: u64) -> Result<Self, OpenError> {
        let failed = |error: io::Error| OpenError::Other(folder.into(), error.to_string());
        let path = folder.join("last-commit");
        let mut marker =
            File::options().read(true).write(true).create(true).truncate(false).open(&path).map_err(failed)?;
        let mut bytes = Vec::new();
        marker.read_to_end(&mut bytes).map_err(failed)?;
        let expected = bytes.try_into().map_or(0, u64::from_be_bytes);
        if found < expected {
            return Err(OpenError::WentBackwards { folder: folder.into(), marker: path, found, expected });
        }
        let tenth = fs4::total_space(folder).map_err(failed)? / 10;
        Ok(Self { folder: folder.into(), reserve_bytes: reserve_bytes.unwrap_or(tenth.min(RESERVE_BYTES_MAX)), marker })
    }

    pub fn note_commit(&mut self, version: u64) -> io::Result<()> {
        self.marker.rewind()?;
        self.marker.write_all(&version.to_be_bytes())
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        fs4::available_space(&self.folder)
    }

    /// A failed write would stop fjall until a restart, so writes are refused before the space is gone.
    pub fn reserve_bytes(&self, priority: Priority) -> u64 {
        match priority {
            Priority::Bulk | Priority::BulkUnderWay => self.reserve_bytes.saturating_mul(2),
            Priority::Normal => self.reserve_bytes,
            Priority::Cleanup | Priority::Control => CONTROL_RESERVE_BYTES,
        }
    }
}
