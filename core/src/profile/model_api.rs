//! Where each agent finds its model, as data. A list of hosts implies these for the agent itself.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Profile;
use crate::net::Peer;

struct ModelApi {
    profile: &'static str,
    /// Its vendors' APIs, and where it renews a login, all on port 443.
    hosts: &'static [&'static [&'static str]],
    /// Settings that may hold a base URL: a variable that names the file or its folder, what to
    /// join on, and where the file is under the home folder otherwise.
    settings: &'static [(&'static str, &'static str, &'static str)],
}

const ANTHROPIC: &[&str] = &["api.anthropic.com", "console.anthropic.com", "platform.claude.com"];
const OPENAI: &[&str] = &["api.openai.com", "auth.openai.com", "chatgpt.com"];
const GOOGLE: &[&str] =
    &["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"];
const OTHER_VENDORS: &[&str] = &[
    "api.cerebras.ai",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.githubcopilot.com",
    "api.groq.com",
    "api.mistral.ai",
    "api.moonshot.ai",
    "api.together.xyz",
    "api.x.ai",
    "api.z.ai",
    "openrouter.ai",
];

const APIS: &[ModelApi] = &[
    ModelApi {
        profile: "claude",
        hosts: &[ANTHROPIC],
        settings: &[("CLAUDE_CONFIG_DIR", "settings.json", ".claude/settings.json")],
    },
    ModelApi {
        profile: "codex",
        hosts: &[OPENAI],
        settings: &[("CODEX_HOME", "config.toml", ".codex/config.toml")],
    },
    ModelApi {
        profile: "mini-swe-agent",
        hosts: &[ANTHROPIC, OPENAI, GOOGLE, OTHER_VENDORS],
        settings: &[("MSWEA_GLOBAL_CONFIG_DIR", ".env", ".config/mini-swe-agent/.env")],
    },
    ModelApi {
        profile: "pi",
        hosts: &[ANTHROPIC, OPENAI, GOOGLE, OTHER_VENDORS],
        settings: &[("PI_CODING_AGENT_DIR", "models.json", ".pi/agent/models.json")],
    },
    ModelApi {
        profile: "opencode",
        hosts: &[ANTHROPIC, OPENAI, GOOGLE, OTHER_VENDORS, &["opencode.ai", "models.dev"]],
        settings: &[
            ("OPENCODE_CONFIG", "", ".config/opencode/config.json"),
            ("XDG_CONFIG_HOME", "opencode/opencode.json", ".config/opencode/opencode.json"),
            ("XDG_CONFIG_HOME", "opencode/opencode.jsonc", ".config/opencode/opencode.jsonc"),
        ],
    },
    ModelApi {
        profile: "gemini",
        hosts: &[GOOGLE],
        settings: &[("GEMINI_CLI_HOME", ".gemini/.env", ".gemini/.env")],
    },
];

/// How the names begin of the variables that may hold a base URL.
const VARIABLE_PREFIXES: &[&str] = &[
    "ANTHROPIC_",
    "AZURE_API_",
    "AZURE_OPENAI_",
    "CODE_ASSIST_",
    "GEMINI_",
    "GOOGLE_GEMINI_",
    "GOOGLE_VERTEX_",
    "HOSTED_VLLM_",
    "LITELLM_",
    "OLLAMA_",
    "OPENAI_",
    "OPENCODE_",
    "OPENROUTER_",
];

/// A cloud that serves models: the variable that chooses it, the one that holds its region, and
/// its hosts.
const CLOUDS: &[(&str, &str, &[&str])] = &[
    ("CLAUDE_CODE_USE_BEDROCK", "AWS_REGION", BEDROCK),
    ("AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION", BEDROCK),
    ("CLAUDE_CODE_USE_VERTEX", "CLOUD_ML_REGION", VERTEX),
    ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_CLOUD_LOCATION", VERTEX),
    ("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_RESOURCE", &["{}.services.ai.azure.com"]),
];
const BEDROCK: &[&str] = &["bedrock-runtime.{}.amazonaws.com", "bedrock.{}.amazonaws.com"];
const VERTEX: &[&str] =
    &["{}-aiplatform.googleapis.com", "aiplatform.googleapis.com", "oauth2.googleapis.com"];

/// Where agents send statistics and crash reports, which they work without.
const TELEMETRY: &[&str] = &[
    "ab.chatgpt.com",
    "datadoghq.com",
    "play.googleapis.com",
    "sentry.io",
    "statsig.anthropic.com",
    "statsigapi.net",
];

/// A base URL in an assignment, in TOML, JSON or YAML.
static BASE_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:base_?url|api_?base|endpoint)["']?\s*[:=]\s*["']?(https?://[!#-&(-~]+)"#)
        .expect("the pattern is valid")
});

type Variable<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

impl Profile {
    fn model_api(&self) -> impl Iterator<Item = &'static ModelApi> {
        APIS.iter().filter(|api| api.profile == self.name)
    }

    pub fn vendor_hosts(&self) -> impl Iterator<Item = Peer> {
        let hosts = self.model_api().flat_map(|api| api.hosts.iter().copied().flatten());
        hosts.filter_map(|host| Peer::new(host, 443))
    }

    /// The user's own settings, which may name another API. A workspace's are left out, since a
    /// pull request can change them.
    pub fn model_settings(&self, variable: Variable) -> Vec<PathBuf> {
        let place = |&(name, below, in_home): &(&str, &str, &str)| match variable(name) {
            Some(path) => Some(Path::new(path).join(below).components().collect()),
            None => Some(Path::new(variable("HOME")?).join(in_home)),
        };
        self.model_api().flat_map(|api| api.settings).filter_map(place).collect()
    }
}

/// The APIs that an agent's `NAME=value` entries choose.
pub fn chosen_by_variables(entries: &[String]) -> Vec<Peer> {
    let variable =
        |name: &str| entries.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    let is_of_a_model = |entry: &&String| VARIABLE_PREFIXES.iter().any(|it| entry.starts_with(it));
    let mut peers: Vec<_> =
        entries.iter().filter(is_of_a_model).flat_map(|it| named_in(it)).collect();
    for (switch, region, hosts) in CLOUDS {
        if variable(switch).is_some_and(|value| !["", "0", "false"].contains(&value)) {
            let region = variable(region).unwrap_or("us-east-1");
            peers.extend(hosts.iter().filter_map(|it| Peer::new(&it.replace("{}", region), 443)));
        }
    }
    peers
}

/// The base URLs in a settings file or an option.
pub fn named_in(text: &str) -> Vec<Peer> {
    let is_comment = |line: &str| ["#", "//"].iter().any(|it| line.trim_start().starts_with(it));
    let lines = text.lines().filter(|line| line.contains("://") && !is_comment(line));
    let urls = lines.flat_map(|line| BASE_URL.captures_iter(line));
    urls.filter_map(|found| Peer::of_url(&found[1])).collect()
}

pub fn is_telemetry(name: &str) -> bool {
    let mut rests = TELEMETRY.iter().filter_map(|domain| name.strip_suffix(domain));
    rests.any(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(peers: Vec<Peer>) -> String {
        peers.iter().map(Peer::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_agent_has_a_vendor() {
        for profile in &super::super::ALL {
            assert!(profile.vendor_hosts().next().is_some(), "{}", profile.name);
        }
    }

    #[test]
    fn base_urls_are_found_in_each_format_and_nowhere_else() {
        for (text, expected) in [
            ("base_url = \"http://127.0.0.1:9/v1\"", "127.0.0.1:9"),
            (r#"{"options":{"baseURL":"https://a.test"},"url":"https://b.test"}"#, "a.test:443"),
            (r#""ANTHROPIC_BASE_URL": "https://a.test:8443""#, "a.test:8443"),
            ("# base_url = \"https://a.test\"", ""),
        ] {
            assert_eq!(shown(named_in(text)), expected);
        }
        let entries = [
            "OPENAI_API_BASE=https://a.test",
            "APP_BASE_URL=https://b.test",
            "CLAUDE_CODE_USE_FOUNDRY=1",
            "ANTHROPIC_FOUNDRY_RESOURCE=ours",
        ];
        let chosen = chosen_by_variables(&entries.map(str::to_owned));
        assert_eq!(shown(chosen), "a.test:443 ours.services.ai.azure.com:443");
    }
}
