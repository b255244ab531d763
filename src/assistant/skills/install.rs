//! Installs skills into the home from a file, a folder or a git repository.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::skill::{FILE, FOLDER, Skill, SkillError, entries, is_markdown, list_as, main_file, name_of};
use claw_home::{Home, HomeError, network};
use claw_tools::launch;

const MAX_BYTES: u64 = 100 << 20;
const MAX_ENTRIES: usize = 10_000;
/// Maximum folder depth at which a source is searched for skills, enough for `skills/GROUP/NAME`.
const MAX_DEPTH: usize = 3;
const CLONE_TIME: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Installation {
    pub names: Vec<String>,
    pub skipped: Vec<SkillError>,
}

/// Installs every skill found in `source`, and returns which were installed and skipped. Fails if none can be
/// installed.
pub async fn install(home: &Home, source: &str) -> Result<Installation, SkillError> {
    let unable = |fault: String| SkillError::Source(source.to_owned(), fault);
    let folder = home.join(FOLDER);
    let scratch = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
    let scratch = scratch.map_err(|cause| HomeError::Write { path: folder.clone(), cause })?;
    let root = match Path::new(source).canonicalize() {
        Ok(path) => path,
        Err(_) if regex!(r"(?i)^(?:https?|ssh|git|file)://|^\w+@[\w.-]+:").is_match(source) => {
            clone(source, &scratch.path().join("clone")).await.map_err(|error| unable(error.to_string()))?
        }
        Err(_) => return Err(unable("it is not a folder, a Markdown file or a git URL".into())),
    };
    let mut done = Installation::default();
    for path in found(&root, MAX_DEPTH) {
        match add(home, &path, scratch.path()) {
            Ok(name) => done.names.push(name),
            Err(error) => done.skipped.push(error),
        }
    }
    match done.names.is_empty() {
        true => Err(done.skipped.into_iter().next().unwrap_or_else(|| unable(format!("it has no {FILE}")))),
        false => Ok(done),
    }
}

/// Removes an installed skill, even one that cannot be parsed.
pub fn remove(home: &Home, name: &str) -> Result<(), SkillError> {
    let path = installed(home, name).ok_or_else(|| SkillError::Unknown(name.to_owned()))?;
    let removal = if path.is_dir() { std::fs::remove_dir_all(&path) } else { std::fs::remove_file(&path) };
    removal.map_err(|cause| HomeError::Write { path, cause })?;
    Ok(list_as(home, name, true)?)
}

fn installed(home: &Home, name: &str) -> Option<PathBuf> {
    entries(&home.join(FOLDER)).into_iter().find(|path| name_of(path).eq_ignore_ascii_case(name))
}

fn found(path: &Path, depth: usize) -> Vec<PathBuf> {
    if is_markdown(path) || main_file(path).is_some() {
        return vec![path.to_owned()];
    }
    let folders = entries(path).into_iter().filter(|inner| depth > 0 && inner.is_dir() && !inner.is_symlink());
    folders.flat_map(|inner| found(&inner, depth - 1)).collect()
}

/// Installs one skill and returns its name. It is copied to a scratch folder, checked there, and renamed into place.
fn add(home: &Home, path: &Path, scratch: &Path) -> Result<String, SkillError> {
    let is_main = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE));
    let path = path.parent().filter(|_| is_main).unwrap_or(path);
    let unable = |error: io::Error| SkillError::Source(path.display().to_string(), error.to_string());
    let (skill, given) = Skill::read(path)?;
    let name = given.filter(|name| regex!(r"(?i)^[a-z0-9][\w-]{0,63}$").is_match(name)).unwrap_or(skill.name);
    let name = name.trim_start_matches('.').to_owned();
    if installed(home, &name).is_some() {
        return Err(SkillError::Taken(name));
    }
    let temporary = tempfile::tempdir_in(scratch).map_err(unable)?;
    copy(path, temporary.path()).map_err(unable)?;
    Skill::read(temporary.path())
        .map_err(|_| SkillError::Broken { path: path.to_owned(), fault: "its SKILL.md is a link" })?;
    std::fs::rename(temporary.path(), home.join(FOLDER).join(&name)).map_err(unable)?;
    Ok(name)
}

/// Copies a skill's files. Symbolic links are skipped, since they may point at the user's own files.
fn copy(source: &Path, target: &Path) -> io::Result<()> {
    if source.is_file() {
        return std::fs::copy(source, target.join(FILE)).map(drop);
    }
    let mut walk = ignore::WalkBuilder::new(source);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut bytes = 0;
    for (count, entry) in walk.build().enumerate() {
        let entry = entry.map_err(io::Error::other)?;
        let (facts, inner) = (entry.metadata().map_err(io::Error::other)?, entry.path().strip_prefix(source));
        let place = target.join(inner.map_err(io::Error::other)?);
        bytes += facts.len();
        if count > MAX_ENTRIES || bytes > MAX_BYTES {
            return Err(io::Error::other(format!(
                "it is over the limit of {MAX_ENTRIES} files or {} MiB",
                MAX_BYTES >> 20
            )));
        } else if facts.is_dir() {
            std::fs::create_dir_all(place)?;
        } else if facts.is_file() {
            std::fs::copy(entry.path(), place)?;
        }
    }
    Ok(())
}

/// Clones a repository into a folder under `parent` that is named after it, and returns that folder.
async fn clone(url: &str, parent: &Path) -> anyhow::Result<PathBuf> {
    anyhow::ensure!(!network::is_forbidden() || url.starts_with("file:"), "claw is offline; install it from a folder");
    let name = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next();
    let target = parent.join(name.filter(|name| regex!(r"^\w[\w.-]*$").is_match(name)).unwrap_or("skill"));
    let mut git = launch::command("git");
    git.args(["clone", "--quiet", "--depth", "1", "--", url]).arg(&target).env("GIT_TERMINAL_PROMPT", "0");
    git.stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    let git =
        launch::start(|| git.spawn()).map_err(|error| anyhow::anyhow!("git does not start ({error}); install it"))?;
    let output = tokio::time::timeout(CLONE_TIME, git.wait_with_output()).await;
    let output =
        output.map_err(|_| anyhow::anyhow!("git took over {} s; clone it yourself", CLONE_TIME.as_secs()))??;
    anyhow::ensure!(output.status.success(), "{:.300}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(target)
}
