//! Copies memory that other threads and processes may use at the same time.
//!
//! Rust's own copies assume that nobody does. These are in assembly, where a byte that races is either
//! its old value or its new one.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
pub use x86_64::copy;

/// Copies `len` bytes.
///
/// # Safety
/// Both ranges are mapped, `to` is writable, and no reference that a change would break covers either.
#[cfg(not(target_arch = "x86_64"))]
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. The block is a call of `memmove`, which the compiler cannot see.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("blr {}", in(reg) libc::memmove, in("x0") to, in("x1") from, in("x2") len, clobber_abi("C"));
    }
    #[cfg(not(target_arch = "aarch64"))]
    for at in 0..len {
        use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
        // SAFETY: the caller's promise.
        let [from, to] = [from.cast_mut(), to].map(|it| unsafe { AtomicU8::from_ptr(it.add(at)) });
        to.store(from.load(Relaxed), Relaxed);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::arch::asm;

    /// From about here glibc uses `rep movsb`, which some processors run ten times slower at some
    /// distances between the two addresses.
    const BULK: usize = 2 << 10;
    /// From here the bytes would not stay in the cache anyway, so the stores go past it.
    const UNCACHED: usize = 8 << 20;
    const STRIDE: usize = 128;

    /// Copies `len` bytes.
    ///
    /// # Safety
    /// Both ranges are mapped, `to` is writable, and no reference that a change would break covers either.
    #[inline(always)]
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        /// Copies the first and the last `$width` bytes, which cover all between them.
        macro_rules! ends {
            ($move:literal, $class:ident, $width:literal) => {
                asm!(
                    concat!($move, " {a}, [{from}]"),
                    concat!($move, " {b}, [{from} + {len} - ", $width, "]"),
                    concat!($move, " [{to}], {a}"),
                    concat!($move, " [{to} + {len} - ", $width, "], {b}"),
                    a = out($class) _, b = out($class) _,
                    from = in(reg) from, to = in(reg) to, len = in(reg) len,
                    options(nostack, preserves_flags),
                )
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            match len {
                8..=16 => ends!("mov", reg, 8),
                17..=32 => ends!("movups", xmm_reg, 16),
                _ => copy_any(from, to, len),
            }
        }
    }

    /// # Safety
    /// As `copy`.
    unsafe fn copy_any(from: *const u8, to: *mut u8, len: usize) {
        let memmove = |at: usize, len: usize| {
            let (from, to) = (from.wrapping_add(at), to.wrapping_add(at));
            // SAFETY: the caller's promise. The block is a call that the compiler cannot see.
            unsafe {
                asm!("call {}", in(reg) libc::memmove, in("rdi") to, in("rsi") from, in("rdx") len, clobber_abi("C"));
            }
        };
        if len < BULK || from.addr().abs_diff(to.addr()) < len || !is_x86_feature_detected!("avx") {
            return memmove(0, len);
        }
        let start = to.addr().wrapping_neg() % 64;
        let end = len - (len - start) % STRIDE;
        macro_rules! strides {
            ($store:literal $(, $after:literal)?) => {
                asm!(
                    "2:",
                    "vmovups ymm0, [rsi + rax]", "vmovups ymm1, [rsi + rax + 32]",
                    "vmovups ymm2, [rsi + rax + 64]", "vmovups ymm3, [rsi + rax + 96]",
                    concat!($store, " [rdi + rax], ymm0"), concat!($store, " [rdi + rax + 32], ymm1"),
                    concat!($store, " [rdi + rax + 64], ymm2"), concat!($store, " [rdi + rax + 96], ymm3"),
                    "add rax, 128", "cmp rax, rdx", "jb 2b", "vzeroupper", $($after,)?
                    in("rsi") from, in("rdi") to, in("rax") start, in("rdx") end,
                    clobber_abi("C"), options(nostack),
                )
            };
        }
        memmove(0, start);
        // SAFETY: the processor has AVX, and the strides are whole, aligned at `to`, and within both ranges.
        unsafe { if len < UNCACHED { strides!("vmovaps") } else { strides!("vmovntps", "sfence") } }
        memmove(end, len - end);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_alignment_copies_just_its_own_bytes() {
        let source = Vec::from_iter((0..9 << 20).map(|at| (at % 251 + 1) as u8));
        for len in (0..70).chain(2040..2200).chain([(8 << 20) + 77]) {
            for (from, to) in [(0, 0), (1, 0), (0, 17), (33, 63)] {
                let mut copied = vec![0; to + len + 200];
                // SAFETY: both ranges lie in this test's own vectors.
                unsafe { super::copy(source[from..].as_ptr(), copied[to..].as_mut_ptr(), len) };
                assert!(copied[to..][..len] == source[from..][..len], "{len} bytes to {to}");
                assert!(copied[..to].iter().chain(&copied[to + len..]).all(|byte| *byte == 0));
            }
        }
    }
}
