//! The certificate authorities that edward trusts.
//!
//! A company's own authority is named in whichever variable its tools read, so edward trusts the
//! system's roots and those in all such variables.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustls::pki_types::CertificateDer;
use rustls_native_certs::load_certs_from_paths;

/// Each names a PEM file or a folder of them, or several with colons between.
const VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
    "OTEL_EXPORTER_OTLP_CERTIFICATE",
    "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE",
];

type Roots = Vec<CertificateDer<'static>>;

pub fn trusted() -> &'static [CertificateDer<'static>] {
    static ROOTS: LazyLock<Roots> = LazyLock::new(|| {
        let mut roots = system();
        roots.extend(VARIABLES.into_iter().flat_map(named_in));
        roots.sort_unstable_by(|one, other| one.cmp(other));
        roots.dedup();
        roots
    });
    &ROOTS
}

/// Slim images have no roots, and Node and Python work there because they bring Mozilla's.
fn system() -> Roots {
    let in_folders = openssl_probe::candidate_cert_dirs().flat_map(read);
    let mut roots: Roots = in_folders.collect();
    if roots.is_empty() {
        roots.extend_from_slice(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    }
    roots
}

fn named_in(variable: &str) -> Roots {
    let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Roots::new();
    };
    let whole = PathBuf::from(&value);
    let paths = if whole.exists() { vec![whole] } else { env::split_paths(&value).collect() };
    let roots: Roots = paths.iter().flat_map(|path| read(path)).collect();
    if roots.is_empty() {
        tracing::warn!("{variable} names no PEM certificate that can be read");
    }
    roots
}

fn read(path: &Path) -> Roots {
    let (file, folder) = if path.is_dir() { (None, Some(path)) } else { (Some(path), None) };
    load_certs_from_paths(file, folder).certs
}
