//! Repairs of `config.toml`.

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::edit::Edit;
use super::{Fix, Helper, nearest};
use claw_chat::Message;
use claw_home::{Config, Home, HomeError, keys, parse_toml, read_text};
use claw_prompts::{PlainModel, Prompts};
use claw_settings::{Fault, faults};

const VALUE_TOKENS: usize = 100;

/// Mends a line that keeps the file from being read. No model can help, since the file names the model.
pub fn fix_line(home: &Home, number: usize, fault: &str) -> anyhow::Result<Fix> {
    let (file, text) = (home.config_file(), read_text(&home.config_file())?);
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let line = *lines.get(number - 1).context("the file ends too early; edit it by hand")?;
    let (content, ending) = line.split_at(line.trim_end().len());

    // serde's message has the unknown word, and then those that it expects.
    let mut named = regex!("`([^`]+)`").captures_iter(fault).filter_map(|it| Some(it.get(1)?.as_str()));
    let respelled = named.next().and_then(|given| {
        let name = nearest(given, named)?;
        Some((content.replacen(given, name, 1), format!("{given} is unknown, and {name} is the nearest name.")))
    });
    let retyped = content.split_once('=').into_iter().flat_map(|(name, value)| {
        let bare = value.trim().trim_matches(['"', '\'', '“', '”']);
        [
            (format!("{name}= {}", bare.to_lowercase()), "A number, true and false stand without quotes.".to_owned()),
            (format!("{name}= {}", json!(bare)), "A text stands in straight quotes.".to_owned()),
        ]
    });
    // Without its heading, a table's settings would fall to the table above.
    let disabled = (!content.trim_start().starts_with('['))
        .then(|| (format!("# {content}"), "This line cannot be read. Without it, the default applies.".to_owned()));

    for (content, reason) in respelled.into_iter().chain(retyped).chain(disabled) {
        let new = format!("{}{content}{ending}{}", lines[..number - 1].concat(), lines[number..].concat());
        let check = match parse_toml::<Config>(&file, &new) {
            Ok(_) => "the file can be read with this change".to_owned(),
            Err(HomeError::Toml { line, .. }) if line != number => {
                format!("this line can be read then; line {line} fails next")
            }
            Err(_) => continue,
        };
        return Ok(Fix { edit: Edit::between(&file, &text, &new), reason, check });
    }
    bail!("no small change makes that line readable; edit it by hand")
}

/// Has the model restate a value that cannot work, or else proposes to go without it.
pub async fn fix_value(home: &Home, Fault { key, message }: &Fault, helper: &Helper<'_>) -> anyhow::Result<Fix> {
    let value =
        home.setting(Some(key)).ok().flatten().context("only you know what it should be; set it with `claw config`")?;
    ensure!(!keys::is_key_name(key), "claw cannot know a key; set it with `claw config set`");
    let prompts = Prompts::default();
    let prompt = prompts.fill("repair-value.md", &json!({"key": key, "value": keys::masked(&value), "error": message}));
    let restated = async {
        let mut model = PlainModel::new(helper.model().await.ok()?, &prompts, |_| {});
        model.line(vec![Message::user(prompt.ok()?)], VALUE_TOKENS).await.ok()?.filter(|it| !it.contains(keys::MASK))
    };
    let candidates = [
        restated
            .await
            .map(|value| (Some(value), "The model has restated the value in the form that the setting takes.")),
        Some((None, "This value cannot work. Without it, the default applies.")),
    ];
    let (text, old_faults) = (read_text(&home.config_file())?, faults(home, &home.config()?));
    for (value, reason) in candidates.into_iter().flatten() {
        let mut draft = home.settings_writer()?.draft()?;
        let is_harmless = |fault: &Fault| !fault.is_in(key) && old_faults.contains(fault);
        if draft.set(key, value.as_deref().map(str::trim)).is_ok()
            && draft.config().is_ok_and(|it| faults(home, &it).iter().all(is_harmless))
        {
            let edit = Edit::between(&home.config_file(), &text, &draft.text());
            return Ok(Fix {
                edit,
                reason: reason.to_owned(),
                check: "the setting is valid with this change".to_owned(),
            });
        }
    }
    bail!("no value was found that works; set it with `claw config set`")
}
