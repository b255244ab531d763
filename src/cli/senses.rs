//! The pulled vision and speech models, for the tools that read scans, images and recordings.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::run::Nearest;
use claw_assistant::Models;
use claw_chat::Model;
use claw_engine::store::Store;
use claw_engine::{Transcriber, machine};
use claw_home::Home;
use claw_speech::{Audio, Options, Progress};
use claw_tools::{Note, SenseModels};

#[derive(Debug)]
struct PulledModels(Home);

pub fn pulled_models(home: &Home) -> Arc<dyn SenseModels> {
    Arc::new(PulledModels(home.clone()))
}

impl SenseModels for PulledModels {
    fn has_vision(&self) -> bool {
        Store::new(&self.0).best_seeing(0).is_ok()
    }

    fn has_speech(&self) -> bool {
        Transcriber::installed(&self.0).is_ok()
    }

    fn open_vision(&self) -> BoxFuture<'_, Result<Box<dyn Model>, String>> {
        Box::pin(async {
            // The chat model is loaded already. A third of what it leaves is kept for the KV cache and the buffers.
            let room = machine::memory().available / 3 * 2;
            let file = Store::new(&self.0).best_seeing(room).map_err(|error| error.to_string())?;
            let (model, _) = Nearest(self.0.clone()).open(Some(&file.name)).await.map_err(|it| format!("{it:#}"))?;
            match model.is_remote() {
                true => Err(format!("{} is also a provider's model, which would get your files", file.name)),
                false => Ok(model),
            }
        })
    }

    fn transcribe(&self, bytes: Arc<[u8]>, note: Note) -> BoxFuture<'_, Result<String, String>> {
        let report = move |Progress { seconds, total, .. }: Progress| {
            let total = total.map(|total| format!(" of {}", minutes(total))).unwrap_or_default();
            note(format!("Transcribing: {}{total}.", minutes(seconds)));
        };
        Box::pin(async move {
            let transcriber = Transcriber::installed(&self.0).map_err(|error| error.to_string())?;
            let transcript = transcriber.transcribe(Audio::Bytes(bytes.to_vec()), Options::default(), report).await;
            let transcript = transcript.map_err(|error| error.to_string())?;
            let line =
                |segment: &claw_speech::Segment| format!("({}) {}\n", minutes(segment.start), segment.text.trim());
            let damage = transcript.is_damaged.then(|| "(A part of the recording is damaged.)\n".to_owned());
            Ok(transcript.segments.iter().map(line).chain(damage).collect())
        })
    }
}

/// Formats a time in a recording as `12:05`.
fn minutes(seconds: f64) -> String {
    format!("{}:{:02}", seconds as u64 / 60, seconds as u64 % 60)
}
