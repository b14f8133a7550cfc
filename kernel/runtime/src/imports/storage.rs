//! A plugin's own keys and values.

use papr_capabilities::storage::Storage;
use papr_protocol::Result;

use super::{
    Answer,
    wit::{self, storage::Shelf},
};
use crate::{guest::Guest, places::create_private_folder};

impl Guest {
    fn on_shelf<T>(
        &self,
        shelf: Shelf,
        work: impl FnOnce(&Storage, &str) -> Result<T>,
    ) -> Answer<T> {
        let (plugin, places) = (&self.plugin, &self.runtime.places);
        plugin.require(plugin.manifest.storage, "storage = true")?;
        let mut storage = plugin.storage.lock();
        let storage = match &mut *storage {
            Some(storage) => storage,
            none => {
                let folder = places.data.join("plugins");
                create_private_folder(&folder)?;
                none.insert(Storage::open(&folder.join(format!("{}.sqlite", plugin.identity)))?)
            }
        };
        let shelf =
            if shelf == Shelf::Workspace { places.workspace.to_string_lossy() } else { "".into() };
        Ok(work(storage, &shelf)?)
    }
}

impl wit::storage::Host for Guest {
    async fn get(&mut self, shelf: Shelf, key: String) -> Answer<Option<String>> {
        self.on_shelf(shelf, |storage, shelf| storage.get(shelf, &key))
    }

    async fn set(&mut self, shelf: Shelf, key: String, value: Option<String>) -> Answer<()> {
        self.on_shelf(shelf, |storage, shelf| storage.set(shelf, &key, value.as_deref()))
    }
}
