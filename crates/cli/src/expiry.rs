//! The server's removal of branches whose time is up.

use std::time::{Duration, SystemTime};

use pandofs_fuse::Server;
use pandofs_volume::{BranchInfo, Held, NodePath};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::failure::Result;
use crate::output::shown;

/// Nothing tells the server when a process leaves a directory, so it looks again after this long.
const IN_USE_RETRY: Duration = Duration::from_secs(5);
/// A timer stands still while the machine is suspended, and does not follow the clock when that is set.
const SLEEP_MAX: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Expiry {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_current: bool,
    is_stopped: bool,
}

impl Expiry {
    /// Call it when a branch has been given a time.
    pub(crate) fn reconsider(&self) {
        self.state.lock().is_current = false;
        self.changed.notify_one();
    }

    pub(crate) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_one();
    }

    /// Works until [`stop`](Self::stop).
    pub(crate) fn run(&self, server: &Server) {
        let mut state = self.state.lock();
        while !state.is_stopped {
            state.is_current = true;
            let rest = MutexGuard::unlocked(&mut state, || remove_expired(server)).unwrap_or_else(|failure| {
                tracing::warn!("cannot remove expired branches: {failure}");
                Some(SLEEP_MAX)
            });
            let is_quiet = |state: &mut State| state.is_current && !state.is_stopped;
            match rest {
                Some(rest) => _ = self.changed.wait_while_for(&mut state, is_quiet, rest.min(SLEEP_MAX)),
                None => self.changed.wait_while(&mut state, is_quiet),
            }
        }
    }
}

/// Returns how long it is until the next one may be due.
fn remove_expired(server: &Server) -> Result<Option<Duration>> {
    let mut rests = Vec::new();
    for branch in server.volume().branches()? {
        let Some(expires) = branch.terms.expires else { continue };
        match SystemTime::from(expires).duration_since(SystemTime::now()) {
            Ok(rest) => rests.push(rest),
            Err(_) => rests.extend((!remove_if_unused(server, &branch)?).then_some(IN_USE_RETRY)),
        }
    }
    Ok(rests.into_iter().min())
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
