//! The arithmetic of RFC 7306's atomic operations.

/// What to do to a 64-bit word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Adds, field by field.
    FetchAdd {
        /// What to add.
        add: u64,
        /// The top bit of each field, whose carry is dropped.
        boundaries: u64,
    },
    /// Replaces some bits if others match.
    CompareSwap {
        /// What the word must hold.
        compare: u64,
        /// The bits that are compared.
        compare_mask: u64,
        /// What it then gets.
        swap: u64,
        /// The bits that are replaced.
        swap_mask: u64,
    },
}

impl Operation {
    /// Adds to the whole word.
    pub fn fetch_add(add: u64) -> Self {
        Self::FetchAdd { add, boundaries: 0 }
    }

    /// Compares and replaces the whole word.
    pub fn compare_swap(compare: u64, swap: u64) -> Self {
        Self::CompareSwap { compare, compare_mask: u64::MAX, swap, swap_mask: u64::MAX }
    }

    /// The word's new value.
    pub fn apply(self, word: u64) -> u64 {
        match self {
            // With the top bits left out no carry leaves a field, and they are then added without one.
            Self::FetchAdd { add, boundaries } => {
                (word & !boundaries).wrapping_add(add & !boundaries) ^ ((word ^ add) & boundaries)
            }
            Self::CompareSwap { compare, compare_mask, swap, swap_mask } => {
                let replaced = if (word ^ compare) & compare_mask == 0 { swap_mask } else { 0 };
                (word & !replaced) | (swap & replaced)
            }
        }
    }
}
