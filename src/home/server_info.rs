//! Discovery of running servers. Each has a file in `servers/`, which it keeps locked for as long as it runs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::error::HomeError;
use super::{Format, Home, read_text, read_toml, write_atomically};

const FOLDER: &str = "servers";
const TOKEN_FILE: &str = "app-token";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerInfo {
    version: Format,
    pub pid: u32,
    pub url: String,
    /// A token that authenticates the home's owner, whatever the server's API key is.
    pub token: String,
    /// Name and file path of the model that the server was started with.
    pub model: Option<(String, PathBuf)>,
}

/// The file that advertises a running server to other processes. Dropping this deletes the file.
pub struct ServerInfoFile {
    _file: NamedTempFile,
    _lock: Option<claw_util::FileLock>,
}

impl ServerInfo {
    pub fn new(url: String, model: Option<(&str, &Path)>) -> Result<Self, HomeError> {
        let model = model.and_then(|(name, path)| Some((name.to_owned(), path.canonicalize().ok()?)));
        Ok(Self { version: Format, pid: std::process::id(), url, token: random_token()?, model })
    }

    /// Advertises a running server by writing its file in `servers/`. Only the owner can read the file.
    pub fn publish(&self, home: &Home) -> Result<ServerInfoFile, HomeError> {
        let folder = home.join(FOLDER);
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let mut file = tempfile::Builder::new().prefix("").suffix(".toml").tempfile_in(&folder)?;
            let lock = claw_util::os::hold(file.as_file())?;
            file.write_all(toml::to_string(self).map_err(io::Error::other)?.as_bytes())?;
            Ok(ServerInfoFile { _file: file, _lock: lock })
        };
        write().map_err(|cause| HomeError::Write { path: folder.clone(), cause })
    }

    /// Returns the servers that are running for this home, and deletes the files that killed servers left behind.
    pub fn running(home: &Home) -> Vec<Self> {
        let alive = |path: PathBuf| {
            // A file that is still empty is left alone, since its server may be about to lock it.
            let server_info: ServerInfo = read_toml(&path).ok()??;
            if claw_util::os::is_held(&path).ok()? {
                return Some(server_info);
            }
            drop(std::fs::remove_file(path));
            None
        };
        let files = home.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let mut servers: Vec<_> = files.filter_map(|file| alive(file.path())).collect();
        servers.sort_by_key(|server| server.pid);
        servers
    }
}

pub fn random_token() -> Result<String, HomeError> {
    let half = || getrandom::u64().map_err(HomeError::Random);
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}

/// Returns the token that logs a browser in to the web app. It survives server restarts, and a new one is generated
/// if its file is deleted.
pub fn app_token(home: &Home) -> Result<String, HomeError> {
    let (file, new) = (home.join(TOKEN_FILE), random_token()?);
    match read_text(&file) {
        Ok(kept) if kept.len() == new.len() && kept.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(kept),
        _ => write_atomically(&file, new.as_bytes()).map(|()| new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_running_server_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let (home, server_info) = (Home::at(folder.path()), ServerInfo::new("http://here".into(), None).unwrap());
        let file = server_info.publish(&home).unwrap();
        let left_behind = home.join("servers/killed.toml");
        std::fs::write(&left_behind, toml::to_string(&server_info).unwrap()).unwrap();
        assert_eq!(ServerInfo::running(&home), [server_info]);
        assert!(!left_behind.exists());
        drop(file);
        assert_eq!(ServerInfo::running(&home), []);
    }
}
