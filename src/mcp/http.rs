//! MCP over streamable HTTP, and who may use it.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use edward_console::{exit, terminal};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::{MOST_MESSAGE_BYTES, Server, message};

pub const TOKEN_VARIABLE: &str = "EDWARD_MCP_TOKEN";
const LOOPBACK_ORIGINS: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// An address that is safe to listen on: loopback, or guarded by a token.
pub struct Endpoint {
    address: SocketAddr,
    token: Option<Arc<str>>,
}

/// Reads `PORT`, `:PORT` or `HOST:PORT`. With no host, it is loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write a port or HOST:PORT, such as 8765 or 127.0.0.1:8765".into())
}

impl Endpoint {
    pub fn new(address: SocketAddr, token: Option<String>) -> anyhow::Result<Self> {
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        if token.is_none() && !address.ip().is_loopback() {
            return Err(exit::usage(format!(
                "other machines can reach {address}; set {TOKEN_VARIABLE} to a secret that \
                 clients send as a bearer token, or listen on 127.0.0.1"
            )));
        }
        Ok(Self { address, token: token.map(Arc::from) })
    }

    pub async fn serve(self, server: Server) -> anyhow::Result<()> {
        let listener = (TcpListener::bind(self.address).await).with_context(|| {
            format!("cannot listen on {}; choose another address", self.address)
        })?;
        let address = listener.local_addr()?;

        let origins =
            LOOPBACK_ORIGINS.map(|host| ["http", "https"].map(|by| format!("{by}://{host}:*")));
        // The tools keep nothing between calls, so there are no sessions to pile up.
        let mut config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MOST_MESSAGE_BYTES)
            .with_allowed_origins(origins.into_iter().flatten());
        match self.token {
            // A page that rebinds its name to this machine still lacks the token.
            Some(_) => config = config.disable_allowed_hosts(),
            None => config.allowed_hosts.push(address.ip().to_string()),
        }
        let sessions = Arc::new(NeverSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);

        let handle = move |request: Request| async move {
            if self.token.is_some_and(|token| !bears(request.headers(), &token)) {
                let advice =
                    format!("Send `Authorization: Bearer` with the server's {TOKEN_VARIABLE}.\n");
                let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
                return (StatusCode::UNAUTHORIZED, challenge, advice).into_response();
            }
            if !matches!(request.uri().path(), "/" | "/mcp" | "/mcp/") {
                return (StatusCode::NOT_FOUND, "The MCP endpoint is /mcp.\n").into_response();
            }
            let (head, body) = request.into_parts();
            let Ok(body) = to_bytes(body, MOST_MESSAGE_BYTES).await else {
                let advice =
                    format!("A message may be {} MiB at most.\n", MOST_MESSAGE_BYTES >> 20);
                return (StatusCode::PAYLOAD_TOO_LARGE, advice).into_response();
            };
            if let Err(error) = message::check_size(&body) {
                let json = [(header::CONTENT_TYPE, "application/json")];
                return (StatusCode::PAYLOAD_TOO_LARGE, json, error.to_string()).into_response();
            }
            let request: Request = Request::from_parts(head, body.into());
            service.handle(request).await.into_response()
        };
        terminal::say(&format!("serving MCP at http://{address}/mcp"));
        Ok(axum::serve(listener, Router::new().fallback(handle)).await?)
    }
}

/// Takes as long wherever the first wrong byte is.
fn bears(headers: &HeaderMap, token: &str) -> bool {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let Some((scheme, given)) = value.and_then(|value| value.split_once(' ')) else { return false };
    let given = given.trim();
    let differences = given.bytes().zip(token.bytes()).fold(0, |sum, (a, b)| sum | (a ^ b));
    scheme.eq_ignore_ascii_case("bearer") && given.len() == token.len() && differences == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_with_no_host_is_loopback() {
        for text in ["8765", ":8765", "127.0.0.1:8765"] {
            assert_eq!(parse_address(text), Ok((Ipv4Addr::LOCALHOST, 8765).into()));
        }
        assert!(parse_address("127.0.0.1").is_err() && parse_address("99999").is_err());
    }

    #[test]
    fn any_other_address_needs_a_token() {
        let everywhere = (Ipv4Addr::UNSPECIFIED, 0).into();
        assert!(Endpoint::new(everywhere, None).is_err());
        assert!(Endpoint::new(everywhere, Some(" ".into())).is_err());
        assert!(Endpoint::new(everywhere, Some("secret".into())).is_ok());
    }
}
