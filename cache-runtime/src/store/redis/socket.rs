//! A byte stream that counts its traffic, so that a long transfer is not taken for silence.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::net::TcpStream;

use super::tls::Tls;
use super::url::Address;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(super) struct Socket {
    stream: BufReader<Box<dyn Stream>>,
    traffic: Arc<AtomicUsize>,
    /// Nothing is read before the first write. redis-rs drops what comes while no command waits,
    /// and a server that speaks first is saying why it will not serve us.
    has_written: bool,
}

impl Socket {
    pub(super) async fn open(
        address: &Address,
        tls: Option<&Tls>,
        traffic: Arc<AtomicUsize>,
    ) -> io::Result<Self> {
        let stream: Box<dyn Stream> = match address {
            Address::Tcp(host, port) => {
                let socket = TcpStream::connect((host.as_str(), *port)).await?;
                socket.set_nodelay(true)?;
                match tls {
                    Some(tls) => Box::new(tls.wrap(host, socket).await?),
                    None => Box::new(socket),
                }
            }
            #[cfg(unix)]
            Address::Unix(path) => Box::new(tokio::net::UnixStream::connect(path).await?),
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        // redis-rs reads 8 KiB at a time, which would take several system calls for one answer.
        let stream = BufReader::with_capacity(64 << 10, stream);
        Ok(Self { stream, traffic, has_written: false })
    }

    /// A write fails once the server has hung up. Its last word, such as a TLS alert, explains more.
    fn explain(&mut self, cx: &mut Context<'_>, error: io::Error) -> io::Error {
        match Pin::new(&mut self.stream).poll_read(cx, &mut ReadBuf::new(&mut [0])) {
            Poll::Ready(Err(alert)) => alert,
            _ => error,
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.has_written {
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.traffic.fetch_add(buffer.filled().len() - before, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !std::mem::replace(&mut self.has_written, true) {
            cx.waker().wake_by_ref();
        }
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes));
        let written = written.map_err(|error| self.explain(cx, error))?;
        self.traffic.fetch_add(written, Ordering::Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx).map_err(|error| self.explain(cx, error))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
