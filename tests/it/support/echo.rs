//! An echo server on loopback, over TCP and UDP on one port, that counts what reaches it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub struct Echo {
    pub address: SocketAddr,
    arrivals: Arc<AtomicUsize>,
}

impl Echo {
    pub fn on(host: &str) -> Self {
        let [only] = Self::on_one_port([host]);
        only
    }

    pub fn on_one_port<const N: usize>(hosts: [&str; N]) -> [Self; N] {
        let attempt = || {
            let mut port = 0;
            let bind = |host: &str| {
                let stream = TcpListener::bind((host, port)).ok()?;
                port = stream.local_addr().ok()?.port();
                Some((stream, UdpSocket::bind((host, port)).ok()?))
            };
            <[_; N]>::try_from(hosts.map(bind).into_iter().flatten().collect::<Vec<_>>()).ok()
        };
        let sockets = (0..20).find_map(|_| attempt()).expect("a free port on loopback");
        sockets.map(|(stream, datagrams)| Self::serve(stream, datagrams))
    }

    fn serve(listener: TcpListener, datagrams: UdpSocket) -> Self {
        let (address, arrivals) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = Arc::clone(&arrivals);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::SeqCst);
                let mut bytes = [0; 2];
                let _ = stream.read_exact(&mut bytes).and_then(|()| stream.write_all(&bytes));
            }
        });
        let counter = Arc::clone(&arrivals);
        thread::spawn(move || {
            let mut bytes = [0; 2];
            while let Ok((_, from)) = datagrams.recv_from(&mut bytes) {
                counter.fetch_add(1, Ordering::SeqCst);
                let _ = datagrams.send_to(&bytes, from);
            }
        });
        Self { address, arrivals }
    }

    /// Connections and datagrams. One of each is sent and echoed first, so that none is still queued.
    pub fn arrivals(self) -> usize {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(b"hi").and_then(|()| stream.read_exact(&mut [0; 2])).unwrap();
        let socket = UdpSocket::bind((self.address.ip(), 0)).unwrap();
        socket.send_to(b"hi", self.address).and_then(|_| socket.recv(&mut [0; 2])).unwrap();
        self.arrivals.load(Ordering::SeqCst) - 2
    }

    /// As the test programs take it.
    pub fn words(&self) -> String {
        format!("{} {}", self.address.ip(), self.address.port())
    }
}
