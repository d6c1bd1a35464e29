//! What a test needs to have a short form and a long one.

/// `long` under `./run soak`, and otherwise `short`.
pub(crate) fn count(short: u64, long: u64) -> u64 {
    if std::env::var_os("FERROVERBS_TEST_SOAK").is_some_and(|it| it == "1") { long } else { short }
}

/// The random choices of one round, which `FERROVERBS_TEST_SEED` changes.
pub(crate) fn dice(round: u64) -> fastrand::Rng {
    let seed = std::env::var("FERROVERBS_TEST_SEED").unwrap_or_default();
    let seed: u64 = if seed.trim().is_empty() { 0 } else { seed.trim().parse().expect("a seed") };
    fastrand::Rng::with_seed(seed.rotate_left(32) ^ round)
}
