//! Files that the user attaches to a prompt.

use std::{fs::File, io::Read, path::Path};

use papr_protocol::{Error, Part, Result};

/// More than any provider takes, so a larger file is refused without being read.
const READ_BYTES: u64 = 8 << 20;

pub fn image(path: &Path) -> Result<Part> {
    let read = || {
        let (size, mut bytes) = (path.metadata()?.len(), Vec::new());
        File::open(path)?.take(size.min(READ_BYTES)).read_to_end(&mut bytes)?;
        std::io::Result::Ok((size, bytes))
    };
    let name = path.display().to_string();
    let (size, bytes) = read().map_err(|error| Error::invalid(error).about(&name))?;
    let checked = papr_protocol::image(&name, &bytes, size);
    let checked = checked
        .ok_or_else(|| Error::invalid("it is not a PNG, JPEG, GIF or WebP image").about(&name))?;
    checked.map(|(part, _)| part).map_err(Error::invalid)
}
