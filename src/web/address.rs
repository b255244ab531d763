//! Decides which addresses a model may reach. A web page can talk a model into requesting anything, including the
//! user's router.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;
use reqwest::Url;

use claw_home::network;
use claw_tools::ToolError;

/// Non-public ranges, from IANA's special-purpose address registries. All IPv6 outside 2000::/3 is included.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
    192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16";
const MAX_URL_BYTES: usize = 8192;

/// Permits public addresses, and the private ones that the user has listed in `web.allow`.
#[derive(Debug, Default)]
pub struct AddressPolicy {
    /// Allowed networks, and allowed hosts with or without a port.
    allowed: Vec<String>,
}

impl AddressPolicy {
    pub fn allowing(allowed: &[String]) -> Self {
        let bare =
            |entry: &str| entry.split_once("://").map_or(entry, |(_, rest)| rest).trim_end_matches('/').to_lowercase();
        Self { allowed: allowed.iter().map(|entry| bare(entry.trim())).collect() }
    }

    /// True if `address` may be reached. `host` is the name that resolved to it, as the URL spells it.
    pub fn permits(&self, host: &str, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        let lists = |entry: &String| {
            entry == host
                || *entry == format!("{host}:{}", address.port())
                || entry.parse::<IpNet>().is_ok_and(|net| net.contains(&ip))
        };
        is_public(ip) || self.allowed.iter().any(lists)
    }

    /// Resolves a URL's host, and fails unless all its addresses are permitted. The caller must connect to these
    /// addresses without another lookup, since the name may resolve differently the next time.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, ToolError> {
        drop(network::client(url).map_err(|error| ToolError::Other(format!("{error}. Tell the user.")))?);
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let found: Vec<_> =
            found.map_err(|_| ToolError::Other(format!("{host} was not found. Check the url.")))?.collect();
        match found.iter().all(|&address| self.permits(host, address)) {
            true => Ok(found),
            false => Err(ToolError::Other(format!(
                "{host} is a private address. Tell the user that `claw config set web.allow {host}:{port}` admits it."
            ))),
        }
    }
}

/// Parses an http or https URL. Models often leave the scheme out, in which case it is https.
pub fn parse(text: &str) -> Result<Url, ToolError> {
    let text = text.trim().trim_matches(['<', '>']);
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https") && text.len() <= MAX_URL_BYTES);
    url.ok_or(ToolError::Argument { name: "url", expected: "an http or https address" })
}

/// True if `text` contains exactly this URL, with or without its scheme.
pub fn names_url(text: &str, url: &Url) -> bool {
    let is_it = |word: &str| {
        let bare =
            word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '\'']).trim_start_matches(['(', '[', '\'']);
        let readings = [word, bare].into_iter().flat_map(|it| [it.to_owned(), format!("http://{it}")]);
        readings.filter_map(|it| parse(&it).ok()).any(|named| named == *url)
    };
    let words =
        regex!(r#"[^\s<>"`]+"#).find_iter(text).chain(regex!(r"(?i)(?:https?://|www\.)[!#-;=?-_a-~]+").find_iter(text));
    words.map(|word| word.as_str()).filter(|word| word.contains(['.', ':'])).any(is_it)
}

fn is_public(ip: IpAddr) -> bool {
    static NETS: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| SPECIAL.split_whitespace().map(|net| net.parse().expect("a test reads them")).collect());
    match ip {
        // This is the NAT64 prefix, through which an IPv6-only network reaches any IPv4 address.
        IpAddr::V6(ip) if ip.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into())
        }
        _ => !NETS.iter().any(|net| net.contains(&ip)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permits(allowed: &[&str], url: &str) -> bool {
        let (rule, url) = (
            AddressPolicy::allowing(&allowed.iter().map(ToString::to_string).collect::<Vec<_>>()),
            parse(url).unwrap(),
        );
        let host = url.host_str().unwrap();
        rule.permits(host, format!("{host}:{}", url.port_or_known_default().unwrap()).parse().unwrap())
    }

    #[test]
    fn a_private_address_is_refused_however_it_is_spelt() {
        let private = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 \
            255.255.255.255 [::1] [::] [::ffff:10.0.0.1] [fe80::1] [fd00::1] [64:ff9b::a00:1] [2002:a00:1::] 1.1.1.1@10.0.0.1";
        assert_eq!(private.split_whitespace().find(|host| permits(&[], host)), None);
        let public = ["1.1.1.1", "172.32.0.1", "[2606:4700::1]", "[::ffff:1.1.1.1]", "[64:ff9b::101:101]"];
        assert_eq!(public.into_iter().find(|host| !permits(&[], host)), None);
    }

    #[test]
    fn the_user_allows_a_host_a_port_or_a_network() {
        let allowed = ["10.0.0.1", "HTTP://127.0.0.1:3000/", "192.168.1.0/24"];
        assert!(["10.0.0.1:9", "127.0.0.1:3000", "192.168.1.9"].iter().all(|host| permits(&allowed, host)));
        assert!(!["10.0.0.2", "127.0.0.1:3001", "192.168.2.9"].iter().any(|host| permits(&allowed, host)));
        let rule = AddressPolicy::allowing(&["nas.lan".into()]);
        assert!(
            rule.permits("nas.lan", ([10, 0, 0, 1], 80).into())
                && !rule.permits("a.example", ([10, 0, 0, 1], 80).into())
        );
    }

    #[test]
    fn only_the_webs_schemes_are_taken() {
        assert!(["file:///a", "ftp://a.example", "javascript:alert(1)", ""].iter().all(|url| parse(url).is_err()));
        assert_eq!(parse(" a.example/b ").unwrap().as_str(), "https://a.example/b");
    }
}
