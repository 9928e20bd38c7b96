//! The HTTP endpoints of `ci-run bot serve`: `POST /webhook` and `GET /health`.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use tokio::sync::{Notify, oneshot};

use crate::bot::rules::delivery;
use crate::bot::rules::request::Request;

/// A body is read before its signature can be checked, so this limits the memory that a stranger's
/// request can take. It is several times the largest event that a comment can cause.
const MAX_BODY_BYTES: usize = 2 << 20;
/// With the default backlog of 128, part of a burst would wait a second for TCP to try again.
const LISTEN_BACKLOG: i32 = 4096;

/// Which deliveries the webhook accepts.
pub struct WebhookSettings {
    /// The secret with which GitHub signs each delivery.
    pub secret: String,
    /// `OWNER/NAME`. The events of other repositories are ignored.
    pub repository: String,
}

/// Asks the thread that writes to the queue for one transaction.
pub struct QueueWrite {
    /// The request to store. The health check sends `None`, to test that the queue can be written.
    pub request: Option<Request>,
    /// Receives whether the transaction succeeded.
    pub is_stored: oneshot::Sender<bool>,
}

/// The state that the handlers share.
struct Webhook {
    settings: WebhookSettings,
    writes: Sender<QueueWrite>,
}

type Response = (StatusCode, &'static str);

/// Serves HTTP on this thread until `shutdown` is notified. `writes` is dropped on return.
pub fn serve(
    listener: TcpListener,
    settings: WebhookSettings,
    writes: Sender<QueueWrite>,
    shutdown: &Notify,
) -> io::Result<()> {
    let routes = Router::new()
        .route("/webhook", post(receive_delivery))
        .route("/health", get(check_health))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(Webhook { settings, writes }));
    rustix::net::listen(&listener, LISTEN_BACKLOG)?;
    listener.set_nonblocking(true)?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tokio::spawn(axum::serve(listener, routes).into_future());
        shutdown.notified().await;
        Ok(())
    })
}

async fn receive_delivery(
    State(webhook): State<Arc<Webhook>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let WebhookSettings { secret, repository } = &webhook.settings;
    // The signature is checked first, so that a stranger's body is never parsed or stored.
    let signature = header(&headers, "x-hub-signature-256");
    if !delivery::has_valid_signature(secret.as_bytes(), &body, signature) {
        return (StatusCode::UNAUTHORIZED, "the signature does not match\n");
    }

    let event_name = header(&headers, "x-github-event");
    match delivery::parse_event(event_name, &body, repository) {
        Err(_) => (
            StatusCode::BAD_REQUEST,
            "this is no such event in JSON: set the content type to application/json\n",
        ),
        Ok(None) => (StatusCode::OK, "no command\n"),
        Ok(Some(request)) => {
            let on_success = (StatusCode::ACCEPTED, "stored\n");
            webhook.write_and_respond(Some(request), on_success).await
        }
    }
}

async fn check_health(State(webhook): State<Arc<Webhook>>) -> Response {
    let on_success = (StatusCode::OK, "ok\n");
    webhook.write_and_respond(None, on_success).await
}

impl Webhook {
    /// Responds only once the request is on disk, so that a crash cannot lose a delivery that has
    /// been acknowledged.
    async fn write_and_respond(&self, request: Option<Request>, on_success: Response) -> Response {
        let (is_stored, confirmation) = oneshot::channel();
        // If the writing thread is gone, this drops `is_stored`, and the confirmation is an error.
        self.writes.send(QueueWrite { request, is_stored }).ok();
        if confirmation.await == Ok(true) {
            on_success
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the queue cannot be written\n",
            )
        }
    }
}

/// Returns an empty string for a header that is missing, or is not text.
fn header<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}
