//! A simulated user's machine: a home folder, a working folder and a hub on loopback.

use std::path::{Path, PathBuf};

use assert_cmd::Command;

use crate::hub::Hub;

pub const QWEN: &str = "Qwen/Qwen3-4B-GGUF";
pub const QWEN_FILE: &str = "Qwen3-4B-Q4_K_M.gguf";
const GGUF_BYTES: usize = 100_000;

/// A fresh home and working folder, and a hub that holds `qwen3:4b`.
pub struct World {
    pub hub: Hub,
    pub folder: tempfile::TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::with(Hub::start())
    }

    pub fn with(hub: Hub) -> Self {
        hub.put(QWEN, QWEN_FILE, &gguf(0));
        Self { hub, folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns a claw command with the arguments in `line`. Its environment is cleared of tokens and proxies, and it
    /// leaves no model loaded.
    pub fn claw(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_claw"));
        command.env_clear().env("HOME", self.folder.path()).env("CLAW_HOME", self.path("home"));
        command.env("CLAW_KEEP_LOADED", "0");
        command.env("HF_ENDPOINT", &self.hub.url).current_dir(self.folder.path()).args(line.split(' '));
        command
    }

    /// Returns the paths of the installed GGUF files.
    pub fn models(&self) -> Vec<PathBuf> {
        let mut files = files_in(&self.path("home/models"));
        files.retain(|file| file.extension().is_some_and(|extension| extension == "gguf"));
        files
    }

    /// Asserts that exactly the files made by [`gguf`] from `seeds` are installed, with no download left over.
    #[track_caller]
    pub fn assert_holds(&self, seeds: &[u64]) {
        let installed: Vec<_> = self.models().iter().map(|file| std::fs::read(file).unwrap()).collect();
        assert!(installed.into_iter().eq(seeds.iter().copied().map(gguf)), "{:?}", self.models());
        assert_eq!(files_in(&self.path("home/downloads")), [] as [PathBuf; 0]);
    }

    pub fn default_model(&self) -> Option<String> {
        let config: toml::Table = std::fs::read_to_string(self.path("home/config.toml")).ok()?.parse().unwrap();
        Some(config.get("model")?.as_str()?.to_owned())
    }
}

pub trait Outcome {
    /// Asserts the exit code, and that the output holds each of `words`. Returns the output.
    fn ends(&mut self, code: i32, words: &[&str]) -> String;
}

impl Outcome for Command {
    #[track_caller]
    fn ends(&mut self, code: i32, words: &[&str]) -> String {
        let output = self.assert().code(code).get_output().clone();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(words.iter().all(|word| said.contains(word)), "expected {words:?} in:\n{said}");
        said
    }
}

/// Returns a fake model file: the header of an empty GGUF file, followed by random bytes from `seed`.
pub fn gguf(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; GGUF_BYTES];
    bytes[..5].copy_from_slice(b"GGUF\x03");
    fastrand::Rng::with_seed(seed).fill(&mut bytes[32..]);
    bytes
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
