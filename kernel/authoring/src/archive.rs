//! A built plugin as one .tar.gz file.

use std::{
    io::{self, Read},
    path::Path,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use papr_protocol::{Error, Result};

use crate::{COMPONENT, Files, MANIFEST, MAX_BYTES};

/// The same files always give the same bytes.
pub fn pack(manifest: &[u8], component: &[u8]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, bytes) in [(MANIFEST, manifest), (COMPONENT, component)] {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(0);
        archive.append_data(&mut header, name, bytes)?;
    }
    archive.into_inner()?.finish()
}

/// The manifest and the component. Nothing is written to disk, so no name in it can lead anywhere.
pub fn unpack(path: &Path) -> Result<(Vec<u8>, Vec<u8>)> {
    let read = || {
        let stream = GzDecoder::new(std::fs::File::open(path)?).take(MAX_BYTES);
        let (mut archive, mut files) = (tar::Archive::new(stream), Files::new());
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
            if name == MANIFEST || name == COMPONENT {
                entry.read_to_end(files.entry(name).or_default())?;
            }
        }
        // The checksum comes last.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        io::Result::Ok(files.remove(MANIFEST).zip(files.remove(COMPONENT)))
    };
    let cause = match read() {
        Ok(Some(both)) => return Ok(both),
        Ok(None) => format!("it lacks {MANIFEST} or {COMPONENT}"),
        Err(error) => error.to_string(),
    };
    Err(Error::invalid(format!(
        "it is not a plugin's archive of up to 200 MB ({cause}). Make one with `papr plugin pack`"
    )))
}
