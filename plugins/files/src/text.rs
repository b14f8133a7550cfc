//! A file's text, apart from its byte order mark and encoding, so that both can be put back exactly.

use memchr::{memchr, memchr_iter, memmem};
use papr::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf8WithMark,
    Utf16 {
        big_endian: bool,
    },
    /// Not Unicode. The bytes are kept as they are, and only ASCII can be added to them.
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub struct Text {
    pub encoding: Encoding,
    /// Every line ends in CR alone, and `body` has LF for it.
    pub bare_cr: bool,
    /// UTF-8, unless the encoding is unknown. Line endings are the file's.
    pub body: Vec<u8>,
}

const MARK: &str = "\u{feff}";

pub const CONVERT: &str = "The file is not UTF-8 (it may be Windows-1252 or Shift-JIS)";

impl Text {
    pub fn decode(mut bytes: Vec<u8>) -> Result<Self> {
        let mut encoding = Encoding::Utf8;
        if let [first @ (0xFE | 0xFF), second @ (0xFE | 0xFF), rest @ ..] = &bytes[..]
            && first != second
        {
            let big_endian = *first == 0xFE;
            let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
            let (pairs, odd) = rest.as_chunks();
            let text: Result<String, _> =
                char::decode_utf16(pairs.iter().copied().map(unit)).collect();
            let text = text.ok().filter(|_| odd.is_empty());
            bytes = text
                .ok_or_else(|| {
                    Error::invalid(
                        "it is marked as UTF-16, but is not valid. Inspect it with `xxd`",
                    )
                })?
                .into();
            encoding = Encoding::Utf16 { big_endian };
        } else if str::from_utf8(&bytes).is_err() {
            encoding = Encoding::Unknown;
        } else if bytes.starts_with(MARK.as_bytes()) {
            bytes.drain(..MARK.len());
            encoding = Encoding::Utf8WithMark;
        }
        if memchr(0, &bytes[..bytes.len().min(8192)]).is_some() {
            return Err(Error::invalid(
                "it is binary, or UTF-16 with no byte order mark. Use a shell command, such as `file` or `xxd`",
            ));
        }
        let bare_cr = memchr(b'\n', &bytes).is_none() && memchr(b'\r', &bytes).is_some();
        if bare_cr {
            swap(&mut bytes, b'\r', b'\n');
        }
        Ok(Self { encoding, bare_cr, body: bytes })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut body = self.body.clone();
        if self.bare_cr {
            swap(&mut body, b'\n', b'\r');
        }
        match self.encoding {
            Encoding::Utf8 | Encoding::Unknown => body,
            Encoding::Utf8WithMark => [MARK.as_bytes(), &body].concat(),
            Encoding::Utf16 { big_endian } => {
                let unit = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                let text = String::from_utf8_lossy(&body);
                MARK.encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect()
            }
        }
    }

    /// Refuses new text that the file's encoding may not hold.
    pub fn admit(&self, new: &str) -> Result<()> {
        if self.encoding == Encoding::Unknown && !new.is_ascii() {
            return Err(Error::invalid(format!(
                "{CONVERT}, so only ASCII text can be matched or written. Edit round the other characters, or convert \
                 the file with `iconv` if the user agrees"
            )));
        }
        Ok(())
    }

    /// Replaces all of the text, in the encoding and line ending that the file has.
    pub fn set(&mut self, content: &str) -> Result<()> {
        self.admit(content)?;
        let marked = !matches!(self.encoding, Encoding::Utf8 | Encoding::Unknown);
        let content = content.strip_prefix(MARK).filter(|_| marked).unwrap_or(content);
        self.bare_cr &= !content.contains('\r');
        let mostly_crlf =
            2 * memmem::find_iter(&self.body, "\r\n").count() > count_newlines(&self.body);
        self.body = if mostly_crlf && !content.contains('\r') {
            content.replace('\n', "\r\n").into()
        } else {
            content.into()
        };
        Ok(())
    }
}

fn swap(bytes: &mut [u8], from: u8, to: u8) {
    bytes.iter_mut().filter(|byte| **byte == from).for_each(|byte| *byte = to);
}

pub fn count_newlines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

pub fn count_lines(bytes: &[u8]) -> usize {
    count_newlines(bytes) + usize::from(bytes.last().is_some_and(|last| *last != b'\n'))
}

/// Each with its ending.
pub fn lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line;
        (line, bytes) = bytes.split_at(memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1));
        (!line.is_empty()).then_some(line)
    })
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// Adds a line as `read` shows it, cut between characters if it has over `limit` bytes.
pub fn push_numbered(page: &mut String, number: usize, line: &[u8], limit: usize) {
    use std::fmt::Write;
    let line = without_ending(line);
    // Three more bytes finish any character that the limit falls in.
    let start = String::from_utf8_lossy(&line[..line.len().min(limit + 3)]);
    let kept = &start[..start.floor_char_boundary(limit)];
    _ = write!(page, "{number}\t{kept}");
    if kept.len() < start.len() {
        _ = write!(page, "… [cut: the line has {} bytes]", line.len());
    }
    page.push('\n');
}
