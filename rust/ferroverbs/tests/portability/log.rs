//! What the library logs in this process.

use std::sync::{Arc, LazyLock};

use tempfile::NamedTempFile;

static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
    let file = NamedTempFile::new().unwrap();
    let writer = Arc::new(file.reopen().unwrap());
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(writer).init();
    file
});

/// The warnings and errors with these words, since the first call.
pub(crate) fn warnings(words: &str) -> Vec<String> {
    let all = std::fs::read_to_string(LOG.path()).unwrap();
    all.lines().filter(|line| line.contains(words)).map(str::to_owned).collect()
}
