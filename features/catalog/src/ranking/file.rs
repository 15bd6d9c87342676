//! A board on disk, which spares a start the replay of all sales. Blocking.

use super::board::{Board, Standing};
use crate::numbers::{Numbered, ProductNumbers};
use crate::score::HalfLife;
use kupon_domain::Id;
use kupon_store::log::Bookmark;
use std::io::{self, Write};
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Raised by any change to the contents. It seeds the checksum, so another edition reads as damage.
const EDITION: u64 = 1;

pub(super) fn encode(board: &Board, ids: &Numbered) -> Vec<u8> {
    let known: Vec<_> = ids.iter().zip(&board.standings).filter(|(_, it)| **it != Standing::default()).collect();
    postcard::to_stdvec(&(board.half_life, board.bookmark, &board.categories, known)).expect("a board can be encoded")
}

pub(super) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = std::fs::File::create(&draft)?;
    file.write_all(&xxh3_64_with_seed(contents, EDITION).to_le_bytes())?;
    file.write_all(contents)?;
    std::fs::rename(draft, path)
}

/// `None` unless the file is there and whole.
pub(super) fn read(path: &Path, numbers: &ProductNumbers) -> Option<Board> {
    let bytes = std::fs::read(path).ok()?;
    let (_, contents) = bytes
        .split_first_chunk()
        .filter(|(sum, contents)| **sum == xxh3_64_with_seed(contents, EDITION).to_le_bytes())?;
    let (half_life, bookmark, categories, known): (HalfLife, Bookmark, Numbered, Vec<(Id, Standing)>) =
        postcard::from_bytes(contents).ok()?;
    let mut board = Board::new(half_life);
    (board.bookmark, board.categories) = (bookmark, categories);
    for (number, (_, standing)) in numbers.of(known.iter().map(|(id, _)| id)).into_iter().zip(known) {
        board.change(number, |empty| *empty = standing);
    }
    Some(board)
}
