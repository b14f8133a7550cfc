//! The store's folder, its lock and its quota.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, FileExt},
    },
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};

use papr_protocol::{Error, Result};

use super::{
    journal::{self, Line, Record},
    objects::{Id, Objects, children, on_disk},
    snapshot::Index,
    tree::{self, Change},
};

/// The store, for one operation. Any number of these may be open in any number of processes; pruning waits for all.
pub struct Store {
    folder: PathBuf,
    /// It also holds the generation and an estimate of the size.
    lock: File,
    pub objects: Objects,
}

const GENERATION: u64 = 0;
const SIZE: u64 = 8;
const ABANDONED_AFTER: Duration = Duration::from_secs(90 * 24 * 3600);

impl Store {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let store = Self::unlocked(folder)?;
        store.lock.lock_shared()?;
        Ok(store)
    }

    fn unlocked(folder: &Path) -> io::Result<Self> {
        let path = folder.join("lock");
        let lock = File::options().read(true).write(true).open(&path).or_else(|_| {
            for part in ["sessions", "objects"] {
                DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part))?;
            }
            // A store that was deleted and made anew must not pass for the old one.
            let mut lock = tempfile::NamedTempFile::new_in(folder)?;
            lock.write_all(&fastrand::u64(..).to_le_bytes())?;
            _ = lock.persist_noclobber(&path);
            File::options().read(true).write(true).open(&path)
        })?;
        Ok(Self { folder: folder.into(), lock, objects: Objects::new(folder.join("objects")) })
    }

    fn number(&self, at: u64) -> u64 {
        let mut bytes = [0; 8];
        self.lock.read_exact_at(&mut bytes, at).map_or(0, |()| u64::from_le_bytes(bytes))
    }

    fn set_number(&self, at: u64, number: u64) -> io::Result<()> {
        self.lock.write_all_at(&number.to_le_bytes(), at)
    }

    /// Changes whenever objects are removed, which voids every index.
    pub fn generation(&self) -> u64 {
        self.number(GENERATION)
    }

    /// Counts what was added, and gives the size. Two processes that race lose a little of the count.
    pub fn account(&self) -> u64 {
        let added = self.objects.added.swap(0, Ordering::Relaxed);
        let size = self.number(SIZE) + added;
        if added > 0 {
            _ = self.set_number(SIZE, size);
        }
        size
    }

    pub fn journals(&self) -> Vec<PathBuf> {
        children(&self.folder.join("sessions"))
    }

    pub fn load_index(&self) -> Index {
        let stored = fs::read(self.folder.join("index")).unwrap_or_default();
        let index = postcard::from_bytes::<Index>(&stored).ok();
        let generation = self.generation();
        index
            .filter(|index| index.generation == generation)
            .unwrap_or_else(|| Index::new(generation))
    }

    pub fn save_index(&self, index: &Index) -> Result<()> {
        let packs = self.folder.join("objects/pack");
        fs::create_dir_all(&packs)?;
        let mut file = tempfile::Builder::new().prefix("tmp_index_").tempfile_in(packs)?;
        file.write_all(&postcard::to_stdvec(index).map_err(Error::failed)?)?;
        // Renaming over the old one would have ext4 write the new one out first.
        _ = fs::remove_file(self.folder.join("index"));
        file.persist(self.folder.join("index")).map_err(io::Error::from)?;
        Ok(())
    }

    /// Clears away what a crash left, unless the store is in use. A new store also clears away abandoned ones.
    pub fn sweep(folder: &Path, workspace: &Path) -> io::Result<()> {
        let store = Self::unlocked(folder)?;
        if let Ok(mut name) = File::create_new(folder.join("workspace")) {
            name.write_all(workspace.as_os_str().as_bytes())?;
            let others = folder.parent().map(children).unwrap_or_default();
            others.iter().filter(|other| is_abandoned(other)).try_for_each(fs::remove_dir_all)?;
        }
        if store.lock.try_lock().is_ok() && store.objects.sweep()? {
            store.set_number(GENERATION, fastrand::u64(..))?;
        }
        Ok(())
    }

    /// Drops the content of the oldest steps, of whichever session, until half the quota is free.
    /// The journals stay, so a rewind knows what it cannot restore.
    pub fn prune(folder: &Path, quota: u64) -> Result<()> {
        let store = Self::unlocked(folder)?;
        store.lock.lock()?;
        if store.number(SIZE) <= quota {
            return Ok(());
        }
        store.set_number(GENERATION, fastrand::u64(..))?;
        store.objects.sweep()?;
        let mut live = Live { objects: &store.objects, ids: HashSet::new(), bytes: 0 };
        let mut lines: Vec<Line> = Vec::new();
        for journal in store.journals() {
            lines.extend(journal::read(&journal)?);
        }
        lines.sort_by_key(|line| std::cmp::Reverse(line.time));
        // A command's end is of no use without its beginning.
        let mut ended = HashSet::new();
        for line in &lines {
            let room = live.bytes < quota / 2;
            match &line.record {
                Record::Edit(changes) if room => live.add_changes(changes),
                Record::Rewind(rewind) if room => live.add_changes(&rewind.changes),
                Record::End { command, tree: Ok(tree) } if room => {
                    ended.insert(*command);
                    live.add_tree(*tree);
                }
                Record::Begin { command, tree: Ok(tree), .. }
                    if room || ended.contains(command) =>
                {
                    live.add_tree(*tree);
                }
                _ => {}
            }
        }
        let size = store.objects.keep_only(&live.ids)?;
        // Where the latest step alone is over the quota, pruning again at once would free nothing.
        Ok(store.set_number(SIZE, size.min(quota / 4 * 3))?)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.account();
        // Closing would not do: a child that was forked meanwhile holds the file too.
        _ = self.lock.unlock();
    }
}

/// Whether a store's workspace is gone, and has been left alone for too long to be on a drive that is unplugged.
fn is_abandoned(folder: &Path) -> bool {
    let written = folder.join("lock").metadata().and_then(|lock| lock.modified());
    let is_gone =
        |path: Vec<u8>| matches!(Path::new(OsStr::from_bytes(&path)).try_exists(), Ok(false));
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
        && fs::read(folder.join("workspace")).is_ok_and(is_gone)
}

/// The objects that stay.
struct Live<'a> {
    objects: &'a Objects,
    ids: HashSet<Id>,
    bytes: u64,
}

impl Live<'_> {
    fn add(&mut self, id: Id) -> bool {
        let new = self.ids.insert(id);
        if new {
            self.bytes += on_disk(self.objects.size(id).unwrap_or_default());
        }
        new
    }

    fn add_changes(&mut self, changes: &[Change]) {
        let ids = changes.iter().flat_map(|change| [change.before.id(), change.after.id()]);
        ids.flatten().for_each(|id| _ = self.add(id));
    }

    fn add_tree(&mut self, listing: Id) {
        if self.add(listing) {
            for (_, node) in tree::listing(self.objects, listing).unwrap_or_default() {
                node.version.id().inspect(|id| _ = self.add(*id));
                node.listing.inspect(|id| self.add_tree(*id));
            }
        }
    }
}
