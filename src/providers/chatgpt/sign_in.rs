//! Signs in: with an authorization code and PKCE in a browser, or with a device code (RFC 8628).

use std::collections::HashMap;

use oauth2::{
    AuthorizationCode, CsrfToken, ErrorResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError,
    Scope, StandardDeviceAuthorizationResponse, TokenResponse,
};

use super::id_token::{self, Expected};
use super::issuer::{self, Grant, Issuer, refusal_code};
use super::store::{Registration, Tokens};
use super::{Account, Result, SignInError, failed};
use claw_home::random_token;

/// The path of the loopback address that OpenAI redirects to. Only the port may vary.
pub const REDIRECT_PATH: &str = "/auth/callback";
/// The client id with which any open-source program asks to be registered.
const REGISTRATION_ENTRY: &str = "dynamic_agent_client";
const PROGRAM_NAME: &str = "claw";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const SCOPES: [&str; 6] = ["openid", "profile", "email", "offline_access", "resource.invoke", PLAN_SCOPE];

/// A sign-in that waits for the browser's redirect.
pub struct BrowserSignIn {
    /// The page on which the user gives consent.
    pub page: String,
    /// The value that the redirect has to carry.
    pub state: String,
    account: Account,
    issuer: Issuer,
    /// The registration to sign in with, or `None` if this sign-in makes one.
    known: Option<Registration>,
    redirect_uri: RedirectUrl,
    verifier: PkceCodeVerifier,
    nonce: String,
}

impl Account {
    /// Begins a sign-in in a browser. With `is_new_account`, the stored registration is not used.
    pub async fn begin_sign_in(&self, redirect_uri: &str, is_new_account: bool) -> Result<BrowserSignIn> {
        let (issuer, known) = (Issuer::discover(&self.issuer).await?, self.known_client(is_new_account)?);
        let redirect_uri = RedirectUrl::new(redirect_uri.to_owned()).map_err(failed)?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = random_token()?;
        let client = issuer.client(known.as_ref().map_or(REGISTRATION_ENTRY, |known| &known.client_id));
        let client = client.set_redirect_uri(redirect_uri.clone());
        let request = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(scopes())
            .set_pkce_challenge(challenge)
            .add_extra_param("resource", self.resource.clone())
            .add_extra_param("nonce", nonce.clone())
            .add_extra_param("ext_agent_host_id", self.store.host_id()?);
        let (page, state) = match &known {
            None => request.add_extra_param("agent_name_hint", PROGRAM_NAME),
            Some(known) if known.needs_consent => request.add_extra_param("prompt", "consent"),
            Some(_) => request,
        }
        .url();
        let (page, state, account) = (page.into(), state.into_secret(), self.clone());
        Ok(BrowserSignIn { page, state, account, issuer, known, redirect_uri, verifier, nonce })
    }

    /// Signs in with a device code, and returns the account's email address. `show` gets the page to open and the code
    /// to enter there.
    pub async fn sign_in_by_code(&self, is_new_account: bool, show: impl FnOnce(&str, &str)) -> Result<Option<String>> {
        let issuer = Issuer::discover(&self.issuer).await?;
        let otherwise = "`claw login openai --no-browser` works with a browser on any other machine";
        let Some(url) = issuer.device_authorization_endpoint.clone() else {
            return Err(failed(format!("{} offers no device codes to other programs; {otherwise}", self.issuer)));
        };
        let Some(registration) = self.known_client(is_new_account)? else {
            let reason = "a device code needs a client id, and claw has none; set providers.chatgpt.client_id";
            return Err(failed(format!("{reason} to one that OpenAI has issued to you. Without one, {otherwise}")));
        };
        let client = issuer.client(&registration.client_id).set_device_authorization_url(url);
        let request = client
            .exchange_device_code()
            .add_scopes(scopes())
            .add_extra_param("resource", self.resource.clone())
            .add_extra_param("ext_agent_host_id", self.store.host_id()?);
        let code: StandardDeviceAuthorizationResponse = request.request_async(&issuer::send).await.map_err(refused)?;
        show(code.verification_uri().url().as_str(), code.user_code().secret());
        let request = client.exchange_device_access_token(&code).add_extra_param("resource", self.resource.clone());
        let grant = request.request_async(&issuer::send, tokio::time::sleep, None).await.map_err(refused)?;
        self.accept(&issuer, registration, &grant, None).await
    }

    fn known_client(&self, is_new_account: bool) -> Result<Option<Registration>> {
        let stored = if is_new_account { None } else { self.registration()? };
        Ok(stored.or_else(|| self.client_id.as_deref().map(|id| self.new_registration(id))))
    }

    fn new_registration(&self, client_id: &str) -> Registration {
        let (issuer, resource) = (self.issuer.clone(), self.resource.clone());
        Registration { issuer, resource, client_id: client_id.to_owned(), ..Registration::default() }
    }

    /// Checks whom the grant is for and what it allows, and stores its tokens. Returns the account's email address.
    async fn accept(
        &self,
        issuer: &Issuer,
        registration: Registration,
        grant: &Grant,
        nonce: Option<&str>,
    ) -> Result<Option<String>> {
        let tokens = Tokens::from(grant);
        let expected = Expected { issuer: &issuer.issuer, client_id: &registration.client_id, nonce };
        let id_token = grant.extra_fields().id_token.as_deref().unwrap_or_default();
        let claims = id_token::validate(id_token, &issuer::get(&issuer.jwks_uri).await?, &expected)
            .map_err(|fault| failed(format!("the server's ID token {fault}; try again")))?;
        if registration.subject.as_ref().is_some_and(|subject| *subject != claims.sub) {
            return Err(failed("that is another account than before; add --new-account to use it"));
        }
        // A server lists the scopes only if they differ from those that were asked for.
        let has_plan = grant.scopes().is_none_or(|scopes| scopes.iter().any(|scope| scope.as_str() == PLAN_SCOPE));
        let (subject, tokens) = (Some(claims.sub), has_plan.then_some(tokens));
        let registration = Registration { subject, needs_consent: !has_plan, tokens, ..registration };
        self.store.write(&self.store.lock()?, &registration)?;
        if !has_plan {
            return Err(failed("claw was not allowed to use your ChatGPT plan; sign in again, and allow that"));
        }
        Ok(claims.email)
    }
}

impl BrowserSignIn {
    /// Exchanges the code in the redirect's query for tokens, and stores them. Returns the account's email address.
    pub async fn finish(self, redirect: &HashMap<String, String>) -> Result<Option<String>> {
        if redirect.get("state") != Some(&self.state) {
            return Err(failed("that is not the address which this sign-in ended on; try again"));
        }
        let Some(code) = redirect.get("code").filter(|_| !redirect.contains_key("error")) else {
            let error = redirect.get("error").map_or("no code", String::as_str);
            return Err(failed(format!("the sign-in was refused ({error:.100}); try again")));
        };
        let account = &self.account;
        let registration = match (self.known, redirect.get("client_id")) {
            (Some(known), issued) if issued.is_none_or(|id| *id == known.client_id) => known,
            (None, Some(id)) if !id.is_empty() && id != REGISTRATION_ENTRY => {
                let registration = account.new_registration(id);
                // The client exists from now on, even if the exchange fails. A sign-in that works is not given up for it.
                let lock = account.store.lock()?;
                if account.store.read()?.is_none_or(|stored| stored.tokens.is_none()) {
                    account.store.write(&lock, &registration)?;
                }
                registration
            }
            _ => return Err(failed("the server has not confirmed claw's client id; try again with --new-account")),
        };
        let client = self.issuer.client(&registration.client_id).set_redirect_uri(self.redirect_uri);
        let request = client
            .exchange_code(AuthorizationCode::new(code.clone()))
            .set_pkce_verifier(self.verifier)
            .add_extra_param("resource", account.resource.clone());
        let grant = request.request_async(&issuer::send).await.map_err(refused)?;
        account.accept(&self.issuer, registration, &grant, Some(&self.nonce)).await
    }
}

fn scopes() -> impl Iterator<Item = Scope> {
    SCOPES.into_iter().map(|scope| Scope::new(scope.to_owned()))
}

fn refused<T: ErrorResponse>(error: RequestTokenError<SignInError, T>) -> SignInError {
    match refusal_code(error) {
        Ok(code) => {
            failed(format!("the sign-in was refused ({code}); check that your plan is Plus or Pro, and try again"))
        }
        Err(error) => error,
    }
}
