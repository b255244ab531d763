//! A mock model hub on loopback, with fault injection.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A fault to inject into one download.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Closes the connection 60% of the way through.
    Drop,
    /// Stops sending 60% of the way through.
    Stall,
    IgnoreRange,
    /// Ignores the range, and sends no `Content-Length`.
    IgnoreRangeUnsized,
    FlipByte,
    Status(u16),
}

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub range: Option<String>,
    pub authorization: Option<String>,
}

/// Answers requests with 429, from the first one that it applies to until its time is over.
pub struct RateLimit {
    /// It applies to requests whose method and target, with a space between them, contain this.
    pub applies_to: &'static str,
    pub header: &'static str,
    pub lasts: Duration,
    pub began: Option<Instant>,
}

#[derive(Default)]
pub struct State {
    repositories: HashMap<String, BTreeMap<String, Vec<u8>>>,
    /// Faults to inject, one into each of the next downloads.
    pub faults: VecDeque<Fault>,
    /// Repositories that answer every request with the given status.
    pub refusals: HashMap<String, u16>,
    pub rate_limit: Option<RateLimit>,
    /// If set, listings report this size for every file.
    pub claimed_size: Option<u64>,
    /// URL of another hub that downloads are redirected to.
    pub cdn: Option<String>,
    /// If true, the hub serves only a repository's summary, which has just file names, and no tree listing.
    pub summary_only: bool,
    pub requests: Vec<Request>,
}

pub struct Hub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

struct Reply {
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
    fault: Option<Fault>,
}

impl Hub {
    /// Starts a plain HTTP hub. It also acts as a proxy that answers plain requests itself and refuses tunnels.
    pub fn start() -> Self {
        Self::listen("http", serve)
    }

    /// Starts a TLS hub, and returns it with the PEM certificate of the private CA that signed its certificate.
    pub fn with_private_ca() -> (Self, String) {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "private CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        let config = Arc::new(config.unwrap());
        let hub = Self::listen("https", move |socket, state| {
            serve(rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket), state)
        });
        (hub, ca.pem())
    }

    fn listen<F>(scheme: &str, serve: F) -> Self
    where
        F: Fn(TcpStream, &Mutex<State>) -> io::Result<()> + Clone + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = hub.state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (serve, state) = (serve.clone(), state.clone());
                std::thread::spawn(move || serve(socket, &state));
            }
        });
        hub
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn put(&self, repository: &str, path: &str, bytes: &[u8]) {
        self.state().repositories.entry(repository.into()).or_default().insert(path.into(), bytes.into());
    }

    /// Returns the file download requests received so far.
    pub fn downloads(&self) -> Vec<Request> {
        let is_download = |request: &&Request| request.method == "GET" && request.target.contains("/resolve/");
        self.state().requests.iter().filter(is_download).cloned().collect()
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let lines = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let lines = lines.collect::<io::Result<Vec<_>>>()?;
    let Some([method, target, _]) =
        lines.first().and_then(|line| line.split(' ').collect::<Vec<_>>().as_array().copied())
    else {
        return Ok(());
    };
    let header = |name: &str| lines.iter().find_map(|line| Some(line.strip_prefix(name)?.to_owned()));
    let (range, authorization) = (header("range: bytes="), header("authorization: "));
    let request = Request { method: method.into(), target: target.into(), range, authorization };
    let mut reply = state.lock().unwrap().answer(&request);

    if reply.fault != Some(Fault::IgnoreRangeUnsized) {
        reply.headers.push(format!("content-length: {}", reply.body.len()));
    }
    let sent = match reply.fault {
        _ if method == "HEAD" => 0,
        Some(Fault::Drop | Fault::Stall) => reply.body.len() * 6 / 10,
        _ => reply.body.len(),
    };
    let head = format!("HTTP/1.1 {} Mock\r\nconnection: close\r\n{}\r\n\r\n", reply.status, reply.headers.join("\r\n"));
    stream.get_mut().write_all(&[head.as_bytes(), &reply.body[..sent]].concat())?;
    stream.get_mut().flush()?;
    if reply.fault == Some(Fault::Stall) {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        self.requests.push(request.clone());
        if request.method == "CONNECT" {
            return Reply::json(407, &json!({}));
        }
        if let Some(limit) = &mut self.rate_limit
            && format!("{} {}", request.method, request.target).contains(limit.applies_to)
            && limit.began.get_or_insert_with(Instant::now).elapsed() < limit.lasts
        {
            return Reply { headers: vec![limit.header.to_owned()], ..Reply::json(429, &json!({})) };
        }
        let url = reqwest::Url::parse("http://127.0.0.1").unwrap().join(&request.target).unwrap();
        let segments: Vec<_> = url.path().trim_start_matches("/api/models").split('/').skip(1).collect();
        let (repository, rest) = (segments[..2].join("/"), &segments[2..]);
        if let Some(&status) = self.refusals.get(&repository) {
            let words = format!("not for {}", request.authorization.as_deref().unwrap_or("strangers"));
            return Reply::json(status, &json!({"error": words}));
        }
        let Some(files) = self.repositories.get(&repository) else { return Reply::json(404, &json!({})) };
        match rest {
            ["tree", "main"] if !self.summary_only => self.tree(files, &url),
            [] if self.summary_only => {
                let siblings: Vec<_> = files.keys().map(|path| json!({"rfilename": path})).collect();
                Reply::json(200, &json!({"siblings": siblings}))
            }
            ["resolve", "main", path @ ..] if let Some(bytes) = files.get(&path.join("/")) => match &self.cdn {
                Some(cdn) => {
                    Reply { headers: vec![format!("location: {cdn}{}", url.path())], ..Reply::json(302, &json!({})) }
                }
                None => file(bytes, request, self.faults.pop_front_if(|_| request.method == "GET")),
            },
            _ => Reply::json(404, &json!({})),
        }
    }

    /// Returns one page of the tree listing, with two files per page.
    fn tree(&self, files: &BTreeMap<String, Vec<u8>>, url: &reqwest::Url) -> Reply {
        let cursor = url.query_pairs().find(|(key, _)| key == "cursor").map_or(0, |(_, at)| at.parse().unwrap());
        let item = |(path, bytes): (&String, &Vec<u8>)| {
            let size = self.claimed_size.unwrap_or(bytes.len() as u64);
            json!({"type": "file", "oid": "0", "path": path, "size": size, "lfs": {"oid": sha256(bytes), "size": size}})
        };
        let mut reply = Reply::json(200, &files.iter().skip(cursor).take(2).map(item).collect());
        if cursor + 2 < files.len() {
            reply.headers.push(format!("link: <{}?recursive=true&cursor={}>; rel=\"next\"", url.path(), cursor + 2));
        }
        reply
    }
}

fn file(bytes: &[u8], request: &Request, fault: Option<Fault>) -> Reply {
    let headers = vec![format!("etag: \"{}\"", sha256(bytes)), format!("x-repo-commit: {}", "0".repeat(40))];
    let mut reply = Reply { status: 200, headers, body: bytes.to_vec(), fault };
    match (fault, &request.range) {
        (Some(Fault::Status(status)), _) => return Reply::json(status, &json!({})),
        (Some(Fault::FlipByte), _) => reply.body[bytes.len() / 2] ^= 1,
        (Some(Fault::IgnoreRange | Fault::IgnoreRangeUnsized), _) | (_, None) => {}
        (_, Some(range)) => {
            reply.status = 206;
            reply.headers.push(format!("content-range: bytes {range}/{}", bytes.len()));
            reply.body.drain(..range.split('-').next().unwrap().parse::<usize>().unwrap());
        }
    }
    reply
}

impl Reply {
    fn json(status: u16, body: &Value) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into_bytes(), fault: None }
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
