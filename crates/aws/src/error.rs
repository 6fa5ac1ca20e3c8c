//! Why a call failed.

use slipway_net::Unreached;

/// These say that the credentials themselves are no good.
const BAD_CREDENTIALS: [&str; 8] = [
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "IncompleteSignature",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];
const THROTTLED: [&str; 6] = [
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Has no source: a credential process's output could be in it.
    #[error("no AWS credentials were found")]
    NoCredentials,
    #[error("the source of AWS credentials failed, as it does when a login has expired")]
    CredentialSource,
    /// It has no source, because the parser's message quotes the line at fault.
    #[error("the AWS profile is incomplete, or its file has a syntax error or a byte-order mark")]
    InvalidProfile,
    #[error("AWS_CA_BUNDLE cannot be used: {0}")]
    CaBundle(String),
    #[error("no AWS region is set")]
    NoRegion,
    #[error(transparent)]
    Unreached(#[from] Unreached),
    #[error("{action} was refused with {code}{}", if message.is_empty() { String::new() } else { format!(": {message}") })]
    Refused { action: String, code: String, message: String },
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn refused(action: &str, code: &str, message: &str) -> Self {
        // A complaint about a signature quotes the request, and with it the session's token.
        let quotes_request = BAD_CREDENTIALS.contains(&code) || code.contains("Signature");
        let message = if quotes_request {
            ""
        } else {
            message.split(" Encoded auth").next().unwrap_or_default()
        };
        Self::Refused {
            action: action.into(),
            code: format!("{code:.80}"),
            message: format!("{message:.400}"),
        }
    }

    pub fn code(&self) -> &str {
        match self {
            Self::Refused { code, .. } => code,
            _ => "",
        }
    }

    pub fn is_bad_credentials(&self) -> bool {
        BAD_CREDENTIALS.contains(&self.code())
    }

    pub fn is_throttled(&self) -> bool {
        THROTTLED.contains(&self.code())
    }

    /// The call may have been carried out all the same.
    pub fn is_in_doubt(&self) -> bool {
        let of_server = ["Internal", "ServiceUnavailable", "Unavailable", "status 5"];
        matches!(self, Self::Unreached(_) | Self::Invalid(_))
            || of_server.iter().any(|it| self.code().starts_with(it))
    }

    pub fn is_not_found(&self) -> bool {
        self.code().contains("NotFound") || self.code().starts_with("NoSuch")
    }

    pub fn is_denied(&self) -> bool {
        self.code().starts_with("AccessDenied") || self.code() == "UnauthorizedOperation"
    }
}
