//! A scripted model behind a mock of OpenAI's chat completions, on loopback.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};

/// One part of a reply.
#[derive(Debug, Clone)]
pub enum Piece {
    Text(String),
    Call(&'static str, Value),
    /// Holds back the rest of the reply until [`Provider::go_on`].
    Pause,
}

pub fn text(text: &str) -> Piece {
    Piece::Text(text.to_owned())
}

pub struct Provider {
    pub url: String,
    script: Arc<Script>,
    permits: mpsc::Sender<()>,
}

struct Script {
    replies: Mutex<VecDeque<Vec<Piece>>>,
    requests: Mutex<Vec<Value>>,
    permits: Mutex<mpsc::Receiver<()>>,
}

impl Provider {
    /// Gives these replies in order, and then "Over.". A question of claw's own gets the first answer that it allows.
    pub fn start(replies: impl IntoIterator<Item = Vec<Piece>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (permits, awaited) = mpsc::channel();
        let replies = Mutex::new(replies.into_iter().collect());
        let script = Arc::new(Script { replies, requests: Mutex::default(), permits: Mutex::new(awaited) });
        let provider =
            Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), script: script.clone(), permits };
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let script = script.clone();
                std::thread::spawn(move || script.serve(&socket));
            }
        });
        provider
    }

    /// Returns the flags that make `claw run` use this model.
    pub fn flags(&self) -> String {
        format!("--url {} --model scripted", self.url)
    }

    pub fn go_on(&self) {
        self.permits.send(()).unwrap();
    }

    /// Returns the requests that took a reply from the script.
    pub fn requests(&self) -> Vec<Value> {
        self.script.requests.lock().unwrap().clone()
    }

    /// Returns the text of the last message of the last request.
    pub fn last_told(&self) -> String {
        let request = self.requests().pop().expect("the model has been asked");
        request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned()
    }
}

impl Script {
    fn serve(&self, mut socket: &TcpStream) -> io::Result<()> {
        let Some(request) = read_body(socket)? else {
            return socket.write_all(b"HTTP/1.0 200 OK\r\n\r\n{\"data\": [{\"id\": \"scripted\"}]}");
        };
        socket.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")?;
        let mut send = |choice: Value| write!(socket, "data: {}\n\n", json!({"choices": [choice]}));
        for piece in self.reply_to(request) {
            match piece {
                Piece::Text(text) => send(json!({"delta": {"content": text}}))?,
                Piece::Call(name, arguments) => {
                    let function = json!({"name": name, "arguments": arguments.to_string()});
                    send(json!({"delta": {"tool_calls": [{"index": 0, "id": "1", "function": function}]}}))?;
                }
                Piece::Pause => self.permits.lock().unwrap().recv().map_err(io::Error::other)?,
            }
        }
        send(json!({"delta": {}, "finish_reason": "stop"}))?;
        socket.write_all(b"data: [DONE]\n\n")
    }

    fn reply_to(&self, request: Value) -> Vec<Piece> {
        if let Some(fields) = request["response_format"]["json_schema"]["schema"]["properties"].as_object() {
            let answer: Value = fields.iter().map(|(name, field)| (name.clone(), field["enum"][0].clone())).collect();
            return vec![text(&answer.to_string())];
        }
        self.requests.lock().unwrap().push(request);
        self.replies.lock().unwrap().pop_front().unwrap_or_else(|| vec![text("Over.")])
    }
}

/// Returns the request's JSON, or `None` if it has no body.
fn read_body(socket: &TcpStream) -> io::Result<Option<Value>> {
    let mut reader = BufReader::new(socket);
    let headers: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body).ok())
}
