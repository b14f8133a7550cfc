//! Checks an image before it enters the conversation, where a bad one would make every later request fail.

use base64::{Engine, engine::general_purpose::STANDARD};
use imagesize::ImageType;
use memchr::memmem;

use crate::{Error, Part, Result};

/// Providers take 5 MB, counted as base64.
const MAX_BYTES: u64 = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;

/// The image and a line that describes it; none if the bytes are not a PNG, JPEG, GIF or WebP image. `size` is that
/// of the whole file, of which `bytes` may be only the start.
pub fn image(path: &str, bytes: &[u8], size: u64) -> Option<Result<(Part, String)>> {
    let (format, is_whole): (_, fn(&[u8]) -> bool) = match imagesize::image_type(bytes).ok()? {
        ImageType::Png => ("png", png_is_whole),
        ImageType::Jpeg => ("jpeg", jpeg_is_whole),
        // Text can start with these two signatures, but has no NUL.
        ImageType::Gif if bytes.contains(&0) => ("gif", gif_is_whole),
        ImageType::Webp if bytes.contains(&0) => ("webp", webp_is_whole),
        _ => return None,
    };
    let too_large = |what: String| {
        Error::too_large(format!("{path}: the image has {what}. Make a smaller copy, and use that"))
    };
    if size > MAX_BYTES {
        return Some(Err(too_large(format!("{size} bytes, over the limit of {MAX_BYTES}"))));
    }
    let mended = (format == "png").then(|| without_damaged_extras(bytes));
    let bytes = mended.as_deref().unwrap_or(bytes);
    let sides = imagesize::blob_size(bytes)
        .ok()
        .filter(|sides| sides.width.min(sides.height) > 0 && is_whole(bytes));
    let Some(imagesize::ImageSize { width, height }) = sides else {
        return Some(Err(Error::invalid(format!(
            "{path}: the image is damaged or cut short. Make it again"
        ))));
    };
    if width.max(height) > MAX_SIDE {
        return Some(Err(too_large(format!(
            "{width}×{height} pixels, over the limit of {MAX_SIDE} a side"
        ))));
    }
    let summary = format!("{path}: {} image, {width}×{height}", format.to_ascii_uppercase());
    let part = Part::Image { media_type: format!("image/{format}"), data: STANDARD.encode(bytes) };
    Some(Ok((part, summary)))
}

/// Each whole chunk of a PNG, from its length to its checksum, and whether that is right.
fn png_chunks(bytes: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    let mut rest = bytes.get(8..).unwrap_or_default();
    std::iter::from_fn(move || {
        let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        let chunk = rest.split_off(..length.saturating_add(12))?;
        let (checked, checksum) = chunk[4..].split_last_chunk()?;
        Some((chunk, crc32fast::hash(checked) == u32::from_be_bytes(*checksum)))
    })
}

/// Viewers skip a damaged chunk that the picture does not need, such as a colour profile, but some decoders do not.
fn without_damaged_extras(png: &[u8]) -> Vec<u8> {
    let kept = png_chunks(png).filter(|(chunk, sound)| *sound || !chunk[4].is_ascii_lowercase());
    png.get(..8).into_iter().chain(kept.map(|(chunk, _)| chunk)).collect::<Vec<_>>().concat()
}

/// Every chunk has its checksum, and there is data before the end.
fn png_is_whole(bytes: &[u8]) -> bool {
    let mut kinds = png_chunks(bytes).map_while(|(chunk, sound)| sound.then(|| &chunk[4..8]));
    kinds.any(|kind| kind == b"IDAT") && kinds.any(|kind| kind == b"IEND")
}

/// An end marker follows the main image's scan. Segments are stepped over, since one may hold a whole thumbnail.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    while let [0xFF, marker, high, low, ..] = *rest {
        let length = match marker {
            0xDA => return memmem::find(rest, b"\xFF\xD9").is_some(),
            0xFF => 1,
            _ => 2 + usize::from(u16::from_be_bytes([high, low])),
        };
        rest = rest.get(length..).unwrap_or_default();
    }
    false
}

fn gif_is_whole(bytes: &[u8]) -> bool {
    bytes.iter().rfind(|byte| **byte != 0 && !byte.is_ascii_whitespace()) == Some(&b';')
}

fn webp_is_whole(bytes: &[u8]) -> bool {
    let stated =
        bytes.get(4..).and_then(|rest| rest.first_chunk()).map(|size| u32::from_le_bytes(*size));
    stated.is_some_and(|size| u64::from(size) + 8 <= bytes.len() as u64)
}
