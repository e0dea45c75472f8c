//! What all of edward's HTTP clients share: one proxy rule, one set of trusted roots, and one
//! cryptography provider.

mod proxy;
mod roots;

use std::sync::Arc;
use std::{env, io};

pub use proxy::{BadProxy, no_proxy_with, proxy_for};
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, RootCertStore};
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::http::uri::Scheme;
use ureq::tls::{Certificate, TlsConfig};
use ureq::typestate::AgentScope;

/// Reads a variable of an environment.
pub type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The settings of a blocking client that talks to `target`'s host alone. It follows no redirect,
/// and takes any status as a reply. The first call for a TLS address reads the trusted roots,
/// which takes milliseconds.
pub fn config_for(target: &Uri) -> Result<ConfigBuilder<AgentScope>, ureq::Error> {
    let proxy = proxy_for(target, &|name| env::var(name).ok()).map_err(io::Error::other)?;
    let needs_roots = is_tls(target) || proxy.as_ref().is_some_and(is_tls);
    let roots = if needs_roots { roots::trusted() } else { &[] };
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider())
        .root_certs(roots.iter().map(|root| Certificate::from_der(root)).into());
    Ok(ureq::Agent::config_builder()
        .user_agent(concat!("edward/", env!("CARGO_PKG_VERSION")))
        .max_redirects(0)
        .http_status_as_error(false)
        .proxy(proxy.map(|proxy| ureq::Proxy::new(&proxy.to_string())).transpose()?)
        .tls_config(tls.build()))
}

/// The same trust, for a client that drives TLS itself.
pub fn tls_config() -> Result<ClientConfig, rustls::Error> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots::trusted().iter().cloned());
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

/// The ledger signs with ring already. The price is that no key exchange is post-quantum.
#[expect(deprecated, reason = "the other provider takes minutes to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn is_tls(address: &Uri) -> bool {
    address.scheme() == Some(&Scheme::HTTPS)
}
