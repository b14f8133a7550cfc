//! The store's content: git blobs, loose or in packs.
//!
//! libgit2 reads them and checks their hashes. They are written here, uncompressed, because libgit2 hashes and deflates
//! at a tenth of the speed, and a command waits for that.

use std::{
    collections::HashSet,
    fmt,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// More blobs than this go into a pack.
const MOST_LOOSE: usize = 32;
const PACK_BYTES: usize = 8 << 20;
/// Where the ids start in a pack's index: after the magic number, the version and 256 counts.
const INDEX_IDS: usize = 8 + 256 * 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id([u8; 20]);

impl Id {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha1::new().chain_update(header(bytes)).chain_update(bytes).finalize().into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

fn header(bytes: &[u8]) -> String {
    format!("blob {}\0", bytes.len())
}

/// One operation's view of the `objects` folder.
pub struct Objects {
    folder: PathBuf,
    /// How many bytes this view has added.
    pub added: AtomicU64,
    packed: OnceLock<HashSet<Id>>,
    reader: OnceLock<Result<git2::Odb<'static>>>,
}

impl Objects {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, added: AtomicU64::new(0), packed: OnceLock::new(), reader: OnceLock::new() }
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { objects: self, blobs: Vec::new(), bytes: 0 }
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<Id> {
        let id = Id::of(bytes);
        self.write_loose(id, bytes).map(|()| id)
    }

    pub fn get(&self, id: Id) -> Result<Vec<u8>> {
        let (reader, oid) = self.find(id)?;
        Ok(reader.read(oid).map_err(missing)?.data().to_vec())
    }

    pub fn size(&self, id: Id) -> Result<u64> {
        let (reader, oid) = self.find(id)?;
        Ok(reader.read_header(oid).map_err(missing)?.0 as u64)
    }

    /// A bare object database reads no git configuration and no environment.
    fn find(&self, id: Id) -> Result<(&git2::Odb<'static>, git2::Oid)> {
        let reader = self.reader.get_or_init(|| {
            let reader = git2::Odb::new().map_err(Error::failed)?;
            reader.add_disk_alternate(&self.folder.to_string_lossy()).map_err(Error::failed)?;
            Ok(reader)
        });
        Ok((reader.as_ref().map_err(Error::clone)?, git2::Oid::from_bytes(&id.0).map_err(missing)?))
    }

    fn write_loose(&self, id: Id, bytes: &[u8]) -> io::Result<()> {
        let name = id.to_string();
        let folder = self.folder.join(&name[..2]);
        let path = folder.join(&name[2..]);
        let mut stream = Vec::new();
        store_in_zlib(&mut stream, &[header(bytes).as_bytes(), bytes]);
        // The length tells a whole object from a torn one, and writers that race write the same bytes.
        if fs::metadata(&path).is_ok_and(|found| found.len() == stream.len() as u64) {
            return Ok(());
        }
        let open = || File::options().write(true).create(true).truncate(false).open(&path);
        open()
            .or_else(|_| fs::create_dir_all(&folder).and_then(|()| open()))?
            .write_all(&stream)?;
        self.added.fetch_add(on_disk(stream.len() as u64), Ordering::Relaxed);
        Ok(())
    }

    /// Writes a version 2 pack and its index, as gitformat-pack(5) lays them out. Gives the pack's file.
    fn write_pack(&self, blobs: &[(Id, Vec<u8>)]) -> io::Result<File> {
        let folder = self.folder.join("pack");
        fs::create_dir_all(&folder)?;
        let temporary = || tempfile::Builder::new().prefix("tmp_pack_").tempfile_in(&folder);
        let (mut pack, mut sum) = (BufWriter::with_capacity(256 << 10, temporary()?), Sha1::new());
        let mut entry =
            [*b"PACK", 2_u32.to_be_bytes(), (blobs.len() as u32).to_be_bytes()].concat();
        let (mut offset, mut checks, mut offsets) = (0, Vec::new(), Vec::new());
        for (_, bytes) in blobs {
            let start = entry.len();
            const BLOB: u8 = 3 << 4;
            let (mut byte, mut rest) = (BLOB | (bytes.len() & 15) as u8, bytes.len() >> 4);
            while rest > 0 {
                entry.push(byte | 0x80);
                (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
            }
            entry.push(byte);
            store_in_zlib(&mut entry, &[bytes]);
            checks.extend(crc32fast::hash(&entry[start..]).to_be_bytes());
            offsets.extend(((offset + start) as u32).to_be_bytes());
            offset += entry.len();
            sum.update(&entry);
            pack.write_all(&entry)?;
            entry.clear();
        }
        let sum = Id(sum.finalize().into());
        pack.write_all(&sum.0)?;

        let mut index = b"\xfftOc\0\0\0\x02".to_vec();
        for first in 0..=u8::MAX {
            index.extend((blobs.partition_point(|(id, _)| id.0[0] <= first) as u32).to_be_bytes());
        }
        index.extend(blobs.iter().flat_map(|(id, _)| id.0));
        index.extend([&checks[..], &offsets, &sum.0].concat());
        index.extend(Sha1::digest(&index));
        let mut index_file = temporary()?;
        index_file.write_all(&index)?;

        // A pack counts from the moment that its index is there.
        let path = folder.join(format!("pack-{sum}.pack"));
        let file = pack.into_inner()?.persist(&path)?;
        index_file.persist(path.with_extension("idx"))?;
        self.added.fetch_add((offset + index.len()) as u64, Ordering::Relaxed);
        Ok(file)
    }

    fn pack_files(&self, extension: &str) -> Vec<PathBuf> {
        let mut files = children(&self.folder.join("pack"));
        files.retain(|file| file.extension().unwrap_or_default() == extension);
        files
    }

    /// Removes what a kill or a power cut left half-written. True if that was a pack on which a snapshot may rest.
    /// Nobody else may be using the store.
    pub fn sweep(&self) -> io::Result<bool> {
        self.pack_files("").iter().try_for_each(fs::remove_file)?;
        let mut torn = self.pack_files("pack");
        torn.retain(|pack| packed_ids(pack).is_err());
        torn.iter().try_for_each(|pack| remove_pack(pack))?;
        Ok(!torn.is_empty())
    }

    /// Removes every other object, and gives the size of what stays. Nobody else may be using the store.
    pub fn keep_only(&self, live: &HashSet<Id>) -> Result<u64> {
        let mut unpacked = live.clone();
        for pack in self.pack_files("pack") {
            let all = packed_ids(&pack).unwrap_or_default();
            let kept: Vec<_> = all.iter().filter(|id| unpacked.remove(id)).collect();
            if !kept.is_empty() && kept.len() == all.len() {
                continue;
            }
            let read = |id: &Id| Some((*id, self.get(*id).ok()?));
            let blobs: Vec<_> = kept.into_iter().filter_map(read).collect();
            if !blobs.is_empty() {
                self.write_pack(&blobs)?.sync_data()?;
            }
            remove_pack(&pack)?;
        }
        let loose = unpacked.iter().map(Id::to_string);
        let loose: HashSet<_> =
            loose.map(|name| self.folder.join(&name[..2]).join(&name[2..])).collect();
        let mut size = 0;
        for folder in children(&self.folder) {
            for file in children(&folder) {
                if folder.ends_with("pack") || loose.contains(&file) {
                    size += on_disk(file.metadata()?.len());
                } else {
                    fs::remove_file(file)?;
                }
            }
        }
        Ok(size)
    }
}

/// Gathers blobs, to write many of them as one pack.
pub struct Batch<'a> {
    objects: &'a Objects,
    blobs: Vec<(Id, Vec<u8>)>,
    bytes: usize,
}

impl Batch<'_> {
    /// `known` is an id that the store has already.
    pub fn add(&mut self, bytes: Vec<u8>, known: Option<Id>) -> io::Result<Id> {
        let id = Id::of(&bytes);
        if Some(id) != known {
            self.bytes += bytes.len();
            self.blobs.push((id, bytes));
        }
        if self.bytes >= PACK_BYTES {
            self.flush()?;
        }
        Ok(id)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let (objects, mut blobs) = (self.objects, std::mem::take(&mut self.blobs));
        if blobs.len() > MOST_LOOSE || std::mem::take(&mut self.bytes) > 1 << 20 {
            let packed = objects.packed.get_or_init(|| {
                let packs = objects.pack_files("pack");
                packs.iter().flat_map(|pack| packed_ids(pack).unwrap_or_default()).collect()
            });
            blobs.retain(|(id, _)| !packed.contains(id));
        }
        self.bytes = 0;
        blobs.sort_unstable_by_key(|(id, _)| *id);
        blobs.dedup_by_key(|(id, _)| *id);
        if blobs.len() > MOST_LOOSE {
            return objects.write_pack(&blobs).map(drop);
        }
        blobs.iter().try_for_each(|(id, bytes)| objects.write_loose(*id, bytes))
    }
}

/// What a file of this length takes, in whole blocks.
pub fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(4096)
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn missing(error: git2::Error) -> Error {
    tracing::debug!("a checkpoint's object cannot be read: {error}");
    Error::not_found("its checkpoint was pruned or is damaged")
}

/// Appends the parts as one zlib stream of stored blocks (RFC 1950, and RFC 1951 section 3.2.4).
fn store_in_zlib(stream: &mut Vec<u8>, parts: &[&[u8]]) {
    let mut sum = simd_adler32::Adler32::new();
    stream.reserve(parts.iter().map(|part| part.len() + part.len() / 8192 + 32).sum());
    stream.extend([0x78, 0x01]);
    for block in parts.iter().flat_map(|part| part.chunks(u16::MAX.into())) {
        let length = block.len() as u16;
        stream.push(0);
        stream.extend(length.to_le_bytes());
        stream.extend((!length).to_le_bytes());
        stream.extend_from_slice(block);
        sum.write(block);
    }
    stream.extend([1, 0, 0, 0xff, 0xff]);
    stream.extend(sum.finish().to_be_bytes());
}

/// The ids in a pack, in order, if both it and its index are whole.
fn packed_ids(pack: &Path) -> io::Result<Vec<Id>> {
    let (index, pack) = (fs::read(pack.with_extension("idx"))?, File::open(pack)?);
    let mut sum = [0; 20];
    pack.read_exact_at(&mut sum, pack.metadata()?.len().saturating_sub(20))?;
    // Each object has an id, a checksum and an offset. The pack's sum and the index's own come last.
    let count = index.len().saturating_sub(INDEX_IDS + 40) / 28;
    if count == 0 || index[index.len() - 40..][..20] != sum {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(index[INDEX_IDS..].as_chunks().0[..count].iter().copied().map(Id).collect())
}

fn remove_pack(pack: &Path) -> io::Result<()> {
    _ = fs::remove_file(pack.with_extension("idx"));
    fs::remove_file(pack)
}
