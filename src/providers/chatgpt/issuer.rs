//! The authorization server: its published endpoints, and the requests to them.

use std::time::Duration;

use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AuthUrl, ClientId, DeviceAuthorizationUrl, EndpointNotSet, EndpointSet, ErrorResponse, ExtraTokenFields,
    HttpRequest, HttpResponse, RequestTokenError, StandardRevocableToken, StandardTokenResponse, TokenResponse,
    TokenUrl,
};
use reqwest::{Method, Url, header, redirect};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::store::Tokens;
use super::{Result, SignInError, failed};
use claw_home::network;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// The life of an access token whose server states none, and the longest that is believed.
const USUAL_LIFE: Duration = Duration::from_secs(3600);
const MAX_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

/// The server's OpenID Connect discovery document.
#[derive(Deserialize)]
pub struct Issuer {
    pub issuer: String,
    authorization_endpoint: AuthUrl,
    token_endpoint: TokenUrl,
    pub jwks_uri: String,
    revocation_endpoint: Option<String>,
    pub device_authorization_endpoint: Option<DeviceAuthorizationUrl>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub id_token: Option<String>,
}

impl ExtraTokenFields for Identity {}

pub type Grant = StandardTokenResponse<Identity, BasicTokenType>;

type Client<Endpoint> = oauth2::Client<
    BasicErrorResponse,
    Grant,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Endpoint,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Endpoint,
>;

impl Issuer {
    pub async fn discover(url: &str) -> Result<Self> {
        let found: Self = get(&format!("{url}/.well-known/openid-configuration")).await?;
        if found.issuer.trim_end_matches('/') != url {
            return Err(failed(format!("{url} says that it is {:.200}; check providers.chatgpt.issuer", found.issuer)));
        }
        check_address(found.authorization_endpoint.url()).map(|()| found)
    }

    pub fn client(&self, id: &str) -> Client<EndpointSet> {
        Client::<EndpointNotSet>::new(ClientId::new(id.to_owned()))
            .set_auth_uri(self.authorization_endpoint.clone())
            .set_token_uri(self.token_endpoint.clone())
    }

    /// Revokes a refresh token (RFC 7009).
    pub async fn revoke(&self, client_id: &str, token: &str) -> Result<()> {
        let url = self.revocation_endpoint.as_ref().ok_or_else(|| failed("the server revokes no tokens"))?;
        let fields = [("token", token), ("token_type_hint", "refresh_token"), ("client_id", client_id)];
        let form = oauth2::url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request =
            oauth2::http::Request::post(url).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let status = send(request.body(form.into_bytes()).map_err(failed)?).await?.status();
        if status.is_success() { Ok(()) } else { Err(failed(format!("the server answered {status}"))) }
    }
}

impl From<&Grant> for Tokens {
    fn from(grant: &Grant) -> Self {
        let life = grant.expires_in().unwrap_or(USUAL_LIFE).min(MAX_LIFE);
        let tokens = Self {
            access_token: grant.access_token().secret().clone(),
            refresh_token: grant.refresh_token().map(|token| token.secret().clone()),
            expires: claw_util::now() + life.as_millis() as i64,
        };
        tokens.register_keys();
        tokens
    }
}

/// Fails for an address that would carry a credential over the network in the clear.
pub fn check_address(url: &Url) -> Result<()> {
    if url.scheme() == "https" || url.scheme() == "http" && network::is_here(url) {
        return Ok(());
    }
    Err(failed(format!("a sign-in needs HTTPS, which {} does not use", url.origin().ascii_serialization())))
}

pub async fn get<T: DeserializeOwned>(url: &str) -> Result<T> {
    let request = oauth2::http::Request::builder().method(Method::GET).uri(url).body(Vec::new());
    let response = send(request.map_err(|_| failed(format!("{url:.200} is no address")))?).await?;
    let unusable = |_| failed(format!("{url:.200} answered {}, and not as a sign-in server does", response.status()));
    serde_json::from_slice(response.body()).map_err(unusable)
}

/// Sends a request under claw's network policy. Redirects are not followed.
pub async fn send(request: HttpRequest) -> Result<HttpResponse> {
    let request = reqwest::Request::try_from(request).map_err(|error| failed(network::cause(&error)))?;
    check_address(request.url())?;
    let origin = request.url().origin().ascii_serialization();
    let unreachable = |error| failed(format!("cannot reach {origin}: {}; try again", network::cause(&error)));
    let client = network::client(request.url()).map_err(failed)?.redirect(redirect::Policy::none()).timeout(TIMEOUT);
    let mut response = client.build().map_err(unreachable)?.execute(request).await.map_err(unreachable)?;
    let mut copy = HttpResponse::default();
    *copy.status_mut() = response.status();
    *copy.headers_mut() = response.headers().clone();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        copy.body_mut().extend_from_slice(&chunk);
        if copy.body().len() > MAX_RESPONSE_BYTES {
            return Err(failed(format!(
                "the answer of {origin} is over the limit of {} MiB",
                MAX_RESPONSE_BYTES >> 20
            )));
        }
    }
    Ok(copy)
}

/// Returns the code of the server's refusal, such as `invalid_grant`, or else the error that kept it from answering.
pub fn refusal_code<T: ErrorResponse>(error: RequestTokenError<SignInError, T>) -> Result<String> {
    let body: Value = match error {
        RequestTokenError::Request(error) => return Err(error),
        RequestTokenError::ServerResponse(response) => json!(response),
        // Only the code is taken from the body, which may hold tokens.
        RequestTokenError::Parse(_, body) => serde_json::from_slice(&body).unwrap_or_default(),
        RequestTokenError::Other(_) => Value::Null,
    };
    let code = body["error"].as_str().or(body["error"]["code"].as_str());
    code.map(|code| format!("{code:.100}")).ok_or_else(|| failed("the sign-in server gave no usable answer; try again"))
}
