//! Tools that keep absolute paths. Each job changes its source, so a test notices if the base's is used.

use super::*;

/// Prepares `base` and runs a job in it. Returns what the job prints, once the base is found untouched.
fn job(programs: &[&str], prepare: &str, job: &str) -> Option<String> {
    let is_missing =
        |program: &&&str| !shell_command("/", &format!("{program} &> /dev/null")).status().unwrap().success();
    if let Some(program) = programs.iter().find(is_missing) {
        skip(&format!("`{program}` does not work"));
        return None;
    }
    let volume = Mounted::new()?;
    let script = r#"
        mkdir base; (cd base; eval "$PREPARE") >&2; pandofs clone --read-only base before
        (cd base; pandofs run . -- bash -euo pipefail -c "$JOB"); pandofs diff before base"#;
    Some(
        shell_command(&volume.directory, script)
            .env("PREPARE", prepare)
            .env("JOB", job)
            .env_remove("CARGO_TARGET_DIR")
            .succeeds(),
    )
}

#[test]
fn pytest_tests_the_jobs_own_editable_install() {
    let prepare = r#"
        mkdir -p src/thing; echo 'VALUE = 1' > src/thing/__init__.py
        printf '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n[project]\nname = "thing"\nversion = "1"\n' > pyproject.toml
        printf 'import thing\ndef test_value():\n    assert thing.VALUE == 22\n' > test_thing.py
        /usr/bin/python3 -m venv --without-pip --system-site-packages venv
        venv/bin/python -m pip install --quiet --no-index --no-build-isolation --editable ."#;
    let edit = "echo 'VALUE = 22' > src/thing/__init__.py; venv/bin/python -m pytest -q";
    let Some(output) = job(&["/usr/bin/python3 -c 'import setuptools, pip, pytest, venv, wheel'"], prepare, edit)
    else {
        return;
    };
    assert_mentions(&output, &["1 passed"]);
}

#[test]
fn ninja_rebuilds_only_what_the_job_has_changed() {
    let prepare = r#"
        echo 'int value(void); int main(void) { return value(); }' > main.c; echo 'int value(void) { return 1; }' > value.c
        printf 'cmake_minimum_required(VERSION 3.13)\nproject(thing C)\nadd_executable(thing main.c value.c)\n' > CMakeLists.txt
        cmake -G Ninja -B build; ninja -C build"#;
    let edit =
        "ninja -C build | tail -1; sed -i s/1/0/ value.c; ninja -C build | grep -o '[a-z]*\\.c\\.o'; build/thing";
    let Some(output) = job(&["cmake --version", "ninja --version"], prepare, edit) else { return };
    assert_eq!(output, "ninja: no work to do.\nvalue.c.o\n");
}

#[test]
fn cargo_rebuilds_only_what_the_job_has_changed() {
    let prepare = "cargo init --vcs none --name thing; cargo new --vcs none --lib part; cargo add --offline --path part; cargo build --offline";
    let edit = "cargo build --offline 2>&1 | grep -c Compiling || true
        sed -i s/world/job/ src/main.rs; cargo run --offline 2>&1 | grep -Eo 'Compiling [a-z]+|Hello.*'";
    let Some(output) = job(&["cargo --version"], prepare, edit) else { return };
    assert_eq!(output, "0\nCompiling thing\nHello, job!\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn soak_each_job_has_its_own_postgres() {
    let script = format!(
        r#"PATH=$PATH:$(echo /usr/lib/postgresql/*/bin); pandofs mount --create -o allow_other image m
        install -d -o 65534 m/db; pandofs allow nobody m; user() {{ {AS_USER} env PGDATA="$PWD/m/db" PGHOST="$PWD/m/db" PGDATABASE=postgres "$@"; }}
        start='pg_ctl -s -l $PGDATA/log -o "-h \"\" -k $PGHOST" start'
        user bash -ec "initdb > /dev/null; $start; psql -qc 'create table t as select 1 n'; pg_ctl -s stop"
        pandofs clone --read-only m/db m/before
        for job in 1 2; do user pandofs run m/db -- bash -ec "$start; psql -Atqc 'insert into t values (2); select sum(n) from t'"; done
        pandofs diff m/before m/db"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "3\n3\n");
}
