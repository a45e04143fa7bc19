//! The merge-join of two sequences of keys in byte order. The caller owns the loop, because a side
//! may be asynchronous.

use std::cmp::Ordering;

/// Which of two sequences holds a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
    Both,
}

impl Side {
    pub fn has_left(self) -> bool {
        self != Self::Right
    }

    pub fn has_right(self) -> bool {
        self != Self::Left
    }
}

/// Given the current key of each sequence, returns the side that has the next key of the join. The
/// caller consumes it and advances that side. `None` means that both have ended.
#[inline]
pub fn step(left: Option<&[u8]>, right: Option<&[u8]>) -> Option<Side> {
    match (left, right) {
        (None, None) => None,
        (Some(_), None) => Some(Side::Left),
        (None, Some(_)) => Some(Side::Right),
        (Some(left), Some(right)) => Some(match left.cmp(right) {
            Ordering::Less => Side::Left,
            Ordering::Equal => Side::Both,
            Ordering::Greater => Side::Right,
        }),
    }
}
