use std::sync::Arc;

use super::rules::{pieces, secrets_in};
use super::{Mask, MaskedStream};

const TOKEN: &str = "hf_0123456789abcdefghijklmnopqrstuvwx";

#[test]
fn a_variable_is_a_secret_by_its_name() {
    let tokens = [
        "HF_TOKEN",
        "hf_token_2",
        "HF_TOKEN2",
        "PGPASSWORD",
        "GH_PAT",
        "DB_PWD",
        "AUTHORIZATION",
    ];
    for name in tokens.into_iter().chain([
        "WANDB_API_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "API_KEYS",
        "ACCESSKEY",
    ]) {
        assert_eq!(secrets_in(name, " made-up\n"), ["made-up"], "{name}");
    }
    let others = [
        "PWD",
        "PATH",
        "TOKENIZERS_PARALLELISM",
        "MAX_NEW_TOKENS",
        "HF_TOKEN_PATH",
        "SSH_AUTH_SOCK",
    ];
    for name in others
        .into_iter()
        .chain(["KEY", "CACHE_KEY", "BUILDKITE_STEP_KEY"])
    {
        assert!(secrets_in(name, "made-up").is_empty(), "{name}");
    }
}

#[test]
fn urls_and_settings_may_hold_secrets() {
    for (name, value, secrets) in [
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true", vec![]),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", vec![]),
        (
            "PIP_INDEX_URL",
            "https://ci:made@up@example.com/simple",
            vec!["made@up"],
        ),
        (
            "PIP_INDEX_URL",
            "https://ci:made%40up@example.com",
            vec!["made%40up", "made@up"],
        ),
        ("PIP_INDEX_URL", "https://example.com:8443/a@simple", vec![]),
        (
            "INDEXES",
            "https://a:made-up@example.com/x https://b:another@example.com",
            vec!["made-up", "another"],
        ),
        ("DATABASE_URL", "postgres://postgres@example.com/db", vec![]),
        (
            "SENTRY_DSN",
            "https://0123456789abcdef@example.com/1",
            vec!["0123456789abcdef"],
        ),
        (
            "CHAT_WEBHOOK_URL",
            "https://example.com/T0/B0/0123456789",
            vec!["T0/B0/0123456789"],
        ),
        (
            "CONNECTION_STRING",
            "AccountName=models;AccountKey=made-up==;Suffix=net",
            vec!["made-up=="],
        ),
        (
            "AUTHORIZATION",
            "Bearer 0123456789abcdef",
            vec!["Bearer 0123456789abcdef", "0123456789abcdef"],
        ),
    ] {
        assert_eq!(secrets_in(name, value), secrets, "{name}={value}");
    }
}

#[test]
fn a_secret_is_masked_when_it_is_escaped_or_cut_short() {
    for (secret, text, masked) in [
        (
            TOKEN,
            "--token hf_0123456789abcdefghijklmnopqrstuvwx.",
            "--token ***.",
        ),
        (TOKEN, "'hf_012345678...lmnopqrstuvwx'", "'***...***x'"),
        (
            "a\"b/c d",
            r#"{"p": "a\"b/c d"} ?p=a%22b%2Fc+d"#,
            r#"{"p": "***"} ?p=***"#,
        ),
        ("a/b c~d", "a/b%20c~d a%2Fb%20c~d a%2Fb+c~d", "*** *** ***"),
        (
            "gr\u{fc}n'\"\\",
            r#""gr\u00fcn'\"\\" 'grün\'"\\'"#,
            "\"***\" '***'",
        ),
        (
            "first line\nsecond line\n",
            "E  first line\nE  second line",
            "E  ***\nE  ***",
        ),
    ] {
        assert_eq!(Mask::new(pieces(secret).into_iter()).text(text), masked);
    }
}

#[test]
fn chunks_are_masked_as_their_whole_text_is() {
    let mut dice = fastrand::Rng::with_seed(1);
    let mask = Arc::new(Mask::new(
        [TOKEN, "ababab", "abababc"].into_iter().flat_map(pieces),
    ));
    for _ in 0..500 {
        let words = [TOKEN, &TOKEN[..20], &TOKEN[9..], "ab", "c", "h", "\n"];
        let text: String = (0..12).map(|_| words[dice.usize(..words.len())]).collect();
        let mut stream = MaskedStream::new(mask.clone());
        let mut written = Vec::new();
        for chunk in text.as_bytes().chunks(dice.usize(1..50)) {
            written.extend_from_slice(&stream.push(chunk));
        }
        written.extend(stream.finish());
        assert_eq!(String::from_utf8(written).unwrap(), mask.text(&text));
    }
}
