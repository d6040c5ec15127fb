//! Starts a target from valid inputs that its own code makes, so that the repository needs no corpus.

/// How seldom a mutation starts afresh from a sample. The fuzzer keeps each sample that shows it something new.
const FRESH_STARTS_ONE_IN: u32 = 64;

/// Makes a target of a module with the functions `samples` and `run`.
#[macro_export]
macro_rules! target {
    ($module:path) => {
        use $module as target;

        static SAMPLES: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(target::samples);

        libfuzzer_sys::fuzz_target!(|input: &[u8]| {
            target::run(input);
        });

        libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], size_bytes: usize, size_bytes_max: usize, seed: u32| {
            $crate::mutate(&SAMPLES, input, size_bytes, size_bytes_max, seed)
        });
    };
}

/// Changes the first `size_bytes` of `input`, or puts a sample in their place. Returns the new size.
pub fn mutate(samples: &[Vec<u8>], input: &mut [u8], size_bytes: usize, size_bytes_max: usize, seed: u32) -> usize {
    let sample = &samples[(seed / FRESH_STARTS_ONE_IN) as usize % samples.len()];
    if seed.is_multiple_of(FRESH_STARTS_ONE_IN) && sample.len() <= size_bytes_max {
        input[..sample.len()].copy_from_slice(sample);
        sample.len()
    } else {
        libfuzzer_sys::fuzzer_mutate(input, size_bytes, size_bytes_max)
    }
}
