//! A request's body of NDJSON, read as a file is.

use super::lines::{LINE_BYTES_MAX, Lines};
use bytes::Bytes;
use kupon_domain::{Invalid, InvalidKind};
use std::{io::Cursor, sync::Arc};

const POSTED_LINES_MAX: u64 = 200_000;
const POSTED_BYTES_MAX: u64 = 64 << 20;

/// The lines of a posted body that are not blank, each with its number.
pub fn split_lines(body: Bytes) -> Result<Vec<(u64, Bytes)>, Invalid> {
    let damaged = |error| Invalid::unreadable(format!("the gzip data is damaged or cut off: {error}"));
    let mut reader = Lines::over(Cursor::new(body), Arc::default(), LINE_BYTES_MAX).map_err(damaged)?;
    let mut lines = Vec::new();
    reader.cut_off_at(POSTED_BYTES_MAX + 1);
    while reader.advance().map_err(damaged)? {
        if reader.number > POSTED_LINES_MAX || reader.is_cut_off() {
            let problem =
                format!("the limit is {POSTED_LINES_MAX} lines and 64 MiB of text a request; send it in parts");
            return Err(Invalid { kind: InvalidKind::TooLarge, ..Invalid::value("", problem) });
        }
        match reader.bytes().trim_ascii() {
            [] => {}
            b"{" | [b'['] | [b'[', b'{', ..] if lines.is_empty() => {
                return Err(Invalid::unreadable(
                    "the body is a JSON array, or spans lines; write one object a line (NDJSON)",
                ));
            }
            _ => lines.push((reader.number, Bytes::copy_from_slice(reader.bytes()))),
        }
    }
    Ok(lines)
}

/// Refuses a line that `split_lines` has cut off.
pub fn check_line(line: &[u8]) -> Result<&[u8], Invalid> {
    let too_long = || Invalid::value("", format!("the line is longer than the limit of {LINE_BYTES_MAX} bytes"));
    Some(line).filter(|line| line.len() <= LINE_BYTES_MAX).ok_or_else(too_long)
}
