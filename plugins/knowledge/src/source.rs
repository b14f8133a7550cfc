//! Reads a file that the model is to be given, without letting a project's links lead out of the project.

use papr::{
    fs::{self, Kind, Metadata},
    prelude::*,
};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    User,
    Project,
}

pub struct Source {
    /// With links resolved.
    pub path: String,
    pub text: String,
}

pub fn locate(path: &str, owner: Owner) -> Result<Option<Metadata>> {
    let outside = || {
        let place = if owner == Owner::User { "Papr may read for it" } else { "the project holds" };
        Error::denied(format!("{path} leads outside of what {place}. Copy it in to use it"))
    };
    match fs::stat(path) {
        Err(error) if error.kind == ErrorKind::Denied => Err(outside()),
        Ok(Some(found)) if owner == Owner::Project && is_outside(&found.path) => Err(outside()),
        other => other,
    }
}

fn is_outside(real: &str) -> bool {
    real.starts_with('/') || real.split('/').any(|part| part == ".git")
}

impl Source {
    /// None if there is no such file.
    pub fn read(path: &str, owner: Owner) -> Result<Option<Self>> {
        let Some(found) = locate(path, owner)?.filter(|found| found.kind == Kind::File) else {
            return Ok(None);
        };
        if found.size > MAX_BYTES {
            return Err(Error::too_large("it is over the limit of 1 MB. Split it").about(path));
        }
        let text = fs::read_text(&found.path)?;
        if text.contains('\0') {
            return Err(Error::invalid("it is not text. Save it as UTF-8").about(path));
        }
        Ok(Some(Self { path: found.path, text: text.trim_end().into() }))
    }

    /// None also for a blank file.
    pub fn read_or_warn(path: &str, owner: Owner, warnings: &mut Vec<String>) -> Option<Self> {
        let read = Self::read(path, owner);
        let source =
            read.map_err(|error| warnings.push(format!("Not loaded: {error}."))).ok()??;
        (!source.text.is_empty()).then_some(source)
    }

    /// Keeps the first `limit` bytes, and tells both the model and the user if that is not all.
    pub fn cut(&mut self, limit: usize, warnings: &mut Vec<String>) {
        if self.text.len() <= limit {
            return;
        }
        let head = &self.text[..self.text.floor_char_boundary(limit)];
        let head = head.rfind('\n').map_or(head, |end| &head[..=end]);
        let line = head.matches('\n').count() + 1;
        warnings.push(format!(
            "{} is too long for this model's window, so it is cut at line {line}. Shorten it, or choose a model with \
             a larger window.",
            self.path
        ));
        self.text =
            format!("{head}[Cut for length. Read {} from line {line} for the rest.]", self.path);
    }
}
