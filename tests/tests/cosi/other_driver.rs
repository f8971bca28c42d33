//! A driver that keeps its state in memory and misbehaves on request.
//!
//! It shares nothing with ours, nor with tonic or prost: it reads and writes the bytes itself.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixListener;
use tokio::task::{JoinHandle, JoinSet};

pub const INVALID_ARGUMENT: u8 = 3;
pub const NOT_FOUND: u8 = 5;
pub const ALREADY_EXISTS: u8 = 6;
pub const FAILED_PRECONDITION: u8 = 9;
pub const UNIMPLEMENTED: u8 = 12;
pub const INTERNAL: u8 = 13;
/// Every secret key starts with this, so that a test can look for leaks.
pub const SECRET_PREFIX: &str = "sesame-";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Info,
    Create,
    Delete,
    Grant,
    Revoke,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub bucket: String,
    pub account: String,
    pub authentication: u8,
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone)]
pub enum Reply {
    Normal,
    /// Does nothing, and answers with this status.
    Refuse(u8),
    /// Does the work, and answers with this status.
    FailAfter(u8),
    /// Does the work, and never answers.
    Hang,
    /// Does the work, and answers with these bytes as the message.
    Raw(Vec<u8>),
    /// Grants, with these credentials by protocol.
    Credentials(Vec<(&'static str, Vec<(&'static str, &'static str)>)>),
}

type Rule = Box<dyn FnMut(&Call) -> Reply + Send>;
type Pause = Box<dyn Fn(&Path, &Call) -> BoxFuture<'static, ()> + Send>;

#[derive(Default)]
pub struct State {
    pub name: String,
    /// Gives accounts numbers in place of their request names.
    pub numbers_accounts: bool,
    /// With numbers, gives a repeated request name the same one, as COSI requires.
    pub remembers_requests: bool,
    /// Gets the socket and each call but `Info`, which waits for what it returns.
    pub pause: Option<Pause>,
    /// Answers ALREADY_EXISTS to repeats. Otherwise a repeated grant adds a key.
    pub refuses_repeats: bool,
    pub buckets: BTreeSet<String>,
    /// The account of each key that works.
    pub keys: BTreeMap<String, String>,
    /// All but `Info`.
    pub calls: Vec<Call>,
    issued: u32,
    numbers: BTreeMap<String, u32>,
    rule: Option<Rule>,
}

pub struct OtherDriver {
    state: Arc<Mutex<State>>,
    server: Option<JoinHandle<()>>,
}

impl OtherDriver {
    pub fn new(name: &str) -> Self {
        Self {
            state: Arc::new(Mutex::new(State {
                name: name.into(),
                ..State::default()
            })),
            server: None,
        }
    }

    pub fn listen(&mut self, socket: &Path) -> Result<()> {
        let _ = std::fs::remove_file(socket);
        let (listener, state) = (UnixListener::bind(socket)?, self.state.clone());
        let socket = socket.to_owned();
        self.server = Some(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (state, socket) = (state.clone(), socket.clone());
                let service = hyper::service::service_fn(move |request| {
                    serve(state.clone(), socket.clone(), request)
                });
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                connections.spawn(server.serve_connection(TokioIo::new(stream), service));
            }
        }));
        Ok(())
    }

    /// Closes the socket and every connection. The state stays.
    pub fn stop(&mut self) {
        self.server.take().inspect(|server| server.abort());
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set_rule(&self, rule: impl FnMut(&Call) -> Reply + Send + 'static) {
        self.state().rule = Some(Box::new(rule));
    }

    /// Gives this reply to the next `times` calls of a method.
    pub fn answer(&self, method: Method, mut times: u32, reply: Reply) {
        self.set_rule(move |call| {
            if call.method != method || times == 0 {
                return Reply::Normal;
            }
            times -= 1;
            reply.clone()
        });
    }

    pub fn always(&self, method: Method, reply: Reply) {
        self.answer(method, u32::MAX, reply);
    }

    pub fn behave(&self) {
        self.state().rule = None;
    }

    pub fn calls(&self, method: Method) -> Vec<Call> {
        self.state()
            .calls
            .iter()
            .filter(|call| call.method == method)
            .cloned()
            .collect()
    }

    pub fn history(&self) -> Vec<Method> {
        self.state().calls.iter().map(|call| call.method).collect()
    }

    pub fn live_keys(&self) -> Vec<String> {
        self.state().keys.keys().cloned().collect()
    }
}

async fn serve(
    state: Arc<Mutex<State>>,
    socket: PathBuf,
    request: http::Request<Incoming>,
) -> Result<http::Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>> {
    let path = request.uri().path().to_owned();
    let body = request.into_body().collect().await?.to_bytes();
    let call = read_call(&path, &body[5..]);
    let pause = match &state.lock().unwrap().pause {
        Some(pause) if call.method != Method::Info => Some(pause(&socket, &call)),
        _ => None,
    };
    if let Some(pause) = pause {
        pause.await;
    }
    let answer = state.lock().unwrap().answer(call);
    let (status, message) = match answer {
        Some(answer) => answer,
        None => std::future::pending().await,
    };
    let mut frames = Vec::new();
    if status == 0 {
        frames.push(Frame::data(
            [&[0][..], &(message.len() as u32).to_be_bytes(), &message]
                .concat()
                .into(),
        ));
    }
    let mut trailers = http::HeaderMap::new();
    trailers.insert("grpc-status", u16::from(status).into());
    // Like a store's request ID, the number makes every message differ.
    trailers.insert(
        "grpc-message",
        format!("as%20scripted%20{}", fastrand::u32(..)).parse()?,
    );
    frames.push(Frame::trailers(trailers));
    let body = StreamBody::new(futures::stream::iter(frames.into_iter().map(Ok)));
    Ok(http::Response::builder()
        .header("content-type", "application/grpc")
        .body(body)?)
}

impl State {
    fn answer(&mut self, call: Call) -> Option<(u8, Vec<u8>)> {
        let reply = self.rule.as_mut().map_or(Reply::Normal, |rule| rule(&call));
        if call.method != Method::Info {
            self.calls.push(call.clone());
        }
        if let Reply::Refuse(status) = reply {
            return Some((status, Vec::new()));
        }
        let outcome = self.work(call, &reply);
        match reply {
            Reply::FailAfter(status) => Some((status, Vec::new())),
            Reply::Hang => None,
            Reply::Raw(message) => Some((0, message)),
            _ => Some(outcome.map_or_else(|status| (status, Vec::new()), |message| (0, message))),
        }
    }

    fn work(&mut self, call: Call, reply: &Reply) -> Result<Vec<u8>, u8> {
        let found = |found: bool| found.then(Vec::new).ok_or(NOT_FOUND);
        match call.method {
            Method::Info => Ok(field(1, &self.name)),
            Method::Create if !self.buckets.insert(call.bucket.clone()) && self.refuses_repeats => {
                Err(ALREADY_EXISTS)
            }
            Method::Create => Ok(field(1, call.bucket)),
            Method::Delete => found(self.buckets.remove(&call.bucket)),
            Method::Revoke => found(
                self.keys
                    .extract_if(.., |_, account| *account == call.account)
                    .count()
                    > 0,
            ),
            Method::Grant
                if self.refuses_repeats
                    && self.keys.values().any(|account| *account == call.account) =>
            {
                Err(ALREADY_EXISTS)
            }
            Method::Grant => {
                self.issued += 1;
                let account = if self.numbers_accounts && self.remembers_requests {
                    let number = self.numbers.entry(call.account).or_insert(self.issued);
                    number.to_string()
                } else if self.numbers_accounts {
                    self.issued.to_string()
                } else {
                    call.account
                };
                let key = format!("{SECRET_PREFIX}{}", self.issued);
                self.keys.insert(key.clone(), account.clone());
                let s3 = vec![
                    ("accessKeyId", "id"),
                    ("accessSecretKey", key.as_str()),
                    ("endpoint", "http://store.invalid"),
                ];
                let credentials = match reply {
                    Reply::Credentials(credentials) => credentials.clone(),
                    _ => vec![("s3", s3)],
                };
                let mut message = field(1, account);
                for (protocol, secrets) in credentials {
                    let details: Vec<u8> = secrets
                        .iter()
                        .flat_map(|(name, value)| entry(1, name, value))
                        .collect();
                    message.extend(entry(2, protocol, details));
                }
                Ok(message)
            }
        }
    }
}

pub fn field(number: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let (value, mut bytes) = (value.as_ref(), vec![number << 3 | 2]);
    let mut length = value.len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    [&bytes, value].concat()
}

pub fn entry(number: u8, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    field(number, [field(1, key), field(2, value)].concat())
}

/// Each field's number and bytes. An enum is its one byte.
fn fields(mut bytes: &[u8]) -> Vec<(u8, &[u8])> {
    let mut fields = Vec::new();
    while let [tag, rest @ ..] = bytes {
        let width = rest.iter().position(|byte| *byte < 0x80).unwrap() + 1;
        let (varint, rest) = rest.split_at(width);
        let length = varint
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        let value;
        (value, bytes) = if tag & 7 == 0 {
            (varint, rest)
        } else {
            rest.split_at(length)
        };
        fields.push((tag >> 3, value));
    }
    fields
}

fn text(message: &[u8], number: u8) -> String {
    let found = fields(message)
        .into_iter()
        .find(|(found, _)| *found == number);
    found
        .map(|(_, value)| String::from_utf8(value.to_vec()).unwrap())
        .unwrap_or_default()
}

fn read_call(path: &str, message: &[u8]) -> Call {
    let (method, map_field) = match path {
        "/cosi.v1alpha1.Identity/DriverGetInfo" => (Method::Info, 0),
        "/cosi.v1alpha1.Provisioner/DriverCreateBucket" => (Method::Create, 2),
        "/cosi.v1alpha1.Provisioner/DriverDeleteBucket" => (Method::Delete, 2),
        "/cosi.v1alpha1.Provisioner/DriverGrantBucketAccess" => (Method::Grant, 4),
        "/cosi.v1alpha1.Provisioner/DriverRevokeBucketAccess" => (Method::Revoke, 3),
        other => panic!("{other} is not a COSI call"),
    };
    let entries = fields(message)
        .into_iter()
        .filter(|(number, _)| *number == map_field);
    Call {
        method,
        bucket: text(message, 1),
        account: if map_field > 2 {
            text(message, 2)
        } else {
            String::new()
        },
        authentication: if map_field > 3 {
            text(message, 3).bytes().next().unwrap_or(0)
        } else {
            0
        },
        parameters: entries
            .map(|(_, entry)| (text(entry, 1), text(entry, 2)))
            .collect(),
    }
}
