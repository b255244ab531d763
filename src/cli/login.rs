//! `claw login` and `claw logout`: the sign-in with a ChatGPT account.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::anyhow;

use super::escape_control_chars;
use super::mcp::pasted_addresses;
use claw_home::Home;
use claw_mcp::Callback;
use claw_providers::chatgpt::{Account, PROVIDER, REDIRECT_PATH, SignOut, USAGE_PAGE};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    service: Service,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// Sign in with a code that is entered on another device; needs providers.chatgpt.client_id
    #[arg(long, conflicts_with = "no_browser")]
    device_code: bool,
    /// Sign in with another account than before
    #[arg(long)]
    new_account: bool,
}

#[derive(Debug, Clone, clap::ValueEnum)]
pub enum Service {
    /// A ChatGPT account
    #[value(alias = "chatgpt")]
    Openai,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let settings = home.config()?.providers.get(PROVIDER).cloned();
    let account = Account::new(home, &settings.clone().unwrap_or_default())?;
    let email = if args.device_code {
        let show = |page: &str, code: &str| {
            eprintln!("{}", escape_control_chars(&format!("Open {page}, and enter the code {code}")))
        };
        account.sign_in_by_code(args.new_account, show).await?
    } else {
        in_browser(&account, &args).await?
    };
    if settings.is_none() {
        home.set(&format!("providers.{PROVIDER}"), Some("{}"))?;
    }
    eprintln!("Signed in{}.", email.map(|email| format!(" as {}", escape_control_chars(&email))).unwrap_or_default());
    eprintln!(
        "`claw providers` lists your plan's models, as {PROVIDER}/NAME. {USAGE_PAGE} shows what claw uses of it."
    );
    Ok(ExitCode::SUCCESS)
}

pub async fn logout(home: &Home) -> anyhow::Result<ExitCode> {
    // Broken settings must not keep anybody signed in.
    match Account::new(home, &Default::default())?.sign_out().await? {
        SignOut::NotSignedIn => eprintln!("You were not signed in."),
        SignOut::Revoked => eprintln!("Signed out."),
        SignOut::Forgotten(cause) => {
            eprintln!(
                "Signed out here, but the server has not confirmed it ({cause}). Disconnect claw at {USAGE_PAGE}."
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn in_browser(account: &Account, args: &Args) -> anyhow::Result<Option<String>> {
    let unusable = |fault: claw_mcp::Fault| anyhow!("the sign-in has failed: {fault}");
    let callback = Callback::bind(Some(&format!("http://127.0.0.1:0{REDIRECT_PATH}"))).await.map_err(unusable)?;
    let sign_in = account.begin_sign_in(&callback.redirect_uri, args.new_account).await?;
    eprintln!("To sign in, open this address:\n{}", sign_in.page);
    eprintln!("If the browser is on another machine, paste the address that it ends on here.");
    if !args.no_browser {
        // The address is printed already, so a missing browser is no error.
        tokio::spawn(claw_web::show(sign_in.page.clone()));
    }
    let redirect = callback.wait(&sign_in.state, pasted_addresses()).await.map_err(unusable)?;
    Ok(sign_in.finish(&redirect).await?)
}
