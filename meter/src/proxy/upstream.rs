//! The real API behind one port of the proxy.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use edward_core::net::Peer;
use edward_http::{BadProxy, Variable};
use hyper::body::Incoming;
use hyper::http::uri::{Authority, Scheme};
use hyper::{HeaderMap, Request, Response, Uri};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::routes::Api;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Shorter than servers keep an idle connection, so that a request never meets a closing one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Where the paths of Anthropic's API start, after `/v1`.
const VERSIONED: [&str; 4] = ["/files", "/messages", "/models", "/skills"];

type Failure = Box<dyn Error + Send + Sync>;
type Sender = Box<dyn Fn(Request<Incoming>) -> ResponseFuture + Send + Sync>;

pub struct Upstream {
    scheme: Scheme,
    host: Authority,
    /// `user:password@`, and what follows the host, as the user wrote them.
    around_host: (String, String),
    proxy: Result<Option<Uri>, BadProxy>,
    /// The API whose default this is, where the user named no base URL.
    pub assumed: Option<&'static Api>,
    /// Otherwise a WebSocket is turned down, so that the client falls back to what can be counted.
    pub carries_websockets: bool,
    /// Made on first use, since loading the trusted roots takes time.
    sender: OnceLock<Result<Sender, String>>,
}

impl Upstream {
    pub fn new(url: &str, variable: Variable) -> Option<Self> {
        let url = url.trim();
        let uri: Uri = url.parse().ok()?;
        let scheme = uri.scheme().filter(|&it| [Scheme::HTTP, Scheme::HTTPS].contains(it))?.clone();
        let authority = uri.authority()?.as_str();
        let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let rest = url.split_once("://")?.1.strip_prefix(authority)?;
        Some(Self {
            scheme,
            host: host.parse().ok()?,
            around_host: (user.to_owned(), rest.to_owned()),
            proxy: edward_http::proxy_for(&uri, variable),
            assumed: None,
            carries_websockets: false,
            sender: OnceLock::new(),
        })
    }

    pub fn host(&self) -> &str {
        self.host.as_str()
    }

    pub fn peer(&self) -> Option<Peer> {
        Peer::of_url(&format!("{}://{}", self.scheme, self.host))
    }

    /// Whether the way there is the one that any client would take. A plain request through a
    /// proxy is not: edward tunnels it, which many proxies forbid.
    pub fn is_reached_as_usual(&self) -> bool {
        let is_tunnel =
            |proxy: &Uri| proxy.scheme() == Some(&Scheme::HTTP) && self.scheme == Scheme::HTTPS;
        self.proxy.as_ref().is_ok_and(|proxy| proxy.as_ref().is_none_or(is_tunnel))
    }

    /// Whether a request bears a key that is meant for another host than the assumed one.
    pub fn would_leak_key(&self, headers: &HeaderMap) -> bool {
        let Some(api) = self.assumed else { return false };
        let text = |name| headers.get(name)?.to_str().ok();
        let bearer = text("authorization").and_then(|value| value.split_whitespace().nth(1));
        let mut keys = [bearer, text("x-api-key"), text("api-key")].into_iter().flatten();
        keys.any(|key| !key.is_empty() && !(api.is_own_key)(key))
    }

    /// The Vercel AI SDK adds `/v1` to Anthropic's bare address, and to no other.
    fn path_for(&self, path: &str) -> String {
        let is_bare = self.host() == "api.anthropic.com" && self.around_host.1.len() <= 1;
        let lacks_version = is_bare && VERSIONED.iter().any(|start| path.starts_with(start));
        format!("{}{path}", if lacks_version { "/v1" } else { "" })
    }

    /// The base URL with the proxy in the host's place, so that paths need no rewriting.
    pub fn url_at(&self, address: SocketAddr) -> String {
        let (user, rest) = &self.around_host;
        format!("http://{user}{address}{rest}")
    }

    pub async fn send(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>, Failure> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(self.host.clone());
        *request.uri_mut() = uri.path_and_query(self.path_for(path)).build()?;
        let sender = self.sender.get_or_init(|| self.connect().map_err(|error| error.to_string()));
        Ok(sender.as_ref().map_err(String::as_str)?(request).await?)
    }

    fn connect(&self) -> Result<Sender, Failure> {
        let https = HttpsConnectorBuilder::new().with_tls_config(edward_http::tls_config()?);
        let https = https.https_or_http().enable_http1();

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let Some(proxy) = self.proxy.as_ref().map_err(BadProxy::to_string)? else {
            return Ok(sender(https.wrap_connector(tcp)));
        };
        // The matcher takes the credentials out of the URL.
        let proxy = (Matcher::builder().all(proxy.to_string()).build())
            .intercept(&Uri::from_static("https://any"))
            .filter(|proxy| proxy.uri().scheme() == Some(&Scheme::HTTP))
            .ok_or("it can go through an http:// proxy only")?;
        let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(sender(https.wrap_connector(tunnel)))
    }
}

fn sender(connector: impl Connect + Clone + Send + Sync + 'static) -> Sender {
    let mut builder = Client::builder(TokioExecutor::new());
    builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
    let client = builder.http1_preserve_header_case(true).build(connector);
    Box::new(move |request| client.request(request))
}
