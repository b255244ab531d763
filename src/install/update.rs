//! Replaces the claw binary with the one in a release archive, and keeps the old one for a rollback.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use flate2::read::GzDecoder;
use reqwest::Url;
use tempfile::TempDir;

use claw_engine::own_binary::{LIBRARIES, Program};
use claw_engine::store::{Progress, sum_of_file};
use claw_home::{network, read_text};

/// Folder next to the binary that holds the previous version.
const PREVIOUS: &str = ".claw-previous";
/// Size limit for an archive and for its unpacked contents. A CUDA build takes about one gigabyte.
const MAX_BYTES: u64 = 4 << 30;
const PATIENCE: Duration = Duration::from_secs(30);

/// A release that has been verified and unpacked, and whose binary starts on this machine.
pub struct Release {
    scratch: TempDir,
    pub version: String,
}

impl Release {
    /// Fetches, verifies and unpacks the archive at `from`, a URL or a file. Without a `sum`, the checksum is read from
    /// the same location with `.sha256` appended.
    pub async fn fetch(from: &str, sum: Option<&str>, folder: &Path, progress: &dyn Progress) -> anyhow::Result<Self> {
        let scratch = tempfile::Builder::new().prefix(".claw-update-").tempdir_in(folder);
        let scratch =
            scratch.with_context(|| format!("cannot write in {}; run this as its owner", folder.display()))?;
        let obtain = async |ending: &str| match Url::parse(from).ok().filter(|url| url.scheme().starts_with("http")) {
            Some(mut url) => {
                url.set_path(&format!("{}{ending}", url.path()));
                download(url, scratch.path().join(format!("archive{ending}")), progress).await
            }
            None => Ok(PathBuf::from(format!("{from}{ending}"))),
        };
        let archive = obtain("").await?;
        let found = sum_of_file(&archive, progress)?;
        let expected = match sum {
            Some(sum) => sum.to_owned(),
            None => (obtain(".sha256").await.and_then(|file| Ok(read_text(&file)?)))
                .context("there is no .sha256 file beside the archive; give its checksum with --sha256")?,
        };
        ensure!(
            expected.split_whitespace().next().is_some_and(|sum| sum.eq_ignore_ascii_case(&found)),
            "the archive fails its SHA-256 checksum, so nothing was changed; fetch it again"
        );
        let unpacked = scratch.path().join("new");
        unpack(&archive, &unpacked).context("this is not a claw release archive, whose name ends in .tar.gz")?;
        Ok(Self { version: version_in(&unpacked)?, scratch })
    }

    pub fn is_same_as(&self, program: &Program, progress: &dyn Progress) -> anyhow::Result<bool> {
        let own = self.scratch.path().join("new").join(Program::name());
        Ok(sum_of_file(&own, progress)? == sum_of_file(&program.binary, progress)?)
    }

    /// Swaps this release in and keeps the old version. The release must have been fetched into the program's folder.
    pub fn install(self, program: &Program) -> anyhow::Result<()> {
        let (new, previous) = (self.scratch.path().join("new"), program.folder().join(PREVIOUS));
        exchange(program, &new)?;
        if previous.exists() {
            fs::rename(&previous, self.scratch.path().join("oldest"))?;
        }
        fs::rename(new, previous).context("claw is updated, but the old one could not be kept")
    }
}

/// Restores the previous version and returns its version number. The replaced version becomes the previous one.
pub fn roll_back(program: &Program) -> anyhow::Result<String> {
    let previous = program.folder().join(PREVIOUS);
    ensure!(previous.is_dir(), "there is no earlier claw; `claw update` keeps one");
    let version = version_in(&previous)?;
    exchange(program, &previous).map(|()| version)
}

async fn download(url: Url, to: PathBuf, progress: &dyn Progress) -> anyhow::Result<PathBuf> {
    let client = network::client(&url)?.connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
    let place = format!("{}{}", url.host_str().unwrap_or_default(), url.path());
    let fetch = async {
        let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
        let mut response = response.map_err(reqwest::Error::without_url)?;
        let (mut file, mut done) = (File::create(&to)?, 0);
        progress.begin(&format!("downloading {place}"), 0, response.content_length().unwrap_or(0));
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            done += chunk.len() as u64;
            ensure!(done <= MAX_BYTES, "it is over the limit of {} GiB", MAX_BYTES >> 30);
            file.write_all(&chunk)?;
            progress.advance(done);
        }
        Ok(())
    };
    fetch.await.with_context(|| format!("cannot download {place}")).map(|()| to)
}

/// Extracts the binary and its libraries from the archive's single top-level folder.
fn unpack(archive: &Path, into: &Path) -> anyhow::Result<()> {
    let mut tar = tar::Archive::new(io::Read::take(GzDecoder::new(File::open(archive)?), MAX_BYTES));
    for entry in tar.entries()? {
        let mut entry = entry?;
        let path: PathBuf = entry.path()?.iter().skip(1).collect();
        let is_library = path.parent() == Some(Path::new(LIBRARIES)) && path.file_name().is_some();
        if entry.header().entry_type().is_file() && (is_library || path == Path::new(&Program::name())) {
            let path = into.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            entry.unpack(&path)?;
            claw_util::os::sync(&path)?;
        }
    }
    ensure!(into.join(Program::name()).is_file(), "it holds no {}", Program::name());
    Ok(())
}

fn version_in(folder: &Path) -> anyhow::Result<String> {
    let said = match Command::new(folder.join(Program::name())).arg("--version").output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).into_owned(),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    match said.lines().next().unwrap_or_default() {
        line if let Some(version) = line.strip_prefix("claw ") => Ok(version.to_owned()),
        line => bail!("that claw does not start here ({line:?}), so nothing was changed; take one for this system"),
    }
}

/// Swaps the program's files with those in `other`, and undoes the swap on failure. It uses renames, which work on a
/// running binary even on Windows.
fn exchange(program: &Program, other: &Path) -> anyhow::Result<()> {
    let places = [
        (program.folder().join(LIBRARIES), other.join(LIBRARIES)),
        (program.binary.clone(), other.join(Program::name())),
    ];
    let mut done = Vec::new();
    for (ours, theirs) in places {
        let aside = theirs.with_added_extension("aside");
        for (from, to) in [(ours.clone(), aside.clone()), (theirs.clone(), ours), (aside, theirs)] {
            match from.exists().then(|| fs::rename(&from, &to)) {
                Some(Err(cause)) => {
                    done.into_iter().rev().for_each(|(from, to)| drop(fs::rename(to, from)));
                    bail!("cannot move {}: {cause}; run this as its owner", from.display());
                }
                Some(Ok(())) => done.push((from, to)),
                None => {}
            }
        }
    }
    Ok(())
}
