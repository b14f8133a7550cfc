//! Chooses what the user sees of a command's output while it runs: all of it, until it floods.

use std::time::{Duration, Instant};

use crate::output::from_next_line;

/// After this many bytes, only a sample is shown now and then.
const FLOOD: usize = 256 << 10;
const SAMPLE: usize = 2048;
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Live {
    seen: usize,
    /// The start of a character or, in a flood, of a line.
    held: Vec<u8>,
    /// The first line of what comes next has lost its start.
    broken: bool,
    quiet_until: Option<Instant>,
}

impl Live {
    /// `gap` says that output is missing before these bytes.
    pub fn next(&mut self, gap: bool, bytes: &[u8], now: Instant) -> Option<String> {
        let flooded = self.seen > FLOOD;
        self.seen = self.seen.saturating_add(bytes.len());
        let quiet = self.quiet_until.is_some_and(|end| now < end);
        let skip = if flooded { bytes.len().saturating_sub(SAMPLE) } else { 0 };
        if gap || skip > 0 || self.held.len() > SAMPLE {
            self.held.clear();
            self.broken = true;
        }
        self.held.extend(&bytes[skip..]);
        let end = if self.seen > FLOOD {
            self.held.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)
        } else {
            self.held.len() - self.held.utf8_chunks().last().map_or(0, |end| end.invalid().len())
        };
        if quiet || end == 0 {
            return None;
        }
        self.quiet_until = flooded.then(|| now + PAUSE);
        let shown: Vec<_> = self.held.drain(..end).collect();
        Some(if std::mem::take(&mut self.broken) {
            format!("…\n{}", String::from_utf8_lossy(from_next_line(&shown)))
        } else {
            String::from_utf8_lossy(&shown).into_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_two_reads_split_is_shown_whole() {
        let (mut live, text) = (Live::default(), "a€b😀");
        let shown =
            text.as_bytes().chunks(1).filter_map(|byte| live.next(false, byte, Instant::now()));
        assert_eq!(shown.collect::<String>(), text);
    }

    #[test]
    fn a_flood_is_sampled_in_whole_lines() {
        let (mut live, start, text) =
            (Live::default(), Instant::now(), "0123456789\n".repeat(1 << 20));
        let pieces = text.as_bytes().chunks(10_000).zip(0..);
        let shown: String = pieces
            .filter_map(|(bytes, tick)| {
                live.next(false, bytes, start + Duration::from_millis(tick))
            })
            .collect();
        assert!(shown.len() < 2 * FLOOD && shown.contains('…'));
        assert!(shown.lines().all(|line| line == "0123456789" || line == "…"));
    }
}
