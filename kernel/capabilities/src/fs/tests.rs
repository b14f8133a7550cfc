//! Grants and writes on real folders, with a session that records what it is asked.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use papr_protocol::{Approval, Decision, ErrorKind, FileUse, Right};
use parking_lot::Mutex;

use super::*;
use crate::{Authority, Places, Scope};

/// Denies whatever it is asked.
#[derive(Default)]
struct Session {
    asked: Mutex<Vec<Approval>>,
    at_barrier: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

#[async_trait::async_trait]
impl Authority for Session {
    fn session(&self) -> &str {
        "test"
    }

    fn may_write(&self) -> bool {
        true
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    async fn approve(&self, approval: Approval) -> Result<Decision> {
        self.asked.lock().push(approval);
        Err(Error::denied("the user said no"))
    }

    fn seen(&self, _: &str) -> Option<String> {
        None
    }

    fn used(&self, _: FileUse) {}

    async fn before_command(&self, _: bool) -> Result<u64> {
        Ok(0)
    }

    async fn after_command(&self, _: u64) {}

    async fn before_change(&self, _: &[crate::FileChange<'_>]) -> Result<()> {
        self.at_barrier.lock().take().into_iter().for_each(|act| act());
        Ok(())
    }
}

struct World {
    _temp: tempfile::TempDir,
    root: PathBuf,
    session: Arc<Session>,
    scope: Scope,
}

impl World {
    /// The workspace is `home/work`. Each file holds its own path.
    fn new(files: &[&str]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let places = Places {
            workspace: root.join("home/work"),
            start: root.join("home/work"),
            home: root.join("home"),
            config: root.join("home/papr/config"),
            data: root.join("home/papr/data"),
            cache: root.join("home/papr/cache"),
        };
        fs::create_dir_all(&places.workspace).unwrap();
        let session = Arc::new(Session::default());
        let scope =
            Scope { plugin: "sample".into(), places: places.into(), authority: session.clone() };
        let world = Self { _temp: temp, root, session, scope };
        files.iter().for_each(|file| world.put(file, file));
        world
    }

    fn path(&self, path: &str) -> PathBuf {
        self.scope.places.workspace.join(path)
    }

    fn put(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path(".")).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    async fn can_read(&self, grant: &Grant, path: &str) -> bool {
        passed(read(&self.scope, grant, path, 0, 100).await)
    }

    async fn can_write(&self, grant: &Grant, path: &str) -> bool {
        passed(write(&self.scope, grant, vec![set(path)]).await)
    }
}

fn passed<T>(result: Result<T>) -> bool {
    result.inspect_err(|error| assert_eq!(error.kind, ErrorKind::Denied, "{error}")).is_ok()
}

fn grant(read: &[&str], write: &[&str]) -> Grant {
    serde_json::from_value(serde_json::json!({ "read": read, "write": write })).unwrap()
}

fn set(path: &str) -> Change {
    Change { path: path.into(), bytes: Some(b"new".into()), expected: Expected::Anything }
}

fn tree(root: &str, limit: u32) -> Tree {
    Tree {
        root: root.into(),
        glob: None,
        case_sensitive: true,
        max_depth: None,
        ignored: false,
        limit,
    }
}

fn query(tree: Tree, pattern: &str) -> Query {
    Query {
        tree,
        pattern: pattern.into(),
        literal: false,
        case_sensitive: true,
        context_lines: 0,
        per_file: 1000,
    }
}

#[test]
fn a_root_that_is_relative_or_climbs_is_refused() {
    for root in [
        "",
        "src",
        "$session/src",
        "$workspace/..",
        "$workspace//etc",
        "~/../x",
        "$home/x",
        "~other",
    ] {
        assert!(Root::try_from(root.to_owned()).is_err(), "{root}");
    }
    for root in ["$session", "$workspace", "$workspace/a/b", "~/a", "$config/AGENTS.md", "/opt/a"] {
        assert_eq!(Root::try_from(root.to_owned()).unwrap().to_string(), root);
    }
}

#[tokio::test]
async fn a_folder_grant_cannot_be_left_and_never_asks() {
    let world = World::new(&["notes/a", "notes/.env", "notes-2/a", "top", "../outside"]);
    symlink("../top", world.path("notes/up")).unwrap();
    symlink("../..", world.path("notes/home")).unwrap();
    symlink("../absent", world.path("notes/dangling")).unwrap();
    symlink("..", world.path("linked")).unwrap();
    let grant = grant(&[], &["$workspace/notes", "$workspace/linked"]);
    assert!(
        world.can_read(&grant, "notes/a").await && world.can_write(&grant, "notes/new/b").await
    );
    let climbs =
        ["top", "notes/../top", "notes/absent/../../top", "notes-2/a", "~/outside", "notes/.env"];
    for path in climbs.into_iter().chain([
        "notes/up",
        "notes/home/outside",
        "notes/dangling",
        "linked/outside",
    ]) {
        assert!(
            !world.can_read(&grant, path).await && !world.can_write(&grant, path).await,
            "{path}"
        );
    }
    assert!(!passed(walk(&world.scope, &grant, tree("notes/home", 9)).await));
    assert!(!passed(stat(&world.scope, &grant, "top").await));
    let found = search(&world.scope, &grant, query(tree("notes", 9), "top|outside|env")).await;
    assert_eq!(found.unwrap().files, []);
    assert_eq!(*world.session.asked.lock(), []);
    let denial = write(&world.scope, &grant, vec![set("top")]).await.unwrap_err().message;
    assert!(denial.contains(r#"`sample` would need `write = ["$workspace/top"]`"#), "{denial}");
}

#[tokio::test]
async fn a_guarded_path_opens_only_to_a_manifest_that_names_it() {
    let world =
        World::new(&["../papr/config/AGENTS.md", "../papr/config/config.toml", "../.ssh/config"]);
    let wide = grant(&[], &["$session", "~", "$workspace/.CodePapr"]);
    let named = grant(&["$config/AGENTS.md"], &["$workspace/.CodePapr/MEMORY.md"]);
    for path in ["$config/AGENTS.md", "$config/config.toml", "~/.ssh/config"] {
        assert!(
            !world.can_read(&wide, path).await && !world.can_write(&wide, path).await,
            "{path}"
        );
        assert_eq!(world.can_read(&named, path).await, path.ends_with(".md"));
        assert!(!world.can_write(&named, path).await);
    }
    assert!(!world.can_write(&wide, ".CodePapr/MEMORY.md").await);
    assert!(world.can_write(&wide, ".CodePapr/AGENTS.md").await);
    assert!(world.can_write(&named, ".CodePapr/MEMORY.md").await);
    let found = search(&world.scope, &wide, query(tree("~", 9), "config")).await;
    assert_eq!(found.unwrap().files, []);
}

#[tokio::test]
async fn a_workspace_among_paprs_data_is_open_but_its_neighbours_are_not() {
    let mut world = World::new(&["../papr/data/trees/one/a", "../papr/data/keys"]);
    let workspace = world.scope.places.data.join("trees/one");
    world.scope.places = Places { workspace, ..(*world.scope.places).clone() }.into();
    let grant = grant(&[], &["$session"]);
    assert!(world.can_read(&grant, "a").await && world.can_write(&grant, "a").await);
    assert!(!world.can_read(&grant, "../../keys").await);
    assert_eq!(*world.session.asked.lock(), []);
}

#[tokio::test]
async fn a_file_outside_offers_its_folder_but_never_home_or_above() {
    let world = World::new(&["../other/a", "../b", "../../c"]);
    for path in ["../other/a", "../b", "../../c"] {
        assert!(!world.can_read(&grant(&["$session"], &[]), path).await);
    }
    let right = |path| Right::Read(world.root.join(path));
    let asked = world.session.asked.lock();
    assert_eq!(
        asked
            .iter()
            .map(|asked| (asked.need.clone(), asked.wider.clone(), asked.contained))
            .collect::<Vec<_>>(),
        [
            (right("home/other/a"), vec![right("home/other")], false),
            (right("home/b"), vec![], false),
            (right("c"), vec![], false)
        ]
    );
}

#[tokio::test]
async fn a_file_saved_while_a_write_waits_stops_the_whole_write() {
    let world = World::new(&["a", "z"]);
    let saved = world.path("z");
    *world.session.at_barrier.lock() = Some(Box::new(|| fs::write(saved, "Z").unwrap()));
    let error =
        write(&world.scope, &grant(&[], &["$session"]), vec![set("a"), set("m/n/o"), set("z")])
            .await;
    assert_eq!(error.unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!([world.get("a"), world.get("z")], ["a", "Z"]);
    assert_eq!(world.names(), ["a", "z"]);
}

#[tokio::test]
async fn a_failure_at_the_last_file_undoes_the_others() {
    let world = World::new(&["deleted", "linked", "plain"]);
    fs::hard_link(world.path("linked"), world.path("twin")).unwrap();
    let raced = world.path("z");
    *world.session.at_barrier.lock() = Some(Box::new(|| fs::write(raced, "theirs").unwrap()));
    let changes = vec![
        Change { bytes: None, ..set("deleted") },
        set("linked"),
        set("new/a"),
        set("plain"),
        set("z"),
    ];
    let error = write(&world.scope, &grant(&[], &["$session"]), changes).await;
    assert_eq!(error.unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(world.names(), ["deleted", "linked", "plain", "twin", "z"]);
    let contents: Vec<_> = world.names().iter().map(|name| world.get(name)).collect();
    assert_eq!(contents, ["deleted", "linked", "plain", "linked", "theirs"]);
}

#[tokio::test]
async fn a_folder_swapped_for_a_link_while_a_write_waits_is_not_followed() {
    let world = World::new(&["sub/a", "../other/a"]);
    let sub = world.path("sub");
    *world.session.at_barrier.lock() = Some(Box::new(move || {
        fs::rename(&sub, sub.with_extension("old")).unwrap();
        symlink("../other", sub).unwrap();
    }));
    assert!(
        write(&world.scope, &grant(&[], &["$session"]), vec![set("sub/a"), set("sub/b")])
            .await
            .is_err()
    );
    assert_eq!(world.get("../other/a"), "../other/a");
    assert!(!world.path("../other/b").exists());
}

#[tokio::test]
async fn a_replaced_file_keeps_its_owner_mode_and_attributes() {
    let world = World::new(&["a"]);
    let path = world.path("a");
    // Only root may give a file away, and not every file system has attributes.
    _ = std::os::unix::fs::chown(&path, Some(1234), Some(5678));
    _ = rustix::fs::setxattr(&path, "user.note", b"kept", rustix::fs::XattrFlags::empty());
    rustix::fs::chmod(&path, rustix::fs::Mode::from_raw_mode(0o4750)).unwrap();
    let traits = |path: &Path| {
        let (found, mut note) = (fs::metadata(path).unwrap(), [0_u8; 4]);
        _ = rustix::fs::getxattr(path, "user.note", &mut note);
        (found.uid(), found.gid(), found.mode(), note)
    };
    let before = traits(&path);
    assert!(world.can_write(&grant(&[], &["$session"]), "a").await);
    assert_eq!((traits(&path), world.get("a")), (before, "new".into()));
}

#[tokio::test]
async fn deleting_a_link_never_deletes_its_target() {
    let world = World::new(&["a"]);
    symlink("a", world.path("link")).unwrap();
    let (grant, delete) =
        (grant(&[], &["$session"]), |path| vec![Change { bytes: None, ..set(path) }]);
    assert!(write(&world.scope, &grant, delete("link")).await.is_err());
    assert_eq!(world.names(), ["a", "link"]);
    write(&world.scope, &grant, delete("a")).await.unwrap();
    assert_eq!(world.names(), ["link"]);
}

#[tokio::test]
async fn a_limit_keeps_the_first_results_in_path_order() {
    let world = World::new(&[]);
    let (mut rng, mut expected) = (fastrand::Rng::with_seed(7), Vec::new());
    for path in (0..200).map(|n| format!("d{}/f{n:03}", n / 20)) {
        let lines: Vec<_> =
            (0..rng.usize(..6)).map(|_| rng.choice(["hit\n", "miss\n"]).unwrap()).collect();
        let hits = (1_u64..).zip(&lines).filter(|(_, line)| **line == "hit\n");
        expected.extend(hits.map(|(number, _)| (path.clone(), number)));
        world.put(&path, &lines.concat());
    }
    let grant = grant(&["$workspace"], &[]);
    for limit in [0, 1, 2, 17, 100, expected.len() - 1, expected.len(), 1000] {
        let Findings { files, cut } =
            search(&world.scope, &grant, query(tree(".", limit as u32), "^hit$")).await.unwrap();
        let found: Vec<_> = files
            .iter()
            .flat_map(|hits| hits.lines.iter().map(|line| (hits.path.clone(), line.number)))
            .collect();
        assert_eq!(
            (&found[..], cut),
            (&expected[..limit.min(expected.len())], limit < expected.len())
        );
    }
    let Listing { entries, more } = walk(&world.scope, &grant, tree(".", 3)).await.unwrap();
    assert_eq!(
        entries.iter().map(|entry| &entry.path).collect::<Vec<_>>(),
        ["d0", "d0/f000", "d0/f001"]
    );
    assert_eq!(more, 207);
}
