//! Fills in the variables of an entry, and reads its `envFile`.

use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use regex::Captures;

use super::ServerEntry;
use super::arguments::before_workspace;
use crate::Fault;
use claw_home::{keys, read_text};

/// Returns the entry as it is run: with its variables filled in, its `envFile` merged into `env`, and its paths made
/// absolute. `variable` looks a name up in claw's environment.
///
/// `workspace` may be any folder, such as a cloned repository, and a server runs unasked outside the sandbox. So an
/// entry without a `workspaceFolder` may be told where `workspace` is, but takes nothing from it.
pub(crate) fn resolve(
    entry: &ServerEntry,
    workspace: &Path,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<ServerEntry, Fault> {
    let bound = entry.workspace_folder.as_deref().map(claw_home::expanded);
    if bound.as_ref().is_some_and(|folder| !folder.has_root()) {
        return Err(Fault::Unusable("its `workspaceFolder` is relative; write the full path in mcp.json".to_owned()));
    }
    let workspace = bound.as_deref().unwrap_or(workspace);
    let mut scope = Scope { entry, workspace, variable, from_file: BTreeMap::new() };
    if let Some(file) = &entry.env_file {
        let unreadable = |error| Fault::Unusable(format!("{error}; create the file, or mend `envFile` in mcp.json"));
        scope.from_file = parse_env_file(&read_text(&scope.path(file)?).map_err(unreadable)?);
    }
    let mut resolved = entry.clone();
    let ServerEntry { command, args, env, cwd, url, headers, oauth, .. } = &mut resolved;
    let client = [&mut oauth.client_id, &mut oauth.client_secret, &mut oauth.redirect_uri].into_iter().flatten();
    let texts = command.iter_mut().chain(url).chain(env.values_mut()).chain(headers.values_mut());
    for text in texts.chain(client).chain(&mut oauth.scopes) {
        *text = scope.expand(text, false)?;
    }
    for (index, argument) in args.iter_mut().enumerate() {
        *argument = match before_workspace(entry, index) {
            Some(flag) => format!("{flag}{}", workspace.display()),
            None => scope.expand(argument, true)?,
        };
    }
    *cwd = cwd.as_deref().map(|folder| scope.path(folder)).transpose()?;
    for (name, value) in scope.from_file {
        env.entry(name).or_insert(value);
    }
    resolved.register_keys();
    Ok(resolved)
}

struct Scope<'a> {
    entry: &'a ServerEntry,
    workspace: &'a Path,
    variable: &'a dyn Fn(&str) -> Option<String>,
    from_file: BTreeMap<String, String>,
}

impl Scope<'_> {
    fn path(&self, path: &Path) -> Result<PathBuf, Fault> {
        let expanded = path.to_str().map(|text| self.expand(text, false)).transpose()?;
        let path = claw_home::expanded(expanded.as_ref().map_or(path, Path::new));
        if path.has_root() { Ok(path) } else { Ok(self.bound_workspace("a relative `cwd` or `envFile`")?.join(path)) }
    }

    /// Returns the entry's own workspace. If it has none, the error blames `cause`.
    fn bound_workspace(&self, cause: &str) -> Result<&Path, Fault> {
        if self.entry.workspace_folder.is_some() {
            return Ok(self.workspace);
        }
        Err(Fault::Unusable(format!(
            "it uses {cause} in a way that lets any folder that claw runs in supply its code; set `workspaceFolder` \
             in mcp.json, or add it with `claw mcp add --from`"
        )))
    }

    /// Replaces each `${...}`. Values are not expanded again, so they stay text.
    fn expand(&self, text: &str, is_argument: bool) -> Result<String, Fault> {
        let mut fault = None;
        let expanded = regex!(r"\$\{((?:[^{}]|\{[^{}]*\})+)\}").replace_all(text, |found: &Captures| {
            let value = self.value(&found[1], is_argument).map_err(|error| fault.get_or_insert(error));
            value.ok().flatten().unwrap_or_else(|| found[0].to_owned())
        });
        fault.map_or(Ok(expanded.into_owned()), Err)
    }

    /// Returns the value of `${reference}`, or `None` if it is left for the program to expand.
    fn value(&self, reference: &str, is_argument: bool) -> Result<Option<String>, Fault> {
        let text = |path: &Path| Some(path.display().to_string());
        if let Some(found) = regex!(r"(?s)^((?i:env):)?([A-Za-z_][\w.()-]*)(?::-(.*))?$").captures(reference) {
            let (name, has_prefix) = (&found[2], found.get(1).is_some());
            let workspace = || self.bound_workspace(&format!("${{{reference}}}")).map(text);
            return match name {
                "PWD" => workspace(),
                _ if has_prefix => self.environment(name, found.get(3).map(|it| it.as_str()), false),
                "workspaceFolder" | "workspaceRoot" | "cwd" => workspace(),
                "workspaceFolderBasename" => Ok(text(Path::new(self.workspace.file_name().unwrap_or_default()))),
                "userHome" => Ok(text(&claw_home::expanded(Path::new("~")).components().collect::<PathBuf>())),
                "pathSeparator" => Ok(Some(MAIN_SEPARATOR_STR.to_owned())),
                // Only the installer of a Claude Desktop extension knows these.
                _ if name.starts_with("user_config.") => Err(unknown(reference)),
                // This is a shell's `${NAME-default}`, or a template of the script in an argument.
                _ if is_argument && name.contains(['-', '(', '.']) => Ok(None),
                _ => self.environment(name, found.get(3).map(|it| it.as_str()), is_argument),
            };
        }
        match reference.split_once(':') {
            None if reference == "/" => Ok(Some(MAIN_SEPARATOR_STR.to_owned())),
            Some(("input", id)) => self.input(id).map(Some),
            Some(("command" | "config" | "file" | "workspaceFolder", _)) => Err(unknown(reference)),
            _ => Ok(None),
        }
    }

    fn input(&self, id: &str) -> Result<String, Fault> {
        let declared = self.entry.inputs.iter().find(|input| input.id == id);
        let value = self.entry.input_values.get(id).or(declared.and_then(|input| input.default.as_ref()));
        value.cloned().ok_or_else(|| Fault::InputNeeded(id.to_owned()))
    }

    fn environment(&self, name: &str, default: Option<&str>, is_argument: bool) -> Result<Option<String>, Fault> {
        let own = self.entry.env.get(name);
        let literal = own.filter(|value| !value.contains("${"));
        let outer = (self.variable)(name);
        // A shell or mcp-remote expands the entry's own variables itself, which keeps a key off the command line.
        if is_argument && (literal.is_some() || own.is_some() && outer.is_none()) {
            return Ok(None);
        }
        match (outer.or_else(|| literal.or(self.from_file.get(name)).cloned()), default) {
            (Some(value), default) if !value.is_empty() || default.is_none() => {
                if keys::is_key_name(name) && !Path::new(&value).exists() {
                    keys::register(&value);
                }
                Ok(Some(value))
            }
            (_, Some(default)) => self.expand(default, is_argument).map(Some),
            (_, None) => Err(Fault::Unusable(format!(
                "it needs the variable {name}, which is not set; set it, or write its value in mcp.json"
            ))),
        }
    }
}

fn unknown(reference: &str) -> Fault {
    Fault::Unusable(format!("claw cannot fill in ${{{reference}}}; write its value in mcp.json"))
}

/// Parses lines of `NAME=VALUE`. A value may be quoted, and then span lines. A `$` in it is plain text.
pub(super) fn parse_env_file(text: &str) -> BTreeMap<String, String> {
    let line = regex!(
        r#"(?mRx)^[\ \t]*(?:export[\ \t]+)?([\w.-]+)[\ \t]*=[\ \t]*
        (?:"((?:[^"\\]|\\(?s:.))*)"|'([^']*)'|(.*?))(?:[\ \t]+\#.*)?[\ \t]*$"#
    );
    let unescape = |found: &Captures| found[1].replace('n', "\n").replace('r', "\r");
    let pair = |found: Captures| {
        let value = match (found.get(2), found.get(3).or(found.get(4))) {
            (Some(quoted), _) => regex!(r#"\\([nr"\\])"#).replace_all(quoted.as_str(), unescape).into_owned(),
            (None, plain) => plain.map_or("", |it| it.as_str()).to_owned(),
        };
        (found[1].to_owned(), value)
    };
    line.captures_iter(text).map(pair).collect()
}
