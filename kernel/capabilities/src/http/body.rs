//! Bodies: sending a long one without copying it, and keeping a credential out of one that comes back.

use std::{
    collections::VecDeque,
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use memchr::memmem;

const PIECE_BYTES: usize = 64 << 10;
/// A shorter credential is a placeholder, such as `ollama`, that ordinary text may hold too.
const SHORTEST_SECRET: usize = 12;

/// Bytes that only grow, in pieces that requests share.
#[derive(Default)]
pub struct Buffer {
    full: Vec<Bytes>,
    last: Vec<u8>,
}

impl Buffer {
    pub fn append(&mut self, bytes: &[u8]) {
        self.last.extend_from_slice(bytes);
        if self.last.len() >= PIECE_BYTES {
            self.full.push(Bytes::copy_from_slice(&self.last));
            self.last.clear();
        }
    }

    pub fn pieces(&self) -> impl Iterator<Item = Bytes> {
        self.full.iter().cloned().chain([Bytes::copy_from_slice(&self.last)])
    }
}

struct Pieces(VecDeque<Bytes>);

pub(super) fn of(pieces: &[Bytes]) -> reqwest::Body {
    reqwest::Body::wrap(Pieces(pieces.iter().filter(|piece| !piece.is_empty()).cloned().collect()))
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}

/// Stars out the credential where a server echoes it, as error messages often do.
pub(super) struct Censor {
    secret: Option<String>,
    /// The end of the last chunk, if it may be the secret's start.
    held: Vec<u8>,
}

impl Censor {
    pub fn new(secret: Option<String>) -> Self {
        Self { secret: secret.filter(|secret| secret.len() >= SHORTEST_SECRET), held: Vec::new() }
    }

    pub fn text(&self, text: &mut String) {
        if let Some(secret) = self.secret.as_ref().filter(|secret| text.contains(*secret)) {
            *text = text.replace(secret, &"*".repeat(secret.len()));
        }
    }

    pub fn pass(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        let Some(secret) = self.secret.as_ref().map(String::as_bytes) else { return bytes };
        bytes.splice(..0, self.held.drain(..));
        for at in memmem::find_iter(&bytes, secret).collect::<Vec<_>>() {
            bytes[at..at + secret.len()].fill(b'*');
        }
        let start =
            (1..secret.len()).rev().find(|length| bytes.ends_with(&secret[..*length])).unwrap_or(0);
        self.held = bytes.split_off(bytes.len() - start);
        bytes
    }

    pub fn rest(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.held)).filter(|held| !held.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echoed_secret_is_starred_out_wherever_the_body_is_split() {
        let body = b"bad key sk-0123456789ab, not sk-01";
        for at in 0..=body.len() {
            let mut censor = Censor::new(Some("sk-0123456789ab".into()));
            let passed = [
                censor.pass(body[..at].to_vec()),
                censor.pass(body[at..].to_vec()),
                censor.rest().unwrap(),
            ];
            assert_eq!(passed.concat(), b"bad key ***************, not sk-01");
        }
    }
}
