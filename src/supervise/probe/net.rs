//! The probes that connect: TCP, Unix sockets, HTTP and HTTPS.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use url::{Position, Url};

use super::{Miss, Prober};
use crate::policy::Header;
use crate::sys::tcp;

const MAX_HEAD: usize = 16 * 1024;
/// As much of an answer as the kubelet reads.
const MAX_BODY: u64 = 10 * 1024;
const BODY_WAIT: std::time::Duration = std::time::Duration::from_millis(100);

/// None if the name must be resolved. `localhost` need not be, since an image may have no /etc/hosts.
pub fn known_addresses(address: &str) -> Option<Vec<SocketAddr>> {
    match address.strip_prefix("localhost:").map(str::parse) {
        Some(Ok(port)) => Some(vec![([127, 0, 0, 1], port).into(), (std::net::Ipv6Addr::LOCALHOST, port).into()]),
        _ => Some(vec![address.parse().ok()?]),
    }
}

pub fn address_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80))
}

pub async fn connect(prober: &Prober, address: String) -> Result<TcpStream, Miss> {
    let addresses = match known_addresses(&address) {
        Some(known) => known,
        None => prober.look(move || Ok(address.to_socket_addrs()?.collect())).await?,
    };
    let port_of_pod =
        addresses.first().filter(|first| prober.is_mirror && first.ip().is_loopback()).map(SocketAddr::port);
    // A program may listen only on its pod's address. That is looked for only once loopback has refused.
    let elsewhere = port_of_pod
        .into_iter()
        .flat_map(|port| tcp::listening_addresses(port).into_iter().map(move |ip| (ip, port).into()));
    let mut first = None;
    for address in addresses.into_iter().chain(elsewhere) {
        match TcpStream::connect(address).await {
            Ok(stream) => return Ok(stream),
            Err(error) => _ = first.get_or_insert(error),
        }
    }
    Err(first.unwrap_or_else(|| io::Error::other("the name has no address")).into())
}

/// It may block on the socket's path, but not on a server whose backlog is full.
pub fn unix(path: &Path) -> Result<(), Miss> {
    let connect = || {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        let address = match path.as_os_str().as_bytes().strip_prefix(b"\0") {
            Some(name) => UnixAddr::new_abstract(name)?,
            None => UnixAddr::new(path)?,
        };
        socket::connect(socket.as_raw_fd(), &address)
    };
    Ok(connect().map_err(io::Error::from)?)
}

/// As the kubelet judges it: any status from 200 to 399, with no proxy and no check of the certificate.
pub async fn http(prober: &Prober, url: &Url, headers: &[Header]) -> Result<(), Miss> {
    let host = url.host_str().unwrap_or_default();
    let stream = connect(prober, address_of(url)).await?;
    let request = request(url, headers);
    let status = match url.scheme() {
        "https" => status(Box::new(secure(stream, host).await?), &request).await?,
        _ => status(Box::new(stream), &request).await?,
    };
    if (200..400).contains(&status) { Ok(()) } else { Err(Miss::Failed(format!("status {status}"))) }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

async fn status(mut stream: Box<dyn Stream>, request: &str) -> io::Result<u16> {
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let mut answer = Vec::with_capacity(1024);
    loop {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(&answer), response.code) {
            (_, Some(status @ 200..)) => {
                // A server that cannot finish its answer logs a broken pipe at each probe.
                let rest = async move { stream.take(MAX_BODY).read_to_end(&mut Vec::new()).await };
                tokio::spawn(tokio::time::timeout(BODY_WAIT, rest));
                return Ok(status);
            }
            // An interim answer, such as 103.
            (Ok(httparse::Status::Complete(length)), _) => _ = answer.drain(..length),
            (Ok(_), _) if answer.len() < MAX_HEAD => {
                if stream.read_buf(&mut answer).await? == 0 {
                    return Err(io::Error::other("it closed the connection with no answer"));
                }
            }
            _ => return Err(io::Error::other("the answer is not HTTP")),
        }
    }
}

/// As with the kubelet, a header that is given replaces our own of that name, and an empty one removes it.
fn request(url: &Url, headers: &[Header]) -> String {
    let mut own = vec![
        ("Host", url[Position::BeforeHost..Position::AfterPort].to_owned()),
        ("User-Agent", "unwedge".to_owned()),
        ("Accept", "*/*".to_owned()),
        ("Connection", "close".to_owned()),
    ];
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
        own.push(("Authorization", format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))));
    }
    let mut request = format!("GET {} HTTP/1.1\r\n", &url[Position::BeforePath..Position::AfterQuery]);
    for (name, value) in &own {
        let given = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        // HTTP/1.1 has no request without a host.
        if given.is_none_or(|header| *name == "Host" && header.value.is_empty()) {
            request += &format!("{name}: {value}\r\n");
        }
    }
    for Header { name, value } in headers {
        if !value.is_empty() || !own.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
            request += &format!("{name}: {value}\r\n");
        }
    }
    request + "\r\n"
}

async fn secure(stream: TcpStream, host: &str) -> io::Result<impl Stream + use<>> {
    #[allow(deprecated, reason = "it has no post-quantum key exchange, and a probe trusts any peer anyway")]
    let provider = rustls::crypto::ring::default_provider();
    let signature_verification_algorithms = WebPkiSupportedAlgorithms { all: &[], mapping: &[] };
    let provider = Arc::new(CryptoProvider { signature_verification_algorithms, ..provider });
    let trust = Arc::new(AnyCertificate);
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config =
        builder.map_err(io::Error::other)?.dangerous().with_custom_certificate_verifier(trust).with_no_client_auth();
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
    tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await
}

#[derive(Debug)]
struct AnyCertificate;

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        use SignatureScheme::*;
        let curves = [ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512, ED25519];
        let rsa =
            [RSA_PSS_SHA256, RSA_PSS_SHA384, RSA_PSS_SHA512, RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512];
        [&curves[..], &rsa].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_alone_is_sent() {
        assert!(request(&"http://:tok@host/".parse().unwrap(), &[]).contains("Authorization: Basic OnRvaw==\r\n"));
    }

    #[test]
    fn a_header_replaces_our_own_and_an_empty_one_removes_it() {
        let given = [("host", "shop.example"), ("Accept", ""), ("X-A", "1"), ("X-A", "")];
        let headers = given.map(|(name, value)| Header { name: name.to_owned(), value: value.to_owned() });
        assert_eq!(
            request(&"http://host/".parse().unwrap(), &headers),
            "GET / HTTP/1.1\r\nUser-Agent: unwedge\r\nConnection: close\r\nhost: shop.example\r\nX-A: 1\r\nX-A: \r\n\r\n"
        );
    }

    #[tokio::test]
    async fn the_status_does_not_wait_for_the_connection_to_close() {
        let (ours, mut theirs) = tokio::io::duplex(4096);
        theirs.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let status =
            tokio::time::timeout(std::time::Duration::ZERO, status(Box::new(ours), "GET / HTTP/1.1\r\n\r\n")).await;
        assert_eq!(status.unwrap().unwrap(), 200);
    }
}
