//! A loopback proxy that meters an agent which writes no transcript.
//!
//! Each API has a port of its own with one fixed upstream, so the proxy leads nowhere else.
//! Headers and bodies pass through; none is logged or kept.

mod calls;
mod forward;
mod routes;
mod tap;
mod upstream;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use edward_core::net::Peer;
use edward_http::Variable;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
pub use routes::Project;
use routes::Routes;
use upstream::Upstream;

use crate::Feed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProxyChoice {
    #[default]
    Auto,
    On,
    Off,
}

impl ProxyChoice {
    pub fn wanted(self, has_token_or_cost_budget: bool, is_known_agent: bool) -> bool {
        self == Self::On || (self == Self::Auto && has_token_or_cost_budget && !is_known_agent)
    }
}

impl FromStr for ProxyChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "on" => Ok(Self::On),
            "off" => Ok(Self::Off),
            _ => Err("expected auto, on or off"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    /// The value is left out, since a URL can hold a password.
    #[error("{variable} is not an http or https URL; correct it, or pass --proxy off")]
    BadUrl { variable: &'static str },
    #[error("the metering proxy cannot listen on 127.0.0.1 ({0}); pass --proxy off")]
    Listen(io::Error),
}

pub struct Proxy {
    routes: Vec<(TcpListener, Upstream)>,
    variables: Vec<(OsString, OsString)>,
}

impl Proxy {
    /// Stands in for both APIs. It takes the ports, and starts no thread. `variable` reads the
    /// environment that the agent would have had.
    pub fn bind(variable: impl Fn(&str) -> Option<String>) -> Result<Self, ProxyError> {
        let variable = without_blanks(variable);
        let routes = routes::all(&variable).map_err(|variable| ProxyError::BadUrl { variable })?;
        Self::listen(routes.taken, &variable)
    }

    /// Stands in only where that changes neither a request's host nor a known agent's ways. It also
    /// gives a cause for each provider in use that it passes over.
    pub fn bind_harmless(
        variable: impl Fn(&str) -> Option<String>,
        project: &dyn Project,
    ) -> Result<(Option<Self>, Vec<String>), ProxyError> {
        let variable = without_blanks(variable);
        let Routes { taken, passed_over } = routes::harmless(&variable, project);
        let proxy = (!taken.is_empty()).then(|| Self::listen(taken, &variable)).transpose()?;
        Ok((proxy, passed_over))
    }

    fn listen(routes: Vec<(&str, Upstream)>, variable: Variable) -> Result<Self, ProxyError> {
        let mut proxy = Self { routes: Vec::new(), variables: Vec::new() };
        for (name, upstream) in routes {
            let listener =
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(ProxyError::Listen)?;
            let address = listener.local_addr().map_err(ProxyError::Listen)?;
            proxy.variables.push((name.into(), upstream.url_at(address).into()));
            proxy.routes.push((listener, upstream));
        }
        // A company's proxy could not reach this machine's loopback.
        let exempt = edward_http::no_proxy_with("127.0.0.1", variable).into_iter();
        proxy.variables.extend(exempt.map(|(name, hosts)| (name.into(), hosts.into())));
        Ok(proxy)
    }

    /// What to set in the agent's environment.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        self.variables.clone()
    }

    /// Where each of its ports leads.
    pub fn upstreams(&self) -> Vec<(SocketAddr, Peer)> {
        let routes = self.routes.iter();
        routes.filter_map(|(port, upstream)| port.local_addr().ok().zip(upstream.peer())).collect()
    }

    /// Serves on a thread of its own until the process ends.
    pub fn start(self, feed: Feed) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for (listener, upstream) in self.routes {
            listener.set_nonblocking(true)?;
            let _inside = runtime.enter();
            let listener = tokio::net::TcpListener::from_std(listener)?;
            runtime.spawn(serve(listener, Arc::new(upstream), feed.clone()));
        }
        let drive = move || runtime.block_on(std::future::pending::<()>());
        thread::Builder::new().name("proxy".to_owned()).spawn(drive).map(drop)
    }
}

fn without_blanks(variable: impl Fn(&str) -> Option<String>) -> impl Fn(&str) -> Option<String> {
    move |name| variable(name).filter(|value| !value.trim().is_empty())
}

async fn serve(listener: tokio::net::TcpListener, upstream: Arc<Upstream>, feed: Feed) {
    // The supervisor needs descriptors for its own work; further connections wait their turn.
    let slots = Arc::new(tokio::sync::Semaphore::new(256));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (upstream, feed) = (Arc::clone(&upstream), feed.clone());
        let service = service_fn(move |request| {
            forward::forward(request, Arc::clone(&upstream), feed.clone())
        });
        tokio::spawn(async move {
            let mut server = http1::Builder::new();
            server.preserve_header_case(true).auto_date_header(false);
            let connection = server.serve_connection(TokioIo::new(stream), service);
            if let Err(error) = connection.with_upgrades().await {
                tracing::debug!(%error, "a proxied connection ended early");
            }
            drop(slot);
        });
    }
}
