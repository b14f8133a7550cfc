//! The protocol's requests that list, install and remove plugins.

use std::{path::Path, sync::Arc};

use papr_compiler::digest;
use papr_protocol::{
    Description, Error, Result,
    request::{Offer, OfferKind, PluginInfo, PluginScope},
};
use serde_json::Value;

use super::{
    PINS_FILE,
    fetch::Fetched,
    index::{self, Record},
    package::keep,
    pins::Pins,
    rights::Rights,
};
use crate::{config, manifest::Manifest, runtime::Runtime};

fn info(manifest: &Manifest, description: &str) -> Result<PluginInfo> {
    let Description { tools, commands, .. } = serde_json::from_str(description)?;
    Ok(PluginInfo {
        name: manifest.name.clone(),
        version: manifest.version.clone(),
        description: manifest.description.clone(),
        scope: PluginScope::Bundled,
        source: String::new(),
        digest: String::new(),
        off: None,
        tools: tools.into_iter().map(|tool| tool.name).collect(),
        commands: commands.into_iter().map(|command| command.name).collect(),
        rights: Rights::of(manifest).lines,
    })
}

impl Record {
    /// One that an earlier Papr installed must still be there to update or remove.
    fn info(&self) -> Result<PluginInfo> {
        let unreadable = || Manifest { name: self.name.clone(), ..Manifest::default() };
        Ok(PluginInfo {
            scope: if self.project.is_some() { PluginScope::Project } else { PluginScope::User },
            source: self.source.clone(),
            digest: self.digest.clone(),
            ..info(&self.manifest().unwrap_or_else(|_| unreadable()), self.description.get())?
        })
    }

    /// Installing one of the two takes the other's place.
    fn rivals(&self, other: &Self) -> bool {
        self.name == other.name && self.project == other.project
    }
}

impl Runtime {
    pub(crate) fn list_plugins(&self) -> Result<Vec<PluginInfo>> {
        let (loaded, mut plugins) = (self.loaded(), Vec::new());
        for bundled in self.bundled {
            let info = info(&serde_json::from_str(bundled.manifest)?, bundled.description)?;
            let off =
                loaded.catalog.named(&info.name).err().map(|_| crate::catalog::DISABLED.into());
            plugins.push(PluginInfo { off, digest: bundled.digest.into(), ..info });
        }
        for record in index::here(&self.places)? {
            let off = loaded.catalog.installed.off.get(&record.identity).cloned();
            plugins.push(PluginInfo { off, ..record.info()? });
        }
        Ok(plugins)
    }

    /// Where the user and the project both have one of that name, the project's, which is the one left out.
    fn record(&self, name: &str) -> Result<Record> {
        let named = index::here(&self.places)?.into_iter().filter(|record| record.name == name);
        named.max_by_key(|record| record.project.is_some()).ok_or_else(|| {
            Error::invalid(match self.loaded().catalog.named(name) {
                Ok(_) => format!(
                    "`{name}` is part of Papr. To switch it off, add it to disabled_plugins in config.toml"
                ),
                Err(_) => format!("no plugin `{name}` is installed. `papr plugin list` shows them"),
            })
        })
    }

    pub(crate) async fn offer_plugin(&self, source: &str, project: bool) -> Result<Offer> {
        self.offer(self.fetch(source, &self.places.start, project, None).await?)
    }

    pub(crate) async fn offer_update(&self, name: &str) -> Result<Offer> {
        let old = self.record(name)?;
        let fetched = self.fetch(&old.source, Path::new("/"), old.project.is_some(), None).await?;
        self.offer_as(name, fetched)
    }

    pub(crate) async fn offer_pinned(&self) -> Result<Vec<Offer>> {
        let pins = Pins::read(&self.places, &self.trust)?;
        if !pins.trusted {
            return Err(Error::denied(format!(
                "{PINS_FILE} is not trusted, so nothing was fetched. Read it, then run `papr trust`"
            )));
        }
        let mut offers = Vec::new();
        for name in pins.missing(&index::here(&self.places)?) {
            let pin = &pins.plugins[name];
            let fetched = self.fetch(&pin.source, &self.places.workspace, true, Some(pin)).await?;
            offers.push(self.offer_as(name, fetched)?);
        }
        Ok(offers)
    }

    fn offer_as(&self, name: &str, fetched: Fetched) -> Result<Offer> {
        let Record { name: found, source, .. } = &fetched.record;
        if found != name {
            return Err(Error::invalid(format!(
                "{source} now holds `{found}`, not `{name}`. Remove that one, and install this"
            )));
        }
        self.offer(fetched)
    }

    fn offer(&self, fetched: Fetched) -> Result<Offer> {
        let (record, loaded) = (&fetched.record, self.loaded());
        let plugin = record.info()?;
        let old = index::here(&self.places)?.into_iter().find(|old| old.rivals(record));
        let candidate = record.plugin(&self.places, &loaded.config, &mut 0)?;
        let own = old.as_ref().map(|old| old.identity.as_str());
        let is_bundled =
            |other: &PluginInfo| other.scope == PluginScope::Bundled && other.name == plugin.name;
        let clash = match self.list_plugins()?.iter().any(is_bundled) {
            true => Some("one of Papr's own has that name. Give it another in plugin.toml".into()),
            false => loaded.catalog.clash(&candidate, own),
        };
        if let Some(clash) = clash {
            return Err(Error::invalid(format!("`{}` is not installed: {clash}", plugin.name)));
        }
        let (kind, held) = match &old {
            None => (OfferKind::New, Vec::new()),
            Some(old) if old.source != record.source => (OfferKind::Replacement, Vec::new()),
            Some(old) if old.digest == record.digest => (OfferKind::Same, old.info()?.rights),
            Some(old) => (OfferKind::Update, old.info()?.rights),
        };
        let new_rights =
            plugin.rights.iter().filter(|line| !held.contains(line)).cloned().collect();
        let id = format!("{:016x}", fastrand::u64(..));
        let offer = Offer {
            id: id.clone(),
            kind,
            new_rights,
            old: old.map(|old| old.info()).transpose()?,
            plugin,
        };
        let mut offers = self.offers.lock();
        offers.retain(|_, waiting| !waiting.record.rivals(&fetched.record));
        offers.insert(id, fetched);
        Ok(offer)
    }

    pub(crate) async fn install_plugin(self: &Arc<Self>, offer: &str) -> Result<()> {
        let Fetched { mut record, wasm } = self.offers.lock().remove(offer).ok_or_else(|| {
            Error::not_found("there is no such offer. Get one with plugins/offer")
        })?;
        let places = &self.places;
        let origin = format!("{:?} {} {}", record.project, record.source, record.digest);
        record.identity = format!("{}-{}", record.name, &digest(origin.as_bytes())[..16]);
        index::change(places, |records| {
            if record.project.is_some() {
                let mut pins = Pins::read(places, &self.trust)?;
                if pins.pin(places, &record) {
                    pins.save(places, &self.trust)?;
                }
            }
            keep(places, &record, &wasm)?;
            match records.iter().position(|old| old.rivals(&record)) {
                Some(at) if records[at].source == record.source => {
                    records[at] = Record { identity: records[at].identity.clone(), ..record };
                }
                Some(at) => {
                    self.forget(records, at)?;
                    records.push(record);
                }
                None => records.push(record),
            }
            Ok(())
        })?;
        self.reload().await
    }

    pub(crate) async fn remove_plugin(self: &Arc<Self>, name: &str) -> Result<()> {
        let places = &self.places;
        let mut pins = Pins::read(places, &self.trust).unwrap_or_default();
        let record = match self.record(name) {
            Err(_) if pins.plugins.contains_key(name) => None,
            record => Some(record?),
        };
        if record.as_ref().is_none_or(|record| record.project.is_some())
            && pins.plugins.remove(name).is_some()
        {
            pins.save(places, &self.trust)?;
        }
        index::change(places, |records| {
            let at = record.and_then(|record| records.iter().position(|old| old.rivals(&record)));
            at.map_or(Ok(()), |at| self.forget(records, at))
        })?;
        self.reload().await
    }

    /// Settings are filed by name, so they go with the last plugin of that name: the next must not inherit them.
    fn forget(&self, records: &mut Vec<Record>, at: usize) -> Result<()> {
        let name = records.remove(at).name;
        let key = format!("plugins.{name}");
        if records.iter().any(|other| other.name == name)
            || config::get(&self.places, Some(&key))?.is_null()
        {
            return Ok(());
        }
        config::set(&self.places, &[(key, Value::Null)], |_| Ok(()))
    }
}
