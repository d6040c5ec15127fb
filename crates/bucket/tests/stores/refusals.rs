//! A setting that cannot be honoured is named, before any request.

use crate::machine::{KEYS, Machine};

#[track_caller]
fn assert_names(machine: &Machine, setting: &str) {
    let message = machine.open().err().unwrap_or_else(|| panic!("{setting} was accepted")).to_string();
    assert!(message.contains(setting) && !message.contains("private"), "{setting}: {message}");
}

#[test]
fn a_source_that_cannot_be_used_is_not_passed_over() {
    let machine = Machine::new();
    machine.set(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &machine.metadata.url)]);
    for (profile, setting) in [
        ("sso_session = work", "sso_session in the profile `default`"),
        ("sso_start_url = work\naws_access_key_id = a\naws_secret_access_key = private", "sso_start_url"),
        ("login_session = me", "login_session"),
        ("role_arn = a\nsource_profile = b\nmfa_serial = c", "mfa_serial"),
        ("role_arn = a\nsource_profile = b\n[profile b]\nsso_session = work", "sso_session in the profile `b`"),
        ("role_arn = a\nsource_profile = b", "source_profile"),
        ("role_arn = a\nsource_profile = b\n[profile b]\nrole_arn = c\nsource_profile = default", "makes a loop"),
        ("role_arn = a", "role_arn"),
        ("role_arn = a\ncredential_source = Vault", "credential_source"),
        ("role_arn = a\ncredential_source = EcsContainer\nduration_seconds = 1h", "duration_seconds"),
        ("web_identity_token_file = a", "web_identity_token_file"),
        ("aws_secret_access_key = private", "aws_secret_access_key"),
    ] {
        assert_names(machine.configure(&format!("[default]\n{profile}")), setting);
    }
}

#[test]
fn a_variable_that_cannot_be_used_is_named() {
    for (name, value, with_keys) in [
        ("AWS_DEFAULT_PROFILE", "absent", true),
        ("AWS_ENDPOINT_URL_S3", "user:private@localhost:9000", true),
        ("AWS_REGION", "x.example/", true),
        ("AWS_MAX_ATTEMPTS", "0", true),
        ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "perhaps", true),
        ("AWS_CA_BUNDLE", "~/absent", true),
        ("AWS_CA_BUNDLE", "/dev/null", true),
        ("SSL_CERT_FILE", "/dev/null", true),
        ("SSL_CERT_DIR", "/dev/null/absent", true),
        ("AWS_ACCESS_KEY_ID", "private", false),
        ("AWS_ROLE_ARN", "role", false),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "token", false),
        ("BOTO_CONFIG", "boto.cfg", false),
    ] {
        assert_names(Machine::new().set(if with_keys { &KEYS } else { &[] }).set(&[(name, value)]), name);
    }
}

#[test]
fn a_key_that_would_choose_the_endpoint_and_cannot_is_named() {
    let machine = Machine::new();
    machine.set(&[("AWS_ENDPOINT_URL", ""), ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &machine.metadata.url)]);
    for (profile, setting) in [
        ("services = absent", "[services absent]"),
        ("s3 =\n addressing_style = sideways", "addressing_style"),
        ("use_fips_endpoint = true\ns3 =\n use_accelerate_endpoint = true", "use_accelerate_endpoint"),
        ("role_arn = a\ncredential_source = EcsContainer\nsts_regional_endpoints = legacy", "sts_regional_endpoints"),
        ("[profile private", ".aws/config: line 2"),
    ] {
        assert_names(machine.configure(&format!("[default]\n{profile}")), setting);
    }
}
