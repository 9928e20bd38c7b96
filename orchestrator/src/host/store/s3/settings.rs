//! Reads the endpoint, the region and the credentials of an S3 store from environment variables.
//!
//! Each of AWS's variables has a twin that overrides it, with `CI_RUN_STORE_` in place of `AWS_`.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use ureq::http::Uri;

use crate::error::{Diagnostic, Error, Result};
use crate::host::secrets::store_credentials::{
    self, INSTANCE_ROLE_VARIABLE, OWN_PREFIX, STANDARD_PREFIX,
};

/// A variable that is set. Its value is trimmed, and not empty.
struct Variable {
    name: String,
    value: String,
}

/// `location` is for messages.
pub fn builder_from_environment(location: &str) -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::new();
    if let Some(endpoint) = setting(&["ENDPOINT_URL_S3", "ENDPOINT_URL"]) {
        builder = builder.with_endpoint(endpoint.url()?);
    }
    if let Some(region) = setting(&["REGION", "DEFAULT_REGION"]) {
        builder = builder.with_region(region.region()?);
    }
    with_credentials(builder, location)
}

/// All credentials come from variables of one prefix, so that the store's key is never combined
/// with the session token of the tests' key.
fn with_credentials(builder: AmazonS3Builder, location: &str) -> Result<AmazonS3Builder> {
    let prefix = store_credentials::prefix_in_use();
    let credential = |name: &str| Variable::read(format!("{prefix}{name}"));

    if credential("ACCESS_KEY_ID").is_some() || credential("SECRET_ACCESS_KEY").is_some() {
        return with_keys(builder, prefix);
    }
    if credential("WEB_IDENTITY_TOKEN_FILE").is_some() || credential("ROLE_ARN").is_some() {
        return with_web_identity(builder, prefix);
    }
    // A builder without credentials asks the cloud's metadata service, so this must be the only
    // way to get one.
    if store_credentials::wants_instance_role() {
        return with_instance_role(builder);
    }
    let help = format!(
        "set {OWN_PREFIX}ACCESS_KEY_ID and {OWN_PREFIX}SECRET_ACCESS_KEY, or AWS's own variables\n\
         on EC2, {INSTANCE_ROLE_VARIABLE}=true uses the machine's role\n\
         to run without the store, pass --store none"
    );
    let message = format!("there are no credentials for the store {location}");
    Err(Diagnostic::new(message).help(help).into())
}

fn with_keys(builder: AmazonS3Builder, prefix: &str) -> Result<AmazonS3Builder> {
    let builder = builder
        .with_access_key_id(required(prefix, "ACCESS_KEY_ID")?.header_text()?)
        .with_secret_access_key(required(prefix, "SECRET_ACCESS_KEY")?.value);
    match Variable::read(format!("{prefix}SESSION_TOKEN")) {
        Some(token) => Ok(builder.with_token(token.header_text()?)),
        None => Ok(builder),
    }
}

fn with_web_identity(builder: AmazonS3Builder, prefix: &str) -> Result<AmazonS3Builder> {
    let token_file = required(prefix, "WEB_IDENTITY_TOKEN_FILE")?;
    let role = required(prefix, "ROLE_ARN")?;
    let mut builder = builder
        .with_config(AmazonS3ConfigKey::WebIdentityTokenFile, token_file.value)
        .with_config(AmazonS3ConfigKey::RoleArn, role.value);
    if let Some(session) = Variable::read(format!("{prefix}ROLE_SESSION_NAME")) {
        builder = builder.with_config(AmazonS3ConfigKey::RoleSessionName, session.value);
    }
    if let Some(endpoint) = setting(&["ENDPOINT_URL_STS", "ENDPOINT_URL"]) {
        builder = builder.with_config(AmazonS3ConfigKey::StsEndpoint, endpoint.url()?);
    }
    Ok(builder)
}

fn with_instance_role(builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    match setting(&["EC2_METADATA_SERVICE_ENDPOINT"]) {
        Some(endpoint) => Ok(builder.with_metadata_endpoint(endpoint.url()?)),
        None => Ok(builder),
    }
}

/// The first of these variables that is set, with our own prefix or else with AWS's.
fn setting(names: &[&str]) -> Option<Variable> {
    for prefix in [OWN_PREFIX, STANDARD_PREFIX] {
        for name in names {
            if let Some(variable) = Variable::read(format!("{prefix}{name}")) {
                return Some(variable);
            }
        }
    }
    None
}

fn required(prefix: &str, name: &str) -> Result<Variable> {
    Variable::read(format!("{prefix}{name}")).ok_or_else(|| {
        Error::input(format!(
            "the store's credentials are incomplete: set {prefix}{name} too"
        ))
    })
}

/// The library panics on a value that does not fit into a URL or a header, so these check it first.
impl Variable {
    fn read(name: String) -> Option<Self> {
        let value = store_credentials::read_variable(&name)?;
        Some(Self { name, value })
    }

    fn url(self) -> Result<String> {
        let url = self.value.trim_end_matches('/');
        if !is_endpoint(url) {
            return Err(self.invalid("write it as https://HOST or http://HOST:PORT"));
        }
        Ok(url.to_owned())
    }

    fn region(self) -> Result<String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if !self.value.chars().all(is_allowed) {
            return Err(self.invalid("name a region, such as us-east-1"));
        }
        Ok(self.value)
    }

    fn header_text(self) -> Result<String> {
        if !self.value.chars().all(|c| c.is_ascii_graphic()) {
            return Err(self.invalid("it may hold only ASCII, with no spaces or line breaks"));
        }
        Ok(self.value)
    }

    fn invalid(&self, help: &str) -> Error {
        let message = format!("{} is not valid", self.name);
        Diagnostic::new(message).help(help).into()
    }
}

fn is_endpoint(text: &str) -> bool {
    let Ok(uri) = text.parse::<Uri>() else {
        return false;
    };
    matches!(uri.scheme_str(), Some("http" | "https"))
        && !text.contains(['?', '#', '@'])
        && url::Url::parse(text).is_ok()
}
