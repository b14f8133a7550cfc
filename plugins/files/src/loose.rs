//! What to do when a search text is not in the file exactly: match whole lines but for the whitespace at their ends,
//! or else show the nearest thing. Every line here ends in LF.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use memchr::memmem;
use similar::{DiffOp, DiffTag};

use crate::{
    diff::compare,
    text::{count_newlines, lines, push_numbered, without_ending},
};

/// The offsets of the lines at which `search` matches.
pub fn find(flat: &[u8], search: &[u8]) -> Vec<usize> {
    if search.trim_ascii().is_empty() {
        return Vec::new();
    }
    let trimmed = |text| {
        let mut trimmed = vec![b'\n'];
        for line in lines(text) {
            trimmed.extend_from_slice(line.trim_ascii());
            trimmed.push(b'\n');
        }
        trimmed
    };
    let (file, search) = (trimmed(flat), trimmed(search));
    let finder = memmem::Finder::new(&search);
    let (mut starts, mut from, mut offset, mut rest) = (Vec::new(), 0, 0, lines(flat));
    while let Some(at) = finder.find(&file[from..]).map(|at| from + at) {
        let passed = count_newlines(&file[from.saturating_sub(1)..at]);
        offset += rest.by_ref().take(passed).map(<[u8]>::len).sum::<usize>();
        starts.push(offset);
        from = at + 1;
        if starts.len() == 100 {
            break;
        }
    }
    starts
}

/// The range that matched at `start`, and the replacement indented to fit there.
/// None if the two are nested differently, which in Python or YAML is other code.
pub fn fit(
    flat: &[u8],
    start: usize,
    search: &[u8],
    replace: &[u8],
) -> Option<(Range<usize>, Vec<u8>)> {
    let wanted: Vec<_> = lines(search).map(without_ending).collect();
    let found: Vec<_> = lines(&flat[start..]).take(wanted.len()).collect();
    let indents = Indents::of(&wanted, &found)?;
    let new: Vec<_> = lines(replace).map(without_ending).collect();

    let mut fitted = Vec::new();
    for (tag, from, to) in compare(&wanted, &new).iter().map(DiffOp::as_tag_tuple) {
        if tag == DiffTag::Equal {
            fitted.extend(found[from].iter().map(|line| without_ending(line).to_vec()));
        } else {
            for line in &new[to] {
                fitted.push(indents.apply(line)?);
            }
        }
    }
    let mut fitted = fitted.join(&b'\n');
    let mut end = start + found.iter().map(|line| line.len()).sum::<usize>();
    let (file_ends, search_ends) = (flat[..end].ends_with(b"\n"), search.ends_with(b"\n"));
    end -= usize::from(file_ends && !search_ends);
    if replace.ends_with(b"\n") && (file_ends || !search_ends) {
        fitted.push(b'\n');
    }
    Some((start..end, fitted))
}

fn indent(line: &[u8]) -> &[u8] {
    &line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]
}

/// Each indent of the search text with the file's own for it, shallowest first.
struct Indents<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Indents<'a> {
    fn of(wanted: &[&'a [u8]], found: &[&'a [u8]]) -> Option<Self> {
        let pairs = wanted.iter().zip(found).filter(|(line, _)| !line.trim_ascii().is_empty());
        let pairs: BTreeSet<_> =
            pairs.map(|(wanted, found)| (indent(wanted), indent(found))).collect();
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_by_key(|(wanted, _)| wanted.len());
        let deepens = pairs.is_sorted_by(|a, b| a.0.len() < b.0.len() && a.1.len() < b.1.len());
        deepens.then_some(Self(pairs))
    }

    /// None if the line would have to go left of the margin, or between two levels of the file's tabs.
    fn apply(&self, line: &[u8]) -> Option<Vec<u8>> {
        let (own, text) = line.split_at(indent(line).len());
        if text.is_empty() {
            return Some(Vec::new());
        }
        let (first, last) = (self.0.first()?, self.0.last()?);
        let (wanted, found) =
            self.0.iter().rfind(|(wanted, _)| wanted.len() <= own.len()).unwrap_or(first);
        let theirs = *own.last().or(last.0.last()).unwrap_or(&b' ');
        let ours = *last.1.last().unwrap_or(&theirs);
        // So many of the file's characters stand for so many of the search text's.
        let (ours_step, theirs_step) = match (ours, theirs) {
            _ if self.0.len() > 1 => (last.1.len() - first.1.len(), last.0.len() - first.0.len()),
            _ if ours == theirs => (1, 1),
            _ if !last.0.is_empty() => (last.1.len(), last.0.len()),
            (b'\t', _) => (1, 4),
            _ => (4, 1),
        };
        let scaled = own.len().abs_diff(wanted.len()) * ours_step;
        let (steps, left_over) = (scaled / theirs_step, scaled % theirs_step / ours_step);
        Some(if own.len() >= wanted.len() {
            [found, &vec![ours; steps][..], &vec![b' '; left_over], text].concat()
        } else {
            [&found[..found.len().checked_sub(steps).filter(|_| left_over == 0)?], text].concat()
        })
    }
}

/// The stretches of the file that are most like `search`, to end an error with. Blank if nothing is like it.
pub fn closest(flat: &[u8], search: &[u8]) -> String {
    let wanted: Vec<_> = lines(search).map(<[u8]>::trim_ascii).collect();
    let mut places = BTreeMap::new();
    for (index, line) in wanted.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        places.entry(*line).or_insert(index);
    }
    // A line that both have votes for where the search text would start. Longer lines say more.
    let mut votes = BTreeMap::<usize, usize>::new();
    for (number, line) in lines(flat).map(<[u8]>::trim_ascii).enumerate() {
        if let Some(index) = places.get(line) {
            *votes.entry(number.saturating_sub(*index)).or_default() += line.len();
        }
    }
    let mut ranked = Vec::from_iter(votes);
    ranked.sort_by_key(|(_, votes)| Reverse(*votes));
    let best = ranked.first().map_or(0, |(_, votes)| *votes);
    let mut starts: Vec<_> =
        ranked.iter().take(3).filter(|(_, votes)| *votes == best).map(|(at, _)| *at).collect();
    if starts.is_empty()
        && let Some((line, index)) = places.iter().max_by_key(|(line, _)| line.len())
    {
        let pieces = [2, 3].into_iter().flat_map(|parts| line.chunks(line.len().div_ceil(parts)));
        let at =
            pieces.filter(|piece| piece.len() >= 4).find_map(|piece| memmem::find(flat, piece));
        starts.extend(at.map(|at| count_newlines(&flat[..at]).saturating_sub(*index)));
    }

    let mut shown = String::new();
    for start in &starts {
        shown += if shown.is_empty() { " The closest text is:\n" } else { "or:\n" };
        for (index, line) in
            lines(flat).enumerate().skip(*start).take((wanted.len() + 1).min(60 / starts.len()))
        {
            push_numbered(&mut shown, index + 1, line, 300);
        }
    }
    shown.trim_end().into()
}
