//! A SOCKS5 proxy (RFC 1928) for Chromium. It makes all of the browser's lookups and connections, so the address policy
//! also applies to redirects, frames, scripts and sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::AddressPolicy;

const VERSION: u8 = 5;
const CONNECT: u8 = 1;
const GRANTED: u8 = 0;
const NOT_ALLOWED: u8 = 2;

/// A running proxy. Dropping it closes its connections.
pub struct Proxy {
    pub port: u16,
    _serving: JoinSet<()>,
}

impl Proxy {
    pub async fn start(rule: Arc<AddressPolicy>) -> io::Result<Self> {
        let (listener, mut serving) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, JoinSet::new());
        let port = listener.local_addr()?.port();
        serving.spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                open.spawn(relay(client, Arc::clone(&rule)));
                while open.try_join_next().is_some() {}
            }
        });
        Ok(Self { port, _serving: serving })
    }
}

async fn relay(mut client: TcpStream, rule: Arc<AddressPolicy>) -> io::Result<()> {
    let [_version, methods] = client.read_u16().await?.to_be_bytes();
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[VERSION, GRANTED]).await?;
    let host = match client.read_u32().await?.to_be_bytes() {
        [VERSION, CONNECT, _, 1] => Ipv4Addr::from_bits(client.read_u32().await?).to_string(),
        [VERSION, CONNECT, _, 4] => Ipv6Addr::from_bits(client.read_u128().await?).to_string(),
        [VERSION, CONNECT, _, 3] => {
            let mut name = vec![0; client.read_u8().await?.into()];
            client.read_exact(&mut name).await?;
            String::from_utf8_lossy(&name).into_owned()
        }
        _ => return Ok(()),
    };
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let url = Url::parse(&format!("http://{host}:{}", client.read_u16().await?)).map_err(io::Error::other)?;
    let reply = |status: u8| [VERSION, status, 0, 1, 0, 0, 0, 0, 0, 0];
    let Ok(addresses) = rule.resolve(&url).await else { return client.write_all(&reply(NOT_ALLOWED)).await };
    let mut site = TcpStream::connect(&addresses[..]).await?;
    client.write_all(&reply(GRANTED)).await?;
    tokio::io::copy_bidirectional(&mut client, &mut site).await.map(drop)
}
