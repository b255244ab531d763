//! Runs Chromium and speaks the DevTools protocol to it over a pipe. Unlike a port, a pipe is closed to other programs,
//! and Chromium exits when it closes.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

const PROGRAMS: [&str; 10] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "brave-browser",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
];
/// Chromium's flags. By default it bypasses the proxy for loopback and UDP, and contacts its vendor's servers.
const FLAGS: &str = "--headless --remote-debugging-pipe --proxy-bypass-list=<-loopback> --disable-quic \
    --force-webrtc-ip-handling-policy=disable_non_proxied_udp --webrtc-ip-handling-policy=disable_non_proxied_udp \
    --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --disable-extensions --disable-dev-shm-usage --mute-audio --password-store=basic --use-mock-keychain";
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Returns the path of `program` or, without one, of an installed browser that is built on Chromium.
pub fn find_program(program: Option<&Path>) -> io::Result<PathBuf> {
    let names = program.map_or_else(|| PROGRAMS.map(PathBuf::from).to_vec(), |program| vec![program.to_owned()]);
    let program = names.iter().find_map(|name| which::which(name).ok());
    program.ok_or_else(|| io::Error::other("it is not installed, or web.browser has to name its program"))
}

pub struct DevTools {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// A partly read message, which is kept here so that it survives a cancelled call.
    unfinished: Vec<u8>,
    calls: u64,
    pub session: Option<String>,
    /// True if the browser has exited or stopped responding.
    pub is_lost: bool,
    _profile: TempDir,
}

impl DevTools {
    pub fn launch(program: Option<&Path>, proxy_port: u16) -> io::Result<Self> {
        if cfg!(windows) {
            return Err(io::Error::other("claw cannot drive a browser on Windows; web_read can fetch the page"));
        }
        let program = find_program(program)?;
        let profile = tempfile::Builder::new().prefix("claw-browser-").tempdir()?;
        // Chromium reads the protocol from file descriptor 3 and writes it to 4.
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"])
            .arg(program)
            .args(FLAGS.split_whitespace());
        command.arg(format!("--proxy-server=socks5://127.0.0.1:{proxy_port}"));
        command.arg(format!("--user-data-dir={}", profile.path().display())).env("TMPDIR", profile.path());
        // As root, Chromium refuses to start with its own sandbox enabled.
        command.args(claw_util::os::is_root().then_some("--no-sandbox"));
        claw_util::os::new_process_group(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("they are piped");
        let (unfinished, calls, session, is_lost) = Default::default();
        Ok(Self {
            child,
            input,
            output: BufReader::new(output),
            unfinished,
            calls,
            session,
            is_lost,
            _profile: profile,
        })
    }

    pub async fn call(&mut self, method: &str, parameters: Value) -> io::Result<Value> {
        let late = |_| Err(io::Error::other(format!("it did not answer within {} s", PATIENCE.as_secs())));
        let answer = tokio::time::timeout(PATIENCE, self.exchange(method, parameters)).await.unwrap_or_else(late);
        let mut answer = answer.inspect_err(|_| self.is_lost = true)?;
        match answer["error"]["message"].as_str() {
            Some(error) => Err(io::Error::other(error.to_owned())),
            None => Ok(answer["result"].take()),
        }
    }

    async fn exchange(&mut self, method: &str, parameters: Value) -> io::Result<Value> {
        let id = self.send(method, parameters).await?;
        loop {
            let max_bytes = MAX_MESSAGE_BYTES.saturating_sub(self.unfinished.len()) as u64;
            (&mut self.output).take(max_bytes).read_until(0, &mut self.unfinished).await?;
            self.unfinished.pop_if(|end| *end == 0).ok_or_else(|| io::Error::other("it has ended"))?;
            let message: Value = serde_json::from_slice(&std::mem::take(&mut self.unfinished)).unwrap_or_default();
            if message["id"] == id {
                return Ok(message);
            } else if message["method"] == "Page.javascriptDialogOpening" {
                // A dialog blocks the page, so it is closed. A `confirm` is declined, since nobody has agreed to it.
                let accept = matches!(message["params"]["type"].as_str(), Some("alert" | "beforeunload"));
                self.send("Page.handleJavaScriptDialog", json!({"accept": accept})).await?;
            }
        }
    }

    async fn send(&mut self, method: &str, parameters: Value) -> io::Result<u64> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.as_str().into();
        }
        self.input.write_all(format!("{message}\0").as_bytes()).await.map(|()| self.calls)
    }
}

impl Drop for DevTools {
    fn drop(&mut self) {
        self.child.id().into_iter().for_each(claw_util::os::kill_group);
    }
}
