//! Masks secrets in what plugins give back, before the model, the log or a host gets it.

use papr_protocol::{Error, Result};
use papr_sandbox::secrets::{Masker, holds_mask};
use serde::de::DeserializeOwned;

use crate::{plugin::Plugin, runtime::Runtime};

impl Runtime {
    pub fn masker(&self) -> &Masker {
        let masker = self.masker.get_or_init(|| {
            let masker = Masker::new(&self.places.workspace);
            masker.watch_folder(&self.places.start);
            for (name, value) in std::env::vars_os() {
                masker.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
            }
            masker
        });
        crate::logging::for_each_secret(|secret| masker.add("API_KEY", secret));
        masker
    }

    /// A command is about to start. It may print any `.env` file, or write a mask that the model has copied.
    pub fn prepare_masks(&self, plugin: &Plugin, argv: &[String]) -> Result<()> {
        if plugin.manifest.process.session && argv.iter().any(|word| holds_mask(word.as_bytes())) {
            return Err(Error::invalid(
                "The command holds a mask, which only stands for a secret. Have the command load the value from its file or variable",
            ));
        }
        self.masker().discover();
        Ok(())
    }

    /// Reads a plugin's JSON answer, with every string in it masked, or masks its error.
    pub fn masked<T: DeserializeOwned>(&self, answer: Result<String>) -> Result<T> {
        let masker = self.masker();
        let mask = |error: Error| Error { message: masker.mask(&error.message).into(), ..error };
        let mut value = serde_json::from_str(&answer.map_err(mask)?)?;
        masker.mask_json(&mut value);
        Ok(serde_json::from_value(value)?)
    }
}
