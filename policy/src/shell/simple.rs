//! Lists one simple command: its words, its redirects and whatever it launches.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
};

use super::expand::{Value, join_feeds, known_output};
use super::launchers::{self, Launched};
use super::lexer::word_for;
use super::programs::{self, Code};
use super::walk::{Context, Output, Stream, Walker};
use super::{Environment, Redirect, RedirectKind, RunsOn, SimpleCommand};

const COST_OF_A_WORD: usize = 24;

impl Walker {
    pub(super) fn redirect<'a>(
        &mut self,
        all: impl Iterator<Item = &'a IoRedirect>,
        context: &mut Context,
    ) {
        let mut added = Vec::new();
        for redirect in all {
            let (kind, word) = match redirect {
                IoRedirect::HereString(_, word) => {
                    let Value { text, from, .. } = self.word(word, context);
                    context.input = Stream { text: Some(text.into()), from };
                    continue;
                }
                IoRedirect::File(_, kind, IoFileRedirectTarget::Filename(word)) => match kind {
                    IoFileRedirectKind::Read => (RedirectKind::Read, word),
                    IoFileRedirectKind::Write | IoFileRedirectKind::Clobber => {
                        (RedirectKind::Write, word)
                    }
                    _ => (RedirectKind::Append, word),
                },
                IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(word))
                | IoRedirect::OutputAndError(word, false) => (RedirectKind::Write, word),
                IoRedirect::OutputAndError(word, true) => (RedirectKind::Append, word),
                _ => continue,
            };
            let Value { text: path, from, .. } = self.word(word, context);
            let duplicates =
                matches!(redirect, IoRedirect::File(.., IoFileRedirectTarget::Duplicate(_)));
            if kind == RedirectKind::Read {
                context.input = Stream { text: None, from };
            }
            if !duplicates || path.contains(|c: char| !c.is_ascii_digit() && c != '-') {
                added.push(Redirect { kind, path });
            }
        }
        if !added.is_empty() && self.spend(weight_of(&context.redirects)) {
            context.redirects = context.redirects.iter().cloned().chain(added).collect();
        }
    }

    pub(super) fn simple(&mut self, simple: &ast::SimpleCommand, outer: &Context) -> Output {
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let after = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let arguments = after.clone().filter_map(|item| match item {
            Item::Word(word) => Some(word),
            _ => None,
        });
        let outer_sinks = std::mem::take(&mut self.sinks);
        let (mut argv, mut assigned) = (Vec::<Value>::new(), Vec::new());
        for stand_in in simple.word_or_name.iter().chain(arguments) {
            let word = word_for(&stand_in.value, outer.words)?;
            let may_assign = argv.first().is_none_or(|first| {
                matches!(first.text.as_str(), "export" | "local" | "readonly" | "declare")
            });
            match word.assigned_name() {
                Some(name) if may_assign => {
                    let mut value = self.value(word, outer);
                    value.text.drain(..value.text.find('=').map_or(0, |sign| sign + 1));
                    self.variables.insert(name.to_owned(), value);
                    assigned.push(name);
                }
                _ => {
                    let first = argv.len();
                    self.fields(word, outer, &mut argv);
                    let is_guess = word.source.contains(['$', '`', '*', '?', '[', '~', '{', '(']);
                    argv[first..].iter_mut().for_each(|field| field.is_guess = is_guess);
                }
            }
        }
        let mut context = outer.clone();
        let redirects = before.chain(after).filter_map(|item| match item {
            Item::IoRedirect(redirect) => Some(redirect),
            _ => None,
        });
        self.redirect(redirects, &mut context);
        let sinks = std::mem::replace(&mut self.sinks, outer_sinks);
        let outer_environment = self.export(&argv, &assigned);
        if argv.is_empty() && context.redirects.len() == outer.redirects.len() {
            return Some(String::new());
        }
        let name = simple.word_or_name.as_ref().and_then(|it| word_for(&it.value, outer.words));
        let address = name.map(|word| word.source.as_ptr().addr());
        if let Some(address) = address.filter(|it| self.addresses.contains(it)) {
            self.offset = address - self.addresses.start;
        }
        let start = self.commands.len();
        let output = self.run(&argv, &context);
        self.may_have_ended |= argv.first().is_some_and(|name| {
            matches!(name.text.as_str(), "exit" | "return")
                || (name.text == "exec" && argv.len() > 1)
        });
        if let Some(environment) = outer_environment {
            self.environment = environment;
        }
        let ran = start..self.commands.len();
        for sink in sinks.into_iter().flatten() {
            let sink = &mut self.commands[sink];
            sink.input_from.push(ran.clone());
            if programs::code(&sink.argv) == Some(Code::Input) {
                sink.code_from.push(ran.clone());
            }
        }
        output
    }

    /// Follows `export`, `unset` and assignments. Those that stand before a program are for it
    /// alone, so then this gives the environment to go back to.
    fn export(&mut self, argv: &[Value], assigned: &[&str]) -> Option<Environment> {
        let mut words = argv.iter().map(|word| word.text.as_str());
        let (program, mut names) = (words.next(), assigned.to_vec());
        let mut outer = None;
        match program {
            Some("export") if words.clone().all(|word| word != "-n") => names.extend(words),
            Some("export" | "unset") => {
                words.chain(names.drain(..)).for_each(|name| self.environment.unset(name));
            }
            // A plain assignment reaches programs only where the name was exported before.
            None | Some("local" | "readonly" | "declare") => {
                names.retain(|name| self.environment.get(name).is_some());
            }
            Some(_) => outer = (!names.is_empty()).then(|| self.environment.clone()),
        }
        for name in names {
            if let Some(value) = self.variables.get(name) {
                self.environment.set(name, &value.text);
            }
        }
        outer
    }

    /// Lists a command, and then whatever it launches.
    pub(super) fn run(&mut self, words: &[Value], context: &Context) -> Output {
        let input = &context.input;
        let weight: usize = words.iter().map(|word| word.text.len() + COST_OF_A_WORD).sum();
        let shared = input.text.as_deref().map_or(0, str::len) + self.directory.as_os_str().len();
        if !self.spend(weight + shared + weight_of(&context.redirects)) {
            return None;
        }
        let argv: Vec<String> = words.iter().map(|word| word.text.clone()).collect();
        let (code, launch) = (programs::code(&argv), launchers::launch(&argv));
        let output = known_output(&argv, input.text.as_deref());
        let mut command = SimpleCommand {
            argv,
            redirects: context.redirects.to_vec(),
            input: input.text.clone(),
            directory: self.directory.clone(),
            runs_on: context.runs_on,
            environment: self.environment.clone(),
            input_from: input.from.clone(),
            is_conditional: context.is_conditional || self.may_have_ended,
            is_background: context.is_background,
            statement: context.statement,
            captures: context.captures,
            guessed_words: (0..words.len()).filter(|&at| words[at].is_guess).collect(),
            offset: self.offset,
            ..SimpleCommand::default()
        };
        words.iter().for_each(|word| join_feeds(&mut command.arguments_from, &word.from));
        let is_shell = programs::is_shell(command.program()) || is_source(&command.argv);
        let is_substitution =
            |text: &str| (text.starts_with("$(") && text.ends_with(')')) || text.ends_with('`');
        let code_from = match code {
            Some(Code::Input) => Some(&input.from),
            Some(Code::File(at)) if words[at].text.starts_with("<(") => Some(&words[at].from),
            // A shell's own text is parsed below.
            Some(Code::Inline(at)) if !is_shell && is_substitution(&words[at].text) => {
                Some(&words[at].from)
            }
            _ => words.first().filter(|name| is_substitution(&name.text)).map(|name| &name.from),
        };
        command.code_from = code_from.cloned().unwrap_or_default();
        self.follow_builtins(&mut command, context);
        // An interpreter with a script, and find, do work of their own.
        let is_script = matches!(code, Some(Code::File(_) | Code::Module(_)));
        command.is_launcher =
            launch.is_some() && !is_script && !launchers::is_find(command.program());
        let position = self.commands.len();
        self.commands.push(command);
        self.owners.push(context.function);

        let Some(launch) = launch else {
            let reads_script = is_shell && code == Some(Code::Input);
            return if reads_script { self.shell_on_input(context) } else { output };
        };
        if launch.execs && context.stops_at_exec && context.runs_on == RunsOn::Here {
            return None;
        }
        if let (true, Some(Code::Inline(at))) = (is_shell, code) {
            self.set_parameters(words.get(at + 2..).unwrap_or_default());
        }
        let context = Context { runs_on: context.runs_on.max(launch.runs_on), ..context.clone() };
        let mut output = None;
        let inner_environment = launch.environment(&self.environment);
        let outer_environment = std::mem::replace(&mut self.environment, inner_environment);
        for launched in launch.launched {
            output = self.subshell(|walker| match launched {
                Launched::Words(range) => {
                    let inner = walker.commands.len();
                    let output = walker.run(&words[range], &context);
                    if let Some(script) = walker.commands.get_mut(inner) {
                        script.is_script = is_script;
                    }
                    output
                }
                Launched::Text(text) => walker.text(&text, &context),
                Launched::Shell => {
                    join_feeds(&mut walker.commands[position].code_from, &input.from);
                    walker.shell_on_input(&context)
                }
            });
        }
        self.environment = outer_environment;
        output
    }

    /// `$1` and the rest, for `sh -c TEXT NAME PARAMETERS…`.
    fn set_parameters(&mut self, parameters: &[Value]) {
        for (number, value) in (1..=9).zip(parameters) {
            self.variables.insert(number.to_string(), value.clone());
        }
        if !parameters.is_empty() {
            let all: Vec<&str> = parameters.iter().map(|value| value.text.as_str()).collect();
            self.variables.insert("@".to_owned(), all.join(" ").as_str().into());
        }
    }

    fn shell_on_input(&mut self, context: &Context) -> Output {
        let text = context.input.text.as_deref()?;
        let context = Context { input: Stream::default(), ..context.clone() };
        self.subshell(|walker| walker.text(text, &context))
    }

    /// Takes note of `cd`, and of calls to the text's own functions.
    fn follow_builtins(&mut self, command: &mut SimpleCommand, context: &Context) {
        let Some(name) = command.argv.first() else { return };
        if name == "popd" || (name == "cd" && command.argv[1..] == ["-"]) {
            if name == "popd" {
                self.earlier_directories.truncate(self.pushed.pop().unwrap_or_default());
            }
            self.directory = self.earlier_directories.pop().unwrap_or_default();
        } else if name == "cd" || name == "pushd" {
            if self.spend(self.directory.as_os_str().len()) {
                self.earlier_directories.push(self.directory.clone());
            }
            self.pushed.extend((name == "pushd").then_some(self.earlier_directories.len()));
            let target = command.argv[1..].iter().find(|word| !word.starts_with('-'));
            match target {
                Some(path) if path.starts_with(['~', '$']) => self.directory = path.into(),
                Some(path) => self.directory.push(path),
                None => self.directory = if command.argv.len() == 1 { "~" } else { "" }.into(),
            }
        } else if let Some(&index) = self.function_names.get(name) {
            let function = &mut self.functions[index];
            // Its output is that of its body, as if it passed that along.
            command.input_from.push(function.body.clone());
            command.calls_function = true;
            if context.function == Some(index) && command.argv.len() == 1 {
                function.calls_to_itself += 1;
                command.is_fork_bomb =
                    function.calls_to_itself > 1 && (context.is_piped || context.is_background);
            }
        }
    }
}

fn is_source(argv: &[String]) -> bool {
    argv.first().is_some_and(|name| name == "." || name == "source")
}

fn weight_of(redirects: &[Redirect]) -> usize {
    redirects.iter().map(|redirect| redirect.path.len() + COST_OF_A_WORD).sum()
}
