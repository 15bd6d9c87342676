//! An index's files, and where in its log they stand.

use super::{Indexed, words};
use kupon_store::log::Bookmark;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use std::path::Path;
use tantivy::{Index, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, Searcher, SegmentReader, TantivyError};
use tantivy::{merge_policy::LogMergePolicy, query::Weight};

const WRITER_BYTES: usize = 64 << 20;
/// Small, since a page reads one document from each of many blocks.
const STORE_BLOCK_BYTES: usize = 2_048;

pub(super) struct SearchIndex {
    pub writer: IndexWriter,
    reader: IndexReader,
    edition: u32,
}

/// Committed with the documents.
#[derive(Serialize, Deserialize)]
struct Payload {
    edition: u32,
    bookmark: Bookmark,
}

impl SearchIndex {
    /// Fails unless the files are whole, complete and of this edition.
    pub fn open<I: Indexed>(folder: &Path) -> tantivy::Result<(Self, Bookmark)> {
        let index = Index::open_in_dir(folder)?;
        let payload: Payload = serde_json::from_str(&index.load_metas()?.payload.unwrap_or_default())?;
        if payload.edition != I::EDITION || !index.validate_checksum()?.is_empty() {
            return Err(TantivyError::SystemError("it is damaged, or of another release".into()));
        }
        Ok((Self::new::<I>(index)?, payload.bookmark))
    }

    /// Replaces whatever is in `folder`.
    pub fn create<I: Indexed>(folder: &Path) -> tantivy::Result<Self> {
        _ = std::fs::remove_dir_all(folder);
        std::fs::create_dir_all(folder)?;
        let settings = IndexSettings {
            docstore_blocksize: STORE_BLOCK_BYTES,
            docstore_compress_dedicated_thread: false,
            ..Default::default()
        };
        Self::new::<I>(Index::builder().schema(I::schema()).settings(settings).create_in_dir(folder)?)
    }

    fn new<I: Indexed>(index: Index) -> tantivy::Result<Self> {
        words::register(&index);
        let options = tantivy::indexer::IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES);
        let writer = index.writer_with_options(options.num_merge_threads(1).build())?;
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge(I::MERGED_DOCUMENTS_MAX);
        writer.set_merge_policy(Box::new(policy));
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self { writer, reader, edition: I::EDITION })
    }

    pub fn commit(&mut self, bookmark: Bookmark) -> tantivy::Result<()> {
        let payload = serde_json::to_string(&Payload { edition: self.edition, bookmark })?;
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&payload);
        commit.commit().map(drop)
    }

    /// Whether segments have been merged since the last `searcher`.
    pub fn has_merged(&self) -> tantivy::Result<bool> {
        let searcher = self.reader.searcher();
        let is_known = |id| searcher.generation().segments().contains_key(id);
        Ok(!self.writer.index().searchable_segment_ids()?.iter().all(is_known))
    }

    /// Sees all that is committed.
    pub fn searcher(&self) -> tantivy::Result<Searcher> {
        self.reader.reload().map(|()| self.reader.searcher())
    }
}

/// The documents of a segment that a query finds, deleted ones too.
pub fn matching(weight: &dyn Weight, segment: &SegmentReader) -> tantivy::Result<RoaringBitmap> {
    let mut words = vec![[0_u8; 8]; segment.max_doc().div_ceil(64) as usize];
    weight.for_each_no_score(segment, &mut |docs| {
        for neighbours in docs.chunk_by(|a, b| a / 64 == b / 64) {
            let word = &mut words[neighbours[0] as usize / 64];
            *word = neighbours.iter().fold(u64::from_le_bytes(*word), |bits, doc| bits | 1 << (doc % 64)).to_le_bytes();
        }
    })?;
    Ok(RoaringBitmap::from_lsb0_bytes(0, words.as_flattened()))
}
