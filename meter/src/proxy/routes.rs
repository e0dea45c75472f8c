//! Which base URLs lead through the proxy.
//!
//! Pointing a variable at the proxy can change where a request goes: an SDK prefers it to its other
//! settings, a `.env` loader keeps it, and Claude Code takes any other host for a third party's.

use edward_http::Variable;
use hyper::Uri;

use super::upstream::Upstream;

pub struct Api {
    /// The usual one first. LiteLLM and older clients read the second.
    pub variables: [&'static str; 2],
    pub default: &'static str,
    key_variable: &'static str,
    pub is_own_key: fn(&str) -> bool,
    /// Commands and packages of the known agents that act on these variables.
    agents: &'static [&'static str],
}

pub static APIS: [Api; 2] = [
    Api {
        variables: ["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        default: "https://api.openai.com/v1",
        key_variable: "OPENAI_API_KEY",
        is_own_key: is_openai_key,
        agents: &["codex", "codex-sdk", "openai_codex", "opencode", "opencode-ai"],
    },
    Api {
        variables: ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
        default: "https://api.anthropic.com",
        key_variable: "ANTHROPIC_API_KEY",
        is_own_key: |key| key.starts_with("sk-ant-"),
        agents: &[
            "claude",
            "claude-agent-sdk",
            "claude-code",
            "claude_agent_sdk",
            "opencode",
            "opencode-ai",
        ],
    },
];

/// Each shows that a provider is in use which the proxy does not stand in for.
const OTHER_PROVIDERS: [&str; 26] = [
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_API_BASE",
    "AZURE_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_ENDPOINT",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
    "DASHSCOPE_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "MOONSHOT_API_KEY",
    "OPENAI_API_VERSION",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
];

/// Each changes a client's TLS in a way that the proxy would not copy.
const OWN_TLS: [&str; 2] = ["CLAUDE_CODE_CLIENT_CERT", "NODE_TLS_REJECT_UNAUTHORIZED"];

/// What the command and its files show. It is asked only where the answer matters.
pub trait Project {
    /// One of these commands or packages that the run may come to start.
    fn may_start(&self, names: &[&'static str]) -> Option<&'static str>;

    /// A program that may pass the variable to a container or a machine with another loopback.
    fn may_hand_on(&self, variable: &str) -> Option<&'static str>;

    /// Where one of these variables may get a value, or a fallback other than `vendor`, once the
    /// run has begun.
    fn may_set(&self, variables: &[&str], vendor: &str) -> Option<String>;
}

#[derive(Default)]
pub struct Routes {
    /// Each variable to redirect, with where it led.
    pub taken: Vec<(&'static str, Upstream)>,
    /// What the environment shows in use and the proxy will not see, and why.
    pub passed_over: Vec<String>,
}

/// Every API, whatever else the environment says. `Err` names a variable that holds no URL.
pub fn all(variable: Variable) -> Result<Routes, &'static str> {
    let mut routes = Routes::default();
    for Api { variables: [usual, other], default, .. } in &APIS {
        let given = [*usual, *other].map(|name| Some((name, variable(name)?)));
        let first = given.iter().flatten().next().cloned();
        let (source, url) = first.unwrap_or((usual, (*default).to_owned()));
        routes.taken.push((usual, Upstream::new(&url, variable).ok_or(source)?));
        if let Some((_, url)) = &given[1] {
            routes.taken.push((other, Upstream::new(url, variable).ok_or(*other)?));
        }
    }
    Ok(routes)
}

/// Only the variables whose redirection changes nothing.
pub fn harmless(variable: Variable, project: &dyn Project) -> Routes {
    let mut routes = Routes::default();
    for api in &APIS {
        let given = api.variables.iter().filter_map(|&name| Some((name, Some(variable(name)?))));
        let mut wanted: Vec<_> = given.collect();
        if wanted.is_empty() && variable(api.key_variable).is_some() {
            wanted.push((api.variables[0], None));
        }
        for (name, url) in wanted {
            match api.route(url.as_deref(), variable, project) {
                Ok(upstream) => routes.taken.push((name, upstream)),
                Err(cause) => routes.passed_over.push(format!("{name} is left alone: {cause}")),
            }
        }
    }
    let is_key = |name: &&str| name.ends_with("_KEY") && variable(name).is_some();
    if let Some(name) =
        OTHER_PROVIDERS.into_iter().find(is_key).filter(|_| !routes.taken.is_empty())
    {
        routes.passed_over.push(format!("the provider of {name} is not one that it stands in for"));
    }
    routes
}

impl Api {
    /// With no `url`, the vendor's own is assumed.
    fn route(
        &'static self,
        url: Option<&str>,
        variable: Variable,
        project: &dyn Project,
    ) -> Result<Upstream, String> {
        let mut upstream = Upstream::new(url.unwrap_or(self.default), variable)
            .ok_or("it is not an http or https URL")?;
        upstream.carries_websockets = true;
        if !upstream.is_reached_as_usual() {
            return Err("edward goes through a proxy only from http:// to https://".to_owned());
        }
        if let Some(name) = OWN_TLS.iter().find(|name| variable(name).is_some_and(|it| it != "1")) {
            return Err(format!("{name} is set"));
        }
        if let Some(program) = self.variables.iter().find_map(|name| project.may_hand_on(name)) {
            return Err(format!("{program} may pass it on to where the proxy cannot be reached"));
        }
        if url.is_none() {
            self.check_assumption(variable, project)?;
            upstream.assumed = Some(self);
        }
        let is_vendor =
            self.default.parse().is_ok_and(|it: Uri| it.host() == Some(upstream.host()));
        match is_vendor.then(|| project.may_start(self.agents)).flatten() {
            Some(agent) => Err(format!("the run may start {agent}, which would act on it")),
            None => Ok(upstream),
        }
    }

    fn check_assumption(&self, variable: Variable, project: &dyn Project) -> Result<(), String> {
        let other_apis = APIS.iter().filter(|api| api.key_variable != self.key_variable);
        let others = other_apis.flat_map(|api| api.variables.into_iter().chain([api.key_variable]));
        if let Some(name) = others.chain(OTHER_PROVIDERS).find(|name| variable(name).is_some()) {
            return Err(format!("{name} shows another provider in use"));
        }
        if !variable(self.key_variable).is_some_and(|key| (self.is_own_key)(key.trim())) {
            return Err(format!("{} may hold another provider's key", self.key_variable));
        }
        let [usual, other] = self.variables;
        match project
            .may_set(&[usual, other, "AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"], self.default)
        {
            Some(place) => Err(format!("{place} may name another host")),
            None => Ok(()),
        }
    }
}

/// OpenRouter's and Anthropic's keys start alike, and DeepSeek's and Alibaba's go on in hex.
fn is_openai_key(key: &str) -> bool {
    key.strip_prefix("sk-").is_some_and(|rest| {
        let is_hex = rest.len() == 32 && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        !is_hex && !rest.starts_with("or-") && !rest.starts_with("ant-")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENAI: (&str, &str) = ("OPENAI_API_KEY", "sk-proj-a");
    const ANTHROPIC: (&str, &str) = ("ANTHROPIC_API_KEY", "sk-ant-a");
    const GATEWAY: (&str, &str) = ("ANTHROPIC_BASE_URL", "https://gateway.test");

    /// A project that mentions these words.
    impl Project for &[&str] {
        fn may_start(&self, names: &[&'static str]) -> Option<&'static str> {
            names.iter().copied().find(|name| self.contains(name))
        }

        fn may_hand_on(&self, _: &str) -> Option<&'static str> {
            self.may_start(&["docker"])
        }

        fn may_set(&self, variables: &[&str], _: &str) -> Option<String> {
            variables.iter().any(|name| self.contains(name)).then(|| ".env".to_owned())
        }
    }

    #[track_caller]
    fn check(set: &[(&str, &str)], project: &[&str], taken: &[&str], passed_over: usize) {
        let variable = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let routes = harmless(&variable, &project);
        let names: Vec<_> = routes.taken.iter().map(|(name, _)| *name).collect();
        assert_eq!((&names[..], routes.passed_over.len()), (taken, passed_over));
    }

    #[test]
    fn a_vendor_is_assumed_only_where_it_alone_is_in_use() {
        check(&[], &[], &[], 0);
        check(&[OPENAI], &["claude"], &["OPENAI_BASE_URL"], 0);
        check(&[ANTHROPIC], &[], &["ANTHROPIC_BASE_URL"], 0);
        check(&[OPENAI, ANTHROPIC], &[], &[], 2);
        check(&[("AZURE_OPENAI_API_KEY", "a")], &[], &[], 0);
        check(&[OPENAI, ("AZURE_OPENAI_ENDPOINT", "https://a.test")], &[], &[], 1);
        check(&[OPENAI], &["OPENAI_BASE_URL"], &[], 1);
        check(&[OPENAI], &["AZURE_OPENAI_ENDPOINT"], &[], 1);
        for key in ["sk-or-v1-a", "gsk_a", "sk-0123456789abcdef0123456789abcdef"] {
            check(&[("OPENAI_API_KEY", key)], &[], &[], 1);
        }
    }

    #[test]
    fn a_known_agent_keeps_its_vendor_s_address() {
        check(&[ANTHROPIC], &["claude_agent_sdk"], &[], 1);
        check(&[("ANTHROPIC_BASE_URL", "https://api.anthropic.com/")], &["claude"], &[], 1);
        check(&[GATEWAY], &["claude"], &["ANTHROPIC_BASE_URL"], 0);
    }

    #[test]
    fn an_exported_url_is_redirected_if_the_proxy_would_reach_it_alike() {
        check(&[("OPENAI_API_BASE", "https://a.test"), OPENAI], &[], &["OPENAI_API_BASE"], 0);
        check(&[GATEWAY, ("HTTPS_PROXY", "http://p.test")], &[], &["ANTHROPIC_BASE_URL"], 0);
        check(&[GATEWAY, ("GEMINI_API_KEY", "a")], &[], &["ANTHROPIC_BASE_URL"], 1);
        check(&[GATEWAY, ("ALL_PROXY", "socks5://p.test")], &[], &[], 1);
        check(&[GATEWAY, ("NODE_TLS_REJECT_UNAUTHORIZED", "0")], &[], &[], 1);
        check(&[GATEWAY], &["docker"], &[], 1);
        check(&[("OPENAI_BASE_URL", "gateway")], &[], &[], 1);
    }
}
