//! One search: the counts of all that match, and the first places after a cursor.

use super::DeliveryFilter;
use super::documents::{FIELDS, labels};
use super::segment::Segment;
use crate::search::word_queries;
use kupon_domain::{Id, Timestamp, delivery::State};
use roaring::RoaringBitmap;
use std::cmp::Reverse;
use tantivy::query::{EnableScoring, Query, TermQuery, Weight};
use tantivy::{Term, schema::IndexRecordOption};

/// A delivery's earliest event, and its number.
type Place = (Timestamp, Id);

pub(super) fn search(
    segments: &[Segment],
    filter: &DeliveryFilter,
    after: Option<Place>,
    count: usize,
) -> tantivy::Result<(Vec<Place>, [u64; State::ALL.len()])> {
    let (clauses, mut counts, mut first) = (clauses(filter)?, [0; State::ALL.len()], Vec::new());
    for segment in segments {
        let (found, ranks) = (matching(segment, filter, &clauses)?, &*segment.ranks);
        counts.iter_mut().zip(&ranks.in_state).for_each(|(count, all)| *count += found.intersection_len(all));
        let start = after.as_ref().filter(|_| !found.is_empty()).map_or(Ok(0), |after| ranks.after(after))?;
        first.extend(found.range(start..).take(count).map(|rank| (Reverse(ranks.time(rank)), ranks, rank)));
    }
    // A number is slow to read, so only those are read that may be on the page.
    first.sort_by_key(|(time, ..)| *time);
    let last = first.get(count - 1).map(|(time, ..)| *time);
    let near = first.into_iter().take_while(|(time, ..)| last.is_none_or(|last| *time <= last));
    let mut places =
        near.map(|(time, ranks, rank)| Ok((time, ranks.number(rank)?))).collect::<tantivy::Result<Vec<_>>>()?;
    places.sort_unstable();
    Ok((places.into_iter().take(count).map(|(Reverse(time), number)| (time, number)).collect(), counts))
}

/// Each with a name of its own.
fn clauses(filter: &DeliveryFilter) -> tantivy::Result<Vec<(String, Box<dyn Weight>)>> {
    let labels =
        labels(filter.seller.as_ref(), filter.user.as_ref(), filter.region.as_ref()).into_iter().map(|label| {
            let query = TermQuery::new(Term::from_field_text(FIELDS.label, &label), IndexRecordOption::Basic);
            (label, Box::new(query) as Box<dyn Query>)
        });
    let text = filter.text.iter().filter(|text| !text.trim().is_empty());
    let words = text.flat_map(|text| word_queries(FIELDS.words, text)).map(|(word, query)| (format!(" {word}"), query));
    let scoring = EnableScoring::disabled_from_schema(&FIELDS.schema);
    labels.chain(words).map(|(name, query)| Ok((name, query.weight(scoring)?))).collect()
}

fn matching(
    segment: &Segment,
    filter: &DeliveryFilter,
    clauses: &[(String, Box<dyn Weight>)],
) -> tantivy::Result<RoaringBitmap> {
    let (ranks, mut of_clauses) = (&*segment.ranks, Vec::new());
    for (name, weight) in clauses {
        match segment.find(name, &**weight)? {
            found if found.is_empty() => return Ok(RoaringBitmap::new()),
            found => of_clauses.push(found),
        }
    }
    let mut sets: Vec<&RoaringBitmap> = of_clauses.iter().chain([&segment.alive]).map(|set| &**set).collect();
    sets.extend(filter.state.map(|state| &ranks.in_state[state as usize]));
    sets.extend((filter.late == Some(true)).then_some(&ranks.late));
    sets.sort_by_cached_key(|set| set.len());
    let mut found = sets[0].clone();
    filter.to.inspect(|&to| _ = found.remove_range(..ranks.before(to)));
    filter.from.inspect(|&from| _ = found.remove_range(ranks.before(from)..));
    sets[1..].iter().for_each(|set| found &= *set);
    Ok(if filter.late == Some(false) { found - &ranks.late } else { found })
}
