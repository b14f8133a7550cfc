//! Stored credentials, in a file that only the user can read. Each is bound to the origin that it was given for.

use std::{collections::BTreeMap, path::PathBuf};

use papr_capabilities::Places;
use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Origin;

use crate::places::{read_optional, write_private};

#[derive(Serialize, Deserialize)]
struct Stored {
    origin: String,
    secret: String,
}

fn file(places: &Places) -> PathBuf {
    places.config.join("keys.json")
}

fn load(places: &Places) -> Result<BTreeMap<String, Stored>> {
    let path = file(places);
    let keys = read_optional(&path)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    // serde's own message may quote the file.
    let broken = |error: serde_json::Error| {
        Error::invalid(format!(
            "line {} is broken. Mend it, or delete the file and connect again",
            error.line()
        ))
    };
    Ok(keys.map_err(|error| broken(error).about(path.display()))?.unwrap_or_default())
}

/// `owner` is a plugin's identity and the credential's name.
pub(crate) fn get(places: &Places, owner: &str, origin: &Origin) -> Result<Option<String>> {
    let stored =
        load(places)?.remove(owner).filter(|stored| stored.origin == origin.ascii_serialization());
    Ok(stored.map(|stored| stored.secret))
}

/// Forgets all of a plugin's.
pub(crate) fn forget(places: &Places, identity: &str) -> Result<()> {
    let (mut keys, start) = (load(places)?, format!("{identity}/"));
    match keys.extract_if(.., |owner, _| owner.starts_with(&start)).count() {
        0 => Ok(()),
        _ => write_private(&file(places), &serde_json::to_vec_pretty(&keys)?),
    }
}

/// None forgets it.
pub(crate) fn set(
    places: &Places,
    owner: &str,
    origin: &Origin,
    secret: Option<&str>,
) -> Result<()> {
    let mut keys = load(places)?;
    match secret {
        Some(secret) => keys.insert(
            owner.into(),
            Stored { origin: origin.ascii_serialization(), secret: secret.into() },
        ),
        None => keys.remove(owner),
    };
    write_private(&file(places), &serde_json::to_vec_pretty(&keys)?)
}
