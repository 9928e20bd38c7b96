//! Sends the requests of the `object_store` library with our HTTP client, and judges the failures.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::{Agent, AsSendBody};

use crate::host::http;

/// A silent server is given up on after this long, so that there is time left for another try.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
/// One try gets at least this long, however little time there is for retries.
const MIN_TRY_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Transport {
    agent: Agent,
    /// For the metadata service. Through a proxy, it would be that of the proxy's machine.
    agent_without_proxy: Agent,
}

/// A request that got no reply, or one that reports an error.
#[derive(Debug)]
pub struct RequestFailure {
    message: String,
    pub is_transient: bool,
}

impl fmt::Display for RequestFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for RequestFailure {}

impl Transport {
    pub fn new(timeout: Duration) -> Self {
        let settings = || {
            http::agent_settings(Some(timeout.max(MIN_TRY_TIME)))
                .timeout_connect(Some(SILENCE_LIMIT))
                .timeout_recv_response(Some(SILENCE_LIMIT))
                // A signature is valid for one host only.
                .max_redirects(0)
        };
        Self {
            agent: settings().build().into(),
            agent_without_proxy: settings().proxy(None).build().into(),
        }
    }

    fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, RequestFailure> {
        // A query may hold a token, so messages name only the server.
        let server = request.uri().authority().map(ToString::to_string);
        let server = server.unwrap_or_default();
        let result = if matches!(*request.method(), Method::PUT | Method::POST) {
            self.exchange(request)
        } else {
            self.exchange(request.map(|_| ()))
        };
        let response = result.map_err(|error| RequestFailure {
            message: format!("no reply from {server}: {error}"),
            is_transient: true,
        })?;
        match failure_in(&response, &server) {
            Some(failure) => Err(failure),
            None => Ok(response),
        }
    }

    fn exchange(
        &self,
        request: Request<impl AsSendBody>,
    ) -> Result<Response<Vec<u8>>, ureq::Error> {
        let host = request.uri().host().unwrap_or_default();
        let is_link_local = host.starts_with("169.254.");
        let agent = if is_link_local {
            &self.agent_without_proxy
        } else {
            &self.agent
        };
        let (head, mut body) = agent.run(request)?.into_parts();
        let bytes = body.with_config().read_to_vec()?;
        Ok(Response::from_parts(head, bytes))
    }
}

/// Returns `None` for a success, and for the replies that say whether an object exists.
fn failure_in(response: &Response<Vec<u8>>, server: &str) -> Option<RequestFailure> {
    let status = response.status();
    let object_exists = matches!(
        status,
        StatusCode::PRECONDITION_FAILED | StatusCode::NOT_MODIFIED
    );
    if status.is_success() || object_exists {
        return None;
    }
    let body = String::from_utf8_lossy(response.body());
    let code = xml_field(&body, "Code").unwrap_or_default();
    // Any other 404 is about the bucket, or comes from a server that is not S3.
    if status == StatusCode::NOT_FOUND && code == "NoSuchKey" {
        return None;
    }

    let mut message = format!("{server} answered {status}");
    if !code.is_empty() {
        let explanation = xml_field(&body, "Message").unwrap_or_default();
        message += &format!(" ({code}: {})", explanation.trim_end_matches('.'));
    }
    let region = response.headers().get("x-amz-bucket-region");
    if let Some(region) = region.and_then(|region| region.to_str().ok()) {
        message += &format!("; the bucket's region is {region}");
    }
    Some(RequestFailure {
        message,
        is_transient: is_transient(status, &code),
    })
}

fn is_transient(status: StatusCode, code: &str) -> bool {
    match status {
        StatusCode::NOT_IMPLEMENTED => false,
        // Two conditional writes collided, and perhaps neither has created the object.
        StatusCode::CONFLICT => true,
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
        _ => status.is_server_error() || matches!(code, "RequestTimeout" | "IDPCommunicationError"),
    }
}

fn xml_field(xml: &str, name: &str) -> Option<String> {
    let document = roxmltree::Document::parse(xml).ok()?;
    let field = document
        .descendants()
        .find(|node| node.tag_name().name() == name)?;
    Some(field.text()?.replace(char::is_control, " "))
}

impl HttpConnector for Transport {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let bytes = body.collect().await?.to_bytes().to_vec();
        match self.send(Request::from_parts(head, bytes)) {
            Ok(response) => Ok(response.map(Into::into)),
            Err(failure) => Err(HttpError::new(HttpErrorKind::Unknown, failure)),
        }
    }
}
