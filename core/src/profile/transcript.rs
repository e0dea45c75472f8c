//! Whether an agent will write the transcript that its usage is read from.

use std::ffi::OsString;

use super::script_position;

#[derive(Debug, PartialEq, Eq)]
pub struct Transcript {
    /// Options that switch it off, each with the value that does so if it takes one.
    pub off_options: &'static [(&'static str, Option<&'static str>)],
    /// A variable, and the values that switch it off.
    pub off_variable: Option<(&'static str, &'static [&'static str])>,
    /// Variables by which the proxy can count the agent's requests instead.
    pub base_url_variables: &'static [&'static str],
    /// How the arguments begin of a sub-agent whose usage is in its parent's transcript.
    pub sub_agent_start: &'static [&'static str],
}

impl Transcript {
    /// The option or the variable that switches it off, as the user wrote it.
    pub fn switched_off_by(
        &self,
        argv: &[OsString],
        variable: impl FnOnce(&str) -> Option<String>,
    ) -> Option<String> {
        let words = &argv[..argv.iter().position(|word| word == "--").unwrap_or(argv.len())];
        let by_option = self.off_options.iter().find_map(|&(option, value)| {
            let Some(value) = value else {
                return words.iter().any(|word| word == option).then(|| option.to_owned());
            };
            let is_given = words.contains(&format!("{option}={value}").into())
                || words.windows(2).any(|pair| pair == [option, value]);
            is_given.then(|| format!("{option} {value}"))
        });
        by_option.or_else(|| {
            let (name, values) = self.off_variable?;
            let value = variable(name)?;
            values.contains(&&*value.trim().to_lowercase()).then(|| format!("{name}={value}"))
        })
    }

    pub fn is_sub_agent(&self, argv: &[OsString]) -> bool {
        let (start, first) = (self.sub_agent_start, script_position(argv) + 1);
        !start.is_empty() && argv.get(first..first + start.len()).is_some_and(|it| it == start)
    }
}
