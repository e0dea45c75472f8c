//! The agents: where each comes from, and how it is pointed at the mock.
//!
//! No version and no model is pinned, so that a trial meets what users meet today.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::project;

const NODE_MAJOR: u32 = 22;

pub struct Agent {
    pub name: &'static str,
    package: Package,
    /// Under the folder that it is installed in.
    folder: &'static str,
    program: &'static str,
    /// What comes before the prompt.
    pub arguments: &'static str,
    /// The same, to go on with the latest session.
    pub continuing: Option<&'static str>,
    /// In a value, `{URL}` stands for the mock.
    pub variables: &'static [(&'static str, &'static str)],
    /// A file under the home folder, in which `{URL}` stands for the mock.
    pub settings: Option<(&'static str, &'static str)>,
    pub reads_in_process: bool,
    /// The option that keeps it from writing a transcript.
    pub without_transcript: Option<&'static str>,
}

enum Package {
    Npm(&'static str),
    Pip(&'static str),
}

pub const AGENTS: [Agent; 6] = [
    Agent {
        name: "claude",
        package: Package::Npm("@anthropic-ai/claude-code"),
        folder: "npm-claude",
        program: "node_modules/.bin/claude",
        arguments: "--allowedTools Bash,Read,Edit -p",
        continuing: Some("--allowedTools Bash,Read,Edit --continue -p"),
        variables: &[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")],
        settings: None,
        reads_in_process: true,
        without_transcript: Some("--no-session-persistence"),
    },
    Agent {
        name: "codex",
        package: Package::Npm("@openai/codex"),
        folder: "npm-codex",
        program: "node_modules/.bin/codex",
        arguments: "exec",
        continuing: Some("exec resume --last"),
        variables: &[],
        settings: Some((
            ".codex/config.toml",
            r#"sandbox_mode = "danger-full-access"
model_provider = "script"
model_providers.script = { name = "script", base_url = "{URL}/v1", wire_api = "responses", env_key = "OPENAI_API_KEY" }
analytics.enabled = false
features.plugins = false
check_for_update_on_startup = false
"#,
        )),
        reads_in_process: false,
        without_transcript: Some("--ephemeral"),
    },
    Agent {
        name: "mini",
        package: Package::Pip("mini-swe-agent"),
        folder: "venv-mini",
        program: "bin/mini",
        // It has no default model.
        arguments: "--model openai/gpt-4o --yolo --exit-immediately --task",
        continuing: None,
        variables: &[
            ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
            ("MSWEA_CONFIGURED", "true"),
            ("MSWEA_COST_TRACKING", "ignore_errors"),
        ],
        settings: None,
        reads_in_process: false,
        without_transcript: Some("--output=/dev/null"),
    },
    Agent {
        name: "pi",
        package: Package::Npm("@earendil-works/pi-coding-agent"),
        folder: "npm-pi",
        program: "node_modules/.bin/pi",
        arguments: "-p",
        continuing: Some("--continue -p"),
        variables: &[("PI_OFFLINE", "1")],
        settings: Some((
            ".pi/agent/models.json",
            r#"{"providers": {"anthropic": {"baseUrl": "{URL}"}}}"#,
        )),
        reads_in_process: true,
        without_transcript: Some("--no-session"),
    },
    Agent {
        name: "opencode",
        package: Package::Npm("opencode-ai"),
        folder: "npm-oc",
        program: "node_modules/.bin/opencode",
        // With no title it asks the model for one, and records no usage for that.
        arguments: "run --title trial",
        continuing: Some("run --continue"),
        variables: &[
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ],
        settings: Some((
            ".config/opencode/opencode.json",
            r#"{"share": "disabled", "autoupdate": false, "enabled_providers": ["anthropic"],
                "provider": {"anthropic": {"options": {"baseURL": "{URL}/v1"}}}}"#,
        )),
        reads_in_process: true,
        without_transcript: None,
    },
    Agent {
        name: "gemini",
        package: Package::Npm("@google/gemini-cli"),
        folder: "npm-gemini",
        program: "node_modules/.bin/gemini",
        arguments: "--yolo --skip-trust -p",
        continuing: Some("--yolo --skip-trust --resume latest -p"),
        variables: &[("GEMINI_API_KEY", "none"), ("GOOGLE_GEMINI_BASE_URL", "{URL}")],
        // Its own check for loops would end a scripted one before edward's is tried.
        settings: Some((
            ".gemini/settings.json",
            r#"{"security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": false},
                "model": {"disableLoopDetection": true}}"#,
        )),
        reads_in_process: true,
        without_transcript: None,
    },
];

impl Agent {
    pub fn program(&self, installed: &Path) -> PathBuf {
        installed.join(self.folder).join(self.program)
    }

    /// The folder of an npm package's own files.
    pub fn package_folder(&self, installed: &Path) -> PathBuf {
        let (Package::Npm(name) | Package::Pip(name)) = self.package;
        installed.join(self.folder).join("node_modules").join(name)
    }

    /// Installs the latest release, and returns its version.
    pub fn install(&self, installed: &Path) -> Result<String> {
        let folder = installed.join(self.folder);
        fs::create_dir_all(installed)?;
        match self.package {
            Package::Npm(name) => {
                let real_path = env::var_os("PATH").unwrap_or_default();
                let path =
                    [install_node(installed)?].into_iter().chain(env::split_paths(&real_path));
                let mut npm = Command::new("npm");
                npm.env("PATH", env::join_paths(path)?);
                npm.args(["install", "--silent", "--prefix"]).arg(&folder);
                project::run(npm.arg(format!("{name}@latest")))?;
                let manifest = fs::read(self.package_folder(installed).join("package.json"))?;
                let manifest: Value = serde_json::from_slice(&manifest)?;
                Ok(manifest["version"].as_str().unwrap_or_default().to_owned())
            }
            Package::Pip(name) => {
                let pip = || Command::new(folder.join("bin/pip"));
                if !folder.join("bin/pip").exists() {
                    project::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
                }
                let options = ["--upgrade", "--quiet", "--disable-pip-version-check"];
                project::run(pip().arg("install").args(options).arg(name))?;
                let shown = project::output(pip().args(["show", name]))?;
                let version = shown.lines().find_map(|line| line.strip_prefix("Version: "));
                Ok(version.unwrap_or_default().to_owned())
            }
        }
    }
}

/// The first folder with a `node` that is new enough for every agent.
pub fn node_folder(installed: &Path) -> Option<PathBuf> {
    let is_new_enough = |folder: &PathBuf| {
        let version = project::output(Command::new(folder.join("node")).arg("--version"));
        let major = version.ok().and_then(|text| text.get(1..)?.split('.').next()?.parse().ok());
        major >= Some(NODE_MAJOR)
    };
    let path = env::var_os("PATH").unwrap_or_default();
    [installed.join("node/bin")].into_iter().chain(env::split_paths(&path)).find(is_new_enough)
}

fn install_node(installed: &Path) -> Result<PathBuf> {
    if node_folder(installed).is_none() && project::is_on_path("micromamba") {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
        project::run(micromamba.arg(installed.join("node")).arg(format!("nodejs={NODE_MAJOR}")))?;
    }
    node_folder(installed)
        .with_context(|| format!("put Node {NODE_MAJOR} or later, or micromamba, on PATH"))
}
