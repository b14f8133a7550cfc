//! Status, diff, log and branches. None of them writes anything, not even the index.

use git2::{
    BranchType, DiffFile, Patch, RepositoryState, RevparseMode, Sort, Status, StatusOptions,
};
use papr_protocol::{GitCommit, GitFile, GitStatus};
use papr_sandbox::secrets::is_secret_file;

use super::{Git, Outcome, text};

const DIFF_BYTES: usize = 4 << 20;

impl Git {
    pub fn status(&self, paths: &[String]) -> Outcome<GitStatus> {
        let repository = &self.repository;
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true).renames_head_to_index(true);
        self.pathspecs(paths)?.iter().try_for_each(|path| options.pathspec(path).map(drop))?;
        let head = repository.find_reference("HEAD")?;
        let branch = head
            .symbolic_target_bytes()
            .map(|name| text(name.strip_prefix(b"refs/heads/").unwrap_or(name)));
        let mut status = GitStatus {
            head: self.head()?.as_ref().map(describe),
            operation: self.operation().map(String::from),
            files: repository
                .statuses(Some(&mut options))?
                .iter()
                .map(|entry| file(&entry))
                .collect(),
            branch,
            ..GitStatus::default()
        };
        let local = status
            .branch
            .as_ref()
            .and_then(|name| repository.find_branch(name, BranchType::Local).ok());
        if let Some(local) = local
            && let Ok(upstream) = local.upstream()
            && let Some((ours, theirs)) = local.get().target().zip(upstream.get().target())
        {
            status.upstream = Some(text(upstream.name_bytes()?));
            (status.ahead, status.behind) = repository.graph_ahead_behind(ours, theirs)?;
        }
        Ok(status)
    }

    pub fn operation(&self) -> Option<&'static str> {
        use RepositoryState::*;
        Some(match self.repository.state() {
            Clean => return None,
            Merge => "merge",
            Revert | RevertSequence => "revert",
            CherryPick | CherryPickSequence => "cherry-pick",
            Bisect => "bisect",
            _ => "rebase",
        })
    }

    pub fn diff(&self, target: Option<&str>, staged: bool, paths: &[String]) -> Outcome<String> {
        let (repository, mut options) = (&self.repository, self.diff_options(paths)?);
        let options = Some(options.max_size(DIFF_BYTES as i64));
        let (from, to) = match target.map(|target| self.range(target)).transpose()? {
            Some((from, to)) => (Some(from.tree()?), to.map(|to| to.tree()).transpose()?),
            None if staged => (self.head_tree()?, None),
            None => (None, None),
        };
        let mut diff = match (from.as_ref(), to.as_ref()) {
            (from, to @ Some(_)) => repository.diff_tree_to_tree(from, to, options)?,
            (from, None) if staged => repository.diff_tree_to_index(from, None, options)?,
            (from @ Some(_), None) => repository.diff_tree_to_workdir_with_index(from, options)?,
            (None, None) => repository.diff_index_to_workdir(None, options)?,
        };
        diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;
        let withheld = |file: DiffFile| {
            let real = self.places.workspace.join(file.path().unwrap_or("".as_ref()));
            is_secret_file(&real) || crate::fs::is_closed(&self.places, &real)
        };
        let mut all = String::new();
        for (index, delta) in diff.deltas().enumerate() {
            if all.len() > DIFF_BYTES {
                all += &format!(
                    "[{} more files are left out. Name fewer paths.]\n",
                    diff.deltas().len() - index
                );
                break;
            } else if withheld(delta.old_file()) || withheld(delta.new_file()) {
                let path = text(delta.new_file().path_bytes().unwrap_or_default());
                all += &format!(
                    "diff --git a/{path} b/{path}\n[It may hold secrets, so the change is not shown.]\n"
                );
            } else if let Some(mut patch) = Patch::from_diff(&diff, index)? {
                all += &text(&patch.to_buf()?);
            }
        }
        Ok(all)
    }

    /// One commit, or the two ends of `A..B`. `A...B` starts where the two parted.
    fn range(&self, target: &str) -> Outcome<(git2::Commit<'_>, Option<git2::Commit<'_>>)> {
        if !target.contains("..") {
            return Ok((self.commit_at(target)?, None));
        }
        let range = self.repository.revparse(target)?;
        let end = |end: Option<&git2::Object>| {
            self.commit_at(&end.map_or("HEAD".into(), |end| end.id().to_string()))
        };
        let (mut from, to) = (end(range.from())?, end(range.to())?);
        if range.mode().contains(RevparseMode::MERGE_BASE) {
            from = self.repository.find_commit(self.repository.merge_base(from.id(), to.id())?)?;
        }
        Ok((from, Some(to)))
    }

    pub fn log(
        &self,
        target: Option<&str>,
        paths: &[String],
        limit: usize,
    ) -> Outcome<Vec<GitCommit>> {
        let mut commits = Vec::new();
        if target.is_none() && self.head()?.is_none() {
            return Ok(commits);
        }
        let mut walk = self.repository.revwalk()?;
        // Any other order reads the whole history first.
        walk.set_sorting(Sort::NONE)?;
        match self.range(target.unwrap_or("HEAD"))? {
            (from, Some(to)) => walk.push(to.id()).and_then(|()| walk.hide(from.id()))?,
            (only, None) => walk.push(only.id())?,
        }
        let mut options = self.diff_options(paths)?;
        for id in walk {
            if commits.len() >= limit {
                break;
            }
            let commit = self.repository.find_commit(id?)?;
            let mut parents = commit
                .parents()
                .map(|parent| parent.tree().map(Some))
                .collect::<Result<Vec<_>, _>>()?;
            parents.resize(parents.len().max(1), None);
            // As in git, a merge counts only if it differs from all of its parents.
            let mut touches = true;
            for parent in parents.iter().filter(|_| !paths.is_empty()) {
                let diff = self.repository.diff_tree_to_tree(
                    parent.as_ref(),
                    Some(&commit.tree()?),
                    Some(&mut options),
                )?;
                touches &= diff.deltas().len() > 0;
            }
            commits.extend(touches.then(|| describe(&commit)));
        }
        Ok(commits)
    }

    pub fn branches(&self) -> Outcome<Vec<String>> {
        let branches = self.repository.branches(Some(BranchType::Local))?;
        let mut names = branches
            .map(|branch| Ok(text(branch?.0.name_bytes()?)))
            .collect::<Outcome<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }
}

fn file(entry: &git2::StatusEntry) -> GitFile {
    let status = entry.status();
    let letter = |flags: &[(Status, char)]| {
        let both = [(Status::CONFLICTED, 'U')].iter().chain(flags);
        both.filter(|(flag, _)| status.contains(*flag))
            .map(|(_, letter)| *letter)
            .next()
            .unwrap_or(' ')
    };
    let renamed = entry.head_to_index().filter(|_| status.is_index_renamed());
    let path = text(
        renamed
            .as_ref()
            .and_then(|delta| delta.new_file().path_bytes())
            .unwrap_or(entry.path_bytes()),
    );
    GitFile {
        renamed_from: renamed.map(|_| text(entry.path_bytes())),
        staged: letter(&[
            (Status::INDEX_RENAMED, 'R'),
            (Status::INDEX_NEW, 'A'),
            (Status::INDEX_MODIFIED, 'M'),
            (Status::INDEX_DELETED, 'D'),
            (Status::INDEX_TYPECHANGE, 'T'),
            (Status::WT_NEW, '?'),
        ]),
        unstaged: letter(&[
            (Status::WT_NEW, '?'),
            (Status::WT_MODIFIED, 'M'),
            (Status::WT_DELETED, 'D'),
            (Status::WT_TYPECHANGE, 'T'),
        ]),
        secret: is_secret_file(path.as_ref()),
        path,
    }
}

fn describe(commit: &git2::Commit) -> GitCommit {
    let author = commit.author();
    let local =
        author.when().seconds().saturating_add(i64::from(author.when().offset_minutes()) * 60);
    GitCommit {
        id: commit.id().to_string(),
        author: text(author.name_bytes()),
        date: jiff::Timestamp::from_second(local)
            .map(|time| time.strftime("%F").to_string())
            .unwrap_or_default(),
        subject: text(commit.summary_bytes().unwrap_or_default()),
    }
}
