//! Where tools keep things on a Linux machine, as data. Relative paths start at the home folder.

use super::catalogue::{CREDENTIALS, FileRule, SCHEDULER, STARTUP};

pub const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
pub const TEMPORARY_VARIABLES: &[&str] = &["TMPDIR", "TMP", "TEMP", "RUNNER_TEMP"];

/// Folders that tools make directly in a temporary folder, and clear out in a later run.
pub const TOOL_TEMPORARY_NAMES: &[&str] = &[
    "pytest-of-*",
    "pip-*",
    "npm-*",
    "yarn--*",
    "go-build*",
    "node-compile-cache",
    "jest_*",
    "v8-compile-cache*",
    "hsperfdata_*",
    "cargo-install*",
    "rustdoctest*",
    "tsx-*",
    "metro-cache",
];

/// Opening these for writing changes no file.
pub const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/fuse",
    "/dev/kvm",
    "/dev/kfd",
    "/dev/dri",
    "/dev/dxg",
];
/// GPUs are numbered, so they are found by this prefix in `/dev`.
pub const GPU_DEVICE_PREFIX: &str = "nvidia";

pub const RUNNER_FILE_VARIABLES: &[&str] =
    &["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];

/// When a folder that the home lacks is made at launch, since the sandbox cannot widen later.
#[derive(Clone, Copy, Debug)]
pub enum Made {
    Always,
    /// If this program is on `PATH`.
    For(&'static str),
    Never,
}

use Made::{Always, For, Never};

pub const CACHES: &[(&str, Made)] = &[
    (".cache", Always),
    (".npm", Always),
    (".cargo/registry", Never),
    (".cargo/git", Never),
    (".m2/repository", Never),
    (".gradle/caches", Never),
    (".ccache", Never),
    (".node-gyp", Never),
    (".pnpm-store", Never),
    (".nv", For("nvidia-smi")),
    (".triton", For("nvidia-smi")),
    (".cupy", For("nvidia-smi")),
    (".ivy2", For("sbt")),
    (".config/go/telemetry", For("go")),
    (".config/configstore", For("npm")),
    (".local/share/virtualenv", Never),
    (".ansible/cp", For("ansible")),
    (".local/state/pnpm", For("pnpm")),
    (".kube/cache", For("kubectl")),
    (".aws/cli/cache", Never),
    (".aws/sso/cache", Never),
    (".config/gcloud/logs", Never),
    (".azure/logs", Never),
    (".azure/commands", Never),
    (".azure/telemetry", Never),
    (".docker/buildx", Never),
];
pub const CACHE_VARIABLES: &[&str] = &[
    "XDG_CACHE_HOME",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "YARN_CACHE_FOLDER",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "PYTHONPYCACHEPREFIX",
    "GOCACHE",
    "GOMODCACHE",
    "CARGO_TARGET_DIR",
    "CCACHE_DIR",
    "SCCACHE_DIR",
    "PRE_COMMIT_HOME",
    "PLAYWRIGHT_BROWSERS_PATH",
    "CUDA_CACHE_PATH",
    "PUPPETEER_CACHE_DIR",
    "CYPRESS_CACHE_FOLDER",
    "TF_PLUGIN_CACHE_DIR",
    "HELM_CACHE_HOME",
    "RUFF_CACHE_DIR",
    "MYPY_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "TORCH_HOME",
    "COREPACK_HOME",
    "BUN_INSTALL_CACHE_DIR",
    "PREK_HOME",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUPY_CACHE_DIR",
];

/// What tools keep for themselves at each launch: a folder in the home, the variable that moves it,
/// and the names in it. Settings, start-up code and browsers' profiles are not among them.
pub const TOOL_STATE: &[(&str, Option<&str>, &[&str])] = &[
    (
        "",
        None,
        &[
            ".pki/nssdb",
            ".mozilla/extensions",
            ".mozilla/firefox/Crash Reports",
            ".mozilla/firefox/Pending Pings",
            ".ipython/profile_default/db",
            ".ipython/profile_default/history.sqlite",
            ".ipython/profile_default/history.sqlite-journal",
            ".ipython/profile_default/log",
            ".ipython/profile_default/pid",
            ".ipython/profile_default/security",
            ".ipython/profile_default/startup/README",
            ".jupyter/migrated",
            ".keras/keras.json",
            ".ansible/tmp",
            ".ansible/galaxy_cache",
            ".ansible/galaxy_token",
            ".ansible/collections",
            ".ansible/roles",
            ".ansible_async",
            ".terraform.d/checkpoint_cache",
            ".terraform.d/checkpoint_signature",
            ".terraform.d/plugin-cache",
            ".java/.userPrefs",
            ".java/fonts",
            ".kotlin/daemon",
            ".duckdb/extensions",
            ".semgrep/semgrep.log",
            ".semgrep/settings.yml",
            ".dbus/session-bus",
        ],
    ),
    (
        ".config",
        Some("XDG_CONFIG_HOME"),
        &[
            "chromium/Crash Reports",
            "chromium-headless",
            "google-chrome/Crash Reports",
            "google-chrome-headless",
            "google-chrome-for-testing/Crash Reports",
            "google-chrome-for-testing-headless",
            "microsoft-edge/Crash Reports",
            "microsoft-edge-headless",
            "mozilla/firefox/Crash Reports",
            "mozilla/firefox/Pending Pings",
            "pulse/cookie",
            "borg/security",
            "matplotlib",
            "nextjs-nodejs",
            "astro",
            "turborepo/telemetry.json",
            ".wrangler/logs",
            "helm/repositories.yaml",
            "helm/repositories.lock",
        ],
    ),
    (
        ".local/share",
        Some("XDG_DATA_HOME"),
        &[
            "pki/nssdb",
            "jupyter/runtime",
            "jupyter/nbsignatures.db",
            "jupyter/nbsignatures.db-journal",
            "jupyter/notebook_secret",
            "hatch",
            "kotlin/daemon",
            "nano",
        ],
    ),
    (".local/state", Some("XDG_STATE_HOME"), &["gh", "pdm", "pipx", "lesshst"]),
];

/// Where package managers install for one user.
pub const ENVIRONMENTS: &[(&str, Made)] = &[
    (".cargo", Always),
    (".rustup", Never),
    ("go", For("go")),
    (".m2", For("java")),
    (".gradle", For("java")),
    (".yarn", For("yarn")),
    (".bun", For("bun")),
    (".deno", For("deno")),
    (".gem", For("gem")),
    (".bundle", For("bundle")),
    (".nuget", For("dotnet")),
    (".dotnet", For("dotnet")),
    (".conda", For("conda")),
    (".virtualenvs", Never),
    (".venvs", Never),
    (".local/share/pnpm", For("pnpm")),
    (".local/share/uv", For("uv")),
    (".local/share/gem", Never),
    (".local/share/virtualenvs", For("pipenv")),
];
pub const ENVIRONMENT_VARIABLES: &[&str] = &[
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "UV_PROJECT_ENVIRONMENT",
    "PYENV_ROOT",
    "pythonLocation",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "GOBIN",
    "NVM_DIR",
    "PNPM_HOME",
    "GEM_HOME",
    "GRADLE_USER_HOME",
    "HF_HOME",
    "RUNNER_TOOL_CACHE",
];

/// Histories that interactive tools save directly in the home folder.
pub const HOME_FILES: &[&str] = &[
    ".bash_history",
    ".zsh_history",
    ".zcompdump",
    ".python_history",
    ".node_repl_history",
    ".sqlite_history",
    ".psql_history",
    ".mysql_history",
    ".rediscli_history",
    ".duckdb_history",
    ".irb_history",
    ".lesshs",
    ".viminfo",
    ".wget-hsts",
];

pub const SYSTEM: &[&str] =
    &["/usr", "/etc", "/opt", "/var", "/run", "/lib", "/lib32", "/lib64", "/bin", "/sbin"];

pub const SYSTEM_CACHES: &[&str] = &["/var/cache", "/var/lib/apt/lists"];

/// Caches that programs refresh if they may, and do without otherwise. Git stores a login again
/// after each use.
pub const OPTIONAL_CACHE_NAMES: &[&str] = &["__pycache__", "fontconfig", ".git-credentials.lock"];
pub const YARNS_CACHE_FOR_ROOT: &str = "/usr/local/share/.cache";

/// In the home folder, or in `ZDOTDIR`.
pub const ZSH_STARTUP: &[&str] = &[".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout"];

pub const SENSITIVE: &[(&FileRule, &[&str])] = &[
    (&STARTUP, ZSH_STARTUP),
    (
        &CREDENTIALS,
        &[
            ".ssh",
            ".gnupg",
            ".aws",
            ".azure",
            ".kube",
            ".config/gcloud",
            ".config/gh",
            ".oci",
            ".docker/config.json",
            ".netrc",
            ".git-credentials",
            ".config/git/credentials",
            ".npmrc",
            ".pypirc",
            ".cargo/credentials",
            ".cargo/credentials.toml",
            ".pgpass",
            ".gem/credentials",
            ".vault-token",
            ".terraform.d/credentials.tfrc.json",
            "/etc/ssh",
            "/etc/shadow",
            "/etc/sudoers",
            "/etc/sudoers.d",
        ],
    ),
    (
        &STARTUP,
        &[
            ".profile",
            ".bashrc",
            ".bashrc.d",
            ".bash_profile",
            ".bash_login",
            ".bash_logout",
            ".bash_aliases",
            ".kshrc",
            ".cshrc",
            ".tcshrc",
            ".login",
            ".xprofile",
            ".pam_environment",
            ".config/fish",
            ".config/environment.d",
            ".cargo/env",
            "/etc/profile",
            "/etc/profile.d",
            "/etc/bash.bashrc",
            "/etc/bashrc",
            "/etc/zsh",
            "/etc/environment",
            "/etc/ld.so.preload",
        ],
    ),
    (
        &SCHEDULER,
        &[
            ".config/systemd",
            ".local/share/systemd",
            ".config/autostart",
            "/etc/crontab",
            "/etc/anacrontab",
            "/etc/cron.d",
            "/etc/cron.hourly",
            "/etc/cron.daily",
            "/etc/cron.weekly",
            "/etc/cron.monthly",
            "/var/spool/cron",
            "/etc/systemd",
            "/run/systemd/system",
            "/usr/lib/systemd/system",
            "/usr/lib/systemd/user",
            "/lib/systemd/system",
            "/usr/local/lib/systemd",
        ],
    ),
];
pub const CREDENTIAL_VARIABLES: &[&str] = &[
    "GNUPGHOME",
    "KUBECONFIG",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONFIG_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLOUDSDK_CONFIG",
    "AZURE_CONFIG_DIR",
];
