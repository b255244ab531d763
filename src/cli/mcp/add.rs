//! `claw mcp add`: makes entries from a command line, a URL or another program's settings.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anstream::eprintln;
use anyhow::{Context, bail};

use super::login::ask_inputs;
use crate::cli::escape_control_chars;
use claw_home::Home;
use claw_mcp::{Fault, OAuthSettings, ServerEntry, Servers};

#[derive(Debug, clap::Args)]
pub struct Addition {
    /// Name of the server, used as the prefix of its tool names
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// A URL, or a program and its arguments
    #[arg(value_name = "COMMAND|URL", trailing_var_arg = true, required_unless_present_any = ["from", "url"])]
    words: Vec<String>,
    /// URL of the server
    #[arg(long, conflicts_with = "words")]
    url: Option<String>,
    /// An environment variable for the server's program
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    env: Vec<(String, String)>,
    /// An HTTP header to send to the server
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = |text: &str| pair(text, ':'))]
    header: Vec<(String, String)>,
    /// Timeout for startup and for each tool call [default: 30 and 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// OAuth client id, for a server that does not register clients itself
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Redirect URI of that client, such as http://localhost:8787/callback [default: a free port]
    #[arg(long, value_name = "URI")]
    redirect_uri: Option<String>,
    /// Add all the servers in the settings of Claude, Cursor or VS Code; `-` reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    from: Option<PathBuf>,
}

pub fn run(addition: Addition, home: &Home) -> anyhow::Result<()> {
    let added = addition.entries()?;
    claw_mcp::add_servers(home, &added)?;
    let mut stored = Servers::of(home)?.entries;
    stored.retain(|name, _| added.iter().any(|(added, _)| added == name));
    for (name, entry) in &stored {
        eprintln!("{}", escape_control_chars(&format!("added {name}: {}", entry.describe())));
        let Some(missing) = entry.inputs.iter().find(|input| entry.value_of(input).is_none()) else { continue };
        if io::stdin().is_terminal() && !entry.disabled {
            ask_inputs(name, entry, home)?;
        } else {
            eprintln!("note: {}", escape_control_chars(&Fault::InputNeeded(missing.id.clone()).explain(name)));
        }
    }
    Ok(())
}

impl Addition {
    fn entries(self) -> anyhow::Result<Vec<(String, ServerEntry)>> {
        if let Some(file) = self.from {
            let text = match file == Path::new("-") {
                true => claw_home::decode_text(io::stdin()).context("cannot read stdin")?,
                false => claw_home::read_text(&file)?,
            };
            return Ok(claw_mcp::import(&text, &file)?);
        }
        let is_url = |word: &&String| word.starts_with("http://") || word.starts_with("https://");
        let url = self.url.or(self.words.first().filter(is_url).cloned());
        if url.is_some() && self.words.len() > 1 {
            bail!("nothing can follow a URL; put the flags before it");
        }
        // Paths are made absolute, because the program starts in a different folder.
        let lasting = |word: &String| match std::path::absolute(word) {
            Ok(path) if word.contains(['/', '.']) && path.exists() => path.display().to_string(),
            _ => word.clone(),
        };
        let mut words = self.words.iter().map(lasting).filter(|_| url.is_none());
        let (command, args) = (words.next(), words.collect());
        let (env, headers) = (self.env.into_iter().collect(), self.header.into_iter().collect());
        let oauth = OAuthSettings { client_id: self.client_id, redirect_uri: self.redirect_uri, ..Default::default() };
        let entry =
            ServerEntry { command, args, env, url, headers, oauth, timeout: self.timeout, ..ServerEntry::default() };
        Ok(vec![(self.name.unwrap_or_default(), entry)])
    }
}

fn pair(text: &str, sign: char) -> Result<(String, String), String> {
    let (name, value) = text.split_once(sign).ok_or(format!("write it as NAME{sign}VALUE"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
