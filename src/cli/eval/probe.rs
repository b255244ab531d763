//! `claw probe`: finds the tool call format and agent profile that work best for a model.

use std::process::ExitCode;

use anstream::eprintln;

use super::measure::{Choice, measure, prepare};
use super::report;
use crate::cli::print;
use crate::cli::run::Source;
use crate::eval::Score;
use claw_chat_format::ChatFormat;
use claw_engine::Settings;
use claw_gguf::Header;
use claw_home::{Home, ModelCapabilities};

/// Unless the user selects tasks, the probe runs one in this many of the tuning tasks.
const STRIDE: usize = 3;
/// Number of extra passes needed to replace the default configuration. One extra pass could be chance.
const MARGIN: usize = 2;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list` or `claw providers`, or the path of a GGUF file [default: the one set by `claw use`]
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    name: Option<String>,
    /// Same as the MODEL argument
    #[arg(short, long)]
    model: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Reset to the default format and profile, without measuring
    #[arg(long)]
    forget: bool,
}

pub async fn run(Args { name, model, choice, forget }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let (source, settings, mut setup) = prepare(name.or(model), &Default::default(), &choice, home)?;
    // A remote server handles the tool call format itself, so there is no other format to try.
    let (own_format, usual, has_other) = match &source {
        Source::File(file) => {
            let format = ChatFormat::new(&Header::read(&file.path)?, settings.template.as_deref())?.format();
            (format.clone(), file.default_capabilities(), format != "generic")
        }
        _ => ("server's".to_owned(), ModelCapabilities::usual_for_remote(&source.name()), false),
    };
    let describe = |ModelCapabilities { generic_calls, is_capable }: ModelCapabilities| {
        let format = if generic_calls { "generic" } else { &own_format };
        format!("{format} format, {} profile", if is_capable { "capable" } else { "small" })
    };
    let mut tasks = choice.tasks()?;
    if choice.only.is_none() && choice.dir.is_none() {
        tasks = tasks.into_iter().filter(|task| task.set == "tuning").step_by(STRIDE).collect();
    }
    let mut scores = Vec::new();
    for generic_calls in [false, true].into_iter().filter(|&generic| !(forget || generic && !has_other)) {
        let model = source.open(&Settings { generic_calls, ..settings.clone() }, None).await?;
        for capabilities in
            [usual.is_capable, !usual.is_capable].map(|is_capable| ModelCapabilities { generic_calls, is_capable })
        {
            eprintln!("Trying the {}.", describe(capabilities));
            setup.options.usual_profile = capabilities.profile();
            scores.push((
                capabilities,
                Score::of(&measure(&tasks, &choice, &setup, model.as_ref(), false).await?.trials),
            ));
        }
    }
    let best = better(&scores).unwrap_or(usual);
    best.keep(home, &source.key())?;
    let table = (!forget).then(|| {
        report::scores("WAY", scores.into_iter().map(|(capabilities, score)| (describe(capabilities), score)))
    });
    print(&format!("{}From now on, {} gets the {}.\n", table.unwrap_or_default(), source.name(), describe(best)))
}

/// Returns the best configuration that beats the default by at least `MARGIN` passes, if any. The first entry of
/// `scores` is the default's.
fn better(scores: &[(ModelCapabilities, Score)]) -> Option<ModelCapabilities> {
    let better = scores.iter().rev().filter(|(_, score)| score.passes >= scores[0].1.passes + MARGIN);
    better.max_by_key(|(_, score)| score.passes).map(|(capabilities, _)| *capabilities)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_configuration_is_replaced_only_by_a_clearly_better_one() {
        let free = ModelCapabilities { is_capable: true, ..ModelCapabilities::default() };
        let scores = |passes: usize| {
            [(ModelCapabilities::default(), 5), (free, passes)]
                .map(|(capabilities, passes)| (capabilities, Score { passes, ..Score::default() }))
        };
        assert_eq!([better(&[]), better(&scores(6)), better(&scores(7))], [None, None, Some(free)]);
    }
}
