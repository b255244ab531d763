//! Models by name, for work that does not know where they run.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;

use claw_agent::Advisor;
use claw_chat::{Error, Events, Model, Request};
use claw_home::ModelCapabilities;
use claw_home::{Config, Database};
use claw_providers::Provider;

pub trait Models: Send + Sync {
    /// Without a name, it is the default one.
    fn open<'a>(&'a self, name: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>>;
}

/// It takes no memory, and no connection, until it is asked.
struct OnDemand {
    models: Arc<dyn Models>,
    name: String,
    is_remote: bool,
}

/// There is none unless the user has named one.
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

    /// It is not known before then, and the model refuses what does not fit.
    fn window(&self) -> usize {
        usize::MAX
    }
}
