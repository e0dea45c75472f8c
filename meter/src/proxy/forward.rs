//! Passes one request on, and its reply back as it arrives.

use std::convert::Infallible;
use std::error::Error;
use std::iter;
use std::pin::Pin;
use std::sync::{Arc, Once};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use serde_json::json;

use super::tap::Tap;
use super::upstream::Upstream;
use crate::Feed;

const WEBSOCKET: &str = "a WebSocket goes through the proxy, and its tokens are not counted";
const UNFORESEEN: &str = "Claude Code started where edward could not foresee it, and behind the \
    metering proxy it fetches no managed settings; pass --proxy off, as its transcript is enough";

type Answer = Response<Either<Tapped, Full<Bytes>>>;

pub async fn forward(
    mut request: Request<Incoming>,
    upstream: Arc<Upstream>,
    feed: Feed,
) -> Result<Answer, Infallible> {
    if upstream.would_leak_key(request.headers()) {
        let message = format!(
            "edward's metering proxy will not send another provider's key to {}; export the \
             base URL before `edward run`, or pass --proxy off",
            upstream.host()
        );
        return Ok(error_reply(StatusCode::FORBIDDEN, &message));
    }
    let client = request.headers().get(header::USER_AGENT);
    if upstream.assumed.is_some()
        && client.is_some_and(|it| it.as_bytes().starts_with(b"claude-cli/"))
    {
        static SAID: Once = Once::new();
        SAID.call_once(|| tracing::warn!("{UNFORESEEN}"));
    }
    let upgrade = request.headers().get(header::UPGRADE);
    let is_websocket = upgrade.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    // On this status, clients that try a WebSocket first fall back to HTTP.
    if is_websocket && !upstream.carries_websockets {
        let message = "edward's metering proxy carries HTTP only; pass --proxy off for WebSockets";
        return Ok(error_reply(StatusCode::UPGRADE_REQUIRED, message));
    }
    let is_post = request.method() == Method::POST;
    let endpoint = request.uri().path().trim_end_matches('/').rsplit('/').next();
    let owes_usage = matches!(endpoint, Some("completions" | "responses" | "messages"));

    *request.version_mut() = Version::HTTP_11;
    let client = is_websocket.then(|| hyper::upgrade::on(&mut request));
    let headers = request.headers_mut();
    if !is_websocket {
        remove_hop_headers(headers);
    }
    headers.remove(header::HOST);
    // The reply must be readable to be counted.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));

    let (mut head, body) = match upstream.send(request).await {
        Ok(response) => response.into_parts(),
        Err(error) => {
            let first: &dyn Error = &*error;
            let cause = iter::successors(Some(first), |&error| error.source()).last();
            let (host, cause) = (upstream.host(), cause.unwrap_or(first));
            let message = format!("edward's metering proxy cannot reach {host}: {cause}");
            return Ok(error_reply(StatusCode::BAD_GATEWAY, &message));
        }
    };
    head.version = Version::HTTP_11;
    match client.zip(head.extensions.remove::<OnUpgrade>()) {
        Some((client, server)) => {
            feed.book().warn("METER-NO-USAGE", WEBSOCKET.to_owned());
            tokio::spawn(carry(client, server));
        }
        None => remove_hop_headers(&mut head.headers),
    }
    let is_gzip = head.headers.get(header::CONTENT_ENCODING).is_some_and(|name| name == "gzip");
    let tap = (is_post && head.status.is_success()).then(|| Tap::new(feed, owes_usage, is_gzip));
    Ok(Response::from_parts(head, Either::Left(Tapped { body, tap })))
}

async fn carry(client: OnUpgrade, server: OnUpgrade) {
    if let (Ok(client), Ok(server)) = (client.await, server.await) {
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    }
}

/// These describe one connection, not the message.
fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in
        ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"]
    {
        headers.remove(name);
    }
}

/// An error in the shape that both vendors' clients show to their users.
fn error_reply(status: StatusCode, message: &str) -> Answer {
    let body = json!({"type": "error", "error": {"type": "api_error", "message": message}});
    let mut response = Response::new(Either::Right(Full::from(body.to_string())));
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

/// A reply's body. The tap sees each piece first, so usage is counted before the agent can act.
pub struct Tapped {
    body: Incoming,
    tap: Option<Tap>,
}

impl Body for Tapped {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let (Some(Ok(frame)), Some(tap)) = (&frame, &mut self.tap)
            && let Some(data) = frame.data_ref()
        {
            tap.take(data);
        }
        if (frame.is_none() || self.body.is_end_stream())
            && let Some(tap) = self.tap.take()
        {
            tap.finish();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
