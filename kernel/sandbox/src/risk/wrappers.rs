//! Finds the commands that a command runs in its turn: wrappers, shells, `xargs`, `find -exec`.

use super::{
    script::Reader,
    step::{Input, Opaque, Step, UNKNOWN, base_name},
};
use crate::secrets::listed;

/// Programs that run the rest of their arguments: their names, the word that must follow, the options that take
/// a value, and how many operands come before the command.
const WRAPPERS: &[(&str, &str, &str, usize)] = &[
    ("builtin busybox caffeinate chronic command cross-env nohup setsid unbuffer", "", "", 0),
    ("dotenv env env-cmd", "", "-u --unset -C --chdir -e -f", 0),
    ("exec", "", "-a", 0),
    ("ionice nice stdbuf", "", "-c -n -i -o -e", 0),
    ("ltrace strace time valgrind xvfb-run", "", "-e -o -s -f", 0),
    ("chrt flock taskset", "", "-w", 1),
    ("gtimeout timeout", "", "-k -s --kill-after --signal", 1),
    ("doas sudo", "", "-u -g -C -D -h -p", 0),
    ("parallel xargs", "", "-I -L -P -a -d -n -s -E -j", 0),
    ("bunx npx pnpx uvx", "", "-p --package --from --with", 0),
    ("bundle mise npm pnpm yarn", "exec", "", 0),
    ("pnpm yarn", "dlx", "", 0),
    // These run a package's program when they have no command of that name.
    ("pnpm yarn", "", "-C --dir --filter -F", 0),
    (
        "conda hatch pdm pipenv pipx poetry uv",
        "run",
        "-n -p --with --python --project --env-file",
        0,
    ),
    ("python", "-m", "", 0),
];
const INTERPRETERS: &str = "bun deno node perl php python ruby";
const PACKAGED: &str =
    "cdk firebase knex netlify prisma rimraf sequelize supabase typeorm vercel wrangler";
const DOWNLOADERS: &str = "curl fetch http https nc wget xh";

pub fn is_shell(program: &str) -> bool {
    listed("ash bash dash fish ksh sh zsh", program)
}

impl Reader<'_> {
    /// Records a step, and then all that it runs.
    pub(super) fn run(&mut self, mut step: Step) {
        step.folders.clone_from(&self.shell.folders);
        step.background = self.shell.background;
        let at = self.steps.len();
        self.steps.push(step.clone());
        if !self.follow(&step) {
            let downloads = |words: &Vec<String>| {
                words.first().is_some_and(|program| listed(DOWNLOADERS, base_name(program)))
            };
            let downloaded = self.was_downloaded(&step)
                || matches!(&step.input, Input::Pipe(from) if from.iter().any(downloads));
            self.steps[at].opaque =
                Some(if downloaded { Opaque::Downloaded } else { Opaque::Computed });
        }
    }

    /// Reads what a step runs, and notes what it changes in the shell. False if that cannot be known.
    fn follow(&mut self, step: &Step) -> bool {
        let (program, arguments) = (step.program(), step.arguments());
        let mut operands = step.operands();
        match program {
            _ if program.contains(UNKNOWN) => return false,
            _ if self.was_downloaded(step) => return false,
            _ if program.len() > 2 && program.contains(['*', '?', '[', '{']) => return false,
            "cd" | "pushd" if arguments.iter().any(|word| word == "-") => self.lose_folder(),
            "cd" | "pushd" => {
                let home = self.home.to_string_lossy();
                self.change_folder(operands.next().unwrap_or(&home));
            }
            "popd" => self.lose_folder(),
            "declare" | "export" | "local" | "readonly" => {
                let settings = operands.filter_map(|word| word.split_once('='));
                settings.for_each(|(name, value)| self.assign(name, value.into()));
            }
            "read" | "unset" => operands.for_each(|name| self.assign(name, UNKNOWN.into())),
            "eval" if sets_up_environment(step) => {}
            "eval" | "watch" => {
                let start = options_end(arguments, "-n --interval");
                return self.nested(step, &arguments[start..].join(" "), &[]);
            }
            "trap" => return self.nested(step, operands.next().unwrap_or_default(), &[]),
            "alias" => {
                let mut bodies = operands.filter_map(|word| Some(word.split_once('=')?.1));
                return bodies.all(|body| self.nested(step, &format!("{body} $@"), &[]));
            }
            "." | "source" => return operands.next() != Some("/dev/stdin"),
            "env" | "flock" | "npx" | "script" | "su" if step.values("-c|-S").next().is_some() => {
                return step.values("-c|-S").all(|script| self.nested(step, script, &[]));
            }
            "git" => {
                let mut scripts: Vec<_> =
                    step.values("--exec|--extcmd").map(String::from).collect();
                match (operands.next(), operands.next()) {
                    (Some("rebase"), _) => scripts.extend(step.values("-x").map(String::from)),
                    (Some("submodule"), Some(verb @ "foreach"))
                    | (Some("bisect"), Some(verb @ "run")) => {
                        let rest = arguments.iter().skip_while(|word| *word != verb).skip(1);
                        let rest = rest.skip_while(|word| word.starts_with('-'));
                        scripts.push(rest.cloned().collect::<Vec<_>>().join(" "));
                    }
                    _ => {}
                }
                return scripts.iter().all(|script| self.nested(step, script, &[]));
            }
            "mkdir" => {
                let folders = &self.shell.folders;
                self.made.extend(
                    operands.flat_map(|name| folders.iter().map(move |folder| folder.join(name))),
                );
            }
            "fd" | "fdfind" | "find" => self.for_each_found(step),
            "command" if arguments.first().is_some_and(|word| listed("-v -V", word)) => {}
            _ if is_shell(program) => return self.shell_program(step),
            _ if listed(INTERPRETERS, program) && arguments.iter().all(|word| word == "-") => {
                return !matches!(&step.input, Input::Pipe(from) if from.iter().any(|words| !is_text(words)));
            }
            _ => self.unwrap(step),
        }
        true
    }

    /// Whether a step runs a file that an earlier one fetched.
    fn was_downloaded(&self, step: &Step) -> bool {
        let runs_file = is_shell(step.program()) || listed(INTERPRETERS, step.program());
        let file =
            if runs_file { step.operands().next() } else { step.words.first().map(String::as_str) };
        let Some(file) = file.filter(|file| runs_file || file.contains('/')) else { return false };
        let mut downloads =
            self.steps.iter().filter(|earlier| listed(DOWNLOADERS, earlier.program()));
        downloads.any(|download| {
            let mut named = download.arguments().iter().chain(&download.overwrites);
            named.any(|word| base_name(word) == base_name(file))
        })
    }

    /// After `cd -` or `popd`, it is back in a folder where an earlier step ran.
    fn lose_folder(&mut self) {
        let earlier = self.steps.iter().flat_map(|step| step.folders.iter().cloned());
        self.shell.folders = earlier.collect();
        self.shell.folders.sort();
        self.shell.folders.dedup();
    }

    fn shell_program(&mut self, step: &Step) -> bool {
        let arguments = step.arguments();
        let start = options_end(arguments, "-o -O -eo -euo -euxo --rcfile");
        let has = |letter| {
            let mut options = arguments[..start].iter();
            options.any(|option| !option.starts_with("--") && option.contains(letter))
        };
        match (&arguments[start..], &step.input) {
            ([script, parameters @ ..], _) if has('c') => self.nested(step, script, parameters),
            ([file, ..], _) if file != "/dev/stdin" && !has('s') => true,
            (_, Input::Text(script)) => self.nested(&Step::default(), script, &[]),
            (_, Input::Pipe(_)) => false,
            (_, Input::None) => true,
        }
    }

    /// Reads a script that is given as an argument.
    fn nested(&mut self, step: &Step, script: &str, parameters: &[String]) -> bool {
        if script.trim() == UNKNOWN {
            return false;
        }
        self.subshell(|reader| {
            reader.shell.input = step.input.clone();
            for (number, value) in parameters.iter().enumerate() {
                reader.shell.variables.insert(number.to_string(), value.clone());
            }
            reader.script(script);
        });
        true
    }

    fn unwrap(&mut self, step: &Step) {
        let (program, arguments) = (step.program(), step.arguments());
        let fits = |(names, verb, ..): &&(&str, &str, &str, usize)| {
            listed(names, program)
                && (verb.is_empty() || arguments.first().is_some_and(|word| word == verb))
        };
        let Some((_, verb, valued, operands)) = WRAPPERS.iter().find(fits) else { return };
        if listed("pnpm yarn", program)
            && verb.is_empty()
            && !step.operands().next().is_some_and(|name| listed(PACKAGED, name))
        {
            return;
        }
        let rest = &arguments[usize::from(!verb.is_empty())..];
        let rest = rest.iter().skip(options_end(rest, valued) + operands);
        let mut words: Vec<_> = rest.skip_while(|word| word.contains('=')).cloned().collect();
        if words.is_empty() {
            return;
        }
        if matches!(program, "xargs" | "parallel") {
            let names = match &step.input {
                Input::Pipe(from) => {
                    from.first().filter(|words| words.first().is_some_and(|word| word == "find"))
                }
                _ => None,
            };
            let names = names.map_or(vec![UNKNOWN.into()], |words| found(words));
            words = fill(&words, step.values("-I").next().unwrap_or("{}"), &names);
        }
        if let Some(wrapper) = self.steps.last_mut() {
            wrapper.wraps = true;
        }
        let inner = Step { words, input: step.input.clone(), ..Step::default() };
        if matches!(program, "builtin" | "command") && inner.program() == "cd" {
            return self.run(inner);
        }
        self.subshell(|reader| {
            reader.shell.background |= matches!(program, "setsid");
            if program == "env" {
                step.values("-C|--chdir").for_each(|folder| reader.change_folder(folder));
            }
            reader.run(inner);
        });
    }

    fn for_each_found(&mut self, step: &Step) {
        let is_find = step.program() == "find";
        let names = if is_find { found(&step.words) } else { vec![UNKNOWN.into()] };
        let runs = if is_find { "-exec -execdir -ok -okdir" } else { "-x -X --exec --exec-batch" };
        for (at, word) in step.words.iter().enumerate() {
            let words: Vec<String> = if word == "-delete" {
                vec!["rm".into()]
            } else if listed(runs, word) {
                step.words[at + 1..]
                    .iter()
                    .take_while(|word| !listed("; +", word))
                    .cloned()
                    .collect()
            } else {
                continue;
            };
            let words = fill(&words, "{}", &names);
            self.subshell(|reader| reader.run(Step { words, ..Step::default() }));
        }
    }
}

/// Where the operands begin.
fn options_end(arguments: &[String], valued: &str) -> usize {
    let mut at = 0;
    while let Some(option) = arguments.get(at).filter(|word| word.starts_with('-')) {
        at += 1 + usize::from(listed(valued, option));
    }
    at.min(arguments.len())
}

/// Patterns for the paths that a `find` command lists.
fn found(words: &[String]) -> Vec<String> {
    let is_test = |word: &&String| word.starts_with(['-', '(', '!']);
    let mut roots: Vec<_> =
        words[1..].iter().take_while(|word| !is_test(word)).map(String::as_str).collect();
    if roots.is_empty() {
        roots.push(if words.get(1).is_some_and(|word| listed("-H -L -P", word)) {
            UNKNOWN
        } else {
            "."
        });
    }
    let named = words.windows(2).filter(|pair| listed("-name -iname", &pair[0]));
    let mut names: Vec<_> = named.map(|pair| pair[1].as_str()).collect();
    let negated = words.windows(2).any(|pair| listed("! -not", &pair[0]) && pair[1] != "-path");
    let alternatives = words.iter().filter(|word| listed("-o -or", word)).count();
    if negated || names.len() <= alternatives {
        names = vec!["*"];
    }
    roots
        .iter()
        .flat_map(|root| names.iter().map(move |name| format!("{root}/**/{name}")))
        .collect()
}

/// Puts `names` where `placeholder` stands, or else at the end.
fn fill(words: &[String], placeholder: &str, names: &[String]) -> Vec<String> {
    if !words.iter().any(|word| word.contains(placeholder)) {
        return [words, names].concat();
    }
    let filled = |word: &String| {
        if word == placeholder { names.to_vec() } else { vec![word.replace(placeholder, UNKNOWN)] }
    };
    words.iter().flat_map(filled).collect()
}

fn is_text(words: &[String]) -> bool {
    words.first().is_some_and(|program| listed("cat echo printf", program))
}

/// `eval "$(pyenv init -)"` and the like.
fn sets_up_environment(step: &Step) -> bool {
    let tools = "brew conda direnv fnm micromamba mise nodenv opam pyenv rbenv ssh-agent";
    let is_tool =
        |words: &Vec<String>| words.first().is_some_and(|word| listed(tools, base_name(word)));
    step.arguments() == [UNKNOWN]
        && matches!(&step.input, Input::Pipe(from) if from.iter().all(is_tool))
}
