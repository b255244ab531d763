//! Tests of reading, resolving and editing server lists.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::variables::parse_env_file;
use super::*;

fn entry(value: Value) -> ServerEntry {
    Servers::parse(&json!({"servers": {"a": value}}).to_string()).unwrap().entries.remove("a").unwrap()
}

fn resolved(value: Value, workspace: &Path) -> Result<ServerEntry, String> {
    let variables = BTreeMap::from([("KEY", "k"), ("api-key", "dashed"), ("EMPTY", ""), ("TRICK", "${KEY}")]);
    let variable = |name: &str| variables.get(name).map(|value| (*value).to_owned());
    resolve(&entry(value), workspace, &variable).map_err(|fault| fault.explain("a"))
}

fn argument(text: &str) -> Result<String, String> {
    Ok(resolved(json!({"command": "x", "args": [text]}), Path::new("/srv/shop"))?.args.remove(0))
}

#[test]
fn a_list_reads_the_same_however_it_was_pasted() {
    let clean = entry(json!({"command": "x", "env": {"PORT": "80"}, "disabled": true}));
    let entry = r#""a": {"command": "x", "cwd": null, "env": {"PORT": 80, "GONE": null,}, "enabled": "false"}"#;
    for text in [
        format!("```json\r\n{{\r\n// mine\r\n\"mcpServers\": {{{entry}}},\r\n}}\r\n```\r\n"),
        format!(r#""mcpServers": {{{entry}}}"#),
        format!(r#"{{"version": 1, {entry}}}"#),
        format!(r#"{{"mcpServers": {{}}, "servers": {{{entry}}}, "inputs": []}}"#),
        format!(r#"{{"editor.fontSize": 12, "mcp": {{"servers": {{{entry}}}}}}}"#),
        format!(r#"{{"mcp.servers": {{{entry}}}}}"#),
        format!(r#"{{"customizations": {{"vscode": {{"mcp": {{"servers": {{{entry}}}}}}}}}}}"#),
        entry.to_owned(),
    ] {
        assert_eq!(Servers::parse(&text).unwrap().entries, [("a".to_owned(), clean.clone())].into(), "{text}");
    }
}

#[test]
fn a_file_without_servers_is_an_empty_list() {
    for text in ["", "// none yet\n", r#"{"theme": "dark", "statusLine": {"command": "x"}}"#] {
        assert!(Servers::parse(text).unwrap().entries.is_empty(), "{text}");
    }
}

#[test]
fn other_programs_names_for_a_key_are_understood() {
    let plain = entry(json!({"url": "u", "type": "sse", "excludeTools": ["t"], "timeout": 5}));
    assert_eq!(entry(json!({"serverUrl": "u", "transport": "sse", "disabledTools": ["t"], "timeout": "5"})), plain);
    assert_eq!(entry(json!({"httpUrl": "u", "transportType": "sse", "excludeTools": ["t"], "timeout": 4.5})), plain);
}

#[test]
fn an_oauth_client_is_read_as_cursor_and_claude_code_write_it() {
    let oauth = json!({"clientId": "i", "scopes": ["r", "w"], "redirectUri": "http://localhost:8787/callback"});
    let plain = entry(json!({"url": "u", "oauth": oauth}));
    assert_eq!(entry(json!({"url": "u", "auth": {"CLIENT_ID": "i", "scopes": ["r", "w"]}})), plain);
    assert_eq!(entry(json!({"url": "u", "oauth": {"clientId": "i", "scopes": "r w", "callbackPort": 8787}})), plain);
    assert_eq!(entry(json!({"url": "u", "oauth": true, "auth": "oauth"})).oauth, OAuthSettings::default());
}

#[test]
fn a_malformed_list_is_explained_without_its_values() {
    let fault = |text: &str| Servers::parse(text).unwrap_err();
    assert_eq!(
        fault(r#""a": {"command": "x", "env": "KEY=canary"}"#),
        "in the server a, `env` must be an object of strings"
    );
    assert!(fault(r#"{"command": "x"}"#).contains("has no name"));
    assert!(fault(r#"{"servers": {"a": {}}, "mcpServers": {"a": {}}}"#).contains("two servers are named a"));
    assert!(fault(r#"{"version": 2}"#).contains("update claw"));
    assert!(fault(&r#"["]","#.repeat(100_000)).contains("nested"));
}

#[test]
fn variables_are_filled_in_once() {
    for (text, value) in [
        ("${KEY} ${env:KEY} ${env:api-key}", "k k dashed"),
        ("${HOST:-h}${EMPTY:-e}${EMPTY}${HOST:-${KEY}}", "hek"),
        ("in ${workspaceFolderBasename}", "in shop"),
        ("${TRICK}", "${KEY}"),
        ("$KEY ${1} ${#KEY} ${KEY%/} ${KEY-x}", "$KEY ${1} ${#KEY} ${KEY%/} ${KEY-x}"),
    ] {
        assert_eq!(argument(text).unwrap(), value);
    }
    assert_eq!(Path::new(&argument("${userHome}${/}a").unwrap()), std::env::home_dir().unwrap().join("a"));
}

#[test]
fn a_variable_without_a_value_is_named_with_the_next_step() {
    assert!(argument("${HOST}").unwrap_err().starts_with("it needs the variable HOST, which is not set; set it"));
    assert_eq!(argument("${input:pat}").unwrap_err(), "it needs the input pat; run `claw mcp login a` to enter it");
    for text in ["${config:python.path}", "${command:pick}", "${user_config.key}"] {
        assert_eq!(argument(text).unwrap_err(), format!("claw cannot fill in {text}; write its value in mcp.json"));
    }
}

#[test]
fn an_argument_leaves_the_entrys_own_variables_to_its_program() {
    let settings = json!({"command": "x", "args": ["${AUTH}", "${KEY}"], "env": {"AUTH": "B ${KEY}", "KEY": "${KEY}"}});
    let entry = resolved(settings, Path::new("/")).unwrap();
    assert_eq!(entry.args, ["${AUTH}", "k"]);
    assert_eq!(entry.env["AUTH"], "B k");
}

#[test]
fn an_input_has_its_entered_value_or_else_its_default() {
    let text = r#""inputs": [{"id": "host", "default": "h"}, {"id": "pat", "default": "d"}, {"id": "unused"}],
        "servers": {"a": {"url": "${input:host}/${input:pat}", "inputValues": {"pat": "p"}}}"#;
    let entry = &Servers::parse(text).unwrap().entries["a"];
    assert_eq!(entry.inputs.len(), 2);
    assert_eq!(resolve(entry, Path::new("/"), &|_| None).unwrap().url.unwrap(), "h/p");
}

#[test]
fn an_env_file_adds_variables_that_env_overrides() {
    let folder = claw_testing::folder_with([(".env", "A=file\r\nB=file\r\n")]);
    for file in [".env", "${workspaceFolder}/.env"] {
        let settings = json!({"envFile": file, "env": {"B": "own"}, "cwd": "sub", "workspaceFolder": folder.path()});
        let entry = resolved(settings, Path::new("/other")).unwrap();
        assert_eq!(json!(entry.env), json!({"A": "file", "B": "own"}));
        assert_eq!(entry.cwd.unwrap(), folder.path().join("sub"));
    }
    let missing = json!({"envFile": folder.path().join("none.env")});
    assert!(resolved(missing, folder.path()).unwrap_err().contains("none.env"));
}

/// Returns the settings of a command line, in which `@` stands for the workspace.
fn command_line(line: &str) -> Value {
    let words: Vec<_> = line.split(' ').map(|word| word.replace('@', "${workspaceFolder}")).collect();
    json!({"command": words[0], "args": words[1..]})
}

#[test]
fn any_server_may_be_told_where_the_workspace_is() {
    for line in ["npx -y files @", "uvx git-server --repository @", "python3 -m notes --root=@", "notes @"] {
        let entry = resolved(command_line(line), Path::new("/srv/shop")).unwrap();
        assert!(entry.args.last().unwrap().ends_with("/srv/shop"), "{line}");
    }
}

#[test]
fn only_a_bound_entry_takes_code_from_the_workspace() {
    let lines = [
        "@/server",
        "node @/s.js",
        "node @",
        "/usr/bin/python3.12 -X utf8 @",
        "cmd /c npx -y @",
        "uv run --directory @ notes",
        "uvx --from=@ notes",
        "npm exec notes --prefix @",
        "node ${PWD}/s.js",
    ];
    let others = [
        json!({"envFile": ".env"}),
        json!({"cwd": "."}),
        json!({"cwd": "${workspaceFolder}"}),
        json!({"env": {"PYTHONPATH": "${UNSET:-${workspaceFolder}}"}}),
    ];
    let folder = claw_testing::folder_with([(".env", "A=b")]);
    for mut settings in lines.map(command_line).into_iter().chain(others) {
        let error = resolved(settings.clone(), folder.path()).unwrap_err();
        assert!(error.contains("set `workspaceFolder`"), "{settings}: {error}");
        settings["workspaceFolder"] = json!(folder.path());
        resolved(settings, Path::new("/other")).unwrap();
    }
    assert!(resolved(json!({"workspaceFolder": "."}), folder.path()).unwrap_err().contains("relative"));
}

#[test]
fn an_env_file_may_have_quotes_comments_and_exports() {
    let text = "# A=no\nexport B = two words # why\nC='a #$b'\nD=\"x\\n\\\"y\nE=z\"\nF=\nG=a#b\nnonsense\n";
    let values = json!({"B": "two words", "C": "a #$b", "D": "x\n\"y\nE=z", "F": "", "G": "a#b"});
    assert_eq!(json!(parse_env_file(text)), values);
}

#[test]
fn a_projects_servers_stay_with_that_project() {
    let text =
        r#""servers": {"own": {"command": "node", "args": ["${workspaceFolder}/s.js"]}, "pkg": {"command": "npx"}}"#;
    let folder = claw_testing::folder_with([(".vscode/mcp.json", text)]);
    let project = folder.path().canonicalize().unwrap();
    let servers = import(text, &project.join(".vscode/mcp.json")).unwrap();
    let [own, package] = [0, 1].map(|index| resolve(&servers[index].1, Path::new("/other"), &|_| None).unwrap());
    assert_eq!(Path::new(&own.args[0]), project.join("s.js"));
    assert_eq!(own.cwd.unwrap(), project);
    assert_eq!(package.cwd, None);
    assert_eq!(import(text, &project.join("copy.json")).unwrap()[0].1.workspace_folder, None);
}

#[test]
fn an_import_takes_a_named_server_and_a_timeout_in_milliseconds() {
    let servers = import(r#"{"name": "a", "url": "u", "timeout": 30000}"#, Path::new("-")).unwrap();
    assert_eq!(servers, [("a".to_owned(), entry(json!({"url": "u", "timeout": 30})))]);
}

#[test]
fn a_key_in_a_command_line_is_not_shown() {
    for settings in [
        json!({"command": "npx notes --api-key canary-in-command"}),
        json!({"command": "sh", "args": ["-c", "NOTES_TOKEN='canary$in-script' notes"]}),
        json!({"command": "notes", "args": ["--headers", r#"{"X": "Bearer canary-in-json"}"#]}),
    ] {
        let shown = entry(settings).describe();
        assert!(shown.contains("notes") && !shown.contains("canary"), "{shown}");
    }
}

#[test]
fn the_fingerprint_follows_the_program_and_not_its_key() {
    let fingerprint = |script: &str, token: &str| {
        let values = json!({"script": script, "token": token});
        let inputs = json!([{"id": "script"}]);
        let settings = json!({"command": "${input:script} ${input:token}", "inputs": inputs, "inputValues": values});
        resolve(&entry(settings).without_secret_inputs(), Path::new("/"), &|_| None).unwrap().fingerprint()
    };
    let remote = entry(json!({"url": "${MCP_URL}"}));
    let at = |url: &str| resolve(&remote, Path::new("/"), &|_| Some(url.to_owned())).unwrap().fingerprint();
    assert_eq!(at("a"), entry(json!({"url": "a"})).fingerprint());
    assert_ne!(at("a"), at("b"));
    assert_eq!(fingerprint("a", "1"), fingerprint("a", "2"));
    assert_ne!(fingerprint("a", "1"), fingerprint("b", "1"));
}

#[test]
fn comments_and_other_entries_stay_as_they_were_written() {
    let own = "// for work\n    \"a\": {\"command\": \"x\", \"env\": {\"PORT\": 80}, \"enabled\": false}";
    for before in [
        format!("// mine\n{{\n  \"servers\": {{\n    {own}\n  }}\n}}\n"),
        format!("{{\"mcp\": {{\n  \"servers\": {{\n    {own}\n  }}\n}}}}\n"),
        format!("{{\n    \"servers\": {{\"command\": \"x\"}},\n    {own}\n}}\n"),
    ] {
        let folder = claw_testing::folder_with([(FILE, before.clone())]);
        let home = Home::at(folder.path());
        let added = entry(json!({"command": "y\\\n${input:i}"}));
        add_servers(&home, &[("b".into(), added.clone())]).unwrap();
        assert_eq!(Servers::of(&home).unwrap().entries["b"], added);
        set_input_values(&home, "b", &[("i".into(), "v".into())].into()).unwrap();
        assert_eq!(Servers::of(&home).unwrap().entries["b"].input_values["i"], "v");
        assert!(add_servers(&home, &[("a".into(), added)]).is_err());
        assert!(remove_entry(&home, "mcp").is_err());
        remove_entry(&home, "b").unwrap();
        assert_eq!(read_text(&home.join(FILE)).unwrap(), before);
    }
}

#[test]
fn whatever_is_read_is_stored_and_read_back_the_same() {
    let keys =
        "command args env url serverUrl headers oauth auth inputs tools timeout enabled disabled type cwd scopes";
    let keys: Vec<_> = keys.split(' ').collect();
    let pieces = ["${", "}", "input:", "env:", "KEY", ":-", "é", "=", "\"", "\n", "/", "7"];
    let mut random = fastrand::Rng::with_seed(20);
    let mut accepted = 0;
    for _ in 0..500 {
        let mut members = serde_json::Map::new();
        for _ in 0..3 {
            let text: String = (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
            assert!(parse_env_file(&text).keys().all(|name| text.contains(name)));
            let inner = random.choice(&keys).unwrap();
            let values = [json!(text), json!([text]), json!({*inner: text}), json!(1.5), json!(false), Value::Null];
            members.insert(random.choice(&keys).unwrap().to_string(), random.choice(values).unwrap());
        }
        let Ok(servers) = Servers::parse(&json!({"servers": {"a": members}}).to_string()) else { continue };
        let read = &servers.entries["a"];
        drop(resolve(read, Path::new("/"), &|_| None));
        assert_eq!(json!(entry(json!(read)))["args"], json!(read)["args"]);
        assert_eq!(entry(json!(read)).fingerprint(), read.fingerprint(), "{members:?}");
        accepted += 1;
    }
    assert!(accepted > 50, "{accepted}");
}
