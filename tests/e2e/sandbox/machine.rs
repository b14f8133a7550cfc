//! Runs a test as each kind of user, on each kind of system.

use std::{
    fs::{self, File},
    io::{Read, Write},
    ops::Deref,
    os::{
        fd::{FromRawFd, OwnedFd},
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use papr_test_kit::{Model, Output, Papr, Running, Turn, Value, json};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum System {
    /// As it is, which is with user namespaces unless the tests themselves run without.
    Native,
    NoNamespaces,
    /// Docker's default, which also keeps one process from copying another's descriptors.
    Container,
    NoSandbox,
}

pub struct Machine {
    papr: Papr,
    system: System,
    /// Who runs Papr, if not the user who runs the tests.
    user: Option<u32>,
    /// Programs that this user could not reach where they are installed.
    programs: TempDir,
    env: Vec<(String, String)>,
}

pub fn is_root() -> bool {
    // SAFETY: it only reads the process's own id.
    unsafe { libc::geteuid() == 0 }
}

/// Runs the test with user namespaces and without; and when the tests run as root, as an ordinary user too.
pub fn everywhere(test: impl Fn(Machine) + Sync) {
    let users = [None].into_iter().chain(is_root().then_some(Some(NOBODY)));
    let mut kinds: Vec<_> =
        users.flat_map(|user| [(System::Native, user), (System::NoNamespaces, user)]).collect();
    kinds.push((System::Container, None));
    on(&kinds, test);
}

/// For slow tests: each system and each user once.
pub fn crosswise(test: impl Fn(Machine) + Sync) {
    let other = is_root().then_some(NOBODY);
    on(&[(System::Native, other), (System::NoNamespaces, None)], test);
}

fn on(kinds: &[(System, Option<u32>)], test: impl Fn(Machine) + Sync) {
    for (system, user) in kinds {
        println!("On {system:?}, as {user:?}");
        test(Machine::new(*system, *user));
    }
}

impl Deref for Machine {
    type Target = Papr;

    fn deref(&self) -> &Papr {
        &self.papr
    }
}

impl Machine {
    pub fn new(system: System, user: Option<u32>) -> Self {
        let programs = TempDir::with_prefix("papr-programs-").unwrap();
        fs::set_permissions(programs.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!(
            "{}/bin:/usr/bin:/bin:{}",
            programs.path().display(),
            std::env::var("PATH").unwrap()
        );
        let machine =
            Self { papr: crate::papr().env("PATH", path), system, user, programs, env: Vec::new() };
        machine.install(env!("CARGO_BIN_EXE_papr"), "bin/papr");
        let identity = "[user]\nname = Test\nemail = test@example.com\n[safe]\ndirectory = *\n";
        machine.write(machine.home().join(".gitconfig"), identity);
        machine
    }

    /// Puts a file or folder where any user can run it. `bin` is on the `PATH`.
    pub fn install(&self, from: impl AsRef<Path>, to: &str) -> PathBuf {
        let (from, to) = (
            from.as_ref().canonicalize().expect("`./x tools` installs it"),
            self.programs.path().join(to),
        );
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        let copy = |flags| {
            Command::new("cp").arg(flags).args([&from, &to]).output().unwrap().status.success()
        };
        assert!(copy("-alT") || copy("-aT"), "{}", from.display());
        to
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    /// Any program, as this machine's user, who is first given the test's files.
    pub fn as_user(&self, program: &str) -> Command {
        let mut command = self.papr.program(program);
        command.envs(self.env.iter().cloned());
        if let Some(user) = self.user {
            let owner = format!("{user}:{user}");
            Command::new("chown").args(["-hR", &owner]).arg(self.root()).output().unwrap();
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script as the user would, outside of Papr.
    #[track_caller]
    pub fn by_hand(&self, script: &str) -> String {
        Running::new(self.as_user("bash").args(["-ec", script])).wait().ok()
    }

    pub fn papr(&self, args: &[&str]) -> Command {
        let mut command = self.as_user("papr");
        command.args(args);
        match self.system {
            System::Native => {}
            System::NoNamespaces => refuse(&mut command, &[libc::SYS_unshare]),
            System::Container => refuse(&mut command, &[libc::SYS_unshare, libc::SYS_pidfd_getfd]),
            System::NoSandbox => {
                refuse(&mut command, &[libc::SYS_unshare, libc::SYS_landlock_create_ruleset])
            }
        }
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::new(&mut self.papr(args))
    }

    /// One command under `--yes`, with these further flags.
    #[track_caller]
    pub fn bash(&self, command: &str, flags: &[&str]) -> Output {
        self.start(
            &[&["tool", "bash", &json!({"command": command}).to_string(), "--yes"], flags].concat(),
        )
        .wait()
    }

    /// Runs it from a file, so that the sandbox alone stands in its way, and not the questions before a command.
    #[track_caller]
    pub fn script(&self, script: &str, flags: &[&str]) -> String {
        self.write("script.sh", script);
        self.bash("bash script.sh", flags).stdout
    }

    /// `papr run` against this model.
    pub fn run_with(&self, model: &Model, flags: &[&str]) -> Command {
        let mut command = self.papr(&[&["run", "Go."], flags].concat());
        command.env("PAPR_PROVIDER", "openai").env("PAPR_BASE_URL", model.base_url());
        command.env("PAPR_MODEL", Model::ID).env("PAPR_API_KEY", Papr::KEY);
        command
    }

    /// Makes these `bash` calls in one session with nobody to ask, and gives their results.
    #[track_caller]
    pub fn session(&self, calls: &[Value], flags: &[&str]) -> Vec<String> {
        let model = calling(calls);
        Running::new(&mut self.run_with(&model, flags)).wait().ok();
        model.last_request().tool_results()
    }

    /// The same at a terminal, where each question gets this answer. Gives the results, and the questions.
    pub fn attended(&self, calls: &[Value], answer: &str) -> (Vec<String>, Vec<String>) {
        self.attended_with(&calling(calls), answer)
    }

    pub fn attended_with(&self, model: &Model, answer: &str) -> (Vec<String>, Vec<String>) {
        let (mut terminal, side) = open_terminal();
        let mut command = self.run_with(model, &[]);
        command.stdin(side.try_clone().unwrap()).stderr(side).stdout(Stdio::null());
        let mut child = command.spawn().unwrap();
        drop(command);
        let (mut screen, mut questions, mut buffer) = (String::new(), Vec::new(), [0; 4096]);
        while let Ok(length @ 1..) = terminal.read(&mut buffer) {
            screen += &String::from_utf8_lossy(&buffer[..length]);
            if screen.contains("Allow? ") && screen.ends_with(": ") {
                questions.push(std::mem::take(&mut screen));
                writeln!(terminal, "{answer}").unwrap();
            }
        }
        assert!(child.wait().unwrap().success(), "{screen}");
        (model.last_request().tool_results(), questions)
    }
}

pub fn command(command: impl AsRef<str>) -> Value {
    json!({"command": command.as_ref()})
}

pub fn job(command: impl AsRef<str>) -> Value {
    json!({"command": command.as_ref(), "background": true})
}

fn calling(calls: &[Value]) -> Model {
    Model::new(calls.iter().map(|call| Turn::call("bash", call)).chain([Turn::text("Done.")]))
}

/// The rights that a result says would have helped.
pub fn blocked(result: &str) -> Vec<String> {
    let list = result.split_once("\"allow\": ").and_then(|(_, rest)| rest.split_once("], "));
    list.map(|(list, _)| serde_json::from_str(&format!("{list}]")).unwrap()).unwrap_or_default()
}

fn open_terminal() -> (File, OwnedFd) {
    // SAFETY: each descriptor is checked, and then has this one owner.
    unsafe {
        let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
        let terminal = libc::posix_openpt(flags);
        assert!(terminal >= 0 && libc::unlockpt(terminal) == 0);
        let side = libc::ioctl(terminal, libc::TIOCGPTPEER, flags);
        assert!(side >= 0);
        (File::from_raw_fd(terminal), OwnedFd::from_raw_fd(side))
    }
}

/// Makes these system calls fail for the program, as a container's seccomp profile does.
fn refuse(command: &mut Command, calls: &[libc::c_long]) {
    let op = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![op(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in calls {
        filter.push(op(libc::BPF_JMP | libc::BPF_JEQ, *call as u32, 1));
        filter.push(op(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0));
    }
    filter.push(op(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    // SAFETY: the closure makes two system calls, on memory that it owns.
    unsafe {
        command.pre_exec(move || {
            let program =
                libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            let failed = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) != 0;
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        });
    }
}
