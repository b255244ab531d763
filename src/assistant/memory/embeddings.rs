//! Computes embeddings for notes and passages, with an embedding model that the user has pulled.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use anyhow::Context;
use futures_util::future::BoxFuture;

use claw_content::index::{Embedding, packed};
use claw_home::Home;
use claw_util::locked;

/// Similarity threshold for related texts. With all-minilm, texts on the same subject mostly score above it, and others
/// below.
pub const RELATED: f32 = 0.35;
/// The preferred embedding model, since it covers about 50 languages. If it is not installed, the smallest is used.
pub const MULTILINGUAL: &str = "paraphrase-multilingual";

static FINDER: OnceLock<Finder> = OnceLock::new();

/// Returns the embedding model that a home should use, without loading it.
type Finder = fn(&Home) -> Option<Box<dyn EmbeddingModel>>;

/// A model that turns texts into vectors. The engine provides it, so this crate builds without llama.cpp.
pub trait EmbeddingModel: Send + Sync {
    /// Returns the key under which the model's vectors are stored.
    fn key(&self) -> String;
    fn path(&self) -> PathBuf;
    fn embed(&self, texts: Vec<String>) -> BoxFuture<'_, anyhow::Result<Vec<Vec<f32>>>>;
}

/// Sets how this process finds embedding models. Until it is called, searches use keywords only.
pub fn find_embedding_models_with(finder: Finder) {
    FINDER.get_or_init(|| finder);
}

/// A home's embedding model, if it has one.
pub struct Embeddings {
    model: Option<Box<dyn EmbeddingModel>>,
}

impl Embeddings {
    pub fn of(home: &Home) -> Self {
        Self { model: FINDER.get().and_then(|find| find(home)) }
    }

    /// Like [`Self::of`], but concurrent users of the same model share one loaded copy.
    pub fn shared(home: &Home) -> Arc<Self> {
        static IN_USE: Mutex<Weak<Embeddings>> = Mutex::new(Weak::new());
        let identity = |embeddings: &Self| embeddings.model.as_ref().map(|model| (model.path(), model.key()));
        let own = Self::of(home);
        let mut in_use = locked(&IN_USE);
        let shared = in_use.upgrade().filter(|it| identity(it) == identity(&own)).unwrap_or_else(|| Arc::new(own));
        *in_use = Arc::downgrade(&shared);
        shared
    }

    /// Returns the shared model for a workspace's index, or `None` if no model is installed.
    pub fn for_index(home: &Home) -> Option<Arc<dyn Embedding>> {
        let embeddings = Self::shared(home);
        if embeddings.model.is_some() { Some(embeddings) } else { None }
    }

    /// Returns the key under which the model's vectors are stored, or `None` if no model is installed.
    pub fn model(&self) -> Option<String> {
        self.model.as_ref().map(|model| model.key())
    }

    pub(super) async fn vectors(&self, texts: Vec<String>) -> anyhow::Result<Vec<Vec<u8>>> {
        let model = self.model.as_ref().context("no embedding model is installed")?;
        Ok(model.embed(texts).await?.iter().map(|vector| packed(vector)).collect())
    }
}

impl Embedding for Embeddings {
    fn name(&self) -> String {
        self.model().unwrap_or_default()
    }

    fn embed(&self, texts: Vec<String>) -> Option<Vec<Vec<u8>>> {
        // The model runs on its own threads, so this thread can block. Without `unconstrained`, tokio would ask it to
        // yield inside a task, which it cannot do.
        let vectors = futures_executor::block_on(tokio::task::unconstrained(self.vectors(texts)));
        vectors.inspect_err(|error| tracing::warn!("the search uses only keywords: {error:#}")).ok()
    }
}
