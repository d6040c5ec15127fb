//! The fuzz target `s3`: the settings, the store's answers and the JSON of credentials. It makes no request.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;

use super::credentials::{CredentialCache, Source};
use super::endpoint::StoreEndpoint;
use super::environment::Environment;
use super::listing::Page;
use super::network::Network;
use super::profiles::{self, Profiles, Sections};
use super::proxy::Proxies;
use super::reply::Reply;
use super::request::Request;

/// Inputs that are accepted. The first byte says what the rest is.
pub fn samples() -> Vec<Vec<u8>> {
    let samples = [
        "SAWS_PROFILE=my team\nHTTPS_PROXY=http://proxy.test:1\nNO_PROXY=.a.test:1,192.0.2.0/24,[2001:db8::1],b*\0\
         [profile \"my team\"] # ours\nrole_arn: a\nsource_profile = keys\nduration_seconds = 9\nservices = s\n\
         [services s]\ns3 =\n  endpoint_url = https://192.0.2.1:9/a ; near\0\
         [keys]\naws_access_key_id = a\naws_secret_access_key = b#c",
        "SAWS_WEB_IDENTITY_TOKEN_FILE=~/token\nAWS_ROLE_ARN=a\nALL_PROXY=proxy.test\0\
         [default]\nregion = us-gov-1\nuse_fips_endpoint = true\ns3 =\n addressing_style = virtual\0",
        "SAWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/a\0[default]\nrole_arn = a\ncredential_source = EcsContainer\0",
        "A<?xml version='1.0'?><ListBucketResult><IsTruncated>true</IsTruncated><EncodingType>url</EncodingType>\
         <NextContinuationToken>a</NextContinuationToken><Contents><Key>a%2Bb&amp;</Key><Size>1</Size>\
         <LastModified>2025-01-01T00:00:00.1Z</LastModified></Contents></ListBucketResult>",
        "A<Error><Code>SlowDown</Code><Message>secret: request has expired</Message><Region>r</Region></Error>",
        r#"C{"Version":1,"AccessKeyId":"a","SecretAccessKey":"b","SessionToken":"c","Expiration":"2030-01-01T00:00:00Z"}"#,
    ];
    samples.map(Vec::from).into()
}

/// Says whether the input was accepted.
pub fn run(input: &[u8]) -> bool {
    match input {
        [b'S', settings @ ..] => read_settings(&String::from_utf8_lossy(settings)).is_some(),
        [b'A', answer @ ..] => read_answer(answer),
        [b'C', json @ ..] => read_credentials(json),
        _ => false,
    }
}

/// The variables, the config file and the credentials file, with a NUL between them. It asks no source, and reads no
/// file that they name.
fn read_settings(text: &str) -> Option<()> {
    let mut parts = text.split('\0');
    let variables = Vec::from_iter(parts.next()?.lines().filter_map(|line| line.split_once('=')));
    let mut file = || profiles::parse(parts.next()?).ok();
    let environment = Environment::given(&variables, Profiles { config: file()?, credentials: file()? }).ok()?;
    let region = environment.setting(&[], "region").map_or("us-east-1".into(), |setting| setting.value);
    let source = Source::resolve(&environment, false, &region);
    let endpoint = StoreEndpoint::resolve(&environment, None, &region).ok()?;
    let bucket = rusty_s3::Bucket::new(endpoint.url.clone(), endpoint.style("bucket").ok()?, "bucket", region).ok()?;
    let _ = Request::Get("key").sign(&bucket, None, Timestamp::UNIX_EPOCH);
    Proxies::new(&environment).route(bucket.base_url()).ok()?;
    source.ok().map(drop)
}

fn read_answer(body: &[u8]) -> bool {
    let secrets = vec!["secret".into()];
    let reply = Reply { status: 400, length_bytes: None, region: None, date: None, body: body.into(), secrets };
    let url = "https://store.test".parse().expect("a sound address");
    let bucket = rusty_s3::Bucket::new(url, rusty_s3::UrlStyle::Path, "bucket", "region").expect("a sound bucket");
    let _ = (reply.is_refusal(), reply.may_blame_token(), reply.error(&bucket));
    assert!(!reply.describe().contains(char::is_control));
    Page::parse(&String::from_utf8_lossy(body)).is_some() || reply.is_throttled()
}

/// The SDK's parser takes only a program's output. In Base64, no input means anything to the shell.
fn read_credentials(json: &[u8]) -> bool {
    static NETWORK: LazyLock<Network> = LazyLock::new(|| {
        let profiles = Profiles { config: Sections::new(), credentials: Sections::new() };
        Environment::given(&[], profiles).and_then(|environment| Network::new(&environment)).expect("sound defaults")
    });
    let source = Source::Process(format!("echo {} | base64 -d", STANDARD.encode(json)));
    CredentialCache::new(source, NETWORK.clone(), 1).current(Timestamp::UNIX_EPOCH).is_ok()
}

#[test]
fn the_samples_are_accepted_and_no_missing_byte_causes_a_panic() {
    for sample in samples() {
        assert!(run(&sample), "{}", sample.escape_ascii());
        (0..sample.len()).for_each(|at| _ = run(&[&sample[..at], &sample[at + 1..]].concat()));
    }
}
