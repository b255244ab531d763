//! Shares one operation among the caller's threads.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Times that a waiting thread spins before it yields its core, which the awaited thread may need.
const SPINS: usize = 2000;

/// A slice that several threads write to, each to a part of its own.
#[derive(Clone, Copy)]
pub struct SharedSlice<'a, T> {
    start: *mut T,
    length: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: every access is unsafe, and its caller keeps the threads apart.
unsafe impl<T: Send + Sync> Send for SharedSlice<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send + Sync> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), length: slice.len(), borrow: PhantomData }
    }

    /// # Safety
    ///
    /// `start` must point to `length` initialised values that stay valid for `'a`.
    pub unsafe fn from_raw_parts(start: *mut T, length: usize) -> Self {
        Self { start, length, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// No other thread may use this range while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn part_mut(self, start: usize, length: usize) -> &'a mut [T] {
        assert!(start <= self.length && length <= self.length - start);
        // SAFETY: the range is in bounds, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), length) }
    }

    /// # Safety
    ///
    /// No thread may write to the slice while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn whole(self) -> &'a [T] {
        // SAFETY: the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

/// Hands out each of the numbers `0..count` once.
///
/// A thread first takes a run of its own in order, so that it reads memory in one stream. Then it helps the others.
pub(crate) struct WorkQueue {
    shares: Vec<Share>,
    unfinished: AtomicUsize,
}

/// The alignment keeps each thread's counter out of the others' cache lines.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl WorkQueue {
    pub fn new(count: usize, threads: usize) -> Self {
        let share = |Range { start, end }| Share { next: AtomicUsize::new(start), end };
        let shares = (0..threads).map(|thread| share(count * thread / threads..count * (thread + 1) / threads));
        Self { shares: shares.collect(), unfinished: AtomicUsize::new(count) }
    }

    /// Calls `work` with items until none is left to start.
    pub fn work(&self, thread: usize, mut work: impl FnMut(usize)) {
        let mut finished = 0;
        for share in self.shares.iter().cycle().skip(thread).take(self.shares.len()) {
            while share.next.load(Ordering::Relaxed) < share.end {
                let item = share.next.fetch_add(1, Ordering::Relaxed);
                if item < share.end {
                    work(item);
                    finished += 1;
                }
            }
        }
        self.unfinished.fetch_sub(finished, Ordering::Release);
    }

    /// Waits until every item is finished, and its writes can be read. It never waits for a thread that took no item.
    pub fn wait(&self) {
        let mut spins = 0;
        while self.unfinished.load(Ordering::Acquire) > 0 {
            spins += 1;
            if spins < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}

/// Calls `work` with each number in `0..threads`, on that many threads.
pub(crate) fn on_threads(threads: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    std::thread::scope(|scope| {
        (1..threads).for_each(|thread| drop(scope.spawn(move || work(thread))));
        work(0);
    });
}
