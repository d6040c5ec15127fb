//! `stats --prometheus`. `.ci/steps/metrics` has promtool judge the format.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::*;

fn metrics(mount: &Mounted) -> String {
    pandofs!("stats", "--prometheus", mount.directory).succeeds()
}

/// The value of the first sample whose line has all these parts.
fn sample(metrics: &str, parts: &[&str]) -> Option<f64> {
    let line = metrics.lines().find(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)))?;
    Some(line.rsplit_once(' ').unwrap().1.parse().unwrap())
}

#[test]
fn metrics_follow_the_mount_and_the_manual_lists_each() {
    let Some(mount) = Mounted::with(&["--size", "1G"], &[]) else { return };
    shell(&mount.directory, "mkdir {1..7}; head -c 2M /dev/urandom > file; pandofs sync .");
    let text = metrics(&mount);
    assert_eq!(sample(&text, &["requests_total{", "\"mkdir\""]), Some(7.0));
    assert_eq!(sample(&text, &["duration_seconds_bucket{", "\"mkdir\"", "+Inf"]), Some(7.0));
    assert!(sample(&text, &["used_bytes{"]) > Some(2e6) && sample(&text, &["free_bytes{"]) > Some(9e8));
    assert_eq!([sample(&text, &["read_only{"]), sample(&text, &["failed{"])], [Some(0.0); 2]);
    assert_eq!(sample(&text, &["last_scrub"]), None);

    pandofs!("scrub", mount.directory).succeeds();
    mount.unmount();
    assert_mentions(&pandofs!("stats", "--prometheus", mount.image).fails(1), &["is not mounted"]);
    pandofs!("mount", "-o", "ro", mount.image, mount.directory).succeeds();
    let text = metrics(&mount) + &text;
    assert_eq!([sample(&text, &["read_only{"]), sample(&text, &["failed{"])], [Some(1.0), Some(0.0)]);
    assert_eq!([sample(&text, &["damaged_places{"]), sample(&text, &["uncommitted_changes{"])], [Some(0.0); 2]);
    let names = text.lines().filter_map(|line| line.strip_prefix("# TYPE pandofs_")?.split(' ').next());
    for name in BTreeSet::from_iter(names) {
        assert!(include_str!("../../../../docs/operating.md").contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn damage_shows_when_it_is_read_and_when_it_is_scrubbed() {
    let Some(mount) = Mounted::new() else { return };
    let data = random_bytes(1, 2 << 20);
    std::fs::write(mount.path("file"), &data).unwrap();
    mount.used_bytes();
    mount.unmount();
    let image = std::fs::read(&mount.image).unwrap();
    let at = image.windows(64).position(|bytes| bytes == &data[1 << 20..][..64]).unwrap();
    File::options().write(true).open(&mount.image).unwrap().write_all_at(&[0; 200_000], at as u64).unwrap();

    mount.mount();
    assert_eq!(sample(&metrics(&mount), &["damaged_reads_total{"]), Some(0.0));
    assert!(std::fs::read(mount.path("file")).is_err());
    assert!(sample(&metrics(&mount), &["damaged_reads_total{"]) > Some(0.0));
    pandofs!("scrub", mount.directory).fails(1);
    mount.remount();
    assert!(sample(&metrics(&mount), &["last_scrub_damaged_places{"]) > Some(0.0));
}

#[test]
fn a_name_stays_inside_its_label_and_a_failure_leaves_the_last_file() {
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    let script = format!(
        r#"name=$'a"}} 1\nb\\\xff'; mkdir "$name"; pandofs mount image "$name"
        {0} "$name" out.prom; pandofs unmount "$name"
        {0} "$name" out.prom 2> /dev/null && exit 1; ls out.*; grep '^pandofs_failed' out.prom"#,
        timer_script("metrics")
    );
    let label = format!(r#"{}a\"}} 1\nb\\x5c\\xff"#, mount.outside("").display());
    assert_eq!(shell(mount.outside(""), &script), format!("out.prom\npandofs_failed{{mountpoint=\"{label}\"}} 0\n"));
}
