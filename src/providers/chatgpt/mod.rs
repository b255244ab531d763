//! Sign in with ChatGPT, by the flow that OpenAI publishes for open-source programs:
//! <https://developers.openai.com/siwc/token-sharing-open-source>.
//!
//! claw has no client id of its own. The first sign-in registers it under its own name, and OpenAI issues an id for that
//! account.

mod account;
mod id_token;
mod issuer;
mod sign_in;
mod store;

pub use account::{Account, SignOut};
pub use sign_in::{BrowserSignIn, REDIRECT_PATH};

/// The provider's name. It differs from `openai`, so that no request moves between a plan and a billed key unnoticed.
pub const PROVIDER: &str = "chatgpt";
/// The page on which a user sees and caps what a program takes from their plan.
pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("you are not signed in with ChatGPT; run `claw login openai`")]
    SignedOut,
    #[error("the sign-in with ChatGPT has ended ({0}); run `claw login openai`")]
    Ended(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Home(#[from] claw_home::HomeError),
}

type Result<T, E = SignInError> = std::result::Result<T, E>;

fn failed(reason: impl ToString) -> SignInError {
    SignInError::Failed(claw_util::escape_control_chars(&claw_home::keys::masked(&reason.to_string())))
}
