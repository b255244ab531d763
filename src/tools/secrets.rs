//! Detects files that hold secrets, and keeps their contents from a model on another machine.
//!
//! No search or listing ever shows the text of a secret file. A remote model gets such a file only after the user has
//! agreed to release it. The values in unreleased files are masked in everything that is sent to that model.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aho_corasick::{AhoCorasick, MatchKind};

use super::budget::Budget;
use super::{PathChange, ToolError, Workspace, base_name};
use crate::workspace::{Repository, Walk};
use claw_chat::{Message, Reply, Request};
use claw_content::encoding::decode_text;
use claw_home::keys::{self, MASK};
use claw_util::locked;

const SEARCH_TIME: Duration = Duration::from_millis(500);
const MAX_FILES: usize = 500;
const MAX_FILE_BYTES: u64 = 256 << 10;

/// The current conversation's access to a workspace's secret files.
#[derive(Debug, Default)]
pub struct Guard {
    /// True if the conversation's model or its advisor is on another machine.
    is_on: bool,
    /// The files that the user has agreed to send.
    released: BTreeSet<String>,
    /// The files that a command wrote after it had read a secret.
    tainted: BTreeSet<String>,
    /// The secret files found by the most recent scan.
    found: Vec<String>,
    /// The found files that lie outside the workspace, by their path relative to it, each with its absolute path.
    outside: BTreeMap<String, PathBuf>,
    /// The masks that were built last, and what they were built from.
    cached: Option<(MaskSources, Arc<Masks>)>,
}

/// Everything that [`Masks`] depend on.
#[derive(Debug, PartialEq)]
struct MaskSources {
    typed: String,
    attached: String,
    released: Vec<SecretFile>,
    withheld: Vec<SecretFile>,
}

#[derive(Debug, PartialEq)]
struct SecretFile {
    /// The path relative to the workspace.
    path: String,
    /// The absolute path, if the file is outside the workspace and so cannot be opened through it.
    outside: Option<PathBuf>,
    /// The size and the time of the last change, or `None` if there is no such file.
    version: Option<(u64, SystemTime)>,
}

/// The secret values to mask in text that is sent to a model.
#[derive(Debug)]
pub struct Masks {
    known: Option<AhoCorasick>,
    /// Names of the variables that secret files assign. Git's history may hold earlier values for them.
    variables: BTreeSet<String>,
    /// Text that the user has provided or released. A value that only looks like a secret is not masked if it occurs in
    /// this text.
    given: String,
}

/// True if the path has a name that is commonly used for files with keys or passwords.
pub fn is_secret_name(path: &str) -> bool {
    let by_name = regex!(
        r"(?ix)^(?:\.env(?:[._-].*)?|.*\.env|\.envrc|\.dev\.vars|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.my\.cnf|\.htpasswd|\.s3cfg
        |\.git-credentials|id_(?:rsa|dsa|ecdsa|ed25519)(?:_\w+)?|kubeconfig|wp-config\.php|local_settings\.py|auth\.json
        |.*\.(?:pem|key|p8|p12|pfx|jks|keystore|kdbx|ppk|ovpn|tfvars|tfstate|secret|secrets|token)
        |(?:.*[._-])?(?:secrets?|credentials?|creds|passwords?|token|api[._-]?keys?|private[._-]?key|service[._-]?account)
          (?:(?:[._-].*)?\.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|txt|csv))?)$"
    );
    let by_folder = regex!(r"(?i)(?:^|/)(?:\.?secrets|\.ssh|\.aws|\.gnupg|\.kube)/").is_match(path);
    let is_pattern = regex!(r"(?i)[._-](?:example|sample|template|dist|pub)(?:\.\w+)?$").is_match(path);
    let original =
        regex!(r"(?i)(?:~|[._ -](?:bak|backup|old|orig|save|sw[op]|tmp|copy|\d+))+$").replace(base_name(path), "");
    (by_name.is_match(&original) || by_folder) && !is_pattern
}

/// The workspace's secret files, and which of them the model may see.
#[derive(Clone, Copy)]
pub struct Secrets<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) guard: &'a Mutex<Guard>,
}

impl Secrets<'_> {
    /// Configures the guard for a run. `is_on` is true if the run's model is on another machine, and `released` lists
    /// the files already released in its conversation.
    pub fn guard_secrets(&self, is_on: bool, released: impl IntoIterator<Item = String>) {
        let mut guard = locked(self.guard);
        guard.is_on = is_on;
        guard.released = released.into_iter().collect();
        drop(guard);
        self.find_secrets();
    }

    pub fn release_secret(&self, path: &str) {
        locked(self.guard).released.insert(path.to_owned());
    }

    /// Marks these paths as secret files, because secrets may have been written to them.
    pub fn taint(&self, paths: impl IntoIterator<Item = String>) {
        locked(self.guard).tainted.extend(paths);
    }

    /// Returns the changed paths whose new content equals the previous content of a secret file.
    pub fn moved_secrets(&self, changes: &[PathChange]) -> Vec<String> {
        let secrets = changes.iter().filter(|change| self.holds_secrets(&change.path));
        let contents: BTreeSet<_> = secrets.filter_map(|change| change.before.as_ref()).collect();
        let moved = changes.iter().filter(|change| change.after.as_ref().is_some_and(|it| contents.contains(it)));
        moved.map(|change| change.path.clone()).filter(|path| self.workspace.root().join(path).is_file()).collect()
    }

    pub(super) fn holds_secrets(&self, path: &str) -> bool {
        is_secret_name(path) || locked(self.guard).tainted.contains(path)
    }

    /// Like [`Self::holds_secrets`], but follows the path if it is a symlink.
    pub(super) fn leads_to_secrets(&self, path: &str) -> bool {
        let target = self.workspace.dir().read_link_contents(path).ok().and_then(|_| self.workspace.file_behind(path));
        self.holds_secrets(target.as_deref().unwrap_or(path))
    }

    /// Fails for a file whose text must not reach the model.
    pub(super) fn check_released(&self, path: &str) -> Result<(), ToolError> {
        let is_guarded = locked(self.guard).is_on;
        match is_guarded && self.holds_secrets(path) && !locked(self.guard).released.contains(path) {
            true => Err(ToolError::Secret(path.to_owned())),
            false => Ok(()),
        }
    }

    /// Looks for secret files, shallow ones first, and returns those that [`Self::check_released`] fails for.
    pub(super) fn find_secrets(&self) -> Vec<String> {
        if locked(self.guard).is_on {
            let files = Walk::unfiltered(self.workspace, Budget::within(SEARCH_TIME));
            let outside = self.secrets_in_repository();
            let found =
                files.filter(|path| self.holds_secrets(path)).chain(outside.iter().map(|(path, _)| path.clone()));
            let found = found.take(MAX_FILES).collect();
            let mut guard = locked(self.guard);
            guard.found = found;
            guard.outside = outside.into_iter().collect();
            guard.cached = None;
        }
        self.withheld_files()
    }

    /// Returns the secret files that are in the repository's working tree but outside the workspace, since commands can
    /// read them. Each has its path relative to the workspace, and its absolute path.
    fn secrets_in_repository(&self) -> Vec<(String, PathBuf)> {
        let top = Repository::of(self.workspace)
            .filter(|it| it.top != self.workspace.root())
            .and_then(|it| Workspace::open(&it.top).ok());
        let Some(top) = top else { return Vec::new() };
        let up = "../".repeat(self.workspace.root().iter().count() - top.root().iter().count());
        let files = Walk::unfiltered(&top, Budget::within(SEARCH_TIME)).filter(|path| is_secret_name(path));
        files
            .filter(|path| !top.root().join(path).starts_with(self.workspace.root()))
            .map(|path| (up.clone() + &path, top.root().join(path)))
            .collect()
    }

    fn withheld_files(&self) -> Vec<String> {
        let found = locked(self.guard).found.clone();
        found.into_iter().filter(|path| self.check_released(path).is_err()).collect()
    }

    /// Builds the masks for the secret files that have not been released. `typed` is what the user wrote, which is
    /// never masked. `attached` is the text that they attached.
    ///
    /// The masks are kept until one of those files or texts changes, since every remote request needs them.
    pub fn masks(&self, typed: &str, attached: &str) -> Arc<Masks> {
        let released = locked(self.guard).released.clone();
        let sources = MaskSources {
            typed: typed.to_owned(),
            attached: attached.to_owned(),
            released: released.into_iter().map(|path| self.locate(path)).collect(),
            withheld: self.withheld_files().into_iter().map(|path| self.locate(path)).collect(),
        };
        if let Some((_, masks)) = locked(self.guard).cached.as_ref().filter(|(known, _)| *known == sources) {
            return masks.clone();
        }
        let masks = Arc::new(Masks::new(&sources, self.workspace));
        locked(self.guard).cached = Some((sources, masks.clone()));
        masks
    }

    fn locate(&self, path: String) -> SecretFile {
        let metadata = self.workspace.root().join(&path).metadata().ok().filter(|metadata| metadata.is_file());
        let version = metadata.map(|metadata| (metadata.len(), claw_util::os::changed(&metadata)));
        SecretFile { outside: locked(self.guard).outside.get(&path).cloned(), path, version }
    }
}

impl SecretFile {
    fn text(&self, workspace: &Workspace) -> Option<String> {
        self.version?;
        let file = match &self.outside {
            Some(path) => std::fs::File::open(path).ok()?,
            None => workspace.open_unseen(&self.path).ok()?.into_std(),
        };
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        decode_text(&bytes).ok()
    }
}

impl Masks {
    fn new(MaskSources { typed, attached, released, withheld }: &MaskSources, workspace: &Workspace) -> Self {
        let text = |file: &SecretFile| file.text(workspace);
        let open: String = released.iter().filter_map(text).chain([typed.clone()]).collect();
        let texts: Vec<_> = withheld.iter().filter_map(text).collect();
        let values = texts.iter().flat_map(|text| values_in(text)).filter(|value| !open.contains(value));
        let known = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok();
        let variables = texts.iter().flat_map(|text| assignment().captures_iter(text)).map(|found| found[1].to_owned());
        Self { known, variables: variables.collect(), given: open + attached }
    }

    pub fn request(&self, mut request: Request) -> Request {
        for message in &mut request.messages {
            let texts = match message {
                Message::System(text) => vec![text],
                Message::User(content) | Message::Tool { content, .. } => content.texts_mut().collect(),
                Message::Assistant(Reply { reasoning, text, calls }) => {
                    calls.iter_mut().map(|call| &mut call.arguments).chain([reasoning, text]).collect()
                }
            };
            texts.into_iter().for_each(|text| *text = self.apply(text));
        }
        request
    }

    pub fn apply(&self, text: &str) -> String {
        let text = match &self.known {
            Some(known) => known.replace_all(text, &vec![MASK; known.patterns_len()]),
            None => text.to_owned(),
        };
        let text = assignment().replace_all(&text, |line: &regex::Captures| {
            let is_secret = self.variables.contains(&line[1]) && !self.given.contains(&line[2]);
            if is_secret {
                format!("{}{MASK}", line[0].strip_suffix(&line[2]).unwrap_or_default())
            } else {
                line[0].to_owned()
            }
        });
        keys::mask_likely(&keys::masked(&text), |value| !self.given.contains(value))
    }
}

/// Returns a regex for a line such as `NAME=value`, also within a diff. Its groups are the name and the value.
fn assignment() -> &'static regex::Regex {
    regex!(r"(?im)^[-+ ]?(?:export )?((?-i:[A-Z][A-Z0-9_]*))=([^\r\n]+)")
}

/// Fails if a change adds masks to an existing file. A model that was shown a mask must not write it in place of the
/// real value.
pub fn check_no_mask(path: &str, old: &[u8], new: &[u8]) -> Result<(), ToolError> {
    let count = |bytes: &[u8]| String::from_utf8_lossy(bytes).matches(MASK).count();
    if old.is_empty() || count(new) <= count(old) {
        return Ok(());
    }
    Err(ToolError::Other(format!("{MASK} stands for a value that you cannot see. Change only other lines of {path}.")))
}

/// Returns the strings of a secret file that are masked. A value such as `postgres` is an ordinary word elsewhere, so
/// it is masked only together with its name.
fn values_in(text: &str) -> impl Iterator<Item = &str> {
    let is_distinct = |value: &&str| {
        let is_mixed = value.contains(|sign: char| sign.is_ascii_digit()) && value.contains(char::is_alphabetic);
        value.len() >= 8 && is_mixed || value.len() >= 20
    };
    let named = regex!(
        r#"(?i)[\w.-]*(?:key|token|secret|pass|pwd|credential|auth)[\w.-]*["']?[ \t]*[:=][ \t]*["']?([^\r\n"']+)"#
    );
    let named = named.captures_iter(text).filter_map(|it| it.get(0).zip(it.get(1)));
    let named = named.map(|(whole, value)| {
        if value.as_str().contains(|sign: char| !sign.is_alphabetic()) && value.len() >= 6 { value } else { whole }
    });
    let others = regex!(r#"(?m)(?:^|[=:\s"',])([\w+/~!#$%^&*.-]+)=*(?:$|[\s"',@])"#).captures_iter(text);
    let others = others.filter_map(|it| Some(it.get(1)?.as_str())).filter(|value| !value.starts_with(['/', '#', '-']));
    named.map(|found| found.as_str().trim_end()).chain(others.filter(is_distinct))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn secret_files_are_known_by_their_names() {
        let secret = ".env .env.local prod.env a/secrets.yaml credentials.json id_ed25519 tls.key secrets/db passwords.csv \
            .env~ prod.env.bak secrets.yml.orig id_rsa.old terraform.tfstate.backup";
        assert_eq!(secret.split(' ').find(|path| !is_secret_name(path)), None);
        let ordinary = ".env.example env.py secrets.rs token.go id_rsa.pub secret-santa.md tokenizer.json keys.js";
        assert_eq!(ordinary.split(' ').find(|path| is_secret_name(path)), None);
    }

    #[test]
    fn no_search_shows_a_secret_file_and_only_a_local_model_reads_one_unasked() {
        let scratch = Scratch::with(&[("prod.env", "DB_PASSWORD=heron\n"), ("app.py", "pass\n")]);
        scratch.link("settings", "prod.env");
        assert_eq!(scratch.call("file_grep", json!({"pattern": "heron"})), "No matches.");
        assert!(!scratch.call("file_search", json!({"query": "DB_PASSWORD"})).contains("heron"));
        assert!(scratch.call("file_read", json!({"path": "prod.env"})).contains("heron"));
        scratch.workspace.secrets().guard_secrets(true, []);
        for tool in ["file_read", "file_grep", "file_edit", "file_append", "file_copy"] {
            let path = if tool == "file_copy" { "prod.env" } else { "settings" };
            let arguments =
                json!({"path": path, "pattern": "D", "find": "D", "replace": "E", "content": "x", "to": "b"});
            assert_eq!(scratch.plan(tool, arguments).unwrap_err(), ToolError::Secret("prod.env".into()), "{tool}");
        }
    }

    #[test]
    fn values_are_masked_unless_the_user_has_given_them() {
        let env = "DB_PASSWORD=postgres\nAPI_TOKEN=\"zebra-77\"\nURL=pg://app:s3cr3t-w0rd@db/app\nMODE=production\n";
        let scratch = Scratch::with(&[(".env", env), (".gitignore", ".env")]);
        scratch.workspace.secrets().guard_secrets(true, []);
        let masks = scratch.workspace.secrets().masks("", "");
        let masked = masks.apply("DB_PASSWORD=postgres, zebra-77 or s3cr3t-w0rd for postgres in production");
        assert_eq!(masked.replace(MASK, "_"), "_, _ or _ for postgres in production");
        assert_eq!(scratch.workspace.secrets().masks("Is zebra-77 valid?", "").apply("zebra-77"), "zebra-77");
        assert_eq!(masks.apply("-MODE=earlier\n+OTHER=1").replace(MASK, "_"), "-MODE=_\n+OTHER=1");
        scratch.workspace.secrets().release_secret(".env");
        assert_eq!(scratch.workspace.secrets().masks("", "").apply(env), env);
    }

    #[test]
    fn masks_are_reused_until_a_secret_file_changes() {
        let scratch = Scratch::with(&[(".env", "API_TOKEN=zebra-77\n")]);
        let secrets = scratch.workspace.secrets();
        secrets.guard_secrets(true, []);
        assert!(Arc::ptr_eq(&secrets.masks("", ""), &secrets.masks("", "")));
        scratch.put(".env", "API_TOKEN=giraffe-88\n");
        assert_eq!(secrets.masks("", "").apply("giraffe-88"), MASK);
    }
}
