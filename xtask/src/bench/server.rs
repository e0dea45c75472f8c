//! Servers on loopback, outside the supervised work. Each lasts as long as the benchmark.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;

const MEBIBYTE: usize = 1 << 20;

/// Answers each HTTP request with this many mebibytes. Returns the port.
pub fn download(mebibytes: u32) -> io::Result<u16> {
    let block = vec![b'x'; MEBIBYTE];
    serve(move |mut client| {
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        let length = mebibytes as usize * MEBIBYTE;
        write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n")?;
        (0..mebibytes).try_for_each(|_| client.write_all(&block))
    })
}

/// Sends each client one byte, and waits for it to leave. Returns the port.
pub fn greeter() -> io::Result<u16> {
    serve(|mut client| client.write_all(b"x").and_then(|()| client.read(&mut [0]).map(drop)))
}

/// A port for a server that a script starts.
pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn serve(answer: impl Fn(TcpStream) -> io::Result<()> + Send + 'static) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    // A client that is cut off fails its own run.
    thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = answer(client)));
    Ok(port)
}
