//! The errors of requests to GitHub, and which of them are worth a retry.

use crate::error::Error;
use crate::host::http::TryError;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// Why a request to GitHub gave no usable response.
#[derive(Debug)]
pub struct ApiError {
    /// The HTTP status, if GitHub responded with an error.
    pub status: Option<u16>,
    pub message: String,
}

impl ApiError {
    /// Returns an error that has no HTTP status.
    pub fn new(message: impl ToString) -> Self {
        Self {
            status: None,
            message: message.to_string(),
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// Whether GitHub will refuse this request however often, and however much later, it is sent.
    pub fn is_final(&self) -> bool {
        matches!(self.status, Some(400 | 403 | 404 | 410 | 422))
    }

    /// Only a server error or a broken connection is worth an immediate retry.
    pub fn into_try_error(self) -> TryError<Self> {
        match self.status {
            Some(status) if status < 500 => TryError::Permanent(self),
            _ => TryError::Transient(self),
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Machine(error.message)
    }
}
