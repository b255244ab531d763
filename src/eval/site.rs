//! Serves a task's web site on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri};
use axum::response::Html;
use tokio::task::JoinSet;

use super::check::Files;

/// A running site. Dropping it closes its port.
pub struct Site {
    pub address: SocketAddr,
    _serving: JoinSet<io::Result<()>>,
}

impl Site {
    /// Serves `pages` by their paths. The body of a POST is written to `record`, where the task's checks can read it.
    pub async fn serve(pages: Arc<Files>, record: PathBuf) -> io::Result<Self> {
        let answer = async move |method: Method, uri: Uri, body: Bytes| {
            if method == Method::POST {
                std::fs::write(&record, body).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
            }
            pages.get(uri.path().trim_start_matches('/')).cloned().map(Html).ok_or(StatusCode::NOT_FOUND)
        };
        let (listener, mut serving) = (tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, JoinSet::new());
        let address = listener.local_addr()?;
        serving.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Ok(Self { address, _serving: serving })
    }
}
