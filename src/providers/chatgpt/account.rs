//! A signed-in account: its access token, which is refreshed when it is about to expire, and the sign-out.

use oauth2::RefreshToken;
use reqwest::Url;
use tokio::runtime::Handle;

use super::issuer::{self, Issuer, check_address, refusal_code};
use super::store::{Registration, Store, Tokens};
use super::{Result, SignInError, failed};
use claw_home::{Home, ProviderConfig};

const ISSUER: &str = "https://auth.openai.com";
const RESOURCE: &str = "https://api.openai.com/v1";
/// An access token is refreshed this long before it expires.
const MARGIN_MILLISECONDS: i64 = 120_000;
/// The codes with which OpenAI refuses a refresh token for good.
const ENDED: [&str; 6] = [
    "invalid_grant",
    "invalid_refresh_token",
    "token_expired",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
];

/// A home's ChatGPT account, whether or not it is signed in.
#[derive(Clone)]
pub struct Account {
    pub(super) store: Store,
    pub(super) issuer: String,
    pub(super) resource: String,
    /// The client id from the settings, which takes the place of a registration.
    pub(super) client_id: Option<String>,
}

pub enum SignOut {
    NotSignedIn,
    Revoked,
    /// The tokens are deleted, but the server has not confirmed that they are void, for this reason.
    Forgotten(SignInError),
}

impl Account {
    pub fn new(home: &Home, config: &ProviderConfig) -> Result<Self> {
        let address = |given: &Option<String>, usual: &str| -> Result<String> {
            let text = given.as_deref().unwrap_or(usual).trim().trim_end_matches('/');
            let unusable = |_| failed(format!("write the addresses under [providers.chatgpt] in full, like {usual}"));
            check_address(&Url::parse(text).map_err(unusable)?).map(|()| text.to_owned())
        };
        Ok(Self {
            store: Store::of(home),
            issuer: address(&config.issuer, ISSUER)?,
            resource: address(&config.url, RESOURCE)?,
            client_id: config.client_id.clone(),
        })
    }

    /// Returns the address of the API that takes the account's tokens.
    pub(crate) fn resource(&self) -> &str {
        &self.resource
    }

    /// Returns an access token that is not about to expire, and is not the one that the API has just `rejected`.
    pub(crate) async fn access_token(&self, rejected: Option<String>) -> Result<String> {
        let is_good = move |tokens: &Tokens| {
            tokens.expires > claw_util::now() + MARGIN_MILLISECONDS && rejected.as_ref() != Some(&tokens.access_token)
        };
        let (_, tokens) = self.signed_in()?;
        if is_good(&tokens) {
            return Ok(tokens.access_token);
        }
        // A refresh spends the old token, so it runs on a thread that stores the new one even if the request is dropped.
        let account = self.clone();
        let refresh = move || Handle::current().block_on(account.refresh_unless(is_good));
        tokio::task::spawn_blocking(refresh).await.map_err(failed)?
    }

    /// Revokes the tokens, and deletes them whether or not that works.
    pub async fn sign_out(&self) -> Result<SignOut> {
        let lock = self.store.lock()?;
        let Some(mut registration) = self.store.read()? else { return Ok(SignOut::NotSignedIn) };
        let Some(tokens) = registration.tokens.take() else { return Ok(SignOut::NotSignedIn) };
        self.store.write(&lock, &registration)?;
        let token = tokens.refresh_token.unwrap_or(tokens.access_token);
        let revoke =
            async { Issuer::discover(&registration.issuer).await?.revoke(&registration.client_id, &token).await };
        Ok(revoke.await.map_or_else(SignOut::Forgotten, |()| SignOut::Revoked))
    }

    /// Returns the stored registration, unless it was made for other addresses or another client id.
    pub(super) fn registration(&self) -> Result<Option<Registration>> {
        Ok(self.store.read()?.filter(|stored| {
            let is_same_client = self.client_id.as_ref().is_none_or(|id| *id == stored.client_id);
            stored.issuer == self.issuer && stored.resource == self.resource && is_same_client
        }))
    }

    fn signed_in(&self) -> Result<(Registration, Tokens)> {
        let mut registration = self.registration()?.ok_or(SignInError::SignedOut)?;
        let tokens = registration.tokens.take().ok_or(SignInError::SignedOut)?;
        Ok((registration, tokens))
    }

    async fn refresh_unless(&self, is_good: impl Fn(&Tokens) -> bool) -> Result<String> {
        let lock = self.store.lock()?;
        // Another process may have refreshed the token while this one waited for the lock.
        let (registration, old) = self.signed_in()?;
        if is_good(&old) {
            return Ok(old.access_token);
        }
        let spent = RefreshToken::new(old.refresh_token.clone().ok_or(SignInError::Ended("it has expired".into()))?);
        let client = Issuer::discover(&self.issuer).await?.client(&registration.client_id);
        let request = client.exchange_refresh_token(&spent).add_extra_param("resource", self.resource.clone());
        let new = match request.request_async(&issuer::send).await.map_err(refusal_code) {
            Ok(grant) => Tokens::from(&grant),
            Err(Ok(code)) if ENDED.contains(&code.as_str()) => {
                self.store.write(&lock, &Registration { tokens: None, ..registration })?;
                return Err(SignInError::Ended(code));
            }
            Err(code) => return Err(failed(format!("the sign-in cannot be refreshed now ({}); try again", code?))),
        };
        let new = Tokens { refresh_token: new.refresh_token.or(old.refresh_token), ..new };
        self.store.write(&lock, &Registration { tokens: Some(new.clone()), ..registration })?;
        Ok(new.access_token)
    }
}
