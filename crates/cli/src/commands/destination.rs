//! What must hold of a tree that a command makes, replaces or removes.

use std::io::{self, Read};

use pandofs_volume::{Error, NodePath};

use crate::call::Site;
use crate::failure::{Failure, Result};
use crate::output::shown;
use crate::place::Address;

/// Refuses a new tree whose directory is missing.
pub(super) fn require_directory(site: Site, address: &Address) -> Result<()> {
    // In a mount the command holds the directory open, so only `IMAGE:/path` can name one that is missing.
    let NodePath { node, below } = address.path();
    let parent = below.parent().map(|parent| site.volume.metadata_at(&NodePath::new(node, parent)));
    if matches!(parent, Some(Err(Error::NotFound))) {
        let advice = "check the path, or make that directory first";
        return Err(Failure::new("its directory does not exist").advice(advice).about(address));
    }
    Ok(())
}

/// The same, for a snapshot.
pub(super) fn require_place_for_snapshot(site: Site, address: &Address) -> Result<()> {
    if address.is_root() {
        return Err(root("cannot be a snapshot").about(address));
    }
    require_directory(site, address)
}

/// Refuses to take away trees that have something mounted in them, which the kernel would detach.
pub(super) fn require_no_mounts(site: Site, trees: &[&Address]) -> Result<()> {
    let Some(server) = site.server.filter(|_| !trees.is_empty()) else { return Ok(()) };
    let Some((index, mount)) = server.mount_inside(&site.observe(trees)?.1) else { return Ok(()) };
    let namespace = mount.process.map(|process| format!(", as process {process} sees it")).unwrap_or_default();
    let cause = format!("is busy: something is mounted at {}{namespace}", shown(mount.directory));
    Err(Failure::new(cause).advice("unmount that first").about(trees[index]))
}

/// Runs `consume`, which reads its input to the end and then makes `tree`. If it is to `replace` what is there, that
/// must have no mounts, neither at the start nor at the end of the input.
pub(super) fn fill<T>(
    site: Site,
    (tree, replace): (&Address, bool),
    input: &mut impl Read,
    consume: impl FnOnce(&mut dyn Read) -> Result<T>,
) -> Result<T> {
    let check = || require_no_mounts(site, replace.then_some(tree).as_slice());
    check()?;
    let mut end = CheckAtEnd { check, refusal: None };
    let outcome = consume(&mut input.chain(&mut end));
    end.refusal.map_or(outcome, Err)
}

/// An empty input, which fails if the check does.
struct CheckAtEnd<F> {
    check: F,
    refusal: Option<Failure>,
}

impl<F: Fn() -> Result<()>> Read for CheckAtEnd<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        (self.check)().map(|()| 0).map_err(|refusal| io::Error::other(self.refusal.insert(refusal).to_string()))
    }
}

/// Refuses the root of the volume, for a `reason` that follows "which".
pub(super) fn root(reason: &str) -> Failure {
    Failure::new(format!("is the root of the volume, which {reason}")).advice("name a path in it")
}

pub(super) fn taken() -> Failure {
    Failure::from(Error::Exists).advice("choose another name, or pass --replace to discard what is there")
}
