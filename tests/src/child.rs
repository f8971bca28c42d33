//! Child processes that die with their parent.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{LazyLock, mpsc};

use nix::errno::Errno;
use nix::sys::{prctl, signal::Signal};
use nix::unistd::{getpid, getppid};

type Order = (Command, mpsc::Sender<io::Result<Child>>);

/// The kernel sends the death signal when the spawning *thread* ends, and test threads end early.
/// So one thread, which lives as long as the process, does all the spawning.
static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (sender, orders) = mpsc::channel::<Order>();
    std::thread::spawn(move || {
        for (mut command, reply) in orders {
            let _ = reply.send(command.spawn());
        }
    });
    sender
});

/// Spawns `command` so that the kernel kills it when this process ends, however that happens.
#[allow(unsafe_code)]
pub(crate) fn spawn(mut command: Command) -> io::Result<Child> {
    let parent = getpid();
    let die_with_parent = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died between the fork and the line above.
        if getppid() == parent {
            Ok(())
        } else {
            Err(Errno::ESRCH.into())
        }
    };
    // SAFETY: the closure makes two async-signal-safe system calls and does not allocate.
    unsafe { command.pre_exec(die_with_parent) };

    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).map_err(io::Error::other)?;
    child.recv().map_err(io::Error::other)?
}
