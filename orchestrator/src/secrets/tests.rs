use std::sync::Arc;

use super::rules::{pieces, secret_in};
use super::{Mask, MaskedStream};

const TOKEN: &str = "hf_0123456789abcdefghijklmnopqrstuvwx";

#[test]
fn a_variable_is_a_secret_by_its_name_or_by_the_password_in_its_url() {
    for name in ["HF_TOKEN", "hf_token_2", "PGPASSWORD", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "GH_PAT", "DB_PWD"] {
        assert_eq!(secret_in(name, " made-up\n").as_deref(), Some("made-up"), "{name}");
    }
    for name in ["PWD", "PATH", "TOKENIZERS_PARALLELISM", "MAX_NEW_TOKENS", "HF_TOKEN_PATH", "SSH_AUTH_SOCK", "KEY"] {
        assert_eq!(secret_in(name, "made-up"), None, "{name}");
    }
    for (name, value, secret) in [
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true", None),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", None),
        ("PIP_INDEX_URL", "https://ci:made@up@example.com/simple", Some("made@up")),
        ("PIP_INDEX_URL", "https://example.com:8443/a@simple", None),
    ] {
        assert_eq!(secret_in(name, value).as_deref(), secret, "{name}={value}");
    }
}

#[test]
fn a_secret_is_masked_when_it_is_escaped_or_cut_short() {
    for (secret, text, masked) in [
        (TOKEN, "--token hf_0123456789abcdefghijklmnopqrstuvwx.", "--token ***."),
        (TOKEN, "'hf_012345678...lmnopqrstuvwx'", "'***...***x'"),
        ("a\"b/c d", r#"{"p": "a\"b/c d"} ?p=a%22b%2Fc+d"#, r#"{"p": "***"} ?p=***"#),
        ("first line\nsecond line\n", "E  first line\nE  second line", "E  ***\nE  ***"),
    ] {
        assert_eq!(Mask::new(pieces(secret).into_iter()).text(text), masked);
    }
}

#[test]
fn chunks_are_masked_as_their_whole_text_is() {
    let mut dice = fastrand::Rng::with_seed(1);
    let mask = Arc::new(Mask::new([TOKEN, "ababab", "abababc"].into_iter().flat_map(pieces)));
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
