//! The loopback listener that receives the browser's redirect (RFC 8252).

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::Fault;

const DEFAULT_URI: &str = "http://127.0.0.1:0/callback";
const WAIT: Duration = Duration::from_secs(600);
/// How long the browser gets to read its page after the redirect has arrived.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// The query parameters of a redirect.
pub type Redirect = HashMap<String, String>;

pub struct Callback {
    listener: TcpListener,
    pub redirect_uri: String,
}

impl Callback {
    /// Listens at the configured redirect URI, or else on a free port.
    pub async fn bind(configured: Option<&str>) -> Result<Self, Fault> {
        let uri = Url::parse(configured.unwrap_or(DEFAULT_URI)).ok().filter(|uri| uri.scheme() == "http");
        let address = match uri.as_ref().and_then(Url::host_str) {
            Some("localhost" | "127.0.0.1") => Some(IpAddr::from(Ipv4Addr::LOCALHOST)),
            Some("[::1]") => Some(Ipv6Addr::LOCALHOST.into()),
            _ => None,
        };
        let not_local = "its `redirectUri` must be like http://localhost:8787/callback; register such an address";
        let (mut uri, address) = uri.zip(address).ok_or_else(|| Fault::Unusable(not_local.to_owned()))?;
        let port = uri.port().unwrap_or(80);
        let busy =
            |error| Fault::Unusable(format!("cannot listen on port {port}: {error}; end the program that has it"));
        let listener = TcpListener::bind((address, port)).await.map_err(busy)?;
        let redirect_uri = match configured {
            // A registered URI is compared as text.
            Some(text) if port != 0 => text.to_owned(),
            _ => {
                let _ = uri.set_port(Some(listener.local_addr().map_err(busy)?.port()));
                uri.into()
            }
        };
        Ok(Self { listener, redirect_uri })
    }

    /// Waits for the redirect that has `state`, from the browser or as an address that the user has pasted.
    pub async fn wait(self, state: &str, mut pasted: mpsc::Receiver<String>) -> Result<Redirect, Fault> {
        let redirect: Redirect = tokio::select! {
            Some(redirect) = self.receive(state.to_owned()) => redirect,
            Some(line) = pasted.recv() => Url::parse(line.trim()).iter().flat_map(|url| url.query_pairs().into_owned()).collect(),
            () = tokio::time::sleep(WAIT) => {
                let minutes = WAIT.as_secs() / 60;
                return Err(Fault::Unusable(format!("no answer came within {minutes} minutes; try again")));
            }
        };
        if redirect.get("state").is_none_or(|it| it != state) {
            return Err(Fault::Unusable("that is not the address which this login ended on; try again".to_owned()));
        }
        Ok(redirect)
    }

    /// Serves until the redirect that has `state` arrives. Any other request is refused.
    async fn receive(self, state: String) -> Option<Redirect> {
        let (sender, mut redirects) = mpsc::channel(1);
        let answer = move |Query(redirect): Query<Redirect>| async move {
            if redirect.get("state") != Some(&state) {
                return (StatusCode::BAD_REQUEST, "This is not the login that claw is waiting for.");
            }
            drop(sender.try_send(redirect));
            (StatusCode::OK, "claw has the answer. You can close this tab and return to the terminal.")
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let serve = axum::serve(self.listener, Router::new().fallback(answer));
        let server = tokio::spawn(serve.with_graceful_shutdown(async { drop(stopped.await) }).into_future());
        let redirect = redirects.recv().await;
        drop(stop);
        drop(tokio::time::timeout(CLOSING_TIME, server).await);
        redirect
    }
}
