//! The files that a run reads and writes.

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use std::io::{BufRead, BufReader, Read};
use std::{fs::File, path::Path};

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

/// Parses each line that is not blank. An error names the file and the line.
pub fn read_lines<T>(path: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    let lines = BufReader::new(open_text(path).with_context(|| path.display().to_string())?).lines().zip(1..);
    let filled = lines.filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    let place = |number: u64| format!("{}, line {number}", path.display());
    filled
        .map(|(line, number)| line.map_err(Into::into).and_then(|it| parse(it.trim())).with_context(|| place(number)))
        .collect()
}

pub fn read_csv<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let read = || anyhow::Ok(csv::Reader::from_reader(open_text(path)?).deserialize().collect::<Result<_, _>>()?);
    read().with_context(|| path.display().to_string())
}

pub fn read_ndjson<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let rows = |text| serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter().collect::<Result<_, _>>();
    open_text(path).and_then(|text| Ok(rows(text)?)).with_context(|| path.display().to_string())
}
