//! The credential stores in the home folder, and whose they are, as data.
//!
//! `.netrc`, `.npmrc` and `.pgpass` are not among them: general libraries read those on their way
//! to any host.

use std::ffi::{OsStr, OsString};

#[derive(Debug, PartialEq, Eq)]
pub struct Store {
    /// From the home folder. The last name may end in `*`.
    pub path: &'static str,
    /// The programs that read it to log in. A name may end in `*`.
    tools: &'static str,
    /// What the code or the manifest of a program says, if a library of its reads the store.
    libraries: &'static str,
    /// The domains of its service, or that service's port after a colon.
    service: &'static str,
}

const fn store(
    path: &'static str,
    tools: &'static str,
    libraries: &'static str,
    service: &'static str,
) -> Store {
    Store { path, tools, libraries, service }
}

pub static STORES: [Store; 10] = [
    store(
        ".ssh/id_*",
        "ssh ssh-* scp sftp dbclient mosh* ansible* pyinfra fab age sops",
        "paramiko asyncssh fabric ssh2 crypto/ssh git2 go-git net-ssh jsch",
        ":22",
    ),
    store(
        ".aws/credentials",
        "aws aws-* aws_* terraform* tofu terragrunt pulumi* packer* cdk sam serverless sls eksctl \
         rclone restic s3cmd s5cmd s3fs mc sops dvc duckdb ansible* docker-credential-* copilot",
        "boto aws-sdk aws_sdk awssdk aws-config aws-cdk s3fs awswrangler smart_open",
        "amazonaws.com amazonaws.com.cn aws aws.amazon.com awsapps.com",
    ),
    store(
        ".config/gcloud/application_default_credentials.json",
        "gcloud gsutil bq terraform* tofu terragrunt pulumi* packer* rclone restic sops firebase \
         cloud-sql-proxy gke-* docker-credential-*",
        "google-cloud google-auth google.cloud google.auth googleapis cloud.google.com gcsfs",
        "googleapis.com google.com gcr.io pkg.dev run.app",
    ),
    store(
        ".kube/config",
        "kube* oc helm* k9s flux argocd istioctl kustomize kind k3d minikube skaffold tilt stern \
         eksctl aws az gcloud terraform* tofu pulumi* ansible* docker*",
        "kubernetes k8s.io",
        ":6443",
    ),
    store(".config/gh/hosts.yml", "gh gh-*", "go-gh", "github.com githubusercontent.com"),
    store(".git-credentials", "git git-*", "git2 dulwich", ""),
    store(".pypirc", "twine uv flit hatch pdm poetry maturin setup", "twine", "pypi.org"),
    store(".cargo/credentials*", "cargo cargo-*", "", "crates.io"),
    store(".gem/credentials", "gem bundle rake", "", "rubygems.org"),
    store(".vault-token", "vault bao terraform* tofu sops consul-template", "hvac vault", ":8200"),
];

impl Store {
    pub fn is_tool(&self, name: &str) -> bool {
        self.tools.split_ascii_whitespace().any(|tool| match tool.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == tool,
        })
    }

    pub fn has_library_in(&self, text: &str) -> bool {
        self.libraries.split_ascii_whitespace().any(|library| text.contains(library))
    }

    pub fn is_service(&self, host: &str, port: Option<u16>) -> bool {
        self.service.split_ascii_whitespace().any(|service| match service.strip_prefix(':') {
            Some(number) => number.parse().ok() == port,
            None => host.strip_suffix(service).is_some_and(|it| it.is_empty() || it.ends_with('.')),
        })
    }

    /// Whether a command or a program's text spells out the store, or its folder.
    pub fn is_named_in(&self, text: &str) -> bool {
        let mut names = self.path.split('/').filter(|name| *name != ".config");
        let name = names.next().unwrap_or_default();
        // `client.ssh` and `lambda.aws` are no paths.
        let starts_word = |at: usize| !text[..at].ends_with(|it: char| it.is_alphanumeric());
        let name = if name.starts_with('.') { name.to_owned() } else { format!(".config/{name}") };
        text.match_indices(&name).any(|(at, _)| starts_word(at))
    }
}

/// The name of the program that a command starts, or of the script that an interpreter does.
pub fn tool_of(argv: &[OsString]) -> String {
    let name = |word: &OsStr| {
        let word = word.to_string_lossy();
        word.rsplit('/').next().unwrap_or_default().trim_end_matches(".py").to_owned()
    };
    let program = argv.first().map(|word| name(word)).unwrap_or_default();
    let script = argv.iter().skip(1).find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let is_inline = argv.iter().take(3).any(|word| word == "-c" || word == "-e");
    match script {
        Some(script)
            if !is_inline
                && ["python", "node", "ruby"].iter().any(|it| program.starts_with(it)) =>
        {
            name(script)
        }
        _ => program,
    }
}
