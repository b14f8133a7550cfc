//! Reads a shell script into the steps that it may run, on every branch.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound};

use super::{
    parse,
    step::{Input, Opaque, Step, UNKNOWN},
};

const DEEPEST: usize = 16;
const MOST_COMMANDS: usize = 5000;
const MOST_FOLDERS: usize = 8;
/// A loop over more values is read once, with its variable unknown.
const MOST_ROUNDS: usize = 16;

pub fn steps(argv: &[String], folder: &Path, home: &Path) -> Vec<Step> {
    let read = || {
        let shell = Shell { folders: vec![folder.into()], ..Shell::default() };
        let mut reader =
            Reader { home, shell, steps: Vec::new(), made: Vec::new(), depth: 0, commands: 0 };
        reader.run(Step { words: argv.to_vec(), ..Step::default() });
        reader.steps
    };
    if argv.iter().all(|word| word.len() < 1024) {
        return read();
    }
    // Quoting can hide nesting from the parser's bounds, so a long script gets a stack that it cannot fill.
    std::thread::scope(|scope| {
        let reading = std::thread::Builder::new().stack_size(512 << 20).spawn_scoped(scope, read);
        let steps = reading.ok().and_then(|reading| reading.join().ok());
        steps.unwrap_or_else(|| vec![Step { opaque: Some(Opaque::Syntax), ..Step::default() }])
    })
}

pub(super) struct Reader<'a> {
    pub home: &'a Path,
    pub shell: Shell,
    pub steps: Vec<Step>,
    /// The folders that the script has made.
    pub made: Vec<PathBuf>,
    depth: usize,
    commands: usize,
}

/// What is known of the shell at one point of the script.
#[derive(Clone, Default)]
pub(super) struct Shell {
    /// It is in one of these.
    pub folders: Vec<PathBuf>,
    /// Where it stayed if a `cd` failed or was skipped. That cannot matter until the `&&` chain ends.
    stayed: Vec<PathBuf>,
    pub variables: HashMap<String, String>,
    pub input: Input,
    pub background: bool,
    /// This point may be skipped.
    conditional: bool,
}

impl Reader<'_> {
    pub fn script(&mut self, text: &str) {
        match parse::program(text) {
            Some(program) => program.complete_commands.iter().for_each(|list| self.list(list)),
            None => self.opaque(Opaque::Syntax),
        }
    }

    pub fn opaque(&mut self, why: Opaque) {
        self.steps.push(Step { opaque: Some(why), ..Step::default() });
    }

    /// Reads something whose changes of folder and variables do not last.
    pub fn subshell(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == DEEPEST {
            return self.opaque(Opaque::Syntax);
        }
        let outer = self.shell.clone();
        self.depth += 1;
        read(self);
        self.depth -= 1;
        self.shell = outer;
    }

    pub fn change_folder(&mut self, to: &str) {
        let folders = self.shell.folders.iter().map(|folder| folder.join(to)).collect();
        let before = std::mem::replace(&mut self.shell.folders, folders);
        let is_made = |folder: &PathBuf| self.made.contains(folder);
        let is_there = |folder: &PathBuf| !self.shell.conditional && folder.is_dir();
        if !self.shell.folders.iter().all(|folder| is_made(folder) || is_there(folder)) {
            self.shell.stayed.extend(before);
        }
    }

    pub fn assign(&mut self, name: &str, value: String) {
        let differs = self.shell.variables.get(name).is_some_and(|old| *old != value);
        let value = if self.shell.conditional && differs { UNKNOWN.into() } else { value };
        self.shell.variables.insert(name.into(), value);
    }

    fn branch(&mut self, read: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.shell.conditional, true);
        read(self);
        self.shell.conditional = outer;
    }

    fn end_chain(&mut self) {
        let Shell { folders, stayed, .. } = &mut self.shell;
        folders.append(stayed);
        folders.sort();
        folders.dedup();
        if folders.len() > MOST_FOLDERS {
            *folders = vec![Path::new("/").join(UNKNOWN)];
        }
    }

    fn list(&mut self, list: &ast::CompoundList) {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            match separator {
                ast::SeparatorOperator::Sequence => self.chain(chain),
                ast::SeparatorOperator::Async => self.subshell(|reader| {
                    reader.shell.background = true;
                    reader.chain(chain);
                }),
            }
        }
    }

    fn chain(&mut self, chain: &ast::AndOrList) {
        self.pipeline(&chain.first);
        for next in &chain.additional {
            let (ast::AndOr::And(pipeline) | ast::AndOr::Or(pipeline)) = next;
            if matches!(next, ast::AndOr::Or(_)) {
                self.end_chain();
            }
            self.branch(|reader| reader.pipeline(pipeline));
        }
        self.end_chain();
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) {
        if let [command] = &pipeline.seq[..] {
            return self.command(command);
        }
        let first = self.steps.len();
        for (at, command) in pipeline.seq.iter().enumerate() {
            self.subshell(|reader| {
                if at > 0 {
                    reader.shell.input = reader.output_since(first);
                }
                reader.command(command);
            });
        }
    }

    /// The output of the steps from `first` on, as the input of another.
    fn output_since(&self, first: usize) -> Input {
        match &self.steps[first..] {
            [step] if step.words == ["cat"] => step.input.clone(),
            steps => Input::Pipe(steps.iter().take(16).map(|step| step.words.clone()).collect()),
        }
    }

    fn command(&mut self, command: &ast::Command) {
        self.commands += 1;
        if self.commands > MOST_COMMANDS {
            return self.opaque(Opaque::Syntax);
        }
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(compound, redirects) => {
                self.redirects(redirects);
                self.compound(compound);
            }
            ast::Command::Function(function) => {
                self.redirects(&function.body.1);
                let first = self.steps.len();
                self.branch(|reader| reader.compound(&function.body.0));
                let multiplies =
                    |step: &Step| step.background && step.program() == function.fname.value;
                if self.steps[first..].iter().any(multiplies) {
                    self.opaque(Opaque::Computed);
                }
            }
            ast::Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects);
                self.expand_document(&test.expr.to_string());
            }
        }
    }

    fn compound(&mut self, compound: &Compound) {
        match compound {
            Compound::BraceGroup(group) => self.list(&group.list),
            Compound::Subshell(subshell) => self.subshell(|reader| reader.list(&subshell.list)),
            Compound::Coprocess(process) => self.subshell(|reader| reader.command(&process.body)),
            Compound::Arithmetic(command) => drop(self.expand_document(&command.expr.value)),
            Compound::ArithmeticForClause(clause) => {
                for part in [&clause.initializer, &clause.condition, &clause.updater] {
                    self.expand_document(part.as_ref().map_or("", |part| &part.value));
                }
                self.branch(|reader| reader.list(&clause.body.list));
            }
            Compound::ForClause(clause) => {
                let words = clause.values.iter().flatten();
                let mut values: Vec<_> = words.flat_map(|word| self.fields(&word.value)).collect();
                if values.is_empty() || values.len() > MOST_ROUNDS {
                    values = vec![UNKNOWN.into()];
                }
                for value in values {
                    self.shell.variables.insert(clause.variable_name.clone(), value);
                    self.branch(|reader| reader.list(&clause.body.list));
                }
            }
            Compound::CaseClause(clause) => {
                self.expand(&clause.value.value);
                for case in &clause.cases {
                    case.patterns.iter().for_each(|pattern| drop(self.expand(&pattern.value)));
                    self.branch(|reader| case.cmd.iter().for_each(|list| reader.list(list)));
                }
            }
            Compound::IfClause(clause) => self.branch(|reader| {
                reader.list(&clause.condition);
                reader.list(&clause.then);
                for other in clause.elses.iter().flatten() {
                    other.condition.iter().chain([&other.body]).for_each(|list| reader.list(list));
                }
            }),
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                self.branch(|reader| {
                    reader.list(&clause.0);
                    reader.list(&clause.1.list);
                })
            }
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) {
        let mut step = Step { input: self.shell.input.clone(), ..Step::default() };
        let first = self.steps.len();
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::AssignmentWord(assignment, _) => {
                    self.assignment(assignment, simple.word_or_name.is_none());
                }
                _ => self.item(item, &mut step),
            }
        }
        if let Some(name) = &simple.word_or_name {
            step.words.extend(self.fields(&name.value));
        }
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut step);
        }
        // What `bash <(curl …)` and `eval "$(curl …)"` run comes from their substitutions.
        if self.steps.len() > first && matches!(step.input, Input::None) {
            step.input = self.output_since(first);
        }
        self.run(step);
    }

    fn assignment(&mut self, assignment: &ast::Assignment, lasts: bool) {
        let value = match &assignment.value {
            ast::AssignmentValue::Scalar(word) => Some(self.expand(&word.value)),
            ast::AssignmentValue::Array(items) => {
                items.iter().for_each(|(_, word)| drop(self.expand(&word.value)));
                None
            }
        };
        if let (ast::AssignmentName::VariableName(name), true) = (&assignment.name, lasts) {
            self.assign(name, value.filter(|_| !assignment.append).unwrap_or(UNKNOWN.into()));
        }
    }

    fn item(&mut self, item: &Item, step: &mut Step) {
        match item {
            Item::Word(word) => step.words.extend(self.fields(&word.value)),
            Item::AssignmentWord(_, word) => step.words.push(self.expand(&word.value)),
            Item::IoRedirect(redirect) => self.redirect(redirect, step),
            Item::ProcessSubstitution(_, subshell) => {
                self.subshell(|reader| reader.list(&subshell.list));
                step.words.push("/dev/stdin".into());
            }
        }
    }

    fn redirects(&mut self, redirects: &Option<ast::RedirectList>) {
        let Some(redirects) = redirects else { return };
        let mut step = Step::default();
        redirects.0.iter().for_each(|redirect| self.redirect(redirect, &mut step));
        self.run(step);
    }

    fn redirect(&mut self, redirect: &ast::IoRedirect, step: &mut Step) {
        use ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect as To};
        match redirect {
            To::File(_, kind, Target::Filename(word) | Target::Duplicate(word)) => {
                let path = self.expand(&word.value);
                let is_descriptor = path.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
                match kind {
                    Kind::DuplicateInput | Kind::DuplicateOutput if is_descriptor => {}
                    Kind::Read | Kind::DuplicateInput => step.reads.push(path),
                    Kind::Append | Kind::ReadAndWrite => step.appends.push(path),
                    _ => step.overwrites.push(path),
                }
            }
            To::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                self.subshell(|reader| reader.list(&subshell.list));
            }
            To::File(_, _, Target::Fd(_)) => {}
            To::OutputAndError(word, true) => step.appends.push(self.expand(&word.value)),
            To::OutputAndError(word, false) => step.overwrites.push(self.expand(&word.value)),
            To::HereString(_, word) => step.input = Input::Text(self.expand(&word.value)),
            To::HereDocument(_, here) if here.requires_expansion => {
                step.input = Input::Text(self.expand_document(&here.doc.value));
            }
            To::HereDocument(_, here) => step.input = Input::Text(here.doc.value.clone()),
        }
    }
}
