use serde_json::json;
use toolgate_egress::Origin;

use super::*;
use crate::credentials::exchange::is_confidential;

const FULL_URI: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
const SHARED_FILE: &str = "AWS_SHARED_CREDENTIALS_FILE";

fn aws(variables: &[(&str, &str)]) -> Result<Credentials, CredentialError> {
    Aws::new("eu-west-1", env(variables)).map(|aws| Credentials::Aws(Box::new(aws)))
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
        let signer = Aws::new("eu-west-1", env(&variables)).unwrap();
        let mut request = Request::post(format!("https://bedrock.test:8443/model/{path}"))
            .header("content-type", "application/json")
            .body(Bytes::from(r#"{"messages":[]}"#))
            .unwrap();
        for second in [0, 1_798_761_600] {
            signer.sign(&mut request, &client(), Timestamp::from_second(second).unwrap()).await.unwrap();
        }
        let scope = "AWS4-HMAC-SHA256 Credential=AKIDTEST/20270101/eu-west-1/bedrock/aws4_request";
        let authorization = format!("{scope}, SignedHeaders=content-type;host;x-amz-date{expected}");
        assert_eq!(request.headers()["authorization"].to_str().unwrap(), authorization);
        assert_eq!(request.headers().get("x-amz-security-token").map_or("", |value| value.to_str().unwrap()), token);
    }
}

/// The id of the key that signs.
async fn identity(variables: &[(&str, &str)]) -> Result<String, CredentialError> {
    let headers = signed(&aws(variables)?).await?;
    Ok(headers["authorization"].to_str().unwrap().split(['=', '/']).nth(1).unwrap().to_owned())
}

#[tokio::test]
async fn profiles_are_read_as_people_write_them_and_yield_to_the_environment() {
    let shared = file(
        "\u{feff}[default]\r\naws_access_key_id=A\r\naws_secret_access_key=first\r\n\r\n[work] # mine\r\n\
         ; aws_secret_access_key = old\r\nAWS_ACCESS_KEY_ID = B\r\naws_secret_access_key = second\r\n",
    );
    let printed = file(r#"{"Version": 1, "AccessKeyId": "P", "SecretAccessKey": "s"}"#);
    let config = file(&format!(
        "[profile other]\naws_access_key_id=C\naws_secret_access_key=third\n\
         [profile program]\ncredential_process = cat {}",
        path(&printed)
    ));
    for (more, expected) in [
        (&[][..], "A"),
        (&[("AWS_PROFILE", "work")], "B"),
        (&[("AWS_PROFILE", "other")], "C"),
        (&[("AWS_PROFILE", "program")], "P"),
        (&[("AWS_ACCESS_KEY_ID", "D"), ("AWS_SECRET_ACCESS_KEY", "fourth")], "D"),
    ] {
        let variables = [&[(SHARED_FILE, path(&shared)), ("AWS_CONFIG_FILE", path(&config))], more].concat();
        assert_eq!(identity(&variables).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_half_configured_source_is_not_passed_over_for_another_identity() {
    let config = file(
        "[profile role]\nrole_arn=arn:aws:iam::123456789012:role/r\n[profile sso]\nsso_session=s\n\
         [profile half]\naws_access_key_id=A\n[profile program]\ncredential_process=false",
    );
    let container = FakeIssuer::start(vec![keys_reply("SOMEBODYELSE")]).await;
    for (variables, naming) in [
        (("AWS_SECRET_ACCESS_KEY", CANARY), "AWS_ACCESS_KEY_ID"),
        (("AWS_PROFILE", "absent"), "neither shared file"),
        (("AWS_PROFILE", "role"), "source_profile"),
        (("AWS_PROFILE", "sso"), "aws sso login"),
        (("AWS_PROFILE", "half"), "lacks aws_secret_access_key"),
        (("AWS_PROFILE", "program"), "credential process failed"),
        (("AWS_ROLE_ARN", "r"), "AWS_WEB_IDENTITY_TOKEN_FILE"),
    ] {
        assert_fails(
            identity(&[variables, ("AWS_CONFIG_FILE", path(&config)), (FULL_URI, &container.url)]).await,
            naming,
        );
    }
    assert!(container.requests().is_empty());
    assert_fails(identity(&[]).await, "no AWS credentials were found; set");
    assert_fails(Aws::new("eu/west", env(&[])), "region");
}

fn keys_reply(id: &str) -> (u16, String) {
    let keys = json!({"Code": "Success", "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t",
        "Expiration": "2999-01-01T00:00:00Z"});
    (200, keys.to_string())
}

fn sts_reply(action: &str, token: &str, expiration: &str) -> (u16, String) {
    let keys = "<AccessKeyId>ASIA000000000001</AccessKeyId><SecretAccessKey>temporary</SecretAccessKey>";
    let rest = format!("<SessionToken>{token}</SessionToken><Expiration>{expiration}</Expiration>");
    let result = format!("<{action}Result><Credentials>{keys}{rest}</Credentials></{action}Result>");
    (200, format!("<{action}Response>{result}</{action}Response>"))
}

#[tokio::test]
async fn an_instance_has_its_role_and_a_profile_may_assume_another_with_it() {
    let instance = || vec![(200, "session".to_owned()), (200, "role".to_owned()), keys_reply("INSTANCE")];
    let sts = FakeIssuer::start(vec![sts_reply("AssumeRole", "t", "2999-01-01T00:00:00Z")]).await;
    let config =
        file("[profile up]\nrole_arn=arn:aws:iam::123456789012:role/up\ncredential_source=Ec2InstanceMetadata");
    for (profile, expected) in [("", "INSTANCE"), ("up", "ASIA000000000001")] {
        let metadata = FakeIssuer::start(instance()).await;
        let variables = [
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*metadata.url),
            ("AWS_EC2_METADATA_DISABLED", ""),
            ("AWS_ENDPOINT_URL_STS", &sts.url),
            ("AWS_CONFIG_FILE", path(&config)),
            ("AWS_PROFILE", profile),
        ];
        assert_eq!(identity(&variables).await.unwrap(), expected);
        assert!(metadata.requests()[2].0.contains("x-aws-ec2-metadata-token: session\r\n"));
    }
    let [(head, form)] = &sts.requests()[..] else { panic!("one exchange") };
    assert!(head.contains("Credential=INSTANCE/") && form["RoleArn"].ends_with("role/up"), "{head}");
}

#[tokio::test]
async fn a_profile_may_use_the_token_of_aws_sso_login() {
    let keys = json!({"roleCredentials": {"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t",
        "expiration": 32_000_000_000_000_u64}});
    let (portal, home) = (FakeIssuer::start(vec![(200, keys.to_string())]).await, tempfile::tempdir().unwrap());
    let cache = home.path().join(".aws/sso/cache");
    std::fs::create_dir_all(&cache).unwrap();
    let name = hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, b"work"));
    let token = json!({"accessToken": "signed-in", "expiresAt": "2999-01-01T00:00:00Z"});
    std::fs::write(cache.join(format!("{name}.json")), token.to_string()).unwrap();
    let config = "[default]\nsso_session=work\nsso_account_id=1\nsso_role_name=reader\n\
        [sso-session work]\nsso_region=eu-west-1\nsso_start_url=https://start.test";
    std::fs::write(home.path().join(".aws/config"), config).unwrap();
    let variables = [("HOME", home.path().to_str().unwrap()), ("AWS_ENDPOINT_URL_SSO", &portal.url)];
    assert_eq!(identity(&variables).await.unwrap(), "SSO");
    let (head, form) = &portal.requests()[0];
    assert!(head.contains("x-amz-sso_bearer_token: signed-in\r\n") && form["role_name"] == "reader", "{head}");
}

fn web_identity(sts: &FakeIssuer, token: &NamedTempFile) -> Credentials {
    let role = ("AWS_ROLE_ARN", "arn:aws:iam::1:role/a+b");
    aws(&[role, ("AWS_WEB_IDENTITY_TOKEN_FILE", path(token)), ("AWS_ENDPOINT_URL_STS", &sts.url)]).unwrap()
}

#[tokio::test]
async fn a_web_identity_is_exchanged_again_with_the_rotated_token() {
    let reply = |token, expiration| sts_reply("AssumeRoleWithWebIdentity", token, expiration);
    let replies = vec![reply("one", "2001-01-01T00:00:00Z"), reply("two", "2999-01-01T00:00:00Z")];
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
        (200, "None", "parse", false),
    ] {
        let sts = FakeIssuer::start(vec![(status, format!("<Code>{code}</Code><Message>{CANARY}</Message>"))]).await;
        let token = file(CANARY);
        assert_eq!(assert_fails(signed(&web_identity(&sts, &token)).await, naming).is_transient(), transient);
    }
}

#[tokio::test]
async fn the_container_endpoint_is_shown_its_token() {
    let token = file("from-file\n");
    for (token_file, expected) in [("", "from-variable"), (path(&token), "from-file")] {
        let agent = FakeIssuer::start(vec![keys_reply("ASIA2")]).await;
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
    let may_hold_secrets = |url| is_confidential(&Origin::parse(url).unwrap());
    assert!(["http://169.254.170.23", "http://[fd00:ec2::23]", "https://agent.test"].into_iter().all(may_hold_secrets));
    assert!(!["http://agent.test", "http://10.0.0.1"].into_iter().any(may_hold_secrets));
}
