//! Cuts a stream of bytes into server-sent events.

/// Events' names are not kept, since services repeat them in the data.
#[derive(Default)]
pub struct Events {
    /// The id of the last whole event that had one, from which a lost stream can be resumed.
    pub last_id: Option<String>,
    /// How long the server asks clients to wait before they reconnect.
    pub retry_ms: Option<u64>,
    coming_id: Option<String>,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The event's data lines so far, each with a line feed after it.
    data: Vec<u8>,
    /// The last read ended in CR, so an LF that follows is part of the same line end.
    after_cr: bool,
}

impl Events {
    /// Gives `event` each event that these bytes complete.
    pub fn feed<E>(
        &mut self,
        mut bytes: &[u8],
        event: &mut impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_cr) && bytes[0] == b'\n' {
                bytes = &bytes[1..];
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else { break };
            self.after_cr = bytes[end] == b'\r';
            if self.line.is_empty() {
                self.take_line(&bytes[..end], event)?;
            } else {
                let mut line = std::mem::take(&mut self.line);
                line.extend_from_slice(&bytes[..end]);
                self.take_line(&line, event)?;
            }
            bytes = &bytes[end + 1..];
        }
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    /// Some servers leave the blank line off their last event.
    pub fn end<E>(&mut self, event: &mut impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
        self.feed(b"\n\n\n", event)
    }

    fn take_line<E>(
        &mut self,
        line: &[u8],
        event: &mut impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if let Some(value) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(value);
            self.data.push(b'\n');
        } else if line.is_empty() {
            match self.data.trim_ascii() {
                [] => {}
                data => event(&super::text::decode(data))?,
            }
            self.data.clear();
            self.last_id = self.coming_id.take().or(self.last_id.take());
        } else if let Some(id) = line.strip_prefix(b"id:") {
            self.coming_id = Some(super::text::decode(id.trim_ascii()).into());
        } else if let Some(ms) = line.strip_prefix(b"retry:") {
            self.retry_ms = super::text::decode(ms.trim_ascii()).parse().ok();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(pieces: &[&[u8]]) -> Vec<String> {
        let (mut events, mut found) = (Events::default(), Vec::new());
        let mut keep = |data: &str| {
            found.push(data.to_string());
            Ok::<(), ()>(())
        };
        pieces.iter().for_each(|piece| events.feed(piece, &mut keep).unwrap());
        events.end(&mut keep).unwrap();
        found
    }

    #[test]
    fn every_split_and_line_end_gives_the_same_events() {
        let stream =
            "\u{feff}data:é😀\n\n: hi\n\nevent: a\ndata:[1,\n: hi\ndata:2]\n\ndata:\n\ndata: end";
        for line_end in ["\n", "\r\n", "\r"] {
            let bytes = stream.replace('\n', line_end).into_bytes();
            for first in 0..=bytes.len() {
                for second in first..=bytes.len() {
                    let pieces = [&bytes[..first], &bytes[first..second], &bytes[second..]];
                    assert_eq!(events(&pieces), ["é😀", "[1,\n2]", "end"], "{pieces:?}");
                }
            }
        }
    }
}
