//! The server's removal of branches whose time is up.

use std::time::{Duration, SystemTime};

use pandofs_fuse::Server;
use pandofs_volume::{BranchInfo, Held, NodePath};
use parking_lot::{Condvar, Mutex};

use crate::failure::Result;
use crate::output::shown;

/// Nothing tells the server when a process leaves a directory, so it looks again after this long.
const IN_USE_RETRY: Duration = Duration::from_secs(5);
/// A timer stands still while the machine is suspended, and does not follow the clock when that is set.
const SLEEP_MAX: Duration = Duration::from_secs(600);

pub(crate) struct Expiry {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// When to look at the branches next, if any has a time.
    due: Option<SystemTime>,
    is_stopped: bool,
}

/// Without knowledge of the branches, it looks at them at once.
impl Default for Expiry {
    fn default() -> Self {
        Self::first_due(Some(SystemTime::UNIX_EPOCH))
    }
}

impl Expiry {
    /// For a volume that has just these branches.
    pub(crate) fn of(branches: &[BranchInfo]) -> Self {
        Self::first_due(branches.iter().filter_map(|branch| branch.terms.expires).min().map(Into::into))
    }

    fn first_due(due: Option<SystemTime>) -> Self {
        Self { state: Mutex::new(State { due, is_stopped: false }), changed: Condvar::new() }
    }

    /// Call it when a branch has been given this time.
    pub(crate) fn look_at(&self, time: SystemTime) {
        let due = &mut self.state.lock().due;
        *due = Some(due.map_or(time, |due| due.min(time)));
        self.changed.notify_one();
    }

    pub(crate) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_one();
    }

    /// Works until [`stop`](Self::stop).
    pub(crate) fn run(&self, server: &Server) {
        while self.wait_until_due() {
            let next = remove_expired(server).unwrap_or_else(|failure| {
                tracing::warn!("cannot remove expired branches: {failure}");
                Some(SystemTime::now() + SLEEP_MAX)
            });
            next.inspect(|next| self.look_at(*next));
        }
    }

    /// Returns false once it has been stopped.
    fn wait_until_due(&self) -> bool {
        let mut state = self.state.lock();
        while !state.is_stopped {
            match state.due.map(|due| due.duration_since(SystemTime::now())) {
                None => self.changed.wait(&mut state),
                Some(Ok(rest)) => _ = self.changed.wait_for(&mut state, rest.min(SLEEP_MAX)),
                Some(Err(_)) => {
                    state.due = None;
                    return true;
                }
            }
        }
        false
    }
}

/// Returns when the next one may be due.
fn remove_expired(server: &Server) -> Result<Option<SystemTime>> {
    let mut times = Vec::new();
    for branch in server.volume().branches()? {
        let Some(expires) = branch.terms.expires.map(SystemTime::from) else { continue };
        if expires > SystemTime::now() {
            times.push(expires);
        } else if !remove_if_unused(server, &branch)? {
            times.push(SystemTime::now() + IN_USE_RETRY);
        }
    }
    Ok(times.into_iter().min())
}

fn remove_if_unused(server: &Server, branch: &BranchInfo) -> Result<bool> {
    let (volume, _changing) = (server.volume(), server.begin_change());
    let Ok(held) = volume.resolve(&branch.path).map(|found| Held::adopt(volume, found.node())) else {
        return Ok(false);
    };
    let node = held.id;
    // The path may have come to lead elsewhere since the branches were listed.
    let is_due = volume.branch_info(node).is_ok_and(|now| (&now.path, &now.terms) == (&branch.path, &branch.terms));
    let _no_new_jobs = server.hold_job_starts();
    let is_unused = is_due && server.jobs_within(node).is_empty() && !server.is_in_use(&branch.path);
    let removed = is_unused.then(|| volume.remove_tree_at(&NodePath::new(node, ""))).transpose();
    drop(held);
    let Some(stale) = removed? else { return Ok(false) };
    tracing::info!("{}: removed, since it has expired", shown(&branch.path));
    server.invalidate(&stale)?;
    Ok(true)
}
