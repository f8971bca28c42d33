//! What can go wrong, and where.

use std::fmt;

use super::Program;

/// What happens at one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The write is applied, and its writer is killed before the reply and started again.
    Kill,
    /// The write is applied, and the connection closed in place of the reply.
    LoseReply,
    /// Both that and [`Self::DelayWatch`]: nothing tells the writer that the write was applied.
    LoseBoth,
    /// The write is refused with this HTTP status, or with gRPC's like of it.
    Refuse(u16),
    /// The watch of what is written falls behind, while the other watches carry on.
    DelayWatch,
    /// Every watch falls silent, and is then cut.
    CutWatch,
    /// Every watch falls silent, and is then told that its resourceVersion has expired.
    ExpireWatch,
}

impl Fault {
    /// Each of these is injected at each write.
    pub const ALL: [Self; 9] = [
        Self::Kill,
        Self::LoseReply,
        Self::LoseBoth,
        Self::Refuse(409),
        Self::Refuse(429),
        Self::Refuse(500),
        Self::DelayWatch,
        Self::CutWatch,
        Self::ExpireWatch,
    ];

    /// Such a fault fires only once the write has been applied.
    pub(super) fn takes_the_reply(self) -> bool {
        matches!(self, Self::Kill | Self::LoseReply | Self::LoseBoth)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kill => f.write_str("kill"),
            Self::LoseReply => f.write_str("lose-reply"),
            Self::LoseBoth => f.write_str("lose-both"),
            Self::Refuse(code) => write!(f, "refuse-{code}"),
            Self::DelayWatch => f.write_str("delay-watch"),
            Self::CutWatch => f.write_str("cut-watch"),
            Self::ExpireWatch => f.write_str("expire-watch"),
        }
    }
}

/// One write of a step. It is named by what it does, as the order of writes differs between runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Write {
    pub program: Program,
    /// Such as `PATCH:scans/LIFE/status`.
    pub label: String,
    /// Its place among the step's successful writes of this label, from 1.
    pub nth: usize,
}

/// One fault at one write. It is displayed as the name that replays it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    pub(super) scenario: String,
    pub(super) step: String,
    pub(super) write: Write,
    pub(super) fault: Fault,
}

impl Point {
    /// Whose write it is.
    pub fn program(&self) -> Program {
        self.write.program
    }

    pub(super) fn involves_driver(&self) -> bool {
        self.write.program == Program::CosiDriver || self.write.label.starts_with("Driver")
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Write { label, nth, .. } = &self.write;
        let (scenario, step, fault) = (&self.scenario, &self.step, self.fault);
        write!(f, "{scenario}:{step}:{label}:{nth}:{fault}")
    }
}
