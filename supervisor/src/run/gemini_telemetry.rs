//! Whether Gemini CLI is asked for the local telemetry that holds the usage of its side calls.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_console::terminal;
use edward_core::text;
use edward_meter::GeminiTelemetry;
use edward_policy::files::{Place, Places};

use super::plan::Plan;
use super::proxy::project::{ProjectFiles, read_text};

const AGENT: &str = "gemini";
/// How a variable, an option or a key of its settings speaks of telemetry, in lower case.
const MENTIONS: [&str; 5] =
    ["gemini_telemetry", "--telemetry", "telemetry\"", "telemetry\\\"", ".telemetry"];

/// `None` unless the run starts Gemini CLI, and its user has left telemetry alone.
pub fn switch_on(plan: &Plan, places: &Places) -> Option<GeminiTelemetry> {
    let home = env::var_os("GEMINI_CLI_HOME").map(PathBuf::from).or_else(|| places.home.clone());
    let scripts = match plan.agent {
        Some(agent) => (agent.name == AGENT).then(Vec::new)?,
        // Most runs have no sign of it, and are spared reading their scripts.
        None if !plan.has_usage_budget() && !is_set_up(home.as_deref()) => return None,
        None => ProjectFiles::read(&plan.options.command, &plan.workspace).starting(AGENT)?,
    };
    let made = match configured_in(&scripts, &plan.workspace, home.as_deref()) {
        Some(source) => Err(format!("its telemetry is configured in {source}")),
        None => create(places),
    };
    let explain = |cause: &String| {
        if plan.has_usage_budget() {
            let cause = text::printable(cause);
            terminal::insist(&format!("the budget misses Gemini CLI's side calls, since {cause}"));
        }
    };
    made.inspect_err(explain).ok()
}

fn is_set_up(home: Option<&Path>) -> bool {
    variable_starting("GEMINI_").or_else(|| variable_starting("GOOGLE_GENAI_")).is_some()
        || home.is_some_and(|home| home.join(".gemini").exists())
}

fn variable_starting(prefix: &str) -> Option<String> {
    let (name, _) =
        env::vars_os().find(|(name, _)| name.as_bytes().starts_with(prefix.as_bytes()))?;
    Some(name.to_string_lossy().into_owned())
}

fn create(places: &Places) -> Result<GeminiTelemetry, String> {
    let folder = edward_host::real_path(&env::temp_dir());
    let unfit = |cause: &str| format!("{} cannot hold its telemetry: {cause}", text::path(&folder));
    let telemetry = GeminiTelemetry::create(&folder).map_err(|error| unfit(&error.to_string()))?;
    // Gemini CLI dies if it cannot open the file.
    match places.locate(telemetry.path()).place {
        Place::AgentState => Ok(telemetry),
        _ => Err(unfit("it is no temporary folder of the run")),
    }
}

/// The first place that has a say on Gemini CLI's telemetry, which edward's variables would outrank.
fn configured_in(
    scripts: &[(String, String)],
    workspace: &Path,
    home: Option<&Path>,
) -> Option<String> {
    let mentions = |text: &str| {
        let text = text.to_lowercase();
        MENTIONS.iter().any(|mention| text.contains(mention))
    };
    let named = |variable, usual| env::var_os(variable).map_or(usual, PathBuf::from);
    let system = named("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "/etc/gemini-cli/settings.json".into());
    let defaults =
        named("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", system.with_file_name("system-defaults.json"));
    let here = env::current_dir().unwrap_or_default();
    let folders = here.ancestors().chain([workspace]).chain(home);
    let files = folders
        .flat_map(|it| [".gemini/settings.json", ".gemini/.env", ".env"].map(|name| it.join(name)));
    let mut files = files.chain([system, defaults]);
    let has_say = |file: &PathBuf| read_text(file).is_some_and(|text| mentions(&text));
    variable_starting("GEMINI_TELEMETRY_")
        .or_else(|| Some(scripts.iter().find(|(_, script)| mentions(script))?.0.clone()))
        .or_else(|| files.find(has_say).map(|file| text::path(&file).into_owned()))
}
