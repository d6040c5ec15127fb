//! Comparing two scopes, at a cost that follows how they differ.

use std::collections::BTreeSet;

use pandofs_store::View;

use crate::Result;
use crate::schema::{Family, Place, Scope, ScopeKey, first_name, from_hexadecimal};

/// The ids of the bodies of `scope` whose record, data or back-references are not as in `other`.
pub(crate) fn changed_bodies(view: &View, other: Scope, scope: Scope) -> Result<BTreeSet<u64>> {
    let prefixes = |family| [other, scope].map(|scope| Place::scope(scope).prefix(family));
    let (mut ids, [theirs, ours]) = (BTreeSet::new(), prefixes(Family::Metadata));
    for difference in view.diff(theirs, &ours) {
        let difference = difference?;
        match ScopeKey::decode(&[&ours[..], &difference.suffix].concat())? {
            _ if difference.b.is_none() => {}
            ScopeKey::Record(body) => _ = ids.insert(body.id),
            ScopeKey::BackReference(reference) => _ = ids.insert(reference.body.id),
            ScopeKey::Pointer(_) => break,
        }
    }
    // A stage can change data and leave the record as it was.
    let [theirs, ours] = prefixes(Family::Data);
    let mut data = view.diff(theirs, ours);
    while let Some(difference) = data.next().transpose()? {
        let name = first_name(&difference.suffix);
        ids.extend(from_hexadecimal(name));
        data.seek([name, &[1]].concat());
    }
    Ok(ids)
}
