//! The fence around a shard's work.

use std::{pin::pin, sync::Arc, task::Poll};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::fence::Fence;

/// One unbroken hold on a Lease. A Lease that is lost and won again gives a new, unequal term.
#[derive(Clone, Debug)]
pub struct Term(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    fences: Vec<Fence>,
    ended: CancellationToken,
    running: TaskTracker,
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Term {
    pub(super) fn new(fences: Vec<Fence>) -> Self {
        Self(Arc::new(Inner {
            fences,
            ended: CancellationToken::new(),
            running: TaskTracker::new(),
        }))
    }

    /// Runs `work` while the term lasts, else drops it and returns `None`. The Lease is not
    /// released before one of the two.
    ///
    /// The clock is read before every step of `work`, so once the renew deadline has passed it
    /// starts no call, to whatever server. Tasks that it spawns are not covered.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        // Declared first, so that it outlives the work.
        let _running = self.0.running.token();
        let (mut work, mut ended) = (pin!(work), pin!(self.ended()));
        std::future::poll_fn(|context| {
            if ended.as_mut().poll(context).is_ready() || !self.0.fences.iter().all(Fence::is_open)
            {
                return Poll::Ready(None);
            }
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    /// Waits for the end of the term.
    pub async fn ended(&self) {
        self.0.ended.cancelled().await;
    }

    pub(super) fn end(&self) {
        self.0.ended.cancel();
    }

    pub(super) async fn idle(&self) {
        self.0.running.close();
        self.0.running.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_takes_no_step_once_any_fence_has_closed_by_the_clock() {
        let lapsing = Fence::closed();
        lapsing.open_until(Instant::now() + Duration::from_millis(2500));
        let (term, mut steps) = (Term::new(vec![Fence::open(), lapsing]), 0);
        let work = async {
            for _ in 0..10 {
                steps += 1;
                sleep(Duration::from_secs(1)).await;
            }
        };
        assert_eq!(term.run(work).await, None);
        assert_eq!(steps, 3);
    }
}
