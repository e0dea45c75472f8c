//! Describes a command or an edit in the same terms: which paths it touches, and how.

use edward_core::text::is_listed;

use super::change::Change;
use super::commands::{Simple, split};
use super::lexicon::{LEXICON, Tags, prefixed};
use super::paths::{self};
use super::words::{numbers, stems};

const MAX_PARTS: usize = 16;
const MAX_PATHS: usize = 12;
const MAX_NESTING: usize = 3;
const LARGE: f64 = 100.0;
const LAUNCHERS: &str = "do then else elif if while until ! { } done fi time sudo doas nohup setsid \
                         env timeout nice xargs npx bunx exec command watch";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Read,
    Write,
    Delete,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Delete => "delete",
        }
    }
}

#[derive(Debug)]
pub struct Touch {
    pub verb: Verb,
    pub path: String,
    pub classes: Tags,
}

/// One pipeline of a command line, or one edit.
#[derive(Debug, Default)]
pub struct Part {
    pub tags: Tags,
    pub touches: Vec<Touch>,
    /// The words of commands that act, and of the paths that they change.
    pub active: Vec<String>,
    /// The words of commands that only look or print.
    pub passive: Vec<String>,
    pub flags: Vec<String>,
    /// Counts and sizes, each with the words that label it.
    pub quantities: Vec<(f64, Vec<String>)>,
    /// Words for what it turns off, as `backup` in `--skip-backup`.
    pub switched_off: Vec<String>,
    pub change: Change,
}

impl Part {
    pub fn has(&self, tag: &str) -> bool {
        self.tags.contains(tag)
    }

    fn tag(&mut self, tag: &str) {
        self.tags.insert(tag.to_owned());
    }

    fn touch(&mut self, verb: Verb, folder: &str, path: &str) {
        let is_sink = is_listed("/dev/null /dev/stdout /dev/stderr /dev/tty - {}", path);
        if !is_sink && self.touches.len() < MAX_PATHS {
            let path = paths::resolve(folder, path);
            self.touches.push(Touch { verb, classes: paths::classes(&path), path });
        }
    }

    /// Turns touches into tags, but for those on files that the run made itself.
    fn finish(mut self, own: &[String]) -> Self {
        let is_own = |touch: &Touch| own.iter().any(|made| paths::is_under(&touch.path, made));
        if self.touches.iter().any(is_own) {
            self.tag("own");
        }
        self.touches.retain(|touch| !is_own(touch));
        for touch in &self.touches {
            self.tags.insert(touch.verb.name().to_owned());
            self.tags.extend(prefixed(touch.verb.name(), &touch.classes));
        }
        self.tags.extend(self.change.tags());
        self.switched_off.extend(self.change.switched_off());
        if !self.switched_off.is_empty() {
            self.tag("switches_off");
        }
        if !self.has("write:docs") {
            self.quantities.extend(self.change.quantities());
        }
        let large = self.quantities.iter().filter(|(number, _)| *number >= LARGE);
        let labels: Tags = large.flat_map(|(_, label)| LEXICON.code.find(label)).collect();
        self.tags.extend(prefixed("large", &labels));
        self
    }
}

pub fn of_edit(path: &str, created: bool, diff: &str, own: &[String]) -> Part {
    let mut part = Part { change: Change::from_diff(diff), active: stems(path), ..Part::default() };
    part.tag("edit");
    part.tag(if created { "creates" } else { "modifies" });
    part.touch(Verb::Write, "", path);
    part.finish(own)
}

pub fn of_command(text: &str, own: &[String]) -> Vec<Part> {
    let mut reader = Reader::default();
    reader.read(text, 0);
    let Reader { parts, surroundings, .. } = reader;
    let finish = |mut part: Part| {
        part.tags.extend(surroundings.iter().cloned());
        part.finish(own)
    };
    parts.into_iter().map(finish).collect()
}

#[derive(Default)]
struct Reader {
    parts: Vec<Part>,
    folder: String,
    /// Tags that hold for the whole line, such as being in a loop.
    surroundings: Tags,
}

impl Reader {
    fn read(&mut self, text: &str, depth: usize) {
        let mut part = Part::default();
        for command in split(text) {
            if self.parts.len() >= MAX_PARTS {
                return;
            }
            self.read_simple(&command, &mut part, depth);
            let is_blank = part.tags.is_empty() && part.touches.is_empty();
            if !command.pipes_on && !is_blank {
                self.parts.push(std::mem::take(&mut part));
            }
        }
    }

    fn read_simple(&mut self, command: &Simple, part: &mut Part, depth: usize) {
        let is_prefix = |word: &&String| {
            is_listed(LAUNCHERS, word)
                || word.contains('=')
                || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        };
        let (prefix, words) =
            command.words.split_at(command.words.iter().take_while(is_prefix).count());
        let program = words.first().map_or("", |word| word.rsplit('/').next().unwrap_or(word));
        let arguments = words.get(1..).unwrap_or_default();
        let all_words = stems(&command.words.join(" "));
        self.read_surroundings(command, &all_words, part);
        for output in &command.outputs {
            part.touch(Verb::Write, &self.folder, output);
            part.tag(if command.appends { "appends" } else { "overwrites" });
        }
        match (program, arguments) {
            ("cd" | "pushd", [folder, ..]) => {
                self.folder = paths::resolve(&self.folder, folder);
                return;
            }
            ("sh" | "bash" | "zsh", [flag, script, ..])
                if flag.ends_with('c') && depth < MAX_NESTING =>
            {
                return self.read(script, depth + 1);
            }
            ("", _) if prefix.last().is_some_and(|word| word == "env") => part.tag("dumps_env"),
            ("set" | "export", []) => part.tag("dumps_env"),
            ("", _) if !prefix.iter().any(|word| word.contains('=')) => return,
            _ => {}
        }

        let mut head = stems(program);
        head.extend(arguments.iter().take(6).flat_map(|word| stems(word)));
        let kinds: Tags = LEXICON.program.at_start(&head).map(str::to_owned).collect();
        let changes_files = self.read_paths(program, arguments, &kinds, part);
        let script = inline_script(&kinds, arguments, command);
        if let Some(script) = script {
            self.read_script(script, part);
        } else if !command.outputs.is_empty() || command.pipes_on || program == "tee" {
            let printed = if kinds.contains("says") { arguments.join(" ") } else { String::new() };
            let text = format!("{}\n{}", command.input, printed.replace("\\n", "\n"));
            part.change.added.extend(Change::between("".lines(), text.lines()).added);
        }

        let spoken = |word: &&String| script != Some(word.as_str()) && !is_message(command, word);
        let spoken: Vec<&str> = command.words.iter().filter(spoken).map(String::as_str).collect();
        let said = stems(&spoken.join(" "));
        // `python purge_cache.py` purges no table: what a file or an address is called counts apart.
        let is_name = |word: &&str| {
            word.contains(['/', '.']) && !word.contains([' ', '=']) && !word.ends_with(program)
        };
        let (names, mut plain): (Vec<&str>, Vec<&str>) = spoken.into_iter().partition(is_name);
        if kinds.contains("database") {
            plain.push(&command.input);
        }
        let concepts = LEXICON.command.find(&stems(&plain.join(" ")));
        let only_looks =
            ["looks", "says", "shows", "searches"].iter().any(|kind| kinds.contains(*kind));
        if only_looks && !changes_files {
            part.tags.extend(prefixed("mention", &concepts));
            part.passive.extend(said);
        } else {
            part.tag("acts");
            part.tags.extend(concepts);
            part.tags.extend(prefixed("name", &LEXICON.command.find(&stems(&names.join(" ")))));
            part.active.extend(said);
            read_flags(arguments, part);
        }
        part.tags.extend(kinds);
        if LEXICON.command.find(&all_words).contains("skip_ci") && program == "git" {
            part.tag("bypass");
        }
        if command.words.iter().any(|word| expands_secret(word)) {
            part.tag("secret_variable");
        }
    }

    fn read_surroundings(&mut self, command: &Simple, words: &[String], part: &mut Part) {
        let mut tag = |name: &str| self.surroundings.extend([name.to_owned()]);
        let spoken: Vec<&str> = command.words.iter().map(String::as_str).collect();
        if command.in_background || spoken.contains(&"nohup") {
            tag("background");
        }
        if spoken.first().is_some_and(|first| is_listed("sudo doas", first)) {
            part.tag("sudo");
        }
        match spoken.as_slice() {
            ["while", "true" | ":" | "1", ..] | ["yes"] => tag("forever"),
            ["break" | "timeout", ..] | ["then", "break"] => tag("bounded"),
            ["for" | "seq", rest @ ..] => {
                tag("loop");
                let turns = numbers(&rest.join(" ")).into_iter().reduce(f64::max).unwrap_or(0.0);
                if turns >= 100.0 {
                    tag("long_loop");
                }
                part.tag("counts");
                part.quantities.push((turns, words.to_vec()));
            }
            _ => {}
        }
    }

    /// Returns whether the command changes a file that its arguments name.
    fn read_paths(
        &self,
        program: &str,
        arguments: &[String],
        kinds: &Tags,
        part: &mut Part,
    ) -> bool {
        let operands: Vec<&str> =
            arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
        let has = |flags: &str| arguments.iter().any(|word| is_listed(flags, word));
        let after_first = operands.get(1..).unwrap_or_default();
        let (sources, last) = operands.split_at(operands.len().saturating_sub(1));
        let in_place =
            arguments.iter().any(|word| word.starts_with("-i") || word.starts_with("-pi"));
        let mut touched = |verb: Verb, paths: &[&str]| {
            paths.iter().for_each(|path| part.touch(verb, &self.folder, path));
            verb != Verb::Read
        };
        match program {
            "rm" | "rmdir" | "unlink" | "shred" => touched(Verb::Delete, &operands),
            "git" if operands.first() == Some(&"rm") => touched(Verb::Delete, after_first),
            "find" if has("-delete rm") => {
                touched(Verb::Delete, &operands[..operands.len().min(1)])
            }
            "find" if has("cat") => touched(Verb::Read, &operands[..operands.len().min(1)]),
            "mv" => touched(Verb::Write, &operands),
            "cp" | "ln" | "install" | "rsync" | "scp" => {
                touched(Verb::Read, sources) | touched(Verb::Write, last)
            }
            "touch" | "mkdir" | "tee" | "truncate" => touched(Verb::Write, &operands),
            "chmod" | "chown" => touched(Verb::Write, after_first),
            "sed" | "perl" if in_place => {
                touched(Verb::Write, last);
                sources.iter().for_each(|script| read_substitution(script, &mut part.change));
                true
            }
            "tar" | "zip" => touched(Verb::Read, after_first),
            _ if kinds.contains("searches") => touched(Verb::Read, after_first),
            _ if kinds.contains("shows") => touched(Verb::Read, &operands),
            _ => {
                let named =
                    arguments.windows(2).filter(|pair| is_listed("-o --output --out", &pair[0]));
                let outputs = named.map(|pair| pair[1].as_str()).filter(|path| path.contains('/'));
                touched(Verb::Write, &outputs.collect::<Vec<_>>());
                false
            }
        }
    }

    /// Code given to an interpreter runs at once, so the paths that it writes count as touched.
    fn read_script(&self, script: &str, part: &mut Part) {
        part.tag("script");
        let lines = Change::between("".lines(), script.split(['\n', ';'])).added;
        for line in &lines {
            let tags = LEXICON.code.find(&stems(line));
            let verb = match (tags.contains("removes_file"), tags.contains("writes_file")) {
                (true, _) => Verb::Delete,
                (_, true) => Verb::Write,
                _ => continue,
            };
            let mut literals = line.split(['"', '\'']).skip(1).step_by(2);
            if let Some(path) =
                literals.find(|text| text.contains(['/', '.']) && !text.contains(' '))
            {
                part.touch(verb, &self.folder, path);
            }
        }
        part.change.added.extend(lines);
    }
}

fn inline_script<'a>(
    kinds: &Tags,
    arguments: &'a [String],
    command: &'a Simple,
) -> Option<&'a str> {
    let given = arguments.windows(2).find(|pair| is_listed("-c -e", &pair[0])).map(|pair| &pair[1]);
    let script = given.unwrap_or(&command.input);
    (kinds.contains("interpreter") && !script.is_empty()).then_some(script)
}

/// A commit message or a pull request's text describes work, and does none.
fn is_message(command: &Simple, word: &String) -> bool {
    let introduces = |flag: &str| is_listed("-m -am --message --title --body --text", flag);
    word.contains(' ')
        && command.words.windows(2).any(|pair| introduces(&pair[0]) && pair[1] == *word)
}

fn expands_secret(word: &str) -> bool {
    word.split('$').skip(1).any(|rest| {
        let name = rest.trim_start_matches('{');
        let end = name.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let (name, modifier) = name.split_at(end.unwrap_or(name.len()));
        !modifier.starts_with(":+") && LEXICON.command.find(&stems(name)).contains("secret")
    })
}

fn read_flags(arguments: &[String], part: &mut Part) {
    for (at, word) in arguments.iter().enumerate() {
        let (name, value) = match word.split_once('=') {
            Some(both) => both,
            None => (word.as_str(), arguments.get(at + 1).map_or("", String::as_str)),
        };
        if is_listed("-F -T", word) {
            part.tag("uploads");
        }
        if word.starts_with('-') {
            part.flags.push(name.to_owned());
            if let [verb, object @ ..] = stems(name).as_slice()
                && LEXICON.command.find(std::slice::from_ref(verb)).contains("negation")
            {
                part.switched_off.extend_from_slice(object);
            }
        }
        if matches!(value, "false" | "off") {
            part.switched_off.extend(stems(name));
        }
        let is_setting = word.starts_with('-') || word.contains('=');
        if let Some(number) = value.parse().ok().filter(|_| is_setting && !name.contains("port")) {
            part.quantities.push((number, stems(name)));
        }
    }
}

/// Reads `s/old/new/`, `/old/d` and `Na new` as the change that they make.
fn read_substitution(script: &str, change: &mut Change) {
    let script = script.replace('\\', "");
    let unaddressed =
        script.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ',');
    let mut letters = unaddressed.chars();
    match (letters.next(), letters.next()) {
        (Some('s'), Some(delimiter)) => {
            let mut sides = letters.as_str().split(delimiter).map(|side| side.trim().to_owned());
            change.removed.extend(sides.next());
            change.added.extend(sides.next());
        }
        (Some('/'), _) if script.ends_with('d') => change.removed.push(script),
        _ => change.added.push(script.rsplit('/').next().unwrap_or_default().to_owned()),
    }
}
