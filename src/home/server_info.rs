//! How a running server is found: a file in `servers/`, which it keeps locked for as long as it lives.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Format, Home, HomeError, read_text, read_toml, write_atomically};

const FOLDER: &str = "servers";
const TOKEN_FILE: &str = "app-token";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerInfo {
    version: Format,
    pub pid: u32,
    pub url: String,
    /// Lets the home's owner in, whatever the server's key.
    pub token: String,
    /// The name and the file of the model that it was given.
    pub model: Option<(String, PathBuf)>,
}

/// A beacon that others can see. Dropping it puts it out.
pub struct ServerInfoFile {
    _file: NamedTempFile,
}

impl ServerInfo {
    pub fn new(url: String, model: Option<(&str, &Path)>) -> Result<Self, HomeError> {
        let model = model.and_then(|(name, path)| Some((name.to_owned(), path.canonicalize().ok()?)));
        Ok(Self { version: Format, pid: std::process::id(), url, token: random_token()?, model })
    }
}

pub fn random_token() -> Result<String, HomeError> {
    let half = || getrandom::u64().map_err(HomeError::Random);
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}

impl Home {
    /// What logs a browser in to the web app. It outlasts the server, and is replaced once its file is deleted.
    pub fn app_token(&self) -> Result<String, HomeError> {
        let (file, new) = (self.join(TOKEN_FILE), random_token()?);
        match read_text(&file) {
            Ok(kept) if kept.len() == new.len() && kept.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(kept),
            _ => write_atomically(&file, new.as_bytes()).map(|()| new),
        }
    }

    /// Only its owner can read the file.
    pub fn light(&self, server_info: &ServerInfo) -> Result<ServerInfoFile, HomeError> {
        let folder = self.join(FOLDER);
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let mut file = tempfile::Builder::new().prefix("").suffix(".toml").tempfile_in(&folder)?;
            claw_util::os::hold(file.as_file())?;
            file.write_all(toml::to_string(server_info).map_err(io::Error::other)?.as_bytes())?;
            Ok(ServerInfoFile { _file: file })
        };
        write().map_err(|cause| HomeError::Write { path: folder.clone(), cause })
    }

    /// The servers that run for this home. What a killed one has left behind is deleted.
    pub fn servers(&self) -> Vec<ServerInfo> {
        let alive = |path: PathBuf| {
            // A file that is still empty may be about to be locked.
            let server_info: ServerInfo = read_toml(&path).ok()??;
            if claw_util::os::is_held(&path).ok()? {
                return Some(server_info);
            }
            drop(std::fs::remove_file(path));
            None
        };
        let files = self.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let mut servers: Vec<_> = files.filter_map(|file| alive(file.path())).collect();
        servers.sort_by_key(|server| server.pid);
        servers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_lives_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let (home, server_info) = (Home::at(folder.path()), ServerInfo::new("http://here".into(), None).unwrap());
        let lit = home.light(&server_info).unwrap();
        let left_behind = home.join("servers/killed.toml");
        std::fs::write(&left_behind, toml::to_string(&server_info).unwrap()).unwrap();
        assert_eq!(home.servers(), [server_info]);
        assert!(!left_behind.exists());
        drop(lit);
        assert_eq!(home.servers(), []);
    }
}
