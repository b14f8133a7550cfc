//! Files.

use papr_capabilities::fs;

use super::{Answer, wit::fs as wit};
use crate::guest::Guest;

impl wit::Host for Guest {
    async fn stat(&mut self, path: String) -> Answer<Option<wit::Metadata>> {
        let effect = self.effect(|| format!("look at {path}"));
        let found = effect.end(fs::stat(&self.scope(), &self.plugin.manifest.fs, &path).await)?;
        Ok(found.map(|fs::Metadata { path, kind, size }| wit::Metadata {
            path,
            kind: kind.into(),
            size,
        }))
    }

    async fn read(&mut self, path: String, offset: u64, limit: u64) -> Answer<wit::Contents> {
        let effect = self.effect(|| format!("read {path}"));
        let fs::Contents { path, bytes, size, hash, seen } = effect
            .end(fs::read(&self.scope(), &self.plugin.manifest.fs, &path, offset, limit).await)?;
        Ok(wit::Contents { path, bytes, size, hash, seen })
    }

    async fn write(&mut self, changes: Vec<wit::Change>) -> Answer<()> {
        let effect = self.effect(|| {
            let verb =
                |change: &wit::Change| if change.bytes.is_some() { "write" } else { "delete" };
            let each = changes.iter().map(|change| format!("{} {}", verb(change), change.path));
            each.collect::<Vec<_>>().join(", ")
        });
        let changes = changes.into_iter().map(|wit::Change { path, bytes, expected }| {
            let expected = match expected {
                wit::Expected::Anything => fs::Expected::Anything,
                wit::Expected::Absent => fs::Expected::Absent,
                wit::Expected::Hash(hash) => fs::Expected::Hash(hash),
            };
            fs::Change { path, bytes, expected }
        });
        Ok(effect
            .end(fs::write(&self.scope(), &self.plugin.manifest.fs, changes.collect()).await)?)
    }

    async fn walk(&mut self, tree: wit::Tree) -> Answer<wit::Listing> {
        let effect = self.effect(|| format!("list {}", tree.root));
        let fs::Listing { entries, more } =
            effect.end(fs::walk(&self.scope(), &self.plugin.manifest.fs, tree.into()).await)?;
        let entries = entries
            .into_iter()
            .map(|fs::Entry { path, kind }| wit::Entry { path, kind: kind.into() });
        Ok(wit::Listing { entries: entries.collect(), more })
    }

    async fn search(&mut self, query: wit::Query) -> Answer<wit::Findings> {
        let effect = self.effect(|| format!("search {} for {}", query.tree.root, query.pattern));
        let wit::Query { tree, pattern, literal, case_sensitive, context_lines, per_file } = query;
        let query = fs::Query {
            tree: tree.into(),
            pattern,
            literal,
            case_sensitive,
            context_lines,
            per_file,
        };
        let fs::Findings { files, cut } =
            effect.end(fs::search(&self.scope(), &self.plugin.manifest.fs, query).await)?;
        let line = |fs::Line { number, text, matched }| wit::Line { number, text, matched };
        let hits = |fs::Hits { path, lines, more }| wit::Hits {
            path,
            lines: lines.into_iter().map(line).collect(),
            more,
        };
        Ok(wit::Findings { files: files.into_iter().map(hits).collect(), cut })
    }
}

impl From<wit::Tree> for fs::Tree {
    fn from(
        wit::Tree { root, glob, case_sensitive, max_depth, ignored, limit }: wit::Tree,
    ) -> Self {
        Self { root, glob, case_sensitive, max_depth, ignored, limit }
    }
}

impl From<fs::Kind> for wit::Kind {
    fn from(kind: fs::Kind) -> Self {
        match kind {
            fs::Kind::File => Self::File,
            fs::Kind::Folder => Self::Folder,
            fs::Kind::Link => Self::Link,
            fs::Kind::Other => Self::Other,
        }
    }
}
