//! A change as a unified diff, in git's dialect, which patch(1) reads too.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use pandofs_volume::{Change, Entry, Kind, Tree};
use similar::{Algorithm, DiffTag};

use crate::failure::Result;

/// Both files are held in memory, so a larger one counts as binary.
const TEXT_BYTES_MAX: u64 = 32 << 20;
const CONTEXT_LINES: usize = 3;
/// After this long, the rest of a file's diff is right but may not be the shortest.
const SEARCH_PATIENCE: Duration = Duration::from_secs(2);

/// A file or symlink as git sees it.
struct Blob {
    mode: u32,
    /// `None` if it is binary.
    text: Option<Vec<u8>>,
}

/// A patch has no way to say anything of directories, special files or owners.
pub(super) fn write(output: &mut impl Write, trees: [&Tree; 2], change: &Change) -> Result<()> {
    let (before, after) = (blob(trees[0], change.before.as_ref())?, blob(trees[1], change.after.as_ref())?);
    let path = if change.path.as_os_str().is_empty() { Path::new("file") } else { &change.path };
    match (&before, &after) {
        (Some(before), Some(after)) if before.mode >> 12 != after.mode >> 12 => {
            write_file(output, path, [Some(before), None], true)?;
            write_file(output, path, [None, Some(after)], true)?;
        }
        _ => {
            let sizes =
                [&change.before, &change.after].map(|entry| entry.as_ref().map(|entry| entry.attributes.size_bytes));
            write_file(
                output,
                path,
                [before.as_ref(), after.as_ref()],
                !change.data.is_empty() || sizes[0] != sizes[1],
            )?;
        }
    }
    Ok(())
}

fn blob(tree: &Tree, entry: Option<&Entry>) -> Result<Option<Blob>> {
    let Some((entry, stat)) = entry.map(|entry| (entry, entry.attributes)) else { return Ok(None) };
    if stat.kind != Kind::File {
        return Ok(entry.target.as_ref().map(|target| Blob { mode: 0o120000, text: Some(target.as_bytes().into()) }));
    }
    let mode = if stat.mode & 0o100 == 0 { 0o100644 } else { 0o100755 };
    if stat.size_bytes > TEXT_BYTES_MAX {
        return Ok(Some(Blob { mode, text: None }));
    }
    let (mut bytes, mut contents) = (vec![0; stat.size_bytes as usize], tree.contents(entry, 0..u64::MAX)?);
    while let Some((offset, chunk)) = contents.next_chunk()? {
        bytes[offset as usize..][..chunk.len()].copy_from_slice(chunk);
    }
    Ok(Some(Blob { mode, text: (!bytes.contains(&0)).then_some(bytes) }))
}

fn write_file(output: &mut impl Write, path: &Path, blobs: [Option<&Blob>; 2], has_other_data: bool) -> io::Result<()> {
    let texts = blobs.map(|blob| blob.map_or(Some(&[][..]), |blob| blob.text.as_deref()));
    let differs = texts[0] != texts[1] || (texts[0].is_none() && has_other_data);
    let modes = match blobs.map(|blob| blob.map(|blob| blob.mode)) {
        [None, None] => return Ok(()),
        [None, Some(mode)] => format!("new file mode {mode:o}\n"),
        // patch(1) removes an empty file only if it is told that file's hash.
        [Some(mode), None] if !differs => format!("deleted file mode {mode:o}\nindex e69de29..0000000\n"),
        [Some(mode), None] => format!("deleted file mode {mode:o}\n"),
        [Some(old), Some(new)] if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ if !differs => return Ok(()),
        // Only this line says that both are symlinks.
        [Some(mode @ 0o120000), _] => format!("index 1111111..2222222 {mode:o}\n"),
        _ => String::new(),
    };
    let names = ["a/", "b/"].map(|side| quoted(side, path));
    write!(output, "diff --git {} {}\n{modes}", names[0], names[1])?;
    let [old, new] = [0, 1].map(|side| blobs[side].map_or("/dev/null", |_| &names[side]));
    match texts {
        _ if !differs => Ok(()),
        [Some(before), Some(after)] => {
            writeln!(output, "--- {old}\n+++ {new}").and_then(|()| write_hunks(output, [before, after]))
        }
        _ => writeln!(output, "Binary files {old} and {new} differ"),
    }
}

fn write_hunks(output: &mut impl Write, texts: [&[u8]; 2]) -> io::Result<()> {
    let [old, new] = texts.map(|text| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n')));
    let steps =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + SEARCH_PATIENCE));
    let mut shift = 0;
    for hunk in similar::group_diff_ops(steps, CONTEXT_LINES) {
        let counts =
            hunk.iter().fold([0, 0], |[old, new], step| [old + step.old_range().len(), new + step.new_range().len()]);
        // A hunk begins with context unless it begins the file.
        let start = if hunk[0].tag() == DiffTag::Equal { hunk[0].old_range().start } else { 0 };
        let span = |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
        writeln!(output, "@@ -{} +{} @@", span(start, counts[0]), span(start.wrapping_add_signed(shift), counts[1]))?;
        shift += counts[1] as isize - counts[0] as isize;
        for step in hunk {
            let (removed, added) = (&old[step.old_range()], &new[step.new_range()]);
            let parts = if step.tag() == DiffTag::Equal {
                [(b' ', removed), (b' ', &[])]
            } else {
                [(b'-', removed), (b'+', added)]
            };
            for (sign, line) in parts.into_iter().flat_map(|(sign, lines)| lines.iter().map(move |line| (sign, line))) {
                let end: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
                [&[sign], *line, end].into_iter().try_for_each(|bytes| output.write_all(bytes))?;
            }
        }
    }
    Ok(())
}

/// A name with anything but plain letters goes in quotes, with octal escapes.
fn quoted(side: &str, path: &Path) -> String {
    let (bytes, is_plain) =
        (path.as_os_str().as_bytes(), |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte));
    let spell =
        |byte: &u8| if is_plain(byte) || *byte == b' ' { char::from(*byte).into() } else { format!("\\{byte:03o}") };
    let name = format!("{side}{}", bytes.iter().map(spell).collect::<String>());
    if bytes.iter().all(is_plain) { name } else { format!("\"{name}\"") }
}
