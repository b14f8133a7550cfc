//! Keeps the head and the tail of a command's output, however much there is.

/// The size of each.
const KEPT: usize = 1 << 20;
/// How far a cut moves to fall between lines.
const LONG_LINE: usize = 4096;

#[derive(Default)]
pub struct Output {
    head: Vec<u8>,
    /// How many bytes are missing between the two.
    dropped: u64,
    tail: Vec<u8>,
}

impl Output {
    /// Adds bytes, before which `skipped` others were lost.
    pub fn push(&mut self, skipped: u64, bytes: &[u8]) {
        if skipped > 0 {
            self.dropped += skipped + self.tail.len() as u64;
            self.tail.clear();
        }
        let room = if self.dropped == 0 { KEPT - self.head.len() } else { 0 };
        let (head, tail) = bytes.split_at(room.min(bytes.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        // Letting it double first keeps the copying in proportion to the output.
        if self.tail.len() > 2 * KEPT {
            self.shorten();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_empty() && self.tail.is_empty()
    }

    pub fn into_text(mut self) -> String {
        self.shorten();
        if self.dropped == 0 {
            return String::from_utf8_lossy(&[self.head, self.tail].concat()).into_owned();
        }
        // Whole lines only: half of a secret would not be masked.
        let part_line = self.head.iter().rev().take(LONG_LINE).position(|byte| *byte == b'\n');
        let head = &self.head[..self.head.len() - part_line.unwrap_or(0)];
        let tail = from_next_line(&self.tail);
        let cut = self.head.len() - head.len() + self.tail.len() - tail.len();
        format!(
            "{}[… {} bytes of output were not kept …]\n{}",
            String::from_utf8_lossy(head),
            self.dropped + cut as u64,
            String::from_utf8_lossy(tail)
        )
    }

    fn shorten(&mut self) {
        let excess = self.tail.len().saturating_sub(KEPT);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}

/// Leaves out the rest of a line whose start was cut off.
pub fn from_next_line(bytes: &[u8]) -> &[u8] {
    let end = bytes.iter().take(LONG_LINE).position(|byte| *byte == b'\n');
    &bytes[end.map_or(0, |end| end + 1)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(count: usize) -> String {
        (0..count).map(|number| format!("é{number}\n")).collect()
    }

    fn kept(text: &str, piece: usize) -> String {
        let mut output = Output::default();
        text.as_bytes().chunks(piece).for_each(|bytes| output.push(0, bytes));
        output.into_text()
    }

    #[test]
    fn output_that_fits_is_kept_whole_however_it_arrives() {
        let text = numbers(200_000);
        assert!(text.len() > KEPT);
        for piece in [7, 4096, usize::MAX] {
            assert!(kept(&text, piece) == text);
        }
    }

    #[test]
    fn huge_output_keeps_whole_lines_of_both_ends_and_counts_the_rest() {
        let text = numbers(900_000);
        for piece in [1001, 65_536, usize::MAX] {
            let kept = kept(&text, piece);
            let (head, rest) = kept.split_once("[… ").unwrap();
            let (count, tail) = rest.split_once(" bytes of output were not kept …]\n").unwrap();
            assert!(text.starts_with(head) && head.ends_with('\n'));
            assert!(text.ends_with(tail) && tail.starts_with('é'));
            assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), text.len());
            assert!(head.len() + tail.len() <= 2 * KEPT);
        }
    }

    #[test]
    fn bytes_that_were_never_read_are_marked_where_they_are_missing() {
        let mut output = Output::default();
        output.push(0, b"one\ntw");
        output.push(100, b"ne\nten\n");
        assert_eq!(output.into_text(), "one\n[… 105 bytes of output were not kept …]\nten\n");
    }
}
