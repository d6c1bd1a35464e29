//! A queue whose entries are filled and read where they lie.
//!
//! A struct that is built field by field and then moved whole stalls the processor, for as long as a
//! post otherwise takes. And an entry that is used again keeps its allocations.

#[derive(Default)]
pub(crate) struct Fifo<T> {
    /// Their number is zero or a power of two.
    places: Vec<T>,
    front: usize,
    len: usize,
}

impl<T: Default> Fifo<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn place(&self, index: usize) -> usize {
        self.front.wrapping_add(index) & self.places.len().wrapping_sub(1)
    }

    pub(crate) fn front(&self) -> Option<&T> {
        self.places.get(self.place(0)).filter(|_| self.len > 0)
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let place = self.place(index);
        self.places.get_mut(place).filter(|_| index < self.len)
    }

    /// Adds an entry, which holds what its last use left.
    #[inline(always)]
    pub(crate) fn push(&mut self) -> &mut T {
        if self.len == self.places.len() {
            self.grow();
        }
        let place = self.place(self.len);
        self.len += 1;
        &mut self.places[place]
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        let front = if self.len == 0 { 0 } else { self.place(0) };
        self.places.rotate_left(front);
        self.front = 0;
        self.places.resize_with((2 * self.len).max(4), T::default);
    }

    /// Removes the oldest entry. What must not linger has to be taken out of it.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<&mut T> {
        let place = self.place(0);
        self.len = self.len.checked_sub(1)?;
        self.front = self.front.wrapping_add(1);
        self.places.get_mut(place)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    proptest::proptest! {
        #[test]
        fn it_behaves_as_a_deque(steps: Vec<Option<u8>>) {
            let (mut fifo, mut model) = (Fifo::default(), VecDeque::new());
            for step in steps {
                match step {
                    Some(value) => {
                        *fifo.push() = value;
                        model.push_back(value);
                    }
                    None => assert_eq!(fifo.pop().copied(), model.pop_front()),
                }
                assert_eq!((fifo.len(), fifo.front()), (model.len(), model.front()));
                (0..=model.len()).for_each(|at| assert_eq!(fifo.get_mut(at), model.get_mut(at)));
            }
        }
    }
}
