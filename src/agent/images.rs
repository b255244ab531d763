//! Gets a conversation's images to the model: as they are if it can see, and otherwise as text from a vision model.

use super::Frontend;
use super::intent::{Intent, Wants};
use super::run::Run;
use claw_chat::{Error, MAX_IMAGES};
use claw_tools::{Context, ToolError};

/// The words of a goal that came as an image alone.
pub const WORDS_FOR_IMAGE: &str = "What is in this image?";

/// Loads the images that this run needs, and marks those that the model gets: the latest that compaction has left.
pub fn prepare(run: &mut Run<'_>) -> Result<(), Error> {
    let sees = run.model.sees_images();
    let conversation = &mut run.session.conversation;
    let count = conversation.current().images.len();
    if count > MAX_IMAGES {
        return Err(Error::InvalidRequest(format!(
            "there are {count} images, but the limit is {MAX_IMAGES}; send fewer"
        )));
    }
    let last = conversation.goals.len() - 1;
    let first = if sees { conversation.cuts.imageless.min(last) } else { last };
    conversation.goals.iter_mut().flat_map(|goal| &mut goal.images).for_each(|image| image.is_shown = false);
    let images = conversation.goals[first..].iter_mut().flat_map(|goal| &mut goal.images);
    for image in images.rev().take(MAX_IMAGES) {
        image.is_shown = sees;
        if let Some(log) = &run.session.log {
            log.load(image).map_err(|error| Error::Failed(error.to_string()))?;
        }
    }
    Ok(())
}

/// True if the current goal's images have to be read as text: for a blind model, or for the tools of a small model,
/// which write files from prompts of their own.
pub async fn need_reading(run: &mut Run<'_>, frontend: &mut impl Frontend) -> bool {
    let goal = run.session.goal();
    if goal.images.is_empty() || !run.model.sees_images() {
        return !goal.images.is_empty();
    } else if !run.setup.options.tools || !run.setup.options.asks_first() {
        return false;
    }
    let intent = run.choose("input", &goal.words, frontend).await.map(Intent::of);
    run.session.goal_mut().intent = intent.filter(|intent| intent.wants == Wants::Text);
    run.session.goal().intent.is_none()
}

/// Returns what a vision model finds in the current goal's images. All of their text is included, since the next
/// question may be about another part of it.
pub async fn read(run: &Run<'_>, frontend: &mut impl Frontend) -> Result<String, Error> {
    let goal = run.session.goal();
    let (context, reports) = Context::new(run.model, &run.setup.options.prompts, &goal.words);
    let mut senses = context.senses(&run.setup.workspace);
    let is_blind = !run.model.sees_images();
    if !senses.can_read("image.png") {
        return Err(Error::blind());
    }
    let work = async move {
        let mut readings = Vec::new();
        for (number, image) in (1..).zip(goal.images.iter().filter_map(|image| image.loaded.as_ref())) {
            let name = format!("image-{number}.{}", image.media_type().trim_start_matches("image/"));
            let text = senses.read(&name, image.bytes().to_vec()).await?.body;
            readings.push(format!("The user attached {name}. A vision model read it:\n{}", text.trim()));
            if is_blind {
                let answer = senses.look(image, &goal.words).await?;
                readings.push(format!("The vision model's reply to the user's message about {name}:\n{answer}"));
            }
        }
        Ok::<_, ToolError>(readings.join("\n\n"))
    };
    let reading = run.supervise(work, reports, frontend).await.expect("looking needs no approval");
    reading.map_err(|error| Error::InvalidRequest(error.for_user()))
}
