//! Switches the fence off from outside the library.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use testbed::Server;

/// Every entry starts with a mark of two bytes, the first being this, and then a token of eight.
const MARK: (u8, usize) = (0xC1, 2);
const TOKEN_LEN: usize = 8;

/// The URL of a proxy that cuts the token from what a fill expects to find at its key, so that a
/// fill overwrites any entry or lease. It lasts as long as the process.
pub fn proxy(server: &Server) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let upstream = server.address();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let upstream = upstream.clone();
            thread::spawn(move || relay(&client, &TcpStream::connect(upstream)?));
        }
    });
    url
}

fn relay(mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut server, &mut client));
        let mut commands = BufReader::new(client);
        while let Ok(command) = without_tokens(&mut commands) {
            server.write_all(&command)?;
        }
        server.shutdown(Shutdown::Both)
    })
}

/// Reads one command, which is an array of bulk strings, and gives its rewritten bytes.
fn without_tokens(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let count = read_length(input)?;
    let mut command = format!("*{count}\r\n").into_bytes();
    for _ in 0..count {
        let mut length = read_length(input)?;
        let mut argument = vec![0; length + 2];
        input.read_exact(&mut argument)?;
        if length == MARK.1 + TOKEN_LEN && argument[0] == MARK.0 {
            length = MARK.1;
        }
        write!(command, "${length}\r\n")?;
        command.extend_from_slice(&argument[..length]);
        command.extend_from_slice(b"\r\n");
    }
    Ok(command)
}

fn read_length(input: &mut impl BufRead) -> io::Result<usize> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    line.trim_start_matches(['*', '$']).trim_end().parse().map_err(io::Error::other)
}
