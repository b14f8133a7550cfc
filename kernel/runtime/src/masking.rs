//! Masks secrets in what plugins give back, before the model, the log or a host gets it.

use papr_protocol::{Error, Result};
use papr_sandbox::secrets::Masker;
use serde::de::DeserializeOwned;

use crate::runtime::Runtime;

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

    /// Reads a plugin's JSON answer, with every string in it masked, or masks its error.
    pub fn masked<T: DeserializeOwned>(&self, answer: Result<String>) -> Result<T> {
        let masker = self.masker();
        let mask = |error: Error| Error { message: masker.mask(&error.message).into(), ..error };
        let mut value = serde_json::from_str(&answer.map_err(mask)?)?;
        masker.mask_json(&mut value);
        Ok(serde_json::from_value(value)?)
    }
}
