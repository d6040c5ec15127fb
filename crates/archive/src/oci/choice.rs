//! Which of several images the user means. If that is in doubt, none is taken.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::{Error, Result};

#[derive(Deserialize, PartialEq)]
pub(super) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

/// One entry of an index or of an archive's list.
pub(super) struct Candidate<'a> {
    pub(super) names: Vec<&'a str>,
    /// A shorter name, which other images may have too.
    pub(super) alias: Option<&'a str>,
    /// The same for entries that are one image.
    pub(super) identity: String,
    pub(super) platform: Option<&'a Platform>,
}

/// A candidate, with its position in the list.
type Listed<'a> = (usize, &'a Candidate<'a>);

/// The position of the image that `tag` names, or of the only one.
pub(super) fn choose(candidates: &[Candidate], tag: Option<&str>) -> Result<usize> {
    let all = images(candidates)?;
    let named = match tag {
        None => all,
        Some(tag) => with_tag(&all, tag)
            .ok_or_else(|| Error::Choice(format!("it has no image called {tag:?}: its tags are {}", tags_of(&all))))?,
    };
    // The entries for the platforms of one image have one name, if they have any.
    let names = BTreeSet::from_iter(named.iter().filter_map(|(_, image)| image.names.first()));
    if is_one_image(&named) {
        return Ok(named[0].0);
    } else if names.len() < 2 && named.iter().any(|(_, image)| image.platform.is_some()) {
        let (position, first) = first_for_this_machine(&named)?;
        if is_one_image(&those(&named, |image| image.platform == first.platform)) {
            return Ok(position);
        }
    }
    let which = tag.map(|tag| format!(" called {tag:?}")).unwrap_or_default();
    Err(Error::Choice(format!("it holds several images{which}, so name one: its tags are {}", tags_of(&named))))
}

/// The position of the only candidate, whatever its platform, or else of the first for this machine.
pub(super) fn for_this_machine(candidates: &[Candidate]) -> Result<usize> {
    let all = images(candidates)?;
    if is_one_image(&all) { Ok(all[0].0) } else { Ok(first_for_this_machine(&all)?.0) }
}

/// Builders list their attestations beside an image, under an unknown platform.
fn images<'a>(candidates: &'a [Candidate]) -> Result<Vec<Listed<'a>>> {
    let all = Vec::from_iter(candidates.iter().enumerate());
    let images = those(&all, |image| image.platform.is_none_or(|platform| platform.os != "unknown"));
    if images.is_empty() { Err(Error::Layout("it lists no image".into())) } else { Ok(images) }
}

fn those<'a>(listed: &[Listed<'a>], is_wanted: impl Fn(&Candidate) -> bool) -> Vec<Listed<'a>> {
    listed.iter().copied().filter(|(_, image)| is_wanted(image)).collect()
}

fn is_one_image(listed: &[Listed]) -> bool {
    listed.iter().all(|(_, image)| image.identity == listed[0].1.identity)
}

/// Those that fit `tag` most closely: by their names as written, as Docker and then Podman would complete them, or by
/// the part after the colon. `@N` is a position.
fn with_tag<'a>(listed: &[Listed<'a>], tag: &str) -> Option<Vec<Listed<'a>>> {
    if let Some(position) = tag.strip_prefix('@').and_then(|digits| digits.parse::<usize>().ok()) {
        return listed.iter().find(|(other, _)| *other == position).map(|image| vec![*image]);
    }
    let named = |fits: &dyn Fn(&str) -> bool| those(listed, |image| image.names.iter().any(|name| fits(name)));
    let closest_first = [
        named(&|name| name == tag),
        those(listed, |image| image.alias == Some(tag)),
        named(&|name| completed(name) == completed(tag)),
        named(&|name| name == completed(&format!("localhost/{tag}"))),
        named(&|name| name.rsplit_once(':').is_some_and(|(_, end)| end == tag)),
    ];
    closest_first.into_iter().find(|found| !found.is_empty())
}

/// `debian` stands for `docker.io/library/debian:latest`.
fn completed(name: &str) -> String {
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let (host, path) = name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", name));
    let library = if host == "docker.io" && !path.contains('/') { "library/" } else { "" };
    format!("{host}/{library}{path}{}", if path.contains(':') { "" } else { ":latest" })
}

/// An image that has no name to itself is given by its position.
fn tags_of(listed: &[Listed]) -> String {
    let mut tags = BTreeSet::new();
    for (position, image) in listed {
        let is_twin = |other: &Candidate| {
            other.names == image.names && other.platform == image.platform && other.identity != image.identity
        };
        tags.extend(image.names.iter().map(|name| name.escape_debug().to_string()));
        if image.names.is_empty() || listed.iter().any(|(_, other)| is_twin(other)) {
            tags.insert(format!("@{position}"));
        }
    }
    Vec::from_iter(tags).join(", ")
}

fn first_for_this_machine<'a>(listed: &[Listed<'a>]) -> Result<Listed<'a>> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    };
    let suits = |platform: &Platform| platform.os == "linux" && platform.architecture == architecture;
    let found = listed.iter().copied().find(|(_, image)| image.platform.is_some_and(suits));
    found.ok_or_else(|| Error::Layout(format!("the index lists several images, and none for linux/{architecture}")))
}
