//! Stores a job's questions to a person, and routes the person's next message to the right job.

use super::error::{Result, refused};
use super::{Answer, Job, JobSpec, Kind, OutgoingMessage, Question, QueueTx, State};

/// Stores a question, marks the job as waiting, and posts the question to the job's chat if it has one.
pub(super) fn ask_person(tx: &QueueTx, id: i64, question: &Question) -> Result<()> {
    let job = tx.edit(id, |job| {
        (job.question, job.answer) = (Some(question.clone()), None);
        job.state = if matches!(job.state, State::Running | State::Queued) { State::Waiting } else { job.state };
    })?;
    let chat = job.spec.chat.as_ref().filter(|_| !job.is_over());
    chat.map_or(Ok(()), |chat| tx.outbox().add(job.asking(chat, question)))
}

/// Stores the answer to the question with this id, and queues its job again unless the job is paused.
pub fn answer_question(tx: &QueueTx, question: u32, answer: Answer) -> Result<Job> {
    let is_asked = |job: &Job| job.open_question().is_some_and(|it| it.id == question);
    let Some(job) = tx.open()?.into_iter().find(is_asked) else { return refused("that is no longer asked") };
    let state = if job.state == State::Paused { State::Paused } else { State::Queued };
    tx.save(Job { state, answer: Some(answer), ..job })
}

/// Handles a person's message in a conversation, whose chat names are `chats`. The message answers the job that is
/// waiting there, or else becomes a new job. Returns the job that received it.
pub fn route_message(tx: &QueueTx, conversation: i64, chats: &[&str], spec: JobSpec) -> Result<Job> {
    let current = tx.current_in(conversation)?;
    let is_here = |job: &Job| {
        job.spec.origin == Some(conversation) || job.spec.chat.as_deref().is_some_and(|it| chats.contains(&it))
    };
    let is_waiting = |job: &Job| job.state == State::Waiting && (job.conversation == conversation || is_here(job));
    let all: Vec<_> = tx.open()?.into_iter().filter(is_waiting).collect();
    let waiting = all.iter().max_by_key(|job| (job.updated, job.id));
    if let Some((job, question)) = waiting.and_then(|job| job.open_question().map(|it| (job, it))) {
        let (is_own, answer) = (job.conversation == conversation, question.read(&spec.words));
        // If there has been another message since the question, a "yes" refers to that message.
        let is_latest =
            is_own || current.as_ref().is_none_or(|it| it.updated <= job.updated || it.created <= job.created);
        let is_meant = match answer {
            _ if !spec.images.is_empty() || spec.is_foreign => false,
            Answer::Words(_) if question.preview.is_some() => is_own && spec.input.is_none(),
            Answer::Words(_) => true,
            _ => is_latest,
        };
        let is_approval = is_meant && question.preview.is_some() && !matches!(answer, Answer::Words(_));
        let is_unsent = |message: &OutgoingMessage| message.approval.is_some_and(|(id, _)| id == question.id);
        if is_approval && (all.len() > 1 || !chats.is_empty() && tx.outbox().pending()?.iter().any(is_unsent)) {
            return refused("it is not clear what that answers; use the buttons of the question");
        } else if is_meant {
            return answer_question(tx, question.id, answer);
        }
    }
    // A message that does not answer the question, such as one with a new attachment, declines it.
    if let Some(job) = current.as_ref().filter(|it| it.state == State::Waiting && it.spec.kind == Kind::Message) {
        tx.cancel(job.id)?;
    }
    if spec.chat.is_none() { queue_message(tx, conversation, spec) } else { tx.add(conversation, spec) }
}

/// Queues a person's message or edit, with no more permissions than the conversation already had.
pub fn queue_message(tx: &QueueTx, conversation: i64, spec: JobSpec) -> Result<Job> {
    let JobSpec { agents, above, .. } = tx.current_in(conversation)?.map(|job| job.spec).unwrap_or_default();
    tx.add(conversation, JobSpec { agents, above, ..spec })
}
