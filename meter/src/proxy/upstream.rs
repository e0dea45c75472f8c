//! The real API behind one port of the proxy.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::http::uri::{Authority, Scheme};
use hyper::{Request, Response, Uri};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Shorter than servers keep an idle connection, so that a request never meets a closing one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

type Failure = Box<dyn Error + Send + Sync>;
type Sender = Box<dyn Fn(Request<Incoming>) -> ResponseFuture + Send + Sync>;

pub struct Upstream {
    scheme: Scheme,
    host: Authority,
    /// `user:password@`, and what follows the host, as the user wrote them.
    around_host: (String, String),
    https_proxy: Option<Intercept>,
    /// Made on first use, since loading the trusted roots takes time.
    sender: OnceLock<Result<Sender, String>>,
}

pub fn either_case(name: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    variable(name).or_else(|| variable(&name.to_uppercase()))
}

impl Upstream {
    pub fn new(url: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        let url = url.trim();
        let uri: Uri = url.parse().ok()?;
        let scheme = uri.scheme().filter(|&it| [Scheme::HTTP, Scheme::HTTPS].contains(it))?.clone();
        let authority = uri.authority()?.as_str();
        let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let rest = url.split_once("://")?.1.strip_prefix(authority)?;
        let setting = |name| either_case(name, variable);
        let proxies = Matcher::builder()
            .https(setting("https_proxy").or_else(|| setting("all_proxy")).unwrap_or_default())
            .no(setting("no_proxy").unwrap_or_default());
        Some(Self {
            scheme,
            host: host.parse().ok()?,
            around_host: (user.to_owned(), rest.to_owned()),
            https_proxy: proxies.build().intercept(&uri),
            sender: OnceLock::new(),
        })
    }

    pub fn host(&self) -> &str {
        self.host.as_str()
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
        *request.uri_mut() = uri.path_and_query(path).build()?;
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
        let Some(proxy) = &self.https_proxy else { return Ok(sender(https.wrap_connector(tcp))) };
        if proxy.uri().scheme() != Some(&Scheme::HTTP) {
            return Err("only an http:// proxy is supported in https_proxy".into());
        }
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
