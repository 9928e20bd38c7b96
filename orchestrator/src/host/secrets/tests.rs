//! Tests of how secrets are recognised and masked. All the secrets here are made up.

use std::sync::Arc;

use super::forms::texts_to_mask;
use super::mask::{Mask, MaskedStream};
use super::rules::secrets_in;

const TOKEN: &str = "hf_0123456789abcdefghijklmnopqrstuvwx";

#[track_caller]
fn assert_secrets(name: &str, value: &str, expected: &[&str]) {
    assert_eq!(secrets_in(name, value), expected, "{name}={value}");
}

fn mask_secret(secret: &str, text: &str) -> String {
    let mask = Mask::new(texts_to_mask(secret).into_iter());
    mask.apply(text).into_owned()
}

#[test]
fn a_variable_is_a_secret_by_its_name() {
    for name in [
        "HF_TOKEN",
        "hf_token_2",
        "HF_TOKEN2",
        "PGPASSWORD",
        "GH_PAT",
        "DB_PWD",
        "AUTHORIZATION",
        "WANDB_API_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "API_KEYS",
        "ACCESSKEY",
    ] {
        assert_secrets(name, " made-up\n", &["made-up"]);
    }
}

#[test]
fn a_name_that_only_resembles_a_secret_is_none() {
    for name in [
        "PWD",
        "PATH",
        "TOKENIZERS_PARALLELISM",
        "MAX_NEW_TOKENS",
        "HF_TOKEN_PATH",
        "SSH_AUTH_SOCK",
        "KEY",
        "CACHE_KEY",
        "BUILDKITE_STEP_KEY",
    ] {
        assert_secrets(name, "made-up", &[]);
    }
}

#[test]
fn a_short_value_or_the_path_of_a_file_is_no_secret() {
    assert_secrets("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true", &[]);
    assert_secrets("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", &[]);
}

#[test]
fn urls_and_settings_may_hold_secrets() {
    assert_secrets(
        "PIP_INDEX_URL",
        "https://ci:made@up@example.com/simple",
        &["made@up"],
    );
    assert_secrets(
        "PIP_INDEX_URL",
        "https://ci:made%40up@example.com",
        &["made%40up", "made@up"],
    );
    assert_secrets("PIP_INDEX_URL", "https://example.com:8443/a@simple", &[]);
    assert_secrets(
        "INDEXES",
        "https://a:made-up@example.com/x https://b:another@example.com",
        &["made-up", "another"],
    );
    assert_secrets("DATABASE_URL", "postgres://postgres@example.com/db", &[]);
    assert_secrets(
        "SENTRY_DSN",
        "https://0123456789abcdef@example.com/1",
        &["0123456789abcdef"],
    );
    assert_secrets(
        "CHAT_WEBHOOK_URL",
        "https://example.com/T0/B0/0123456789",
        &["T0/B0/0123456789"],
    );
    assert_secrets(
        "CONNECTION_STRING",
        "AccountName=models;AccountKey=made-up==;Suffix=net",
        &["made-up=="],
    );
    assert_secrets(
        "AUTHORIZATION",
        "Bearer 0123456789abcdef",
        &["Bearer 0123456789abcdef", "0123456789abcdef"],
    );
}

#[test]
fn a_secret_is_masked_whole_or_truncated() {
    assert_eq!(
        mask_secret(TOKEN, "--token hf_0123456789abcdefghijklmnopqrstuvwx."),
        "--token ***."
    );
    assert_eq!(
        mask_secret(TOKEN, "'hf_012345678...lmnopqrstuvwx'"),
        "'***...***x'"
    );
}

#[test]
fn a_secret_is_masked_when_it_is_escaped() {
    assert_eq!(
        mask_secret("a\"b/c d", r#"{"p": "a\"b/c d"} ?p=a%22b%2Fc+d"#),
        r#"{"p": "***"} ?p=***"#
    );
    assert_eq!(
        mask_secret("a/b c~d", "a/b%20c~d a%2Fb%20c~d a%2Fb+c~d"),
        "*** *** ***"
    );
    assert_eq!(
        mask_secret("gr\u{fc}n'\"\\", r#""gr\u00fcn'\"\\" 'grün\'"\\'"#),
        "\"***\" '***'"
    );
}

#[test]
fn each_line_of_a_secret_is_masked() {
    assert_eq!(
        mask_secret("first line\nsecond line\n", "E  first line\nE  second line"),
        "E  ***\nE  ***"
    );
}

#[test]
fn chunks_are_masked_as_their_whole_text_is() {
    let mut random = fastrand::Rng::with_seed(1);
    let secrets = [TOKEN, "ababab", "abababc"];
    let mask = Arc::new(Mask::new(secrets.into_iter().flat_map(texts_to_mask)));
    let fragments = [TOKEN, &TOKEN[..20], &TOKEN[9..], "ab", "c", "h", "\n"];
    for _ in 0..500 {
        let text: String = (0..12)
            .map(|_| fragments[random.usize(..fragments.len())])
            .collect();
        let chunk_size = random.usize(1..50);

        let mut stream = MaskedStream::new(mask.clone());
        let mut written = Vec::new();
        for chunk in text.as_bytes().chunks(chunk_size) {
            written.extend_from_slice(&stream.push(chunk));
        }
        written.extend(stream.finish());
        assert_eq!(String::from_utf8(written).unwrap(), mask.apply(&text));
    }
}
