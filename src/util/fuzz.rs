//! Seeded inputs for property tests. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..given }
}

/// Mostly the parser's own tokens, so that inputs get past its first line.
pub fn soup(tokens: &'static [&'static str]) -> impl Strategy<Value = String> {
    let token = prop_oneof![9 => prop::sample::select(tokens).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(token, 0..12).prop_map(|tokens| tokens.concat())
}

/// A valid input with some bytes replaced, removed or doubled.
pub fn damaged(valid: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\"'{}[]:,-\n 0$(*"[..])];
    prop::collection::vec((any::<prop::sample::Index>(), byte, 0..3_u8), 1..4).prop_map(move |edits| {
        let mut bytes = valid.as_bytes().to_vec();
        for (index, byte, how) in edits {
            let at = index.index(bytes.len());
            bytes.splice(at..=at, [vec![byte], vec![], vec![bytes[at], byte]][usize::from(how)].clone());
        }
        bytes
    })
}
