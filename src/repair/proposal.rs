//! The list of proposals, and a person's decisions on them.

use anyhow::{Context, bail};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Fix;
use super::edit::Edit;
use claw_background::{Decision, OutgoingMessage, Queue, QueueError, QueueTx, channel_fault};
use claw_home::{Format, json_column, keys};
use claw_prompts::fenced;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    version: Format,
    #[serde(skip)]
    pub id: i64,
    pub state: State,
    pub created: i64,
    /// What has failed, such as "the hook notify.py".
    pub subject: String,
    pub error: String,
    pub reason: String,
    /// How the change was tried, and what came of that.
    pub check: String,
    pub(super) edit: Edit,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Applied,
    Rejected,
    RolledBack,
}

#[derive(Clone, Copy)]
pub struct Proposals<'a>(pub &'a Queue);

impl Proposal {
    pub fn diff(&self) -> String {
        self.edit.diff()
    }

    /// Describes the proposal in Markdown.
    pub fn text(&self) -> String {
        let Self { id, subject, error, reason, check, .. } = self;
        format!(
            "Proposal {id} repairs {subject}.\nError: {error}\nReason: {reason}\n{}\nCheck: {check}",
            fenced(self.diff().trim_end())
        )
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Waiting => "waiting",
            Self::Applied => "applied",
            Self::Rejected => "rejected",
            Self::RolledBack => "rolled back",
        })
    }
}

impl Proposals<'_> {
    /// Returns every proposal, newest first.
    pub fn all(self) -> Result<Vec<Proposal>, QueueError> {
        self.0.read(all)
    }

    pub fn get(self, id: i64) -> anyhow::Result<Proposal> {
        find(self.all()?, id)
    }

    /// Carries out a person's decision, and returns a sentence that says what has happened.
    pub fn decide(self, id: i64, decision: Decision) -> anyhow::Result<String> {
        let decide = |tx: &QueueTx| -> anyhow::Result<String> {
            let proposal = find(all(tx)?, id)?;
            let (state, edit) = match (decision, proposal.state) {
                (Decision::Approve, State::Waiting) => (State::Applied, Some(proposal.edit.clone())),
                (Decision::Reject, State::Waiting) => (State::Rejected, None),
                (Decision::Rollback, State::Applied) => (State::RolledBack, Some(proposal.edit.clone().reversed())),
                (_, state) => bail!("proposal {id} is {state}"),
            };
            let row = json!(Proposal { state, ..proposal }).to_string();
            tx.sql.execute("UPDATE proposals SET proposal = ? WHERE id = ?", params![row, id])?;
            edit.iter().try_for_each(|edit| edit.apply(&self.0.home, tx))?;
            Ok(format!("Proposal {id} is {state}."))
        };
        Ok(self.0.change(|tx| decide(tx).map_err(|error| QueueError::Refused(format!("{error:#}"))))?)
    }

    /// Stores a proposal, and sends it to the owner of each channel.
    pub(super) fn add(
        self,
        subject: String,
        error: String,
        Fix { edit, reason, check }: Fix,
    ) -> anyhow::Result<Proposal> {
        let (reason, created) = (keys::masked_with_likely(&reason), claw_util::now());
        let mut proposal =
            Proposal { version: Format, id: 0, state: State::Waiting, created, subject, error, reason, check, edit };
        let config = self.0.home.config().unwrap_or_default();
        Ok(self.0.change(|tx| {
            tx.sql.execute("INSERT INTO proposals (proposal) VALUES (?)", [json!(proposal).to_string()])?;
            proposal.id = tx.sql.last_insert_rowid();
            let text = format!(
                "{}\n\n/approve {id} applies it, and /reject {id} drops it.",
                proposal.text(),
                id = proposal.id
            );
            for (service, _) in config.channels.all().into_iter().filter(|(it, _)| channel_fault(&config, it).is_none())
            {
                tx.outbox().add(OutgoingMessage::new(service, &text))?;
            }
            Ok(proposal)
        })?)
    }
}

fn all(tx: &QueueTx) -> Result<Vec<Proposal>, QueueError> {
    let mut query = tx.sql.prepare_cached("SELECT id, proposal FROM proposals ORDER BY id DESC")?;
    let rows = query.query_map([], |row| Ok(Proposal { id: row.get(0)?, ..json_column(row, 1)? }))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn find(proposals: Vec<Proposal>, id: i64) -> anyhow::Result<Proposal> {
    proposals
        .into_iter()
        .find(|it| it.id == id)
        .with_context(|| format!("there is no proposal {id}; `claw repair list` shows them"))
}
