//! Follows the syntax tree, and lists each command with what flows into it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use brush_parser::ast::{self, AndOr, CompoundCommand, SeparatorOperator};
use rustc_hash::FxHashMap;

use super::expand::{Value, join_feeds};
use super::lexer::{Lexer, word_for};
use super::word::Word;
use super::{
    Environment, Feed, MAX_BYTES, MAX_DEPTH, Redirect, RunsOn, Script, ShellError, SimpleCommand,
};

/// Variables and nested shells can multiply text. The work allowed is linear in the input.
const BASE_BUDGET: usize = 4 << 20;
const BUDGET_PER_BYTE: usize = 32;

pub fn analyse(text: &str) -> Script {
    if text.len() > MAX_BYTES {
        return Script { commands: Vec::new(), error: Some(ShellError::TooLong), work: 0 };
    }
    let addresses = text.as_ptr().addr()..text.as_ptr().addr() + text.len();
    let mut walker = Walker { addresses, ..Walker::new(text.len()) };
    walker.text(text, &Context::default());
    walker.finish()
}

/// The command of one exec, and what it launches with no further exec that a live run would see.
pub fn analyse_argv(argv: &[String], environment: Environment) -> Script {
    let mut walker = Walker { environment, ..Walker::new(argv.iter().map(String::len).sum()) };
    let words: Vec<Value> = argv.iter().map(|word| word.as_str().into()).collect();
    walker.run(&words, &Context { stops_at_exec: true, ..Context::default() });
    walker.finish()
}

#[derive(Clone, Default)]
pub struct Stream {
    pub text: Option<Arc<str>>,
    pub from: Feed,
}

#[derive(Clone, Default)]
pub struct Context<'w, 't> {
    pub words: &'w [Word<'t>],
    pub input: Stream,
    pub redirects: Arc<[Redirect]>,
    pub runs_on: RunsOn,
    /// The function whose body this is.
    pub function: Option<usize>,
    /// Within that function, this is in a pipeline or in the background.
    pub is_piped: bool,
    pub is_background: bool,
    pub stops_at_exec: bool,
    pub is_conditional: bool,
    pub statement: usize,
    pub captures: usize,
}

impl Context<'_, '_> {
    /// For commands whose output goes to a pipe or a substitution.
    pub fn captured(&self) -> Self {
        Self { captures: self.captures + 1, ..self.clone() }
    }
}

#[derive(Default)]
pub struct Function {
    pub body: Range<usize>,
    pub calls_to_itself: usize,
}

#[derive(Default)]
pub struct Walker {
    pub(super) commands: Vec<SimpleCommand>,
    pub(super) variables: FxHashMap<String, Value>,
    /// The commands in the `>(…)` words of the command being read.
    pub(super) sinks: Feed,
    pub(super) functions: Vec<Function>,
    pub(super) function_names: FxHashMap<String, usize>,
    /// The function that each command lies in.
    pub(super) owners: Vec<Option<usize>>,
    pub(super) directory: PathBuf,
    /// Where each `cd` and `pushd` came from, and how many of those there were after each `pushd`.
    pub(super) earlier_directories: Vec<PathBuf>,
    pub(super) pushed: Vec<usize>,
    pub(super) environment: Environment,
    /// Where the outermost text lies in memory, by which a word's offset in it is told.
    pub(super) addresses: Range<usize>,
    pub(super) offset: usize,
    /// An `exit` or its like has gone by, so what follows may not run.
    pub(super) may_have_ended: bool,
    statements: usize,
    depth: usize,
    allowance: usize,
    budget: usize,
    error: Option<ShellError>,
}

/// What a command prints, where the text tells.
pub type Output = Option<String>;

impl Walker {
    fn new(input_bytes: usize) -> Self {
        let budget = BASE_BUDGET + BUDGET_PER_BYTE * input_bytes;
        let variables = FxHashMap::from_iter([("IFS".to_owned(), " ".into())]);
        Self { allowance: budget, budget, variables, ..Self::default() }
    }

    fn finish(mut self) -> Script {
        self.mark_dormant();
        Script { commands: self.commands, error: self.error, work: self.allowance - self.budget }
    }

    fn mark_dormant(&mut self) {
        let mut members = vec![Vec::new(); self.functions.len()];
        let mut awake = Vec::new();
        for (position, owner) in self.owners.iter().enumerate() {
            self.commands[position].is_dormant = owner.is_some();
            owner.map_or(&mut awake, |function| &mut members[function]).push(position);
        }
        while let Some(position) = awake.pop() {
            let command = &mut self.commands[position];
            command.is_dormant = false;
            // A name among the arguments may be called too, as in `retry install`.
            for called in command.argv.iter().filter_map(|word| self.function_names.get(word)) {
                awake.append(&mut members[*called]);
            }
        }
    }

    fn fail(&mut self, error: ShellError) {
        if error.is_past_a_limit() {
            self.budget = 0;
        }
        if !self.error.as_ref().is_some_and(|first| first.is_past_a_limit() || self.budget > 0) {
            self.error = Some(error);
        }
    }

    /// Takes work from the budget, and tells whether there was enough.
    pub(super) fn spend(&mut self, cost: usize) -> bool {
        match self.budget.checked_sub(cost + 1) {
            Some(left) => self.budget = left,
            None => self.fail(ShellError::TooComplex),
        }
        self.budget > 0
    }

    fn nested(&mut self, walk: impl FnOnce(&mut Self) -> Output) -> Output {
        if self.depth >= MAX_DEPTH {
            self.fail(ShellError::TooDeep);
            return None;
        }
        self.depth += 1;
        let output = walk(self);
        self.depth -= 1;
        output
    }

    pub(super) fn subshell(&mut self, walk: impl FnOnce(&mut Self) -> Output) -> Output {
        if !self.spend(self.directory.as_os_str().len()) {
            return None;
        }
        let outer = (self.directory.clone(), self.environment.clone());
        let output = self.nested(walk);
        (self.directory, self.environment) = outer;
        output
    }

    pub(super) fn text(&mut self, text: &str, context: &Context) -> Output {
        let (mut lexer, mut output) = (Lexer::new(text, self.depth), Some(String::new()));
        self.spend(text.len());
        while self.spend(0) {
            match lexer.next_line() {
                Ok(Some(line)) => {
                    let context = Context { words: &line.words, ..context.clone() };
                    output = concatenate(output, self.program(&line.program, &context));
                }
                Ok(None) => break,
                Err(error) => {
                    self.fail(error);
                    break;
                }
            }
        }
        self.spend(lexer.grammar_work);
        output
    }

    pub(super) fn program(&mut self, program: &ast::Program, context: &Context) -> Output {
        self.lists(&program.complete_commands, context)
    }

    fn lists<'a>(
        &mut self,
        lists: impl IntoIterator<Item = &'a ast::CompoundList>,
        context: &Context,
    ) -> Output {
        let mut output = Some(String::new());
        for ast::CompoundListItem(chain, separator) in lists.into_iter().flat_map(|list| &list.0) {
            let mut context = context.clone();
            context.is_background |= matches!(separator, SeparatorOperator::Async);
            let rest = chain.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
            for pipeline in std::iter::once(&chain.first).chain(rest) {
                output = concatenate(output, self.pipeline(pipeline, context.clone()));
                context.is_conditional = true;
            }
        }
        output
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline, mut context: Context) -> Output {
        context.is_piped |= pipeline.seq.len() > 1;
        if context.captures == 0 {
            self.statements += 1;
            context.statement = self.statements;
        }
        let (last, earlier) = pipeline.seq.split_last()?;
        for stage in earlier {
            let start = self.commands.len();
            let text = self.command(stage, &context.captured()).map(Arc::from);
            let stage = start..self.commands.len();
            context.input = Stream { text, from: vec![stage] };
        }
        self.command(last, &context)
    }

    fn command(&mut self, command: &ast::Command, context: &Context) -> Output {
        match command {
            ast::Command::Simple(simple) => self.simple(simple, context),
            ast::Command::Compound(compound, redirects) => {
                let mut context = context.clone();
                self.redirect(redirects.iter().flat_map(|list| &list.0), &mut context);
                self.compound(compound, &context)
            }
            ast::Command::Function(definition) => {
                let name = self.word(&definition.fname, context).text;
                let (index, start) = (self.functions.len(), self.commands.len());
                self.function_names.insert(name, index);
                self.functions.push(Function::default());
                let (words, runs_on, function) = (context.words, context.runs_on, Some(index));
                let context = Context {
                    words,
                    runs_on,
                    function,
                    is_conditional: true,
                    ..Context::default()
                };
                let outer = (self.directory.clone(), self.environment.clone());
                self.compound(&definition.body.0, &context);
                (self.directory, self.environment) = outer;
                self.functions[index].body = start..self.commands.len();
                Some(String::new())
            }
            // The lexer hands these over as plain commands.
            ast::Command::ExtendedTest(..) => None,
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, context: &Context) -> Output {
        let lists: Vec<&ast::CompoundList> = match compound {
            CompoundCommand::Subshell(subshell) => {
                return self.subshell(|walker| walker.lists([&subshell.list], context));
            }
            CompoundCommand::BraceGroup(group) => vec![&group.list],
            CompoundCommand::ForClause(clause) => {
                let mut from = Feed::new();
                for word in clause.values.iter().flatten() {
                    join_feeds(&mut from, &self.word(word, context).from);
                }
                if let Some(name) = word_for(&clause.variable_name, context.words) {
                    self.variables.remove(name.source);
                    if !from.is_empty() {
                        let text = format!("${}", name.source);
                        self.variables
                            .insert(name.source.to_owned(), Value { text, from, is_guess: true });
                    }
                }
                vec![&clause.body.list]
            }
            CompoundCommand::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                for word in patterns.chain([&clause.value]) {
                    self.word(word, context);
                }
                clause.cases.iter().flat_map(|case| &case.cmd).collect()
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause.elses.iter().flatten();
                let others = others.flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).collect()
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                vec![&clause.0, &clause.1.list]
            }
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => return None,
        };
        let is_conditional =
            context.is_conditional || !matches!(compound, CompoundCommand::BraceGroup(_));
        self.nested(|walker| walker.lists(lists, &Context { is_conditional, ..context.clone() }))
    }

    pub(super) fn word(&mut self, stand_in: &ast::Word, context: &Context) -> Value {
        let word = word_for(&stand_in.value, context.words);
        word.map(|word| self.value(word, context)).unwrap_or_default()
    }
}

fn concatenate(first: Output, second: Output) -> Output {
    Some(first? + &second?)
}
