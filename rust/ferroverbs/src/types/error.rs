//! The one error type: which verb failed, why, and what to do about it.

use std::{fmt, io};

/// The result of a verb.
pub type Result<T, E = Error> = std::result::Result<T, E>;

c_enum! {
    /// The broad cause of an [`Error`].
    ErrorKind {
        /// An argument is out of range or contradicts another.
        InvalidArgument = 1,
        /// The device does not offer the feature.
        Unsupported = 2,
        /// The resource is not in a state that allows the call.
        WrongState = 3,
        /// Resources of different devices or protection domains were combined.
        Foreign = 4,
        /// No device has that name or serves that address.
        NoDevice = 5,
        /// The operating system or the driver refused.
        System = 6,
        /// A connection could not be made, or ended.
        Connection = 7,
        /// A request was refused, or completed with an error.
        Request = 8,
        /// A completion queue overflowed and lost completions.
        Overflow = 9,
        /// The time allowed ran out.
        TimedOut = 10,
        /// The resource was closed by this side.
        Closed = 11,
        /// The request was cancelled.
        Cancelled = 12,
        /// A message was longer than its receive.
        Truncated = 13,
        /// A queue, or the space for buffered sends, has no room.
        NoSpace = 14,
        /// A secret did not match, or a server has turned this client away.
        Denied = 15,
    }
}

/// A failed verb. Its `Display` gives the verb, the cause and the remedy in one line.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Failure>);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{verb}: {detail}{}", remedy.as_ref().map(|remedy| format!(". {remedy}")).unwrap_or_default())]
struct Failure {
    kind: ErrorKind,
    verb: &'static str,
    errno: i32,
    detail: String,
    remedy: Option<String>,
}

impl Error {
    /// An error with the usual number for its kind, for layers that are built on this one.
    pub fn new(kind: ErrorKind, verb: &'static str, detail: impl fmt::Display) -> Self {
        let errno = match kind {
            ErrorKind::InvalidArgument | ErrorKind::WrongState | ErrorKind::Foreign => libc::EINVAL,
            ErrorKind::Unsupported => libc::EOPNOTSUPP,
            ErrorKind::NoDevice => libc::ENODEV,
            ErrorKind::System | ErrorKind::Request => libc::EIO,
            ErrorKind::Connection => libc::ECONNABORTED,
            ErrorKind::Overflow => libc::EOVERFLOW,
            ErrorKind::TimedOut => libc::ETIMEDOUT,
            ErrorKind::Closed => libc::EBADF,
            ErrorKind::Cancelled => libc::ECANCELED,
            ErrorKind::Truncated => libc::EMSGSIZE,
            ErrorKind::NoSpace => libc::ENOBUFS,
            ErrorKind::Denied => libc::EACCES,
        };
        Self(Box::new(Failure { kind, verb, errno, detail: detail.to_string(), remedy: None }))
    }

    pub(crate) fn invalid(verb: &'static str, detail: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, verb, detail)
    }

    pub(crate) fn wrong_state(verb: &'static str, detail: impl fmt::Display) -> Self {
        Self::new(ErrorKind::WrongState, verb, detail)
    }

    pub(crate) fn timed_out(verb: &'static str, timeout: std::time::Duration) -> Self {
        Self::new(ErrorKind::TimedOut, verb, format!("nothing came within {timeout:?}"))
    }

    pub(crate) fn unsupported(verb: &'static str, device: &str, feature: &str) -> Self {
        Self::new(ErrorKind::Unsupported, verb, format!("{feature} is unsupported on {device}"))
    }

    pub(crate) fn system(verb: &'static str, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let errno = cause.raw_os_error().unwrap_or(libc::EIO);
        let error = Self::new(ErrorKind::System, verb, cause).with_errno(errno);
        match errno {
            libc::EMFILE => error.with_remedy("Raise the open-file limit (ulimit -n)"),
            _ => error,
        }
    }

    #[cold]
    pub(crate) fn overflow(capacity: u32) -> Self {
        let detail =
            format!("the completion queue overflowed its {capacity} entries, and lost completions");
        Self::new(ErrorKind::Overflow, "poll", detail).with_remedy(
            "Give it room for every request that can be outstanding on its queue pairs",
        )
    }

    /// The same error, with this system error number.
    #[must_use]
    pub fn with_errno(mut self, errno: i32) -> Self {
        self.0.errno = errno;
        self
    }

    /// The same error, with advice on what to change.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Puts what the call was working on in front of the cause.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.detail = format!("{subject}: {}", self.0.detail);
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What was being done, such as `register memory`.
    pub fn verb(&self) -> &'static str {
        self.0.verb
    }

    /// The system's error number, or the nearest one if the library itself refused.
    pub fn errno(&self) -> i32 {
        self.0.errno
    }

    /// The cause in words, without the verb or the remedy.
    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    /// What to change, where that is known.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(Self::from_raw_os_error(error.errno()).kind(), error)
    }
}

/// Names the verb in whose course a system call failed.
pub(crate) trait During<T> {
    fn during(self, verb: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, verb: &'static str) -> Result<T> {
        self.map_err(|cause| Error::system(verb, cause))
    }
}

/// Refuses a `value` above a device's `limit`, showing both.
pub(crate) fn at_most(verb: &'static str, what: &str, value: u32, limit: u32) -> Result<()> {
    if value > limit {
        return Err(Error::invalid(verb, format!("{what} is {value}, above the limit of {limit}")));
    }
    Ok(())
}
