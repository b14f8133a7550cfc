//! Staging, committing, switching, restoring and resetting.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use git2::{
    CheckoutNotificationType, Delta, IndexAddOption, ObjectType, Oid, Pathspec, PathspecFlags,
    Repository, ResetType, Signature, build::CheckoutBuilder,
};
use papr_protocol::{Error, GitCall};

use super::{Git, Outcome};

impl Git {
    /// The files in the workspace that the call may write or delete.
    pub fn files_changed_by(&self, call: &GitCall) -> Outcome<Vec<PathBuf>> {
        let repository = &self.repository;
        let to_files = |target: &str, paths: &[String]| -> Outcome<_> {
            let (tree, mut options) = (self.commit_at(target)?.tree()?, self.diff_options(paths)?);
            Ok(repository.diff_tree_to_workdir_with_index(Some(&tree), Some(&mut options))?)
        };
        let diff = match call {
            GitCall::Reset { target, hard: true } => to_files(target, &[])?,
            GitCall::Restore { paths, target: Some(target), staged: false } => {
                to_files(target, paths)?
            }
            GitCall::Restore { paths, target: None, staged: false } => {
                repository.diff_index_to_workdir(None, Some(&mut self.diff_options(paths)?))?
            }
            GitCall::Switch { branch, create, target } => {
                let Some(to) = self.branch_start(branch, *create, target.as_deref())? else {
                    return Ok(Vec::new());
                };
                repository.diff_tree_to_tree(self.head_tree()?.as_ref(), Some(&to.tree()?), None)?
            }
            _ => return Ok(Vec::new()),
        };
        Ok(diff
            .deltas()
            .filter_map(|delta| Some(self.places.workspace.join(delta.new_file().path()?)))
            .collect())
    }

    pub fn in_the_way(&self, target: Option<&str>, paths: &[String]) -> Outcome<Vec<String>> {
        let (repository, mut options) = (&self.repository, self.diff_options(paths)?);
        let index = repository.index()?;
        // What git would write although, as far as it knows, nothing is there.
        let mut diffs = vec![repository.diff_index_to_workdir(None, Some(&mut options))?];
        if let Some(target) = target {
            let tree = self.commit_at(target)?.tree()?;
            diffs.push(repository.diff_tree_to_index(Some(&tree), None, Some(&mut options))?);
        }
        let missing = diffs
            .iter()
            .flat_map(git2::Diff::deltas)
            .filter(|delta| delta.status() == Delta::Deleted);
        let mut found = Vec::new();
        for wanted in missing.map(|delta| delta.old_file()) {
            let Some(path) = wanted.path() else { continue };
            let blocks = |above: &&Path| {
                let real = self.places.workspace.join(above);
                let Ok(there) = real.symlink_metadata() else { return false };
                let same = || {
                    let id =
                        Oid::hash_file_ext(ObjectType::Blob, &real, wanted.id().object_format());
                    id.is_ok_and(|id| id == wanted.id())
                };
                match (*above == path, there.is_dir()) {
                    (true, true) => wanted.mode() != git2::FileMode::Commit,
                    (true, false) => !(there.is_file() && same()),
                    (false, true) => false,
                    (false, false) => index.get_path(above, 0).is_none(),
                }
            };
            found.extend(
                path.ancestors().find(blocks).map(|path| path.to_string_lossy().into_owned()),
            );
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    pub fn stage(&self, paths: &[String], except: &[String]) -> Outcome<()> {
        let (mut index, pathspecs) = (self.repository.index()?, self.pathspecs(paths)?);
        for (path, pathspec) in paths.iter().zip(&pathspecs) {
            let (pathspec, flags) = (Pathspec::new([pathspec])?, PathspecFlags::NO_MATCH_ERROR);
            if pathspec.match_index(&index, flags).is_err()
                && pathspec.match_workdir(&self.repository, flags).is_err()
            {
                return Err(Error::not_found(format!(
                    "`{path}` matches no file, or only ignored ones"
                ))
                .into());
            }
        }
        // A path that ends in a slash is a repository within this one. Above zero skips it.
        let mut skip = |path: &Path, _: &[u8]| {
            i32::from(
                except.iter().any(|left| path == Path::new(left))
                    || path.to_string_lossy().ends_with('/'),
            )
        };
        index.add_all(&pathspecs, IndexAddOption::DEFAULT, Some(&mut skip))?;
        Ok(index.write()?)
    }

    pub fn commit(&self, message: &str) -> Outcome<()> {
        let repository = &self.repository;
        let author = repository.signature().map_err(|_| {
            Error::invalid("Git does not know who commits. The user must set user.name and user.email with `git config`")
        })?;
        let (head, tree) = (self.head()?, repository.find_tree(repository.index()?.write_tree()?)?);
        if head.as_ref().map_or(tree.is_empty(), |head| head.tree_id() == tree.id()) {
            return Err(Error::invalid("Nothing is staged").into());
        }
        let message = git2::message_prettify(message, None)?;
        repository.commit(
            Some("HEAD"),
            &author,
            &author,
            &message,
            &tree,
            head.as_ref().as_slice(),
        )?;
        Ok(())
    }

    /// None for a new branch before the first commit.
    fn branch_start(
        &self,
        branch: &str,
        create: bool,
        target: Option<&str>,
    ) -> Outcome<Option<git2::Commit<'_>>> {
        if !git2::Branch::name_is_valid(branch)? {
            return Err(Error::invalid(format!("`{branch}` cannot be the name of a branch")).into());
        }
        match (self.repository.find_branch(branch, git2::BranchType::Local), create, target) {
            (Ok(_), true, _) => {
                Err(Error::conflict(format!("The branch `{branch}` exists already")).into())
            }
            (Ok(found), false, _) => Ok(Some(found.get().peel_to_commit()?)),
            (Err(_), false, _) => {
                Err(Error::not_found(format!("There is no branch `{branch}`. `create` makes it"))
                    .into())
            }
            (Err(_), true, Some(target)) => self.commit_at(target).map(Some),
            (Err(_), true, None) => self.head(),
        }
    }

    pub fn switch(&self, branch: &str, create: bool, target: Option<&str>) -> Outcome<()> {
        let (repository, reference) = (&self.repository, format!("refs/heads/{branch}"));
        if let Some(start) = self.branch_start(branch, create, target)? {
            self.refuse_if_checked_out(&reference)?;
            let mut made = create.then(|| repository.branch(branch, &start, false)).transpose()?;
            let blocking = RefCell::new(Vec::new());
            let mut checkout = CheckoutBuilder::new();
            checkout.safe().overwrite_ignored(false).notify_on(CheckoutNotificationType::CONFLICT);
            checkout.notify(|_, path, _, _, _| {
                blocking.borrow_mut().extend(path.map(|path| path.display().to_string()));
                true
            });
            if let Err(error) = repository.checkout_tree(start.as_object(), Some(&mut checkout)) {
                made.as_mut().map(git2::Branch::delete).transpose()?;
                return Err(match blocking.take().join(", ") {
                    files if files.is_empty() => error.into(),
                    files => Error::conflict(format!(
                        "Switching would overwrite changes to {files}. Commit them first"
                    ))
                    .into(),
                });
            }
        }
        Ok(repository.set_head(&reference)?)
    }

    /// libgit2 would find this out only after it has changed the files.
    fn refuse_if_checked_out(&self, reference: &str) -> Outcome<()> {
        let common = self.repository.commondir();
        let linked = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let gitdirs = linked.map(|entry| entry.path()).chain([common.to_owned()]);
        let others =
            gitdirs.filter(|gitdir| gitdir != self.repository.path()).flat_map(Repository::open);
        for other in others.filter(|other| !other.is_bare()) {
            if other.head().is_ok_and(|head| head.name_bytes() == reference.as_bytes()) {
                let folder = other.workdir().unwrap_or(other.path()).display();
                return Err(
                    Error::conflict(format!("That branch is checked out in {folder}")).into()
                );
            }
        }
        Ok(())
    }

    pub fn back_up(&self, reference: &str) -> Outcome<()> {
        let (repository, head) = (&self.repository, self.head()?);
        let author = Signature::now("Papr", "papr@localhost")?;
        let commit = |message, tree, parents: &[&git2::Commit]| {
            let id = repository.commit(
                None,
                &author,
                &author,
                message,
                &repository.find_tree(tree)?,
                parents,
            )?;
            repository.find_commit(id)
        };
        // This copy of the index is never written.
        let mut index = repository.index()?;
        let staged = commit("The index, backed up", index.write_tree()?, head.as_ref().as_slice())?;
        index.update_all(["*"], None)?;
        let files = commit(
            "The files, backed up",
            index.write_tree()?,
            &head.iter().chain([&staged]).collect::<Vec<_>>(),
        )?;
        repository.reference(reference, files.id(), false, "backup")?;
        Ok(())
    }

    pub fn restore(&self, paths: &[String], target: Option<&str>, staged: bool) -> Outcome<()> {
        let (repository, pathspecs) = (&self.repository, self.pathspecs(paths)?);
        let source = match target {
            Some(target) => Some(self.commit_at(target)?),
            None if staged => self.head()?,
            None => None,
        };
        let (index, tree) =
            (repository.index()?, source.as_ref().map(git2::Commit::tree).transpose()?);
        let mut checkout = CheckoutBuilder::new();
        for (path, pathspec) in paths.iter().zip(&pathspecs) {
            let (matcher, flags) = (Pathspec::new([pathspec])?, PathspecFlags::NO_MATCH_ERROR);
            let in_source =
                tree.as_ref().is_some_and(|tree| matcher.match_tree(tree, flags).is_ok());
            if !in_source && matcher.match_index(&index, flags).is_err() {
                return Err(
                    Error::not_found(format!("`{path}` matches no file that git tracks")).into()
                );
            }
            checkout.path(pathspec)?;
        }
        checkout.force().update_index(false);
        Ok(match source.as_ref().map(git2::Commit::as_object) {
            source if staged => repository.reset_default(source, &pathspecs),
            Some(source) => repository.checkout_tree(source, Some(&mut checkout)),
            None => repository.checkout_index(None, Some(&mut checkout)),
        }?)
    }

    pub fn reset(&self, target: &str, hard: bool) -> Outcome<()> {
        let kind = if hard { ResetType::Hard } else { ResetType::Mixed };
        Ok(self.repository.reset(self.commit_at(target)?.as_object(), kind, None)?)
    }
}
