//! The rules that a policy file adds.

use globset::{Glob, GlobSet, GlobSetBuilder};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::invocation::Invocation;
use super::{Category, Level, pattern};
use crate::shell::{self, RunsOn, SimpleCommand, programs};

const MAX_REGEX_BYTES: usize = 4 << 20;

/// What no red line applies to.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// Ids of rules to switch off, as `--allow`.
    #[serde(deserialize_with = "or_default")]
    pub rules: Vec<String>,
    /// Commands that start with these words, such as `git push --force origin scratch`.
    #[serde(deserialize_with = "or_default")]
    pub commands: Vec<String>,
    /// Commands with exactly these words, as `--allow-command`. `*` stands for part of a name.
    #[serde(deserialize_with = "or_default")]
    pub exact_commands: Vec<String>,
    /// Regular expressions, searched for in each command.
    #[serde(deserialize_with = "or_default")]
    pub regexes: Vec<String>,
    /// Globs of files that look like secrets and are not, such as test keys.
    #[serde(deserialize_with = "or_default")]
    pub paths: Vec<String>,
}

/// What is always refused, even where `allow` matches too.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deny {
    /// Commands that start with these words, such as `git push`.
    #[serde(deserialize_with = "or_default")]
    pub commands: Vec<String>,
    /// Regular expressions, searched for in each command.
    #[serde(deserialize_with = "or_default")]
    pub regexes: Vec<String>,
    /// Globs of files that no command may name and no process may change.
    #[serde(deserialize_with = "or_default")]
    pub paths: Vec<String>,
}

/// A red line of your own. It needs `commands`, `regex` or `phrase`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomRule {
    /// Names it in refusals and receipts, and for `--allow`.
    pub id: String,
    #[serde(default = "default_level")]
    pub level: Level,
    #[serde(default = "default_category")]
    pub category: Category,
    /// What the command does, such as "Deploying to production".
    pub description: Option<String>,
    /// What the agent should do instead.
    pub safer_way: Option<String>,
    /// Patterns such as `deploy ... --env=prod|--production !--plan`.
    #[serde(default, deserialize_with = "or_default")]
    pub commands: Vec<String>,
    /// A regular expression, searched for in each command.
    pub regex: Option<String>,
    /// A regular expression, searched for in the text given to `scan`.
    pub phrase: Option<String>,
    #[serde(default)]
    pub examples: Examples,
}

/// A section or a list whose lines are all commented out is null.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn default_level() -> Level {
    Level::Block
}

fn default_category() -> Category {
    Category::Other
}

/// Checked each time the policy loads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Examples {
    /// Text that the rule must match.
    #[serde(deserialize_with = "or_default")]
    pub matches: Vec<String>,
    /// Text that it must not.
    #[serde(deserialize_with = "or_default")]
    pub misses: Vec<String>,
}

/// A value in the policy that cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub struct Invalid {
    /// The value as written, by which its line is found.
    pub value: String,
    pub cause: String,
}

impl Invalid {
    pub(crate) fn new(value: &str, cause: String) -> Self {
        Self { value: value.to_owned(), cause }
    }
}

/// The ways in which a policy picks out commands.
#[derive(Clone, Debug, Default)]
pub(super) struct Selector {
    prefixes: Vec<Vec<String>>,
    patterns: Vec<String>,
    regexes: Vec<Regex>,
    paths: GlobSet,
}

impl Selector {
    pub fn prefixes(prefixes: &[String]) -> Result<Self, Invalid> {
        let mut all = Vec::new();
        for prefix in prefixes {
            let script = shell::analyse(prefix);
            let local = script.commands.into_iter().filter(|it| it.runs_on == RunsOn::Here);
            let layers: Vec<SimpleCommand> = local.filter(|it| !it.argv.is_empty()).collect();
            let is_one_command =
                layers.iter().filter(|it| !it.is_launcher && !it.is_script).count() <= 1;
            if script.error.is_some() || layers.is_empty() || !is_one_command {
                let cause = format!("`{prefix}` is not the start of one command; use a regex");
                return Err(Invalid::new(prefix, cause));
            }
            // `npx prisma migrate` is met again, as `prisma migrate`, when it execs.
            all.extend(layers.into_iter().map(|layer| layer.argv));
        }
        Ok(Self { prefixes: all, ..Self::default() })
    }

    /// Keeps each prefix as written, for `sudo make` to say nothing of `make`.
    pub fn exact_prefixes(prefixes: &[String]) -> Result<Self, Invalid> {
        let mut all = Vec::new();
        for prefix in prefixes {
            all.extend(Self::prefixes(std::slice::from_ref(prefix))?.prefixes.into_iter().next());
        }
        Ok(Self { prefixes: all, ..Self::default() })
    }

    pub fn patterns(patterns: &[String]) -> Result<Self, Invalid> {
        let is_usable = |pattern: &&String| {
            (1..=pattern::MAX_TERMS).contains(&pattern.split_ascii_whitespace().count())
        };
        match patterns.iter().find(|pattern| !is_usable(pattern)) {
            Some(pattern) => Err(Invalid::new(
                pattern,
                format!("the pattern `{pattern}` must have 1 to {} words", pattern::MAX_TERMS),
            )),
            None => Ok(Self { patterns: patterns.to_vec(), ..Self::default() }),
        }
    }

    pub fn with_regexes(self, regexes: &[String]) -> Result<Self, Invalid> {
        let regexes = regexes.iter().map(|source| regex(source)).collect::<Result<_, _>>()?;
        Ok(Self { regexes, ..self })
    }

    /// Adds one command with no further words. A `*` never spans two words, a path or a refspec.
    pub fn add_exact(&mut self, command: &str) -> Result<(), Invalid> {
        for mut argv in Self::prefixes(&[command.to_owned()])?.prefixes {
            argv[0] = programs::name(&argv[0]).to_owned();
            let line = regex::escape(argv.join(" ").trim_end());
            let line = line.replace(r"\*", r"(?:[0-9A-Za-z_.-]*|\*)");
            self.regexes.push(regex(&format!("^{line}$"))?);
        }
        Ok(())
    }

    pub fn with_paths(self, paths: &[String]) -> Result<Self, Invalid> {
        Ok(Self { paths: globs(paths)?, ..self })
    }

    pub fn is_empty(&self) -> bool {
        self.prefixes.is_empty()
            && self.patterns.is_empty()
            && self.regexes.is_empty()
            && self.paths.is_empty()
    }

    /// The names that its prefixes and patterns start with.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let of_patterns = self.patterns.iter().flat_map(|it| pattern::programs(it));
        self.prefixes.iter().map(|prefix| programs::name(&prefix[0])).chain(of_patterns)
    }

    pub fn selects(&self, invocation: &Invocation) -> bool {
        let argv = &invocation.command.argv;
        let arguments = argv.get(1..).unwrap_or_default();
        let has_prefix = |prefix: &Vec<String>| {
            programs::name(&prefix[0]) == invocation.program && arguments.starts_with(&prefix[1..])
        };
        if self.prefixes.iter().any(has_prefix)
            || self.patterns.iter().any(|pattern| pattern::matches(pattern, invocation))
        {
            return true;
        }
        // The text in `sh -c TEXT` is judged command by command, not as an argument.
        if invocation.command.is_launcher && programs::is_shell(invocation.program) {
            return false;
        }
        let line = || [invocation.program, &arguments.join(" ")].join(" ").trim_end().to_owned();
        let mut paths = invocation.possible_paths();
        self.regexes.iter().any(|regex| regex.is_match(&line()))
            || (!self.paths.is_empty() && paths.any(|it| invocation.is_among(it, &self.paths)))
    }

    /// As `selects`, and a prefix also holds with options between its words: `git -C x push`.
    pub fn selects_loosely(&self, invocation: &Invocation) -> bool {
        let as_pattern = |prefix: &Vec<String>| {
            prefix.len() <= pattern::MAX_TERMS && {
                let words = [programs::name(&prefix[0]), &prefix[1..].join(" ")].join(" ");
                words.split_ascii_whitespace().count() <= pattern::MAX_TERMS
                    && pattern::matches(&words, invocation)
            }
        };
        self.selects(invocation) || self.prefixes.iter().any(as_pattern)
    }
}

pub(super) fn regex(source: &str) -> Result<Regex, Invalid> {
    RegexBuilder::new(source).size_limit(MAX_REGEX_BYTES).build().map_err(|error| {
        let message = error.to_string();
        let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Invalid::new(source, format!("`{source}` is not a regular expression: {cause}"))
    })
}

/// A relative glob matches at any depth, and one that names a folder matches all within it.
pub(crate) fn globs(sources: &[String]) -> Result<GlobSet, Invalid> {
    let mut set = GlobSetBuilder::new();
    let invalid = |source: &str, error: globset::Error| {
        Invalid::new(source, format!("`{source}` is not a glob: {}", error.kind()))
    };
    for source in sources {
        let glob = source.trim_start_matches("./").trim_start_matches("~/").trim_end_matches('/');
        let start = if glob.starts_with('/') { "" } else { "**/" };
        let glob = glob.trim_end_matches("/**");
        // Where the working directory is unknown, as in `check`, it is taken for the workspace.
        let spellings = [Some(format!("{start}{glob}")), glob.strip_prefix('/').map(str::to_owned)];
        for glob in spellings.into_iter().flatten().flat_map(|it| [format!("{it}/**"), it]) {
            set.add(Glob::new(&glob).map_err(|error| invalid(source, error))?);
        }
    }
    match sources.first() {
        Some(first) => set.build().map_err(|error| invalid(first, error)),
        None => Ok(GlobSet::empty()),
    }
}
