//! The files that a run reads and writes.

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::{fs::File, io::Read, path::Path};

/// Call before a run, so that a wrong path does not cost its results. An earlier file stays as it is.
pub fn check_writable(path: &Path) -> Result<()> {
    let probe = match path.parent().filter(|_| !path.exists()) {
        Some(folder) => tempfile::tempfile_in(Path::new(".").join(folder)),
        None => File::options().append(true).open(path),
    };
    probe.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Unpacks a file whose name ends in `.gz`.
pub fn open_text(path: &Path) -> Result<impl Read + use<>> {
    let (file, is_packed) = (File::open(path)?, path.extension().is_some_and(|extension| extension == "gz"));
    let bytes: Box<dyn Read> =
        if is_packed { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}
