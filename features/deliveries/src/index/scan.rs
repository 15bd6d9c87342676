//! One search: the counts of all that match, and the first places after a cursor.

use super::DeliveryFilter;
use super::documents::{FIELDS, labels, standing};
use super::segment::{Clause, Segment};
use crate::delivery::State;
use kupon_domain::{Id, Timestamp};
use kupon_search::word_queries;
use roaring::RoaringBitmap;
use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};
use tantivy::query::{EnableScoring, Query, TermQuery, Weight};
use tantivy::{Term, schema::IndexRecordOption};

/// A delivery's earliest event, and its number.
type Place = (Timestamp, Id);
type Clauses = Vec<(Clause, Box<dyn Weight>)>;

pub(super) fn search(
    segments: &[Segment],
    filter: &DeliveryFilter,
    after: Option<Place>,
    count: usize,
) -> tantivy::Result<(Vec<Place>, [u64; State::ALL.len()])> {
    let (clauses, mut counts, mut streams) = (clauses(filter)?, [0; State::ALL.len()], Vec::new());
    let sets = segments.iter().map(|segment| matching(segment, &clauses)).collect::<tantivy::Result<Vec<_>>>()?;
    let states = State::ALL.into_iter().filter(|state| filter.state.is_none_or(|asked| asked == *state));
    let standings = states.flat_map(|state| [(state, false), (state, true)]);
    let standings = Vec::from_iter(standings.filter(|(_, is_late)| filter.late.is_none_or(|asked| asked == *is_late)));
    for (Segment { ranks, .. }, found) in segments.iter().zip(&sets).filter(|(_, found)| !found.is_empty()) {
        let after =
            after.as_ref().map(|(time, number)| ranks.numbers_up_to(number).map(|it| (*time, it))).transpose()?;
        for &(state, is_late) in &standings {
            let all = &ranks.of_standings[standing(state, is_late)];
            let older_than = |time| ranks.first_after(all, time, u64::MAX);
            let (start, end) = (filter.to.map_or(all.start, older_than), filter.from.map_or(all.end, older_than));
            counts[state as usize] += found.range_cardinality(start..end.max(start));
            let start = after.map_or(start, |(time, numbers)| ranks.first_after(all, time, numbers).max(start));
            streams.extend((start < end).then(|| (ranks, found.range(start..end).take(count))));
        }
    }
    // A number is slow to read, so only those are read that are on the page, or tie with its last.
    let all_streams = 0..streams.len();
    let mut next = |at: usize| streams[at].1.next().map(|rank| (streams[at].0.time(rank), at, rank));
    let (mut heads, mut near) = (BinaryHeap::new(), Vec::<(Timestamp, usize, u32)>::new());
    heads.extend(all_streams.filter_map(&mut next));
    while let Some(head) = heads.pop().filter(|(time, ..)| near.get(count - 1).is_none_or(|last| last.0 == *time)) {
        heads.extend(next(head.1));
        near.push(head);
    }
    let places = near.into_iter().map(|(time, at, rank)| Ok((Reverse(time), streams[at].0.number(rank)?)));
    let mut places = places.collect::<tantivy::Result<Vec<_>>>()?;
    places.sort_unstable();
    Ok((places.into_iter().take(count).map(|(Reverse(time), number)| (time, number)).collect(), counts))
}

fn clauses(filter: &DeliveryFilter) -> tantivy::Result<Clauses> {
    let labels =
        labels(filter.seller.as_ref(), filter.user.as_ref(), filter.region.as_ref()).into_iter().map(|label| {
            let query = TermQuery::new(Term::from_field_text(FIELDS.label, &label), IndexRecordOption::Basic);
            ((FIELDS.label, label), Box::new(query) as Box<dyn Query>)
        });
    let text = filter.text.iter().filter(|text| !text.trim().is_empty());
    let words =
        text.flat_map(|text| word_queries(FIELDS.words, text)).map(|(word, query)| ((FIELDS.words, word), query));
    let scoring = EnableScoring::disabled_from_schema(&FIELDS.schema);
    labels.chain(words).map(|(clause, query)| Ok((clause, query.weight(scoring)?))).collect()
}

fn matching(segment: &Segment, clauses: &Clauses) -> tantivy::Result<Arc<RoaringBitmap>> {
    let mut sets = Vec::from_iter((clauses.is_empty() || segment.has_deletes()).then(|| segment.alive.clone()));
    for (clause, weight) in clauses {
        match segment.find(clause, &**weight)? {
            found if found.is_empty() => return Ok(found),
            found => sets.push(found),
        }
    }
    sets.sort_by_cached_key(|set| set.len());
    Ok(sets.into_iter().reduce(|found, set| Arc::new(&*found & &*set)).unwrap_or_default())
}
