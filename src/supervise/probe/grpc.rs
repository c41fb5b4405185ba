//! The probe that calls `grpc.health.v1.Health/Check` over plain HTTP/2, as the kubelet does.

use bytes::Bytes;
use h2::client::SendRequest;
use http::HeaderMap;
use prost::Message;

use super::{Miss, Prober, net};

/// A real answer has 7 bytes.
const MAX_ANSWER: usize = 1024;
const MAX_HEADERS: u32 = 16 * 1024;
/// Each message follows a byte that says whether it is compressed, and four for its length.
const PREFIX_BYTES: usize = 5;

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

impl From<h2::Error> for Miss {
    fn from(error: h2::Error) -> Self {
        // The error's own text may quote what the server sent.
        match (error.reason(), error.into_io()) {
            (_, Some(error)) => error.into(),
            (Some(reason), None) => failed(&format!("no gRPC answer over plain HTTP/2: {}", reason.description())),
            (None, None) => failed("no gRPC answer over plain HTTP/2"),
        }
    }
}

fn failed(why: &str) -> Miss {
    Miss::Failed(why.to_owned())
}

pub async fn check(prober: &Prober, address: String, service: &str) -> Result<(), Miss> {
    let stream = net::connect(prober, address.clone()).await?;
    stream.set_nodelay(true)?;
    let (sender, connection) =
        h2::client::Builder::new().enable_push(false).max_header_list_size(MAX_HEADERS).handshake(stream).await?;
    let mut call = std::pin::pin!(call(sender, &address, service));
    tokio::select! {
        result = &mut call => result,
        // The call has its answer by then, or is told why there is none.
        _ = connection => call.await,
    }
}

async fn call(sender: SendRequest<Bytes>, address: &str, service: &str) -> Result<(), Miss> {
    let head = http::Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("user-agent", "unwedge")
        .body(())
        .map_err(|error| Miss::Untried(error.to_string()))?;
    let message = HealthCheckRequest { service: service.to_owned() }.encode_to_vec();
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let mut sender = sender.ready().await?;
    let (answer, mut body) = sender.send_request(head, false)?;
    body.send_data(framed.into(), true)?;

    let (head, mut body) = answer.await?.into_parts();
    if head.status != 200 {
        return Err(failed(&format!("HTTP status {}", head.status.as_u16())));
    }
    let mut answer = Vec::new();
    while let Some(part) = body.data().await {
        answer.extend(part?);
        if answer.len() > MAX_ANSWER {
            return Err(failed("the answer is not that of a health check"));
        }
    }
    // An error that comes with no message is in the headers.
    judge(&body.trailers().await?.unwrap_or(head.headers), &answer)
}

fn judge(trailers: &HeaderMap, answer: &[u8]) -> Result<(), Miss> {
    match trailers.get("grpc-status").and_then(|code| code.to_str().ok()?.parse::<u8>().ok()) {
        Some(0) => {}
        Some(5) => return Err(failed("the server does not know that service")),
        Some(12) => return Err(failed("the server has no health service")),
        Some(code) => return Err(failed(&format!("gRPC status {code}"))),
        None => return Err(failed("the answer is not gRPC")),
    }
    let message = answer.get(PREFIX_BYTES..).and_then(|message| HealthCheckResponse::decode(message).ok());
    match message.map(|message| message.status) {
        Some(1) => Ok(()),
        Some(2) => Err(failed("status NOT_SERVING")),
        Some(3) => Err(failed("status SERVICE_UNKNOWN")),
        Some(_) => Err(failed("status UNKNOWN")),
        None => Err(failed("the answer is not that of a health check")),
    }
}
