//! The audit itself: it takes changes to objects and policies, and says what they changed.
//!
//! ```text
//! policies ─ Plan ───┐         ┌─ Changes: what each call found
//!                    ├─ Audit ─┼─ Summary: totals and coverage
//! objects ─ Update ──┘         └─ Violations: all that stand
//! ```
//!
//! A [`Plan`] says which kinds the policies need, and how much of each. An [`Audit`] evaluates each
//! new or changed object at once. All other work, such as that of a new policy, waits in that
//! policy's backlog and is handed out as [`Job`]s, so the caller decides where a slow one runs.
//!
//! It does no I/O, writes no log and reads no clock. Evaluating needs a thread with a stack of
//! [`flotilla_policy::STACK_SIZE`].

mod audit;
mod backlog;
mod changes;
mod coverage;
mod exceptions;
mod groups;
mod header;
mod inventory;
mod job;
mod message;
mod namespaces;
mod object;
mod pace;
mod passes;
mod plan;
mod policy;
mod pool;
mod results;
mod smallest;
mod summary;
mod table;
mod totals;
mod update;
mod violation;
mod workload;

pub use audit::{Audit, Mode, Options};
pub use changes::Changes;
pub use coverage::{Coverage, Gap, NotAudited, Reason, Warning};
pub use exceptions::{Covered, ExceptionUse};
pub use groups::group_order;
pub use header::Header;
pub use job::{Done, Job};
pub use namespaces::FindNamespace;
pub use object::Object;
pub use pace::Pace;
pub use passes::Passes;
pub use plan::{Kind, Plan, ServedKind, Wanted};
pub use policy_reads::split_list;
pub use pool::{cores, on_each_thread};
pub use results::Violations;
pub use summary::{Summary, Total};
pub use totals::Miss;
pub use update::{Health, RawObject, Role, Trouble, Update};
pub use violation::{Field, Violation};
pub use workload::Workload;
