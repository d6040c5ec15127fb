//! Other users, and other namespaces.

use super::*;

#[test]
fn an_allowed_user_works_below_one_directory_and_reaches_nothing_else() {
    let script = format!(
        r#"pandofs mount --create -o allow_other,suid image m; cd m; user() {{ {AS_USER} "$@"; }}
        mkdir -p ci/base ci/closed/open outside; echo secret | tee ci/base/secret > ci/closed/open/file; chmod 600 ci/base/secret
        chown 65534 ci/base; chmod 700 ci/closed
        refused() {{ ! user "$@" 2> ../error && grep -qi -e 'not permitted' -e denied ../error; }}
        refused pandofs clone ci/base ci/copy; pandofs allow nobody ci
        user pandofs clone ci/base ci/copy; user pandofs branch ci/base ci/branch; user touch ci/branch/new
        user pandofs reset ci/branch; user pandofs run ci/base -- sh -c 'touch ci/base/new; id -u; stat -c %u ci/base/new'
        refused cat ci/copy/secret; refused pandofs run ci/base -- cat ci/base/secret
        for command in 'clone outside ci/x' 'clone ci/base x' 'rm ci' 'rm outside' 'reset --to outside ci/branch' 'run outside -- true' \
            'export ci/base ../out' 'diff --patch ci/base ci/branch' 'merge ci/branch' 'run --merge ci/base -- true' 'allow nobody .' 'grow . 1T'; do
            refused pandofs $command
        done
        # A working directory can lie where its user could not have gone.
        (cd ci/closed/open; ! user pandofs run . -- cat file 2> /dev/null)
        user pandofs rm ci/copy ci/branch; mv ci moved; user pandofs clone moved/base moved/copy
        pandofs allow --revoke nobody moved; refused pandofs rm moved/copy; ls moved moved/base | xargs"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "65534\n65534\nmoved: base closed copy moved/base: secret\n");
}

#[test]
fn a_user_runs_jobs_on_their_own_mount_and_is_told_if_the_host_forbids_it() {
    let script = format!(
        r#"fuse_device 666
        {AS_USER} bash -ec 'pandofs mount --create image m; mkdir m/base; pandofs run m/base -- sh -c "touch m/base/new; id -u"; ls m/base'
        {AS_USER} unshare --user --map-current-user --keep-caps sh -c 'echo 0 > /proc/sys/user/max_user_namespaces
            exec setpriv --inh-caps -all --ambient-caps -all pandofs run m/base -- touch m/base/new' 2>&1 | grep -c 'allow user namespaces' || true
        {AS_USER} ls m/base"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "65534\n1\n");
}

#[test]
fn commands_work_from_another_network_namespace() {
    let script = format!(
        r#"pandofs mount --create -o allow_other image m; mkdir m/base; unshare --net pandofs clone m/base m/copy
        unshare --net {AS_USER} pandofs rm m/copy 2>&1 | grep -c 'not permitted' || true; ls m"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "1\nbase\ncopy\n");
}

#[test]
fn the_root_user_of_a_container_is_a_guest() {
    let script = r#"
        pandofs mount --create image m; mkdir -p m/shared/base m/secret
        contained() { unshare --pid --fork --net setpriv --bounding-set -sys_admin "$@"; }
        refused() { if contained pandofs "$@" 2> error; then exit 1; fi; grep -c 'not permitted' error; }
        refused clone m/shared/base m/shared/copy; pandofs allow root m/shared
        contained pandofs clone m/shared/base m/shared/copy
        refused clone m/secret m/shared/leak; refused restart m/shared; refused export m/shared out.tar
        unshare --pid --fork pandofs clone m/secret m/shared/privileged; ls m/shared | xargs"#;
    isolated(script).inspect(|output| assert_eq!(output, "1\n1\n1\n1\nbase copy privileged\n"));
}
