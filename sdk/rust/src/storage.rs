//! The plugin's own keys and values. Needs `storage = true`.

use papr_protocol::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::wit::storage;
pub use crate::wit::storage::Shelf;

pub fn get<T: DeserializeOwned>(shelf: Shelf, key: &str) -> Result<Option<T>> {
    Ok(storage::get(shelf, key)?.map(|value| serde_json::from_str(&value)).transpose()?)
}

pub fn set(shelf: Shelf, key: &str, value: &impl Serialize) -> Result<()> {
    Ok(storage::set(shelf, key, Some(&serde_json::to_string(value)?))?)
}

pub fn delete(shelf: Shelf, key: &str) -> Result<()> {
    Ok(storage::set(shelf, key, None)?)
}
