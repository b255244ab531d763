//! Opens models by name, for code that does not need to know where they run.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;

use claw_agent::Advisor;
use claw_chat::{Error, Events, Model, Request};
use claw_home::{Config, Database, ModelCapabilities};
use claw_providers::Provider;

/// A source of local or remote models.
pub trait Models: Send + Sync {
    /// Opens the named model, or the default model if `name` is `None`.
    fn open<'a>(&'a self, name: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>>;
}

/// A model that is opened only when it gets a request, and so uses no memory or connection until then.
struct OnDemand {
    models: Arc<dyn Models>,
    name: String,
    is_remote: bool,
}

/// Returns the advisor, or `None` if the user has configured no advisor model or there is no database.
pub fn advisor(config: &Config, models: Arc<dyn Models>, database: Option<Database>) -> Option<Advisor> {
    let name = config.advisor.model.clone()?;
    let is_remote = !matches!(Provider::of(config, &name), Ok(None));
    let model = Arc::new(OnDemand { models, name, is_remote });
    Some(Advisor { model, config: config.advisor.clone(), database: database? })
}

impl Model for OnDemand {
    fn chat(&self, request: Request) -> Events {
        let (models, name) = (Arc::clone(&self.models), self.name.clone());
        Box::pin(async_stream::try_stream! {
            let (model, _) = models.open(Some(&name)).await.map_err(|error| Error::Failed(format!("{error:#}")))?;
            let mut events = model.chat(request);
            while let Some(event) = events.next().await {
                yield event?;
            }
        })
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// Returns no limit. The real size is unknown until the model is opened, and the model rejects what does not fit.
    fn window(&self) -> usize {
        usize::MAX
    }
}
