//! The engine's embedding models, for the assistant's memory and the workspace index.

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use claw_assistant::memory::{EmbeddingModel, MULTILINGUAL};
use claw_engine::store::{Installed, Kind, Store};
use claw_engine::{Embedder, Settings};
use claw_home::Home;

/// An installed model that is loaded on first use.
struct LazyEmbedder {
    model: Installed,
    embedder: OnceCell<Embedder>,
}

/// Returns the multilingual embedding model if it is installed, or else the smallest one.
pub fn installed_model(home: &Home) -> Option<Box<dyn EmbeddingModel>> {
    let models = Store::new(home).installed().unwrap_or_default().into_iter();
    let usable = models.filter(|model| model.manifest.kind == Kind::Embedding && model.is_whole());
    let model = usable.min_by_key(|model| (model.manifest.name != MULTILINGUAL, model.manifest.bytes))?;
    Some(Box::new(LazyEmbedder { model, embedder: OnceCell::new() }))
}

impl EmbeddingModel for LazyEmbedder {
    fn key(&self) -> String {
        format!("{} {}", self.model.manifest.name, self.model.manifest.bytes)
    }

    fn path(&self) -> PathBuf {
        self.model.path()
    }

    fn embed(&self, texts: Vec<String>) -> BoxFuture<'_, anyhow::Result<Vec<Vec<f32>>>> {
        Box::pin(async {
            let load = async || Embedder::load(&self.path(), &Settings::default());
            Ok(self.embedder.get_or_try_init(load).await?.embed(texts, true).await?.vectors)
        })
    }
}

#[cfg(test)]
mod tests {
    use claw_assistant::memory::{Memory, find_embedding_models_with};
    use claw_engine::testing::pulled;
    use claw_testing::folder_with;

    use super::*;

    async fn found(home: &Home, query: &str) -> Vec<String> {
        let memory = Memory::new(home, home.database().unwrap());
        memory.search(query, 3).await.unwrap().notes.into_iter().map(|note| note.text).collect()
    }

    #[tokio::test]
    async fn with_an_embedding_model_a_note_is_found_by_its_meaning() {
        find_embedding_models_with(installed_model);
        let folder =
            folder_with([("memory/a.md", "- Drives a red Volvo\n- Is allergic to peanuts\n- Plays the cello\n")]);
        let home = Home::at(folder.path());
        assert_eq!(found(&home, "Which car do I have?").await, [""; 0]);
        std::fs::create_dir(home.join("models")).unwrap();
        claw_util::os::symlink(pulled("all-minilm").parent().unwrap(), home.join("models/all-minilm")).unwrap();
        assert_eq!(found(&home, "Which car do I have?").await, ["Drives a red Volvo"]);
        assert_eq!(found(&home, "what musical instrument").await, ["Plays the cello"]);
    }
}
