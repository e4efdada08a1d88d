use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::credentials::aws_profile::parse_section;
use crate::credentials::aws_source::container_uri;

const FULL_URI: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
const SHARED_FILE: &str = "AWS_SHARED_CREDENTIALS_FILE";

fn aws(variables: &[(&str, &str)]) -> Result<Credentials, CredentialError> {
    Credentials::aws("eu-west-1", &env(variables))
}

/// The expected signatures were computed by botocore 1.45.11.
#[tokio::test]
async fn signatures_agree_with_botocore_even_when_signed_again() {
    for (path, token, expected) in [
        (
            "global.amazon.nova-2-lite-v1%3A0/converse",
            "",
            ", Signature=9540ee5fc215bb126d8870383f201319c0e3a996dc445d271008fd7aaa969702",
        ),
        (
            "arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Ainference-profile%2Fm%3A0/converse-stream",
            "session/token+1=",
            ";x-amz-security-token, Signature=c57f4cb2fb80502c19a15c848dcec9b94e0748fe1694109897674c3f7cecb697",
        ),
    ] {
        let variables = [
            ("AWS_ACCESS_KEY_ID", "AKIDTEST"),
            ("AWS_SECRET_ACCESS_KEY", "secret-key\n"),
            ("AWS_SESSION_TOKEN", token),
        ];
        let signer = Aws::new("eu-west-1", Environment(&env(&variables))).unwrap();
        let mut request = Request::post(format!("https://bedrock.test:8443/model/{path}"))
            .header("content-type", "application/json")
            .body(Bytes::from(r#"{"messages":[]}"#))
            .unwrap();
        for second in [0, 1_798_761_600] {
            signer.sign(&mut request, &client(), SystemTime::UNIX_EPOCH + Duration::from_secs(second)).await.unwrap();
        }
        let scope = "AWS4-HMAC-SHA256 Credential=AKIDTEST/20270101/eu-west-1/bedrock/aws4_request";
        let authorization = format!("{scope}, SignedHeaders=content-type;host;x-amz-date{expected}");
        assert_eq!(request.headers()["authorization"].to_str().unwrap(), authorization);
        assert_eq!(request.headers().get("x-amz-security-token").map_or("", |value| value.to_str().unwrap()), token);
    }
}

#[test]
fn profiles_are_read_as_people_write_them_and_yield_to_the_environment() {
    let shared = file(
        "\u{feff}[default]\r\naws_access_key_id=A\r\naws_secret_access_key=first\r\n\r\n[ work ] # mine\r\n\
         ; aws_secret_access_key = old\r\n  AWS_ACCESS_KEY_ID = B\r\naws_secret_access_key = second # new\r\n\
         aws_session_token = to/ken==\r\n",
    );
    let config =
        file("[profile work]\nregion = us-east-1\n[profile other]\naws_access_key_id=C\naws_secret_access_key=third");
    let found = |more: &[(&str, &str)]| {
        secrets(&aws(&[&[(SHARED_FILE, path(&shared)), ("AWS_CONFIG_FILE", path(&config))], more].concat()).unwrap())
    };
    assert_eq!(found(&[]), ["first"]);
    assert_eq!(found(&[("AWS_PROFILE", "work")]), ["second", "to/ken=="]);
    assert_eq!(found(&[("AWS_PROFILE", "other")]), ["third"]);
    assert_eq!(found(&[("AWS_ACCESS_KEY_ID", "D"), ("AWS_SECRET_ACCESS_KEY", "fourth")]), ["fourth"]);
}

#[test]
fn a_half_configured_source_is_not_passed_over_for_another_identity() {
    let shared = file(
        "[role]\nrole_arn=r\naws_access_key_id=A\naws_secret_access_key=canary-41\n\
         [sso]\nsso_session=s\n[half]\naws_access_key_id=A",
    );
    for (variables, naming) in [
        (&[("AWS_SECRET_ACCESS_KEY", CANARY)][..], "AWS_ACCESS_KEY_ID"),
        (&[("AWS_PROFILE", "absent")], "neither shared file"),
        (&[("AWS_PROFILE", "role")], "uses role_arn"),
        (&[("AWS_PROFILE", "sso")], "uses sso_session"),
        (&[("AWS_PROFILE", "half")], "lacks aws_secret_access_key"),
        (&[("AWS_ROLE_ARN", "r")], "AWS_WEB_IDENTITY_TOKEN_FILE"),
    ] {
        assert_fails(
            aws(&[variables, &[(SHARED_FILE, path(&shared)), (FULL_URI, "https://agent.test")]].concat()),
            naming,
        );
    }
    assert!(matches!(assert_fails(aws(&[]), "AWS_ACCESS_KEY_ID"), CredentialError::Missing(_)));
    assert_fails(Credentials::aws("eu/west", &env(&[])), "region");
}

fn sts_reply(token: &str, expiration: &str) -> (u16, String) {
    let keys = "<AccessKeyId>ASIA1</AccessKeyId><SecretAccessKey>temporary</SecretAccessKey>";
    let rest = format!("<SessionToken>\n {token}\n</SessionToken><Expiration>{expiration}</Expiration>");
    (200, format!("<AssumeRoleWithWebIdentityResult><Credentials>{keys}{rest}</Credentials>"))
}

fn web_identity(sts: &FakeIssuer, token: &NamedTempFile) -> Credentials {
    let role = ("AWS_ROLE_ARN", "arn:aws:iam::1:role/a+b");
    aws(&[role, ("AWS_WEB_IDENTITY_TOKEN_FILE", path(token)), ("AWS_ENDPOINT_URL_STS", &sts.url)]).unwrap()
}

#[tokio::test]
async fn a_web_identity_is_exchanged_again_with_the_rotated_token() {
    let replies = vec![sts_reply("one", "2001-01-01T00:00:00Z"), sts_reply("two", "2999-01-01T00:00:00Z")];
    let (sts, token) = (FakeIssuer::start(replies).await, file("jwt-1\n"));
    let credentials = web_identity(&sts, &token);
    for expected in ["one", "two", "two"] {
        assert_eq!(signed(&credentials).await.unwrap()["x-amz-security-token"], expected);
        std::fs::write(&token, "jwt-2").unwrap();
    }
    let [(_, first), (_, second)] = &sts.requests()[..] else { panic!("two exchanges") };
    assert_eq!([&first["Action"], &first["RoleArn"]], ["AssumeRoleWithWebIdentity", "arn:aws:iam::1:role/a+b"]);
    assert_eq!([&first["WebIdentityToken"], &second["WebIdentityToken"]], ["jwt-1", "jwt-2"]);
    assert_eq!(secrets(&credentials), ["temporary", "two", "temporary", "one"]);
}

#[tokio::test]
async fn failures_of_sts_are_sorted_and_never_quoted() {
    for (status, code, naming, transient) in [
        (403, "AccessDenied", "(AccessDenied); check AWS_ROLE_ARN", false),
        (400, CANARY, "400 Bad Request;", false),
        (400, "Throttling", "(Throttling)", true),
        (503, "Busy", "503", true),
        (200, "None", "without usable credentials", true),
    ] {
        let sts = FakeIssuer::start(vec![(status, format!("<Code>{code}</Code><Message>{CANARY}</Message>"))]).await;
        let token = file(CANARY);
        assert_eq!(assert_fails(signed(&web_identity(&sts, &token)).await, naming).is_transient(), transient);
    }
}

#[tokio::test]
async fn the_container_endpoint_is_shown_its_token() {
    let reply =
        json!({"AccessKeyId": "ASIA2", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"});
    let token = file("from-file\n");
    for (token_file, expected) in [("", "from-variable"), (path(&token), "from-file")] {
        let agent = FakeIssuer::start(vec![(200, reply.to_string())]).await;
        let credentials = aws(&[
            (FULL_URI, &format!("{}/v1/credentials", agent.url)),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "from-variable"),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token_file),
        ]);
        let headers = signed(&credentials.unwrap()).await.unwrap();
        assert!(
            headers["authorization"].to_str().unwrap().contains("=ASIA2/") && headers["x-amz-security-token"] == "t"
        );
        let (head, _) = &agent.requests()[0];
        assert!(head.starts_with("GET /v1/credentials ") && head.contains(&format!("authorization: {expected}\r\n")));
    }
}

#[test]
fn plain_http_is_for_the_platforms_own_agents() {
    let uri = |name, value| container_uri(Environment(&env(&[(name, value)]))).map(|uri| uri.unwrap().to_string());
    assert_eq!(uri("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/x").unwrap(), "http://169.254.170.2/v2/x");
    for agent in ["http://169.254.170.23/v1", "http://[fd00:ec2::23]/v1", "https://agent.test/v1"] {
        assert_eq!(uri(FULL_URI, agent).unwrap(), agent);
    }
    assert_fails(uri(FULL_URI, "http://agent.test/canary-41"), "must use https");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn other_profiles_never_bleed_into_the_chosen_one(noise in r#"(key|profile |é|[\[\]=#; "\r\n]){0,30}"#) {
        let settings = parse_section(&format!("{noise}\n[mine]\nkey = value\n[other]\n{noise}"), "mine");
        prop_assert_eq!(settings, Some([("key".into(), "value".into())].into()));
    }
}
