//! Text as words that match whatever their case and accents.
//!
//! Korean, Chinese, Japanese and Thai do not space every word, so each of their characters is a
//! word of its own here, and a query looks for them side by side.

use kupon_domain::{Invalid, limits::QUERY_CHARS_MAX};
use tantivy::query::{EmptyQuery, PhraseQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, SimpleTokenizer, TextAnalyzer};
use tantivy::{Index, Term};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

const ANALYZER: &str = "words";

/// ASCII folding comes first, which makes an `i` of Turkish `ı`, and an `ss` of `ß`.
fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(SimpleTokenizer::default()).filter(AsciiFoldingFilter).filter(LowerCaser).build()
}

pub(super) fn register(index: &Index) {
    index.tokenizers().register(ANALYZER, analyzer());
}

/// For a field that is given the result of `fold`.
pub fn words_field() -> TextOptions {
    let indexing = TextFieldIndexing::default().set_tokenizer(ANALYZER).set_fieldnorms(false);
    TextOptions::default().set_indexing_options(indexing.set_index_option(IndexRecordOption::WithFreqsAndPositions))
}

/// For a field whose values match only whole.
pub fn label_field() -> TextOptions {
    TextOptions::default().set_indexing_options(TextFieldIndexing::default().set_tokenizer("raw").set_fieldnorms(false))
}

pub fn check_words(text: Option<&str>) -> Result<(), Invalid> {
    match text.is_some_and(|text| text.chars().count() > QUERY_CHARS_MAX) {
        true => Err(Invalid::value("q", format!("the limit is {QUERY_CHARS_MAX} characters"))),
        false => Ok(()),
    }
}

fn is_in_word(char: char) -> bool {
    char.is_alphanumeric() || is_combining_mark(char)
}

/// Of Latin, Greek and Cyrillic; Hebrew; and Arabic. The marks of other scripts make other letters.
fn is_accent(char: char) -> bool {
    is_combining_mark(char) && matches!(char, '\u{300}'..='\u{36F}' | '\u{591}'..='\u{5C7}' | '\u{64B}'..='\u{65F}')
}

fn is_unspaced(char: char) -> bool {
    matches!(char, '\u{E00}'..='\u{E7F}' | '\u{1100}'..='\u{11FF}' | '\u{3040}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}')
}

pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.into();
    }
    // Signs go first, or `™` would join its word as `TM`.
    let words = text.chars().map(|char| if is_in_word(char) { char } else { ' ' });
    let mut folded = String::with_capacity(text.len());
    for char in words.nfkd().filter(|&char| !is_accent(char)).nfc() {
        match char {
            'ς' => folded.push('σ'),
            _ if is_unspaced(char) => folded.extend([' ', char, ' ']),
            _ => folded.push(char),
        }
    }
    folded
}

/// Each word of `text` as it is indexed, with the query for it. Signs alone give one that finds nothing.
pub fn word_queries(field: Field, text: &str) -> Vec<(String, Box<dyn Query>)> {
    let (mut analyzer, mut words) = (analyzer(), Vec::new());
    for word in text.split(|char| !is_in_word(char)) {
        let mut tokens = Vec::new();
        analyzer.token_stream(&fold(word)).process(&mut |token| tokens.push(token.text.clone()));
        let terms: Vec<_> = tokens.iter().map(|token| Term::from_field_text(field, token)).collect();
        let query: Box<dyn Query> = match terms.as_slice() {
            [] => continue,
            [term] => Box::new(TermQuery::new(term.clone(), IndexRecordOption::Basic)),
            _ => Box::new(PhraseQuery::new(terms)),
        };
        words.push((tokens.join(" "), query));
    }
    if words.is_empty() { vec![(String::new(), Box::new(EmptyQuery))] } else { words }
}

/// The same comparison without an index, for a list that is in memory. A part of a word matches too.
pub struct TextFinder {
    analyzer: TextAnalyzer,
    wanted: String,
}

impl TextFinder {
    pub fn new(query: &str) -> Result<Self, Invalid> {
        check_words(Some(query))?;
        let mut finder = Self { analyzer: analyzer(), wanted: String::new() };
        finder.wanted = finder.words(&[query]);
        Ok(finder)
    }

    pub fn finds(&mut self, texts: &[&str]) -> bool {
        let words = self.words(texts);
        self.wanted.split_whitespace().all(|wanted| words.contains(wanted))
    }

    fn words(&mut self, texts: &[&str]) -> String {
        let mut words = String::new();
        for text in texts {
            self.analyzer.token_stream(&fold(text)).process(&mut |token| words.extend([&token.text, " "]));
        }
        words
    }
}
