//! The editor, as one session talks to it.

use std::path::PathBuf;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentChunk, FileSystemCapabilities, PermissionOption, ReadTextFileRequest, RequestPermissionOutcome,
    RequestPermissionRequest, SessionId, SessionNotification, SessionUpdate, ToolCallUpdate, WriteTextFileRequest,
};

pub type Connection = ConnectionTo<Client>;

#[derive(Clone)]
pub struct Editor {
    pub connection: Connection,
    pub session: SessionId,
    pub files: FileSystemCapabilities,
}

impl Editor {
    pub fn update(&self, update: SessionUpdate) {
        // An error means that the editor has gone, which ends the process anyway.
        drop(self.connection.send_notification(SessionNotification::new(self.session.clone(), update)));
    }

    pub fn say(&self, text: impl Into<String>) {
        self.update(SessionUpdate::AgentMessageChunk(chunk(text)));
    }

    /// Asks the user about a call, and returns the id of the option that they chose.
    pub async fn ask(&self, call: ToolCallUpdate, options: Vec<PermissionOption>) -> Option<String> {
        let request = RequestPermissionRequest::new(self.session.clone(), call, options);
        match self.connection.send_request(request).block_task().await.ok()?.outcome {
            RequestPermissionOutcome::Selected(choice) => Some(choice.option_id.to_string()),
            _ => None,
        }
    }

    /// Returns a file's text as the editor has it, saved or not. `None` if the editor does not tell.
    pub async fn buffer(&self, path: PathBuf) -> Option<String> {
        let request = self.files.read_text_file.then(|| ReadTextFileRequest::new(self.session.clone(), path))?;
        Some(self.connection.send_request(request).block_task().await.ok()?.content)
    }

    /// Puts a text into the editor's buffer. An editor that does not take it sees the change on disk.
    pub async fn set_buffer(&self, path: PathBuf, text: String) {
        if self.files.write_text_file {
            drop(
                self.connection
                    .send_request(WriteTextFileRequest::new(self.session.clone(), path, text))
                    .block_task()
                    .await,
            );
        }
    }
}

pub fn chunk(text: impl Into<String>) -> ContentChunk {
    ContentChunk::new(text.into().into())
}
