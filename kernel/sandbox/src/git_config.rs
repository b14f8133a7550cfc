//! Tells the settings that everyday git commands write from those that could run a program or redirect a push.
//!
//! Only lines in the plain form that git itself writes can be harmless, so git's full syntax need not be parsed.

/// What `git switch --track`, `git push -u` and `git branch -m` write.
const TRACKING: [&str; 4] =
    ["branch.remote", "branch.merge", "branch.rebase", "branch.vscode-merge-base"];

/// What `git init`, `git clone` and `git submodule` write, and who commits.
const BASICS: [&str; 17] = [
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
    "core.worktree",
    "extensions.objectformat",
    "extensions.refstorage",
    "remote.url",
    "remote.fetch",
    "remote.promisor",
    "remote.partialclonefilter",
    "remote.tagOpt",
    "user.name",
    "user.email",
];

struct Line<'a> {
    /// The header that it is under, or that it is.
    section: &'a [u8],
    text: &'a [u8],
    harmless: bool,
}

pub fn differs_harmlessly(before: &[u8], after: &[u8]) -> bool {
    let rest = |config| {
        let others = lines(config, &[]).filter(|line| !line.harmless);
        others.map(|line| (line.section, line.text)).collect::<Vec<_>>()
    };
    rest(before) == rest(after)
}

/// The settings of a repository that a command made, less any that a new repository has no need of.
pub fn for_new_repository(config: &[u8]) -> Vec<u8> {
    lines(config, &BASICS)
        .filter(|line| line.harmless)
        .flat_map(|line| line.text)
        .copied()
        .collect()
}

fn lines<'a>(config: &'a [u8], also: &'a [&str]) -> impl Iterator<Item = Line<'a>> {
    let (mut section, mut kind, mut continued) = (&b""[..], None, false);
    config.split_inclusive(|byte| *byte == b'\n').map(move |text| {
        let plain = str::from_utf8(text).ok().map(|text| text.trim_matches([' ', '\t', '\n']));
        let plain = plain
            .filter(|text| !continued && !text.contains(|c: char| c == '\\' || c.is_control()));
        continued = text.trim_ascii_end().ends_with(b"\\");
        let harmless = if text.trim_ascii_start().starts_with(b"[") {
            (section, kind) = (text, plain.and_then(header));
            kind.is_some()
        } else {
            kind.zip(plain).is_some_and(|(kind, setting)| is_listed(kind, setting, also))
        };
        Line { section, text, harmless }
    })
}

/// The section's name, if the line is `[name]` or `[name "subsection"]` and nothing more.
fn header(line: &str) -> Option<&str> {
    let inside = line.strip_prefix('[')?.strip_suffix(']')?;
    let (name, subsection) = inside.split_once(' ').unwrap_or((inside, "\"\""));
    let subsection = subsection.strip_prefix('"')?.strip_suffix('"')?;
    (name.chars().all(|c| c.is_ascii_alphabetic()) && !subsection.contains('"')).then_some(name)
}

fn is_listed(section: &str, setting: &str, also: &[&str]) -> bool {
    let Some((key, value)) = setting.split_once(" = ") else { return false };
    let key = format!("{section}.{key}");
    match key.as_str() {
        // A branch's remote may be a URL, and a URL may name a program.
        "branch.remote" if value.contains([':', '/']) => false,
        "remote.url" if value.contains("::") => false,
        key => TRACKING.contains(&key) || also.contains(&key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "[core]\n\tbare = false\n[alias]\n\tst = status\n";

    fn harmless(added: &str) -> bool {
        differs_harmlessly(BEFORE.as_bytes(), format!("{BEFORE}{added}").as_bytes())
    }

    #[test]
    fn only_branch_tracking_may_be_added() {
        assert!(harmless("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n"));
        for added in [
            "\tx = !sh\n",
            "[core]\n\tfsmonitor = ./x\n",
            "[core] fsmonitor = ./x\n",
            "[branch \"a\"] [core]\n\tmerge = x\n",
            "[branch \"a\"]\n\tremote = https://example.com/x\n",
            "[branch \"a\"]\n\tmerge = x\n [core]\n\tpager = x\n",
            "[branch \"a\"]\n\tmerge = x\r[core]\rpager = x\n",
            "[include]\n\tpath = ../x\n",
            "[remote \"origin\"]\n\turl = https://example.com/x\n",
        ] {
            assert!(!harmless(added), "{added}");
        }
    }

    #[test]
    fn a_new_repository_keeps_its_basics_and_nothing_else() {
        let config = "[core]\n\tbare = false\n\thooksPath = x\n[user]\n\tname = Zoë\n[alias] x = !sh\n\tname = y\n";
        let kept = for_new_repository(config.as_bytes());
        assert_eq!(
            String::from_utf8(kept).unwrap(),
            "[core]\n\tbare = false\n[user]\n\tname = Zoë\n"
        );
    }

    /// What git itself reads from the file, less the settings of branches.
    fn as_git_reads(config: &str) -> Option<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let output = std::process::Command::new("git")
            .args(["config", "-z", "--list", "--file"])
            .arg(file.path())
            .output()
            .unwrap();
        let listed = String::from_utf8(output.stdout).unwrap();
        output.status.success().then(|| {
            listed
                .split('\0')
                .filter(|setting| !setting.starts_with("branch."))
                .map(String::from)
                .collect()
        })
    }

    #[test]
    fn whatever_passes_as_harmless_changes_nothing_else_for_git() {
        let pieces = [
            "[branch \"a\"]\n",
            "[branch \"b\"]",
            "[core]\n",
            "\r",
            "\\\n",
            "\tmerge = x",
            "\tmerge = x\n",
            "\tpager = x\n",
        ];
        let (expected, mut passed) = (as_git_reads(BEFORE), 0);
        for choice in 0..pieces.len().pow(4) {
            let added: String = (0..4)
                .map(|place| pieces[choice / pieces.len().pow(place) % pieces.len()])
                .collect();
            if harmless(&added) {
                passed += 1;
                let read = as_git_reads(&format!("{BEFORE}{added}"));
                assert!(read.is_none() || read == expected, "{added:?}");
            }
        }
        assert!(passed > 10);
    }
}
