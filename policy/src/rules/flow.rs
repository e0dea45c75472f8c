//! Follows downloads and secrets through pipes, substitutions and variables.

use super::downloads::{Downloads, Run};
use super::invocation::Invocation;
use super::secrets;
use crate::shell::arguments::is_listed;
use crate::shell::{Feed, SimpleCommand};

pub const DOWNLOADERS: &str = "curl wget fetch aria2c http https xh lynx nc ncat netcat";
pub const DECODERS: &str = "base64 base32 xxd openssl";

/// Where the data that reaches some point of a command came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taint {
    pub downloaded: bool,
    pub decoded: bool,
    pub secret: bool,
    pub environment: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flows {
    pub code: Taint,
    pub input: Taint,
    pub arguments: Taint,
    /// No value that it reads from a secret file reaches the output of the text.
    pub is_concealed: bool,
}

/// For each kind of taint, how many of the first `n` commands give output that carries it, so that
/// any range of commands is tested at once.
#[derive(Default)]
pub struct Sources {
    counts: Vec<[u32; 4]>,
    downloads: Downloads,
    /// For each command, how it runs a file that an earlier one downloaded.
    runs: Vec<Option<Run>>,
}

impl Sources {
    /// The output of a command that the policy allows is trusted.
    pub fn push(&mut self, invocation: &Invocation, is_trusted: bool) {
        let (command, program) = (invocation.command, invocation.program);
        let prints_arguments = is_listed("echo printf cat", program);
        let arguments =
            if prints_arguments { self.taint(&command.arguments_from) } else { Taint::default() };
        let input = self.taint(&command.input_from);
        let decodes = is_listed(DECODERS, program) && invocation.has("-d|-r|--decode");
        let lists_variables =
            command.argv.len() == 1 && is_listed("env printenv set export", program);
        // A digest, a count or a reply says little of what went in.
        let conceals = program.ends_with("sum") || is_listed("wc curl wget ssh", program);
        let filters = conceals || invocation.sifts();
        let own = [
            is_listed(DOWNLOADERS, program)
                || input.downloaded
                || arguments.downloaded
                || self.downloads.printed_by(invocation),
            decodes || input.decoded || arguments.decoded,
            (!conceals && (input.secret || arguments.secret)) || secrets::emits(invocation),
            lists_variables || (!filters && (input.environment || arguments.environment)),
        ];
        self.runs.push(self.downloads.run_by(invocation));
        if !is_trusted && !command.is_dormant {
            self.downloads.follow(invocation, input.downloaded);
        }
        let before = self.before(self.counts.len());
        self.counts
            .push(std::array::from_fn(|kind| before[kind] + u32::from(own[kind] && !is_trusted)));
    }

    fn before(&self, position: usize) -> [u32; 4] {
        let known = position.min(self.counts.len());
        known.checked_sub(1).map_or([0; 4], |last| self.counts[last])
    }

    fn taint(&self, feed: &Feed) -> Taint {
        let has = |kind: usize| {
            feed.iter().any(|it| self.before(it.end)[kind] > self.before(it.start)[kind])
        };
        Taint { downloaded: has(0), decoded: has(1), secret: has(2), environment: has(3) }
    }

    pub fn runs_download(&self, position: usize) -> Option<Run> {
        self.runs[position]
    }

    pub fn flows(&self, command: &SimpleCommand) -> Flows {
        Flows {
            code: self.taint(&command.code_from),
            input: self.taint(&command.input_from),
            arguments: self.taint(&command.arguments_from),
            is_concealed: false,
        }
    }
}
