//! Accepts connections, limits their number and read time, and drains them when the server stops.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::body::READ_TIME;

/// Maximum number of open connections. Further ones wait in the operating system's listen backlog.
const MAX_CONNECTIONS: usize = 512;
/// How long shutdown waits for open connections, so that a client that has stopped reading cannot keep the server
/// running.
const DRAIN_TIME: Duration = Duration::from_secs(300);
const LINGER_TIME: Duration = Duration::from_secs(5);

pub async fn serve(listener: TcpListener, router: Router, stopping: &CancellationToken, open: &mut JoinSet<()>) {
    loop {
        tokio::select! {
            () = stopping.cancelled() => break,
            Some(_) = open.join_next() => {}
            accepted = listener.accept(), if open.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(open.spawn(converse(stream, router.clone(), stopping.clone()))),
                // The process has run out of file descriptors, so wait for a connection to end.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
    drop(listener);
    drop(timeout(DRAIN_TIME, async { while open.join_next().await.is_some() {} }).await);
}

async fn converse(mut stream: TcpStream, router: Router, stopping: CancellationToken) {
    // Disable Nagle's algorithm, so that each token is sent immediately.
    drop(stream.set_nodelay(true));
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(READ_TIME);
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
    // A client that pools idle connections must learn at once that this one is closed, or its next request is lost.
    drop(stream.shutdown().await);
    // Discard any remaining input. Closing while a rejected body is still arriving would reset the connection, and the
    // client would lose the response.
    stopping.run_until_cancelled(timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink()))).await;
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_client_is_told_when_its_idle_connection_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tokio::spawn(converse(listener.accept().await.unwrap().0, Router::new(), CancellationToken::new()));
        tokio::time::pause();
        tokio::time::sleep(READ_TIME + LINGER_TIME / 5).await;
        tokio::time::resume();
        assert_eq!(timeout(LINGER_TIME / 2, client.read(&mut [0])).await.unwrap().unwrap(), 0);
    }
}
