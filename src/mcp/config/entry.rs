//! One server's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Fault;
use claw_home::keys;
use claw_util::is_default;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// A file of further variables, which those in `env` override.
    #[serde(skip_serializing_if = "is_default")]
    pub env_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
    /// The project that the entry belongs to. Without it, `${workspaceFolder}` is the folder that claw works in, and is
    /// allowed only as an argument of the server itself.
    #[serde(skip_serializing_if = "is_default")]
    pub workspace_folder: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub oauth: OAuthSettings,
    /// The inputs that the entry refers to as `${input:ID}`.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<Input>,
    /// The values that the user has entered for the inputs, by id.
    #[serde(skip_serializing_if = "is_default")]
    pub input_values: BTreeMap<String, String>,
    /// If set, only the tools with these names are used.
    #[serde(skip_serializing_if = "is_default")]
    pub include_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude_tools: Vec<String>,
    /// Timeout in seconds, for starting the server and for each tool call.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The OAuth client to log in as, for an authorization server that does not register clients dynamically.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthSettings {
    #[serde(alias = "CLIENT_ID", skip_serializing_if = "is_default")]
    pub client_id: Option<String>,
    #[serde(alias = "CLIENT_SECRET", skip_serializing_if = "is_default")]
    pub client_secret: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub scopes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub redirect_uri: Option<String>,
}

/// A value that the user is asked for, in the format of VS Code's `inputs`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    pub id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// True if the value is hidden while it is typed, and masked afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub password: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub options: Vec<String>,
}

impl ServerEntry {
    /// Returns the value of `type`, in lower case and without punctuation.
    pub(crate) fn transport(&self) -> String {
        let name = self.other.get("type").and_then(Value::as_str).unwrap_or_default();
        name.to_lowercase().replace(['-', '_'], "")
    }

    pub(crate) fn http_url(&self) -> Result<Url, Fault> {
        let url = self.url.as_deref().and_then(|url| Url::parse(url).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Fault::Unusable("its `url` is not an http:// or https:// address; give one, or a `command`".to_owned())
        })
    }

    pub(crate) fn allows_tool(&self, name: &str) -> bool {
        let is_in = |names: &Vec<String>| names.iter().any(|it| it == name || it == "*");
        self.include_tools.as_ref().is_none_or(is_in) && !is_in(&self.exclude_tools)
    }

    /// Returns the input's entered value, or else its default.
    pub fn value_of<'a>(&'a self, input: &'a Input) -> Option<&'a String> {
        self.input_values.get(&input.id).or(input.default.as_ref())
    }

    /// Returns the entry with a fixed text as the value of each secret input.
    pub(crate) fn without_secret_inputs(&self) -> Self {
        let declared = self.inputs.iter().filter(|it| is_secret(it)).map(|it| &it.id);
        let secret = declared.chain(self.input_values.keys().filter(|id| keys::is_key_name(id)));
        let mut entry = self.clone();
        entry.input_values.extend(secret.map(|id| (id.clone(), "${secret}".to_owned())));
        entry
    }

    /// Returns a hash that identifies a resolved entry's program. It does not change with the headers, or with an API
    /// key in the variables.
    pub(crate) fn fingerprint(&self) -> String {
        let settings: Vec<_> = self.env.iter().filter(|(name, _)| !keys::is_key_name(name)).collect();
        let mut identity = json!([self.command, self.args, self.cwd, self.url, settings]).to_string();
        let inputs: Vec<_> = self.inputs.iter().filter(|it| !is_secret(it)).map(|it| self.value_of(it)).collect();
        // Stored approvals hold the hash, so it stays the same for an entry that has none of these.
        if self.env_file.is_some() || self.workspace_folder.is_some() || !inputs.is_empty() {
            identity += &json!([self.env_file, self.workspace_folder, inputs]).to_string();
        }
        blake3::hash(identity.as_bytes()).to_hex()[..16].to_owned()
    }

    /// Registers the API keys found in the entry, so that they are masked from then on.
    pub(crate) fn register_keys(&self) {
        // `command`, or the script of a shell, may be a whole command line.
        let split = self.command.iter().chain(&self.args).flat_map(|text| shlex::split(text).unwrap_or_default());
        // The empty word keeps a last flag from being paired with the program.
        let words: Vec<_> = self.args.iter().cloned().chain([String::new()]).chain(split).collect();
        let flags = words.windows(2).filter(|pair| pair[0].starts_with('-')).map(|pair| (&*pair[0], &*pair[1]));
        let flags = flags.filter(|(flag, _)| !flag.contains('='));
        let joined = words.iter().filter_map(|word| word.split_once(['=', ':']));
        let pairs = self.env.iter().chain(&self.headers).map(|(name, value)| (name.as_str(), value.as_str()));
        let named = pairs.chain(flags).chain(joined).filter(|(name, _)| keys::is_key_name(name));
        let named = named.filter_map(|(_, value)| value.split_whitespace().next_back());
        let texts = || self.command.iter().chain(&self.args).chain(&self.url).chain(self.env.values());
        let others = texts().flat_map(|text| keys::in_url(text).chain(keys::likely(text).map(|found| found.as_str())));
        let bearers = texts().flat_map(|text| regex!(r"(?i)\bbearer +([\w.~+/=-]+)").captures_iter(text));
        let bearers = bearers.filter_map(|found| Some(found.get(1)?.as_str()));
        let entered = self.inputs.iter().filter(|it| is_secret(it)).filter_map(|it| self.value_of(it));
        let entered = entered.chain(&self.oauth.client_secret).map(String::as_str);
        let found = named.chain(others).chain(bearers).chain(entered);
        found.filter(|key| !key.contains("${") && !Path::new(key).exists()).for_each(keys::register);
    }

    /// Returns the entry's command line or URL for display, without its variables, headers and URL query, and with keys
    /// masked.
    pub fn describe(&self) -> String {
        self.register_keys();
        // Each word is masked before it is quoted, since quoting can change a key's spelling.
        let words: Vec<_> = self.command.iter().chain(&self.args).map(|word| keys::masked(word)).collect();
        match (&self.command, &self.url) {
            (Some(_), _) => shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
            (None, Some(url)) => keys::masked(url.split('?').next().unwrap_or_default()),
            (None, None) => "(no command or url)".to_owned(),
        }
    }
}

fn is_secret(input: &Input) -> bool {
    input.password || keys::is_key_name(&input.id)
}
