//! `claw open`: opens the web app of a running server in the browser.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::Context;

use super::print;
use claw_home::Home;
use claw_home::ServerInfo;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only print the login link
    #[arg(long)]
    print: bool,
    /// Open it in a window of its own, with Chrome, Chromium, Edge or Brave
    #[arg(long, conflicts_with = "print")]
    app: bool,
}

pub async fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let server =
        ServerInfo::running(home).into_iter().next().context("no server is running; `claw serve` starts one")?;
    let link = claw_server::login_link(&server.url, &claw_home::app_token(home)?);
    if args.app {
        let opened = claw_web::show_as_app(&link, home.config()?.web.browser.as_deref()).await;
        opened.context("Chrome or a browser like it cannot open the window (`claw open` uses your usual browser)")?;
    } else if !args.print && claw_web::show(&link).await.is_err() {
        eprintln!("No browser has opened, so use this link:");
    }
    print(&format!("{link}\n"))
}
