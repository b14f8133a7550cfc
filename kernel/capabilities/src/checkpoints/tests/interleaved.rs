//! Seeded runs of agent edits, commands, user edits, rewinds, undos and restarts, in which no byte of the user's is lost.

use fastrand::Rng;

use super::*;

const PATHS: [&str; 5] = ["a", "b", "d/c", "d/e/f", "g/h"];

/// Every line is unique, and starts with its author.
struct Run {
    desk: Desk,
    random: Rng,
    lines: u64,
    /// The workspace at the start of each turn, as long as only the agent has touched it since.
    untouched: BTreeMap<u64, Picture>,
    /// For each rewind that stands, the user's lines that it brought back, which its undo takes away again.
    brought_back: Vec<BTreeSet<String>>,
    rewinds_applied: usize,
}

impl Run {
    fn changed_text(&mut self, path: &str, author: &str) -> String {
        let text = fs::read_to_string(self.desk.path(path)).unwrap_or_default();
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        let at = self.random.usize(..=lines.len());
        let removed = self.random.usize(..=1).min(lines.len() - at);
        self.lines += 1;
        lines.splice(at..at + removed, [format!("{author} {}", self.lines)]);
        lines.join("\n") + "\n"
    }

    fn write_or_delete(&mut self, author: &str) {
        let name = PATHS[self.random.usize(..PATHS.len())];
        let path = self.desk.path(name);
        match self.random.u8(..12) {
            0 => _ = fs::remove_file(path),
            1 => {
                _ = fs::set_permissions(
                    path,
                    fs::Permissions::from_mode(0o600 | self.random.u32(..0o200)),
                )
            }
            2 => _ = fs::remove_dir_all(self.desk.path("d/e")),
            _ => {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, self.changed_text(name, author)).unwrap();
            }
        }
    }

    fn lines_by(&self, author: &str) -> BTreeSet<String> {
        let text: String = self.desk.picture().into_values().map(|(_, text)| text).collect();
        text.split("\\n").filter(|line| line.starts_with(author)).map(String::from).collect()
    }

    fn step(&mut self) {
        let agent = format!("agent {:03}", self.desk.turn.seq);
        match self.random.u8(..20) {
            0..4 => {
                let path = PATHS[self.random.usize(..PATHS.len())];
                let text = self.changed_text(path, &agent);
                self.desk.edit(path, &text);
            }
            4..8 => {
                let begun = self.desk.checkpoints.begin(&self.desk.turn, false).unwrap();
                (0..self.random.u8(..4)).for_each(|_| self.write_or_delete(&agent));
                self.desk.checkpoints.end(begun.command, self.desk.turn.seq).unwrap();
            }
            8..12 => {
                self.write_or_delete("user");
                self.untouched.clear();
            }
            12..15 => self.next_turn(),
            15..18 => self.rewind(),
            18 => self.undo(),
            _ => self.desk = self.desk.reopened("one"),
        }
    }

    fn next_turn(&mut self) {
        self.desk.turn.seq += 1;
        self.untouched.insert(self.desk.turn.seq, self.desk.picture());
    }

    fn rewind(&mut self) {
        let seq = self.desk.turn.seq.saturating_sub(self.random.u64(..4)).max(1);
        let (before, users) = (self.desk.picture(), self.lines_by("user"));
        if self.random.bool() && self.desk.rewind_with(seq, overwrite(".")).applied {
            assert!(self.desk.undo().applied);
            assert_eq!(self.desk.picture(), before, "an undo gives back even what was overwritten");
        }
        let options = RewindOptions { partial: self.random.bool(), ..RewindOptions::default() };
        let preview =
            self.desk.rewind_with(seq, RewindOptions { dry_run: true, ..options.clone() });
        assert_eq!(self.desk.picture(), before, "a dry run changes nothing");
        let rewound = self.desk.rewind_with(seq, options);
        assert_eq!(rewound.files, preview.files);
        if let Some(picture) = self.untouched.get(&seq) {
            assert_eq!(self.desk.picture(), *picture, "with no other writer a rewind is exact");
        }
        if !rewound.applied {
            return assert_eq!(self.desk.picture(), before, "a refusal changes nothing");
        }
        let kept = self.lines_by("user");
        assert!(kept.is_superset(&users), "lost {:?}", users.difference(&kept));
        self.brought_back.push(&kept - &users);
        self.rewinds_applied += 1;
        self.untouched.clear();
        self.next_turn();
    }

    fn undo(&mut self) {
        let (before, users) = (self.desk.picture(), self.lines_by("user"));
        if self.brought_back.is_empty() || !self.desk.undo().applied {
            return assert_eq!(self.desk.picture(), before);
        }
        let (owed, kept) = (&users - &self.brought_back.pop().unwrap(), self.lines_by("user"));
        assert!(kept.is_superset(&owed), "lost {:?}", owed.difference(&kept));
        self.untouched.clear();
    }
}

#[test]
fn no_byte_of_the_users_is_ever_lost() {
    let seeds = std::env::var("PAPR_TEST_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let mut applied = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let desk = Desk::new("mkdir d; for f in a b d/c; do seq -f \"user $f %g\" 20 > $f; done");
        let (untouched, brought_back) = Default::default();
        let mut run = Run {
            desk,
            random: Rng::with_seed(seed),
            lines: 0,
            untouched,
            brought_back,
            rewinds_applied: 0,
        };
        (0..60).for_each(|_| run.step());
        applied += run.rewinds_applied as u64;
    }
    assert!(applied > seeds * 3, "only {applied} rewinds went through");
}
