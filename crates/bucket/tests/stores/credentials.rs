//! Each source of credentials, their order, and their renewal.

use crate::machine::{KEYS, Machine};
use crate::mock::{Mock, error, grant_role, json_credentials, listing, ok};

fn token_service(machine: &Machine, expiry_year: &'static str) -> Mock {
    let service = Mock::new(move |request| grant_role(request, expiry_year));
    machine.set(&[("AWS_ENDPOINT_URL_STS", &service.url)]);
    service
}

#[test]
fn variables_override_a_profile_unless_the_command_names_it() {
    let mut machine = Machine::new();
    let keys = |name: &str| format!("[{name}]\naws_access_key_id: {}\naws_secret_access_key: a#b=\n", &name[..2]);
    machine.write(".aws/credentials", &["default", "my team", "ci"].map(keys).concat());
    machine.configure("[profile \"my team\"]\nregion: eu-west-1");
    assert_eq!(machine.key(), "de");
    machine.set(&[("AWS_DEFAULT_PROFILE", "my team")]).list().unwrap();
    let scope = machine.store.take()[0].parameter("X-Amz-Credential");
    assert!(scope.starts_with("my/") && scope.contains("/eu-west-1/"), "{scope}");
    assert_eq!(machine.set(&[("AWS_PROFILE", "ci")]).key(), "ci");
    assert_eq!(machine.set(&KEYS).key(), "variable");
    machine.choices.profile = Some("my team".into());
    assert_eq!(machine.key(), "my");
    machine.choices.unsigned = true;
    assert_eq!(machine.key(), "");
}

#[test]
fn a_web_identity_is_renewed_with_the_token_that_its_file_then_holds() {
    let machine = Machine::new();
    let service = token_service(&machine, "2001");
    machine.set(&[("AWS_ROLE_ARN", "ci"), ("AWS_WEB_IDENTITY_TOKEN_FILE", &machine.write("token", ""))]);
    let bucket = machine.open().unwrap();
    for token in ["first", "second"] {
        machine.write("token", &format!("{token}\n"));
        bucket.list("").unwrap();
        assert_eq!(service.take()[0].parameter("WebIdentityToken"), token);
        assert_eq!(machine.store.take()[0].parameter("X-Amz-Security-Token"), "token-of-ci");
    }
}

#[test]
fn roles_chain_and_are_assumed_once_for_many_requests() {
    let machine = Machine::new();
    let service = token_service(&machine, "2999");
    machine.configure(
        "[default]\nrole_arn = outer\nsource_profile = own\nexternal_id = id\nduration_seconds = 900\n\
         role_session_name = job\n[profile own]\nrole_arn = inner\nsource_profile = web\n\
         [profile web]\nrole_arn = first\nweb_identity_token_file = ~/token",
    );
    machine.write("token", "token");
    let bucket = machine.open().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| bucket.list("").unwrap());
        }
    });
    assert_eq!(machine.store.take().iter().map(|request| request.key()).collect::<Vec<_>>(), ["outer"; 4]);
    let [_, inner, outer] = &service.take()[..] else { panic!("each role is assumed once") };
    assert!(inner.head.contains("Credential=first/") && outer.head.contains("Credential=inner/"));
    assert_eq!(
        ["ExternalId", "DurationSeconds", "RoleSessionName"].map(|name| outer.parameter(name)),
        ["id", "900", "job"]
    );
}

#[test]
fn a_role_takes_its_source_from_its_own_profile_or_from_the_variables() {
    let machine = Machine::new();
    let service = token_service(&machine, "2999");
    machine.configure(
        "[default]\nrole_arn = a\nsource_profile = default\naws_access_key_id = own\naws_secret_access_key = b",
    );
    assert_eq!(machine.key(), "a");
    assert!(service.take()[0].head.contains("Credential=own/"));

    let mut machine = machine;
    machine.choices.profile = Some("default".into());
    assert_eq!(machine.configure("[default]\nrole_arn = a\ncredential_source = Environment").set(&KEYS).key(), "a");
    assert!(service.take()[0].head.contains("Credential=variable/"));
}

#[test]
fn a_refused_role_is_named_and_its_token_is_not() {
    let machine = Machine::new();
    let service = Mock::new(|request| {
        let (status, headers, body) = error(400, "InvalidIdentityToken", &request.parameter("WebIdentityToken"));
        (status, headers, [&b"<ErrorResponse>"[..], &body, b"</ErrorResponse>"].concat())
    });
    let token = machine.write("token", "private");
    machine.set(&[
        ("AWS_ENDPOINT_URL_STS", &service.url),
        ("AWS_ROLE_ARN", "ci"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &token),
    ]);
    machine.fails_with("the role ci, by web identity: InvalidIdentityToken: ***");
    assert!(machine.store.take().is_empty());
}

#[test]
fn a_program_gives_credentials_or_says_why_not() {
    let machine = Machine::new();
    machine.write("answer", &json_credentials("program", "2999"));
    assert_eq!(machine.configure("[default]\ncredential_process = cat \"$HOME/answer\"").key(), "program");
    machine.configure("[default]\ncredential_process = echo the vault is locked >&2; exit 1");
    assert!(machine.fails_with("from credential_process").contains("the vault is locked"));
}

#[test]
fn a_container_is_asked_again_when_the_store_says_that_its_token_expired() {
    let machine = Machine::new();
    let mut keys = ["old", "new"].into_iter();
    let container = Mock::new(move |_| ok(&json_credentials(keys.next().unwrap(), "2999")));
    let store = Mock::new(|request| if request.key() == "new" { listing() } else { error(400, "ExpiredToken", "") });
    machine.set(&[
        ("AWS_ENDPOINT_URL_S3", &store.url),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/task", container.url)),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &machine.write("pass", "let me in")),
    ]);
    machine.list().unwrap();
    assert!(container.take().iter().all(|request| request.path() == "/task" && request.head.contains("let me in")));
    assert_eq!(store.take().len(), 2);

    machine.set(&KEYS).fails_with("rejects the credentials (ExpiredToken)");
    assert_eq!(store.take().len(), 1, "fixed keys cannot be renewed");
}

#[test]
fn instance_metadata_is_asked_only_where_a_profile_says_so() {
    let machine = Machine::new();
    machine.fails_with("no credentials");
    machine.configure("[default]\ncredential_process = false").fails_with("credential_process");
    machine.configure("[default]\ncredential_source = Ec2InstanceMetadata");
    machine.set(&[("AWS_EC2_METADATA_DISABLED", "true")]).fails_with("AWS_EC2_METADATA_DISABLED");
    assert!(machine.metadata.take().is_empty());
    assert_eq!(machine.set(&[("AWS_EC2_METADATA_DISABLED", "false")]).key(), "instance");
}
