//! Which proxy carries a request, as curl and Go read the usual variables.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::http::Uri;

use crate::{Variable, is_tls};

const SCHEMES: [&str; 7] = ["http", "https", "socks", "socks4", "socks4a", "socks5", "socks5h"];

/// The value is left out, since it can hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} is not the URL of an HTTP or SOCKS proxy")]
pub struct BadProxy {
    pub variable: String,
}

/// The proxy for `target`, or none where it is reached directly. Loopback is always direct, since
/// a proxy on another machine would take it for its own.
pub fn proxy_for(target: &Uri, variable: Variable) -> Result<Option<Uri>, BadProxy> {
    let (own, default_port) =
        if is_tls(target) { ("https_proxy", 443) } else { ("http_proxy", 80) };
    let Some((name, url)) = setting(own, variable).or_else(|| setting("all_proxy", variable))
    else {
        return Ok(None);
    };
    let host = Host::new(target.host().unwrap_or_default());
    let port = target.port_u16().unwrap_or(default_port);
    let (_, exempt) = setting("no_proxy", variable).unwrap_or_default();
    let mut entries = exempt.split([',', ' ', '\t', '\n']).filter(|entry| !entry.is_empty());
    if host.is_loopback() || entries.any(|entry| host.is_named_by(entry, port)) {
        return Ok(None);
    }
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    let is_proxy = |uri: &Uri| {
        uri.scheme_str().is_some_and(|scheme| SCHEMES.contains(&scheme))
            && uri.host().is_some_and(|host| !host.is_empty())
    };
    url.parse().ok().filter(is_proxy).map(Some).ok_or(BadProxy { variable: name })
}

/// The variables to set so that a program which uses a proxy reaches `host` directly. Each
/// spelling keeps its own list, since programs differ in which they read first.
pub fn no_proxy_with(host: &str, variable: Variable) -> Vec<(&'static str, String)> {
    let proxies = ["http_proxy", "https_proxy", "all_proxy"];
    if proxies.iter().all(|name| setting(name, variable).is_none()) {
        return Vec::new();
    }
    let extended = |name| {
        let own = variable(name).filter(|list| !list.trim().is_empty());
        match own.or_else(|| Some(setting("no_proxy", variable)?.1)) {
            Some(all) if all.trim() == "*" => (name, all),
            Some(list) => (name, format!("{list},{host}")),
            None => (name, host.to_owned()),
        }
    };
    ["no_proxy", "NO_PROXY"].map(extended).into()
}

/// The spelling that is set, lower case first, and its value.
fn setting(name: &str, variable: Variable) -> Option<(String, String)> {
    [name.to_owned(), name.to_uppercase()].into_iter().find_map(|name| {
        let value = variable(&name)?.trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

#[derive(PartialEq)]
enum Host {
    Address(IpAddr),
    Name(String),
}

impl Host {
    fn new(text: &str) -> Self {
        match text.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Self::Address(address.to_canonical()),
            Err(_) => Self::Name(text.trim_end_matches('.').to_ascii_lowercase()),
        }
    }

    fn is_loopback(&self) -> bool {
        match self {
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
            Self::Name(name) => is_within(name, "localhost"),
        }
    }

    /// An entry is `*`, a range, or an address or a domain with an optional port.
    fn is_named_by(&self, entry: &str, port: u16) -> bool {
        if let Ok(range) = entry.parse::<IpNet>() {
            return matches!(self, Self::Address(address) if range.contains(address));
        }
        let (entry, is_port_right) = match entry.rsplit_once(':') {
            Some((host, only)) if entry.parse::<IpAddr>().is_err() && !entry.ends_with(']') => {
                (host, only.parse() == Ok(port))
            }
            _ => (entry, true),
        };
        let is_host_right = match (self, Self::new(entry.trim_start_matches(['*', '.']))) {
            _ if entry == "*" => true,
            (Self::Name(name), Self::Name(domain)) => is_within(name, &domain),
            // Windows lists write a range as `10.*`.
            (Self::Address(address), Self::Name(start)) => (start.strip_suffix('*'))
                .is_some_and(|start| address.to_string().starts_with(start)),
            (_, address) => *self == address,
        };
        is_port_right && is_host_right
    }
}

fn is_within(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
        |name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    }

    fn proxy(target: &str, pairs: &[(&str, &str)]) -> Option<String> {
        let proxy = proxy_for(&target.parse().unwrap(), &reading(pairs)).unwrap();
        proxy.map(|proxy| proxy.host().unwrap().to_owned())
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_lower_case_comes_first() {
        let all = [("HTTPS_PROXY", "a:1"), ("https_proxy", " b:1 "), ("ALL_PROXY", "socks5://c")];
        assert_eq!(proxy("https://x.test", &all).as_deref(), Some("b"));
        assert_eq!(proxy("http://x.test", &all).as_deref(), Some("c"));
        assert_eq!(proxy("http://x.test", &all[..2]), None);
        assert_eq!(proxy("https://x.test", &[("https_proxy", ""), all[0]]).as_deref(), Some("a"));
    }

    #[test]
    fn loopback_is_always_direct() {
        for host in ["localhost", "LOCALHOST.", "a.localhost", "127.9.0.1:80", "[::1]", "0.0.0.0"] {
            assert_eq!(proxy(&format!("https://{host}"), &[("ALL_PROXY", "p")]), None, "{host}");
        }
    }

    #[test]
    fn no_proxy_takes_spaces_domains_ranges_and_ports() {
        for (list, host, is_direct) in [
            ("a.test, b.test", "b.test", true),
            ("a.test b.test", "x.B.test", true),
            (".b.test", "b.test", true),
            ("*.b.test", "x.b.test", true),
            ("b.test", "ab.test", false),
            ("a.test,*", "b.test", true),
            (",,.", "b.test", false),
            ("b.test:443", "b.test", true),
            ("b.test:8443", "b.test", false),
            ("b.test:8443", "b.test:8443", true),
            ("10.0.0.0/8", "10.2.3.4:9", true),
            ("10.0.0.0/8", "11.2.3.4", false),
            ("10.2.*", "10.2.3.4", true),
            ("3.4", "10.2.3.4", false),
            ("10.2.3.4:9", "10.2.3.4:9", true),
            ("fd00::/8", "[fd00::5]", true),
            ("fd00::5", "[fd00::5]:9", true),
            ("[fd00::5]", "[fd00::5]", true),
            ("[fd00::5]:9", "[fd00::5]", false),
        ] {
            let found =
                proxy(&format!("https://{host}"), &[("HTTPS_PROXY", "p"), ("NO_PROXY", list)]);
            assert_eq!(found.is_none(), is_direct, "{host} in {list}");
        }
    }

    #[test]
    fn a_bad_proxy_is_named_without_its_password() {
        let target = "https://x.test".parse().unwrap();
        let error = proxy_for(&target, &reading(&[("HTTPS_PROXY", "ftp://u:pw@p")])).unwrap_err();
        assert_eq!(error.to_string(), "HTTPS_PROXY is not the URL of an HTTP or SOCKS proxy");
    }

    #[test]
    fn each_spelling_of_no_proxy_keeps_its_list() {
        let pairs = [("no_proxy", "a"), ("NO_PROXY", "b"), ("HTTP_PROXY", "p")];
        let expected = [("no_proxy", "a,h".to_owned()), ("NO_PROXY", "b,h".to_owned())];
        assert_eq!(no_proxy_with("h", &reading(&pairs)), expected);
        assert_eq!(no_proxy_with("h", &reading(&pairs[..2])), []);
    }
}
