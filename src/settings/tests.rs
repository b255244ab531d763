//! Tests of the rules and the editor, on a home of their own.

use tempfile::TempDir;

use super::*;
use claw_assistant::{AgentPermissions, Toolbox};
use claw_background::tools::Caller;
use claw_background::{JobSpec, Kind, Queue, Schedule, now};
use claw_home::{AgentConfig, Home, ProviderConfig};

fn home_with(config: &str) -> (TempDir, Home) {
    let folder = claw_testing::folder_with([("config.toml", config)]);
    let home = Home::at(folder.path());
    (folder, home)
}

fn faulty_keys(home: &Home) -> Vec<String> {
    faults(home, &home.config().unwrap()).into_iter().map(|fault| fault.key).collect()
}

fn agent(id: &str) -> AgentConfig {
    AgentConfig { id: id.into(), ..AgentConfig::default() }
}

#[test]
fn a_file_with_faults_still_opens_and_each_is_named() {
    let (_folder, home) = home_with(
        "heartbeat = { hours = '9am-5pm', zone = 'Mars/Olympus' }\nproviders.box.url = 'not a url'\n\
         [[agents]]\nid = 'a'\ndeny = ['shell']\nworkspace = 'notes'\nmodel = 'gone/model'\nspawn = ['b']\n\
         schedule = { when = 'tomorrow at 9', goal = 'Go' }\n\
         [[webhooks]]\nid = 'w'\ngoal = 'Go'\nto = 'pigeon'",
    );
    let expected = "providers.box.url agents.a.workspace agents.a.model agents.a.deny agents.a.spawn \
        agents.a.schedule.when webhooks.w.token webhooks.w.to heartbeat.hours heartbeat.zone";
    assert_eq!(faulty_keys(&home).join(" "), expected);
}

#[test]
fn the_forms_that_the_docs_show_have_no_fault() {
    let (folder, home) = home_with(
        "model = 'anthropic/m'\nweb.allow = ['nas.lan', 'localhost:3000', '10.0.0.0/8', 'fd00::/8', 'http://a.lan/']\n\
         heartbeat = { hours = '08:00-22:00', zone = 'Europe/Lisbon', to = 'telegram' }\n\
         [providers.anthropic]\n[providers.cluster]\nurl = 'gpu.lan:8000'\nkey_env = 'VLLM_API_KEY'\n\
         [[agents]]\nid = 'main'\nspawn = ['Scribe']\nmodel = 'ollama/qwen3:4b'\n\
         [[agents]]\nid = 'scribe'\nworkspace = '~'\ndeny = ['file_delete*', 'Shell_Run', 'notes_erase', 'notes*']\n\
         schedule = { when = 'fridays at 16:00', goal = 'Go', to = 'telegram' }",
    );
    std::fs::write(folder.path().join("mcp.json"), r#"{"mcpServers": {"notes": {"command": "notes"}}}"#).unwrap();
    assert_eq!(faults(&home, &home.config().unwrap()), []);
}

#[test]
fn a_change_is_refused_for_its_own_fault_and_not_for_an_older_one() {
    let (_folder, home) = home_with("heartbeat.hours = '9am-5pm'\n");
    let editor = Editor::open(&home).unwrap();
    editor.set("think", Some("true")).unwrap();
    for (key, value) in [("heartbeat.hours", "9am-5pm"), ("web.searxng-url", "not a url"), ("providers.box.key", "k")] {
        assert!(matches!(editor.set(key, Some(value)), Err(SettingsError::Invalid(_))), "{key}");
    }
    assert_eq!(home.setting(None).unwrap().unwrap(), "heartbeat.hours = '9am-5pm'\nthink = true\n");
}

#[test]
fn a_file_that_does_not_parse_can_be_mended() {
    let (_folder, home) = home_with("ctx = 0\nthinks = true\n");
    let editor = Editor::open(&home).unwrap();
    editor.set("ctx", Some("512")).unwrap();
    editor.set("thinks", None).unwrap();
    assert!(home.config().is_ok());
}

#[test]
fn a_mistyped_tool_is_answered_with_its_real_name() {
    let (_folder, home) = home_with("");
    let denying = AgentConfig { deny: vec!["shell".into()], ..agent("a") };
    let error = Editor::open(&home).unwrap().save_agent(&denying, None).unwrap_err().to_string();
    assert!(error.contains("agents.a.deny") && error.contains("did you mean shell_run?"), "{error}");
}

#[test]
fn adding_never_overwrites() {
    let config = "providers.Box = { url = 'box.lan', key = 'k' }\n[[agents]]\nid = 'meek'\ntools = 'minimal'\n";
    let (_folder, home) = home_with(config);
    let editor = Editor::open(&home).unwrap();
    let provider = ProviderConfig { url: Some("other.lan".into()), ..ProviderConfig::default() };
    for outcome in [
        editor.save_provider("box", &provider, None),
        editor.save_agent(&agent("Meek"), None),
        editor.save_agent(&agent("main"), None),
    ] {
        assert!(outcome.unwrap_err().to_string().contains("exists already"));
    }
    assert_eq!(home.setting(None).unwrap().unwrap(), config);
}

#[test]
fn an_edit_needs_the_current_revision() {
    let (_folder, home) = home_with("[providers.box]\nurl = 'box.lan' # in the cellar\n");
    let (editor, old) = (Editor::open(&home).unwrap(), home.config().unwrap().providers["box"].clone());
    let with_window = |tokens| ProviderConfig { ctx: Some(tokens), ..old.clone() };
    editor.save_provider("box", &with_window(1), Some(&revision(&old))).unwrap();
    assert!(matches!(
        editor.save_provider("box", &with_window(2), Some(&revision(&old))),
        Err(SettingsError::Stale(_))
    ));
    assert!(matches!(editor.remove_provider("box", Some(&revision(&old)), true), Err(SettingsError::Stale(_))));
    assert_eq!(home.config().unwrap().providers["box"], with_window(1));
    assert!(home.setting(None).unwrap().unwrap().contains("# in the cellar"));
}

#[test]
fn a_known_provider_is_added_by_its_name_alone() {
    let (_folder, home) = home_with("");
    Editor::open(&home).unwrap().save_provider("OpenAI", &ProviderConfig::default(), None).unwrap();
    assert!(home.config().unwrap().providers.contains_key("openai"));
}

#[test]
fn removing_names_what_depends_on_it() {
    let (_folder, home) = home_with(
        "model = 'box/a'\nproviders.box.url = 'box.lan'\nheartbeat.agent = 'scribe'\n[[agents]]\nid = 'scribe'\nmodel = 'Box/b'",
    );
    let spec = JobSpec { words: "Tidy".into(), agents: vec!["scribe".into()], ..JobSpec::default() };
    Queue::of(&home).unwrap().change(|tx| tx.schedules().add(Schedule::new("@daily", None, spec, now())?)).unwrap();
    let editor = Editor::open(&home).unwrap();
    assert_eq!(
        editor.remove_provider("box", None, false).unwrap_err().to_string(),
        "the provider box is used by the default model, the agent scribe"
    );
    assert_eq!(
        editor.remove_agent("scribe", None, false).unwrap_err().to_string(),
        "the agent scribe is used by the heartbeat, schedule 1 (Tidy)"
    );
    editor.remove_agent("scribe", None, true).unwrap();
    assert_eq!(faulty_keys(&home), ["heartbeat.agent"]);
}

#[tokio::test]
async fn every_built_in_tool_can_be_denied() {
    let ((_folder, home), workspace) = (home_with(""), TempDir::new().unwrap());
    let toolbox = Toolbox::persistent(&home, workspace.path(), Default::default()).unwrap();
    let mut registry = toolbox.tool_set(&home, None).await.unwrap().registry;
    let (queue, permissions, folder) = (Queue::of(&home).unwrap(), AgentPermissions::default(), String::new());
    let caller = Caller { queue, permissions, folder, above: Vec::new(), origin: None, chat: None, zone: None };
    for kind in [Kind::Message, Kind::Task] {
        claw_background::tools::register(caller.clone(), kind, &Default::default(), &mut registry);
    }
    for tool in registry.specs() {
        assert_eq!(tool_names::check(&home, &tool.name), Ok(()));
    }
}
