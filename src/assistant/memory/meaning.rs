//! Vectors for notes and passages, from an embedding model that has been pulled.

use std::sync::{Arc, Mutex, Weak};

use anyhow::Context;
use tokio::sync::OnceCell;

use crate::basics::locked;
use crate::content::index::{Embedding, packed};
use crate::engine::{Embedder, Settings};
use crate::home::Home;
use crate::store::{Installed, Store};

/// With all-minilm, texts on one subject are mostly above this, and others below.
pub const RELATED: f32 = 0.35;
/// It knows some 50 languages, and so is preferred. Without it, the smallest is taken.
pub const MULTILINGUAL: &str = "paraphrase-multilingual";

pub struct Meaning {
    model: Option<Installed>,
    embedder: OnceCell<Embedder>,
}

impl Meaning {
    pub fn of(home: &Home) -> Self {
        let models = Store::new(home).installed().unwrap_or_default().into_iter();
        let model = models
            .filter(|it| !it.manifest.chat && it.is_whole())
            .min_by_key(|it| (it.manifest.name != MULTILINGUAL, it.manifest.bytes));
        Self { model, embedder: OnceCell::new() }
    }

    /// The same, but the model is loaded only once for all who use it at one time.
    pub fn shared(home: &Home) -> Arc<Self> {
        static IN_USE: Mutex<Weak<Meaning>> = Mutex::new(Weak::new());
        let (own, mut in_use) = (Self::of(home), locked(&IN_USE));
        let path = |meaning: &Self| meaning.model.as_ref().map(Installed::path);
        let meaning = in_use
            .upgrade()
            .filter(|it| path(it) == path(&own) && it.model() == own.model())
            .unwrap_or_else(|| Arc::new(own));
        *in_use = Arc::downgrade(&meaning);
        meaning
    }

    /// For a workspace's index. `None` without a model.
    pub fn for_index(home: &Home) -> Option<Arc<dyn Embedding>> {
        let meaning = Self::shared(home);
        if meaning.model.is_some() { Some(meaning) } else { None }
    }

    /// What its vectors are kept under.
    pub fn model(&self) -> Option<String> {
        self.model.as_ref().map(|it| format!("{} {}", it.manifest.name, it.manifest.bytes))
    }

    pub(super) async fn vectors(&self, texts: Vec<String>) -> anyhow::Result<Vec<Vec<u8>>> {
        let path = self.model.as_ref().context("no embedding model is installed")?.path();
        let embedder = self.embedder.get_or_try_init(async || Embedder::load(&path, &Settings::default())).await?;
        Ok(embedder.embed(texts, true).await?.vectors.iter().map(|vector| packed(vector)).collect())
    }
}

impl Embedding for Meaning {
    fn name(&self) -> String {
        self.model().unwrap_or_default()
    }

    fn embed(&self, texts: Vec<String>) -> Option<Vec<Vec<u8>>> {
        // The model has threads of its own. Inside a task, tokio would otherwise ask this one to yield, which it cannot.
        let vectors = futures_executor::block_on(tokio::task::unconstrained(self.vectors(texts)));
        vectors.inspect_err(|error| tracing::warn!("the search goes by words alone: {error:#}")).ok()
    }
}
