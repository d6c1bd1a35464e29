//! Builds a list in the C layout, and posts it.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use crate::types::raw::{Element, Stopped};
use crate::types::{Linked, Refusal};

/// Lists up to this long are built on the stack.
const SHORT_LIST: usize = 32;

pub(super) type AllElements = SmallVec<[Element; SHORT_LIST]>;

/// Posts the requests up to the first that `build` refuses, and returns how many there were.
///
/// Each is built in its place, since moving one whose fields were just written stalls the processor.
///
/// # Safety
/// `build` appends just as many elements as its request counts.
#[inline(always)]
pub(super) unsafe fn post_built<T, R: Linked>(
    sources: impl Iterator<Item = T>,
    mut build: impl FnMut(T, &mut R, &mut AllElements) -> Result<(), Refusal>,
    post: impl FnOnce(&R) -> Result<(), Stopped>,
) -> Result<usize, Stopped> {
    let (mut requests, mut elements) = (SmallVec::<[R; SHORT_LIST]>::new(), AllElements::new());
    let built = sources.enumerate().try_for_each(|(index, source)| {
        requests.push(R::EMPTY);
        build(source, &mut requests[index], &mut elements)
            .map_err(|reason| Stopped { index, reason })
    });
    let count = requests.len() - usize::from(built.is_err());
    let (first, mut own) = (requests.as_mut_ptr(), elements.as_ptr());
    // SAFETY: the caller's promise. The requests are linked only to each other and to `elements`.
    unsafe {
        for index in 0..count {
            let next = if index + 1 < count { first.add(index + 1) } else { std::ptr::null_mut() };
            (*first.add(index)).link(next, own);
            own = own.add((*first.add(index)).head().element_count as usize);
        }
        if count > 0 { post(&*first).and(built) } else { built }.map(|()| count)
    }
}
