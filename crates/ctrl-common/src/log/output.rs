//! A bounded queue and a thread between the code that logs and the output, which may block for ever.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// One write takes about this much, which is what a pipe holds.
pub(super) const WRITE_BYTES: usize = 64 << 10;
/// Batches wait while this much is queued.
const BATCH_BYTES: usize = 1 << 20;
/// Single lines are dropped beyond this, so batches leave them room.
const QUEUE_BYTES: usize = 2 << 20;
/// How long a single line waits to be written.
const LINE_WAIT: Duration = Duration::from_millis(250);
/// An output that takes no write for this long is stalled, and batches stop waiting for it.
const STALL: Duration = Duration::from_secs(10);
/// How often a notice of dropped lines is tried again while nothing else is logged.
const NOTICE_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Output {
    state: Mutex<State>,
    queued: Condvar,
    written: Condvar,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Chunk>,
    bytes: usize,
    /// How many chunks were ever queued, and how many the thread is done with.
    chunks_queued: u64,
    chunks_done: u64,
    writing_since: Option<Instant>,
    /// A single line has waited in vain, so no other waits until the queue is empty.
    is_behind: bool,
    /// When batches stop waiting, in a process that is shutting down.
    deadline: Option<Instant>,
    dropped: u64,
    /// The dropped lines that the log itself has told of.
    reported: u64,
}

#[derive(Default)]
struct Chunk {
    lines: Vec<u8>,
    dropped_after: u64,
}

impl Output {
    /// Starts the thread. `notice` makes the line that stands for a number of dropped ones.
    pub(super) fn start(
        sink: Box<dyn Write + Send>,
        notice: impl Fn(u64) -> Vec<u8> + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let output = Arc::new(Self::default());
        let shared = output.clone();
        let sink = Sink {
            inner: sink,
            is_mid_line: false,
        };
        std::thread::Builder::new()
            .name("log".to_owned())
            .spawn(move || shared.write_for_ever(sink, notice))?;
        Ok(output)
    }

    /// Queues a line. While the output keeps up, the line is written when this returns, so a crash
    /// does not lose it.
    pub(super) fn line(&self, line: Vec<u8>) {
        let mut state = self.state.lock();
        self.push(&mut state, line, QUEUE_BYTES);
        if !state.is_behind && !self.wait_until_written(&mut state, LINE_WAIT) {
            state.is_behind = true;
        }
    }

    /// Queues lines that are data. It waits for a slow output, but not for a stalled one.
    pub(super) fn batch(&self, lines: Vec<u8>) {
        if lines.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        while state.bytes >= BATCH_BYTES {
            let now = Instant::now();
            let stalled = state.writing_since.unwrap_or(now) + STALL;
            let until = state.deadline.map_or(stalled, |end| end.min(stalled));
            if until <= now {
                break;
            }
            self.written.wait_until(&mut state, until);
        }
        self.push(&mut state, lines, BATCH_BYTES);
    }

    /// No batch waits beyond `limit` from now.
    pub(super) fn stop_waiting_after(&self, limit: Duration) {
        let (mut state, end) = (self.state.lock(), Instant::now() + limit);
        state.deadline = Some(state.deadline.map_or(end, |earlier| earlier.min(end)));
        self.written.notify_all();
    }

    /// Waits up to `limit` for all that is queued to be written.
    pub(super) fn flush(&self, limit: Duration) {
        self.wait_until_written(&mut self.state.lock(), limit);
    }

    pub(super) fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// The dropped lines that the log could not yet tell of.
    pub(super) fn unreported(&self) -> u64 {
        let state = self.state.lock();
        state.dropped - state.reported
    }

    fn wait_until_written(&self, state: &mut MutexGuard<State>, limit: Duration) -> bool {
        let last = state.chunks_queued;
        let is_pending = |state: &mut State| state.chunks_done < last;
        self.written.wait_while_for(state, is_pending, limit);
        !is_pending(state)
    }

    fn push(&self, state: &mut State, lines: Vec<u8>, limit: usize) {
        let length = lines.len();
        match state.chunks.back_mut() {
            Some(last) if state.bytes >= limit => {
                let count = count_lines(&lines);
                last.dropped_after += count;
                state.dropped += count;
                return;
            }
            Some(last) if last.dropped_after == 0 && last.lines.len() + length <= WRITE_BYTES => {
                last.lines.extend(lines);
            }
            _ => {
                state.chunks.push_back(Chunk {
                    lines,
                    dropped_after: 0,
                });
                state.chunks_queued += 1;
            }
        }
        state.bytes += length;
        self.queued.notify_one();
    }

    fn write_for_ever(&self, mut sink: Sink, notice: impl Fn(u64) -> Vec<u8>) {
        // The lines that are missing at the end of what has been written.
        let mut missing = 0;
        let report = |sink: &mut Sink, missing: &mut u64| {
            if *missing > 0 && sink.write(&notice(*missing)) == 0 {
                self.state.lock().reported += std::mem::take(missing);
            }
        };
        loop {
            let chunk = self.next_chunk(missing > 0);
            report(&mut sink, &mut missing);
            let refused = sink.write(&chunk.lines);
            self.state.lock().dropped += refused;
            missing += refused + chunk.dropped_after;
            report(&mut sink, &mut missing);
            let mut state = self.state.lock();
            state.chunks_done += 1;
            state.writing_since = None;
            self.written.notify_all();
        }
    }

    /// While a notice is due, an empty chunk ends a long wait, so that the notice is tried again.
    fn next_chunk(&self, is_notice_due: bool) -> Chunk {
        let mut state = self.state.lock();
        loop {
            if let Some(chunk) = state.chunks.pop_front() {
                state.bytes -= chunk.lines.len();
                state.writing_since = Some(Instant::now());
                self.written.notify_all();
                return chunk;
            }
            state.is_behind = false;
            if !is_notice_due {
                self.queued.wait(&mut state);
            } else if self.queued.wait_for(&mut state, NOTICE_RETRY).timed_out() {
                state.chunks.push_back(Chunk::default());
                state.chunks_queued += 1;
            }
        }
    }
}

struct Sink {
    inner: Box<dyn Write + Send>,
    /// A write failed within a line, which the next must end.
    is_mid_line: bool,
}

impl Sink {
    /// Returns how many lines a full disk or a closed pipe refused.
    fn write(&mut self, lines: &[u8]) -> u64 {
        if self.is_mid_line && !self.write_some(b"\n").is_empty() {
            return count_lines(lines);
        }
        count_lines(self.write_some(lines))
    }

    /// Returns what is left after an error.
    fn write_some<'a>(&mut self, mut rest: &'a [u8]) -> &'a [u8] {
        while !rest.is_empty() {
            match self.inner.write(rest).map_err(|error| error.kind()) {
                Ok(length @ 1..) => {
                    self.is_mid_line = rest[length - 1] != b'\n';
                    rest = &rest[length..];
                }
                // Whoever made the pipe may have made it non-blocking.
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Ok(0) | Err(_) => break,
            }
        }
        rest
    }
}

fn count_lines(lines: &[u8]) -> u64 {
    lines.iter().filter(|byte| **byte == b'\n').count() as u64
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(180);

    fn start(sink: impl Write + Send + 'static) -> Arc<Output> {
        Output::start(Box::new(sink), |count| format!("lost {count}\n").into()).unwrap()
    }

    fn numbered(number: usize) -> String {
        format!("{number:0999}\n")
    }

    #[test]
    fn batches_far_larger_than_the_queue_arrive_whole() {
        let (reader, writer) = io::pipe().unwrap();
        let (output, total) = (start(writer), 10 * QUEUE_BYTES / 1000);
        std::thread::scope(|scope| {
            scope.spawn(|| (0..total).for_each(|n| output.batch(numbered(n).into())));
            // The reader starts only once the batches have had to wait for it.
            while output.state.lock().bytes < BATCH_BYTES {
                std::thread::yield_now();
            }
            for (n, line) in BufReader::new(reader).lines().take(total).enumerate() {
                assert_eq!(line.unwrap().parse(), Ok(n));
            }
        });
        assert_eq!(output.dropped(), 0);
    }

    #[test]
    fn a_notice_stands_where_lines_are_missing() {
        let (reader, writer) = io::pipe().unwrap();
        let (output, total) = (start(writer), 2 * QUEUE_BYTES / 1000);
        // No pipe holds this line, so the thread is blocked from here on.
        output.line(("x".repeat(QUEUE_BYTES) + "\n").into());
        while output.state.lock().writing_since.is_none() {
            std::thread::yield_now();
        }
        (0..total).for_each(|n| output.line(numbered(n).into()));
        let dropped = output.dropped();
        assert!(dropped > 0);
        assert_eq!(output.unreported(), dropped);

        let mut lines = BufReader::new(reader).lines().skip(1).map(Result::unwrap);
        for n in 0..total - dropped as usize {
            assert_eq!(lines.next().unwrap().parse(), Ok(n));
        }
        assert_eq!(lines.next().unwrap(), format!("lost {dropped}"));
        output.line("again\n".into());
        assert_eq!(lines.next().unwrap(), "again");
        assert_eq!(output.unreported(), 0);
    }

    /// Takes bytes while it has room.
    #[derive(Clone, Default)]
    struct Disk(Arc<Mutex<(Vec<u8>, usize)>>);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let (contents, size) = &mut *self.0.lock();
            match bytes.len().min(*size - contents.len()) {
                0 => Err(ErrorKind::StorageFull.into()),
                length => contents.write(&bytes[..length]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn lines_that_a_full_disk_refuses_are_counted() {
        let disk = Disk::default();
        let output = start(disk.clone());
        for (size, line) in [(6, "one\n"), (6, "two\n"), (6, "three\n"), (99, "four\n")] {
            disk.0.lock().1 = size;
            output.line(line.into());
            output.flush(PATIENCE);
        }
        assert_eq!(disk.0.lock().0, b"one\ntw\nlost 2\nfour\n");
        assert_eq!((output.dropped(), output.unreported()), (2, 0));
    }

    #[test]
    fn a_disk_that_has_room_again_gets_the_notice_without_another_line() {
        let disk = Disk::default();
        let output = start(disk.clone());
        output.line("one\n".into());
        output.flush(PATIENCE);
        assert_eq!(output.unreported(), 1);

        disk.0.lock().1 = 99;
        let is_due = |state: &mut State| state.reported < state.dropped;
        (output.written).wait_while_for(&mut output.state.lock(), is_due, PATIENCE);
        assert_eq!(output.unreported(), 0);
        assert_eq!(disk.0.lock().0, b"lost 1\n");
    }
}
