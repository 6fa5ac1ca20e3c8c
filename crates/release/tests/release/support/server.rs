//! An HTTP server on loopback that can misbehave on request.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Status(u16),
    /// Closes the connection after this many bytes of the body.
    CutAfter(usize),
    IgnoreRange,
    /// Answers nothing until the client hangs up.
    Silence,
    ClaimLength(u64),
}

#[derive(Default)]
struct State {
    files: HashMap<String, Vec<u8>>,
    faults: HashMap<String, VecDeque<Fault>>,
    /// Each request's path, and the offset that it asked for.
    requests: Vec<(String, usize)>,
}

pub(crate) struct Server {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || answer(&stream, &state));
            }
        });
        Self { url, state }
    }

    pub(crate) fn put(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(path.to_owned(), body.into());
    }

    pub(crate) fn get(&self, path: &str) -> Vec<u8> {
        self.state.lock().unwrap().files.get(path).expect(path).clone()
    }

    /// Each fault spoils one request for the path, in order.
    pub(crate) fn spoil(&self, path: &str, faults: &[Fault]) {
        self.state.lock().unwrap().faults.insert(path.to_owned(), faults.to_vec().into());
    }

    pub(crate) fn request_count(&self) -> usize {
        self.state.lock().unwrap().requests.len()
    }

    pub(crate) fn offsets_asked(&self, path: &str) -> Vec<usize> {
        let requests = &self.state.lock().unwrap().requests;
        requests.iter().filter(|(asked, _)| asked == path).map(|(_, offset)| *offset).collect()
    }
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let range = head.iter().find_map(|line| line.strip_prefix("range: bytes="));
    let offset = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());

    let mut state = state.lock().unwrap();
    state.requests.push((path.to_owned(), offset));
    let fault = state.faults.get_mut(path).and_then(VecDeque::pop_front);
    let file = state.files.get(path).cloned();
    drop(state);

    if matches!(fault, Some(Fault::Silence)) {
        return io::copy(&mut stream, &mut io::sink()).map(drop);
    }
    let (status, body) = match (fault, &file) {
        (Some(Fault::Status(status)), _) => (status, &[][..]),
        (_, None) => (404, &[][..]),
        (Some(Fault::IgnoreRange), Some(file)) => (200, &file[..]),
        (_, Some(file)) if offset == 0 => (200, &file[..]),
        (_, Some(file)) if offset >= file.len() => (416, &[][..]),
        (_, Some(file)) => (206, &file[offset..]),
    };
    let (length, sent) = match fault {
        Some(Fault::ClaimLength(length)) => (length, body),
        Some(Fault::CutAfter(bytes)) => (body.len() as u64, &body[..bytes]),
        _ => (body.len() as u64, body),
    };
    let mut head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n");
    if status == 206 {
        let total = offset + body.len();
        head += &format!("content-range: bytes {offset}-{}/{total}\r\n", total - 1);
    }
    stream.write_all(format!("{head}content-length: {length}\r\n\r\n").as_bytes())?;
    stream.write_all(sent)
}
