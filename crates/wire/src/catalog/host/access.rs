//! Where a provider is, and how it learns who is calling.

use url::Url;

use crate::catalog::data::{Cloud, Preset};
use crate::catalog::{Auth, ProviderConfig};
use crate::dialect::Dialect;

/// Everything that is known of one provider. Its errors are problems with the provider's table in the config.
pub(super) struct Access<'a> {
    pub preset: Option<&'a Preset>,
    pub config: &'a ProviderConfig,
    pub dialect: Dialect,
    pub env: &'a dyn Fn(&str) -> Option<String>,
}

impl Access<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        (self.env)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The preset's usual variable, if that is set.
    pub fn usual_key(&self) -> Option<&str> {
        self.preset?.key_env.as_deref().filter(|name| self.variable(name).is_some())
    }

    /// Whether the environment alone makes the preset active.
    pub fn has_credentials(&self) -> bool {
        let can_sign =
            || ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].iter().all(|name| self.variable(name).is_some());
        self.usual_key().is_some() || (self.cloud() == Some(Cloud::Aws) && can_sign())
    }

    /// A setting that goes into the URL: from the config, else from the first of the variables that is set.
    fn setting(&self, key: &str, stated: &Option<String>, variables: &[&str]) -> Result<Option<String>, String> {
        let stated = stated.as_deref().map(|value| value.trim().to_owned());
        let value = stated.or_else(|| variables.iter().find_map(|name| self.variable(name)));
        // Some of Google's projects are named `example.com:name`.
        let fits = |c: char| c.is_ascii_alphanumeric() || c == '-' || (key == "project" && matches!(c, '.' | ':'));
        match value {
            Some(value) if value.is_empty() || !value.chars().all(fits) => {
                Err(format!("the `{key}` {value:?} is not a plain name of letters, digits and hyphens."))
            }
            value => Ok(value),
        }
    }

    fn region(&self) -> Result<String, String> {
        let region = self.setting("region", &self.config.region, &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
        Ok(region.unwrap_or_else(|| "us-east-1".into()))
    }

    fn cloud(&self) -> Option<Cloud> {
        self.preset.map_or((self.dialect == Dialect::Bedrock).then_some(Cloud::Aws), |preset| preset.cloud)
    }

    /// A setting of another provider would have no effect here.
    pub fn refuse_foreign_settings(&self) -> Result<(), String> {
        let settings = [
            ("region", &self.config.region, self.cloud() == Some(Cloud::Aws), "Bedrock"),
            ("project", &self.config.project, self.cloud() == Some(Cloud::Google), "Vertex"),
            ("location", &self.config.location, self.cloud() == Some(Cloud::Google), "Vertex"),
            ("resource", &self.config.resource, self.cloud() == Some(Cloud::Azure), "Azure"),
        ];
        match settings.into_iter().find(|(_, value, applies, _)| value.is_some() && !applies) {
            Some((key, .., owner)) => Err(format!("`{key}` is a setting of {owner} only; remove it.")),
            None => Ok(()),
        }
    }

    pub fn base_url(&self) -> Result<String, String> {
        let url = match (&self.config.base_url, self.preset) {
            (Some(url), _) => url.trim().trim_end_matches('/').to_owned(),
            (None, Some(preset)) => self.fill(&preset.base_url)?,
            (None, None) => return Err("it is not a preset, so it needs a `base_url`.".into()),
        };
        // The messages leave the URL out, since a wrong one may hold a secret.
        match Url::parse(&url).ok().filter(|parsed| matches!(parsed.scheme(), "http" | "https")) {
            None => Err("`base_url` must be a whole URL that starts with http:// or https://.".into()),
            Some(parsed) if !parsed.username().is_empty() || parsed.password().is_some() => {
                Err("`base_url` must hold no user or password; name a key with `api_key_env`.".into())
            }
            Some(parsed) if parsed.query().is_some() || parsed.fragment().is_some() => {
                Err("`base_url` must end with its path, with no `?` or `#`.".into())
            }
            Some(parsed) => match self.route_at_end(parsed.path()) {
                Some(route) => Err(format!("`base_url` must stop before `{route}`, which the gateway adds itself.")),
                None => Ok(parsed.as_str().trim_end_matches('/').to_owned()),
            },
        }
    }

    /// Providers' documents show whole endpoints, and people paste those.
    fn route_at_end(&self, path: &str) -> Option<&'static str> {
        let own = match self.dialect {
            Dialect::Anthropic => "/messages",
            Dialect::OpenaiChat | Dialect::OpenaiResponses => "/responses",
            Dialect::Gemini => "/models",
            Dialect::Bedrock => "/model",
            Dialect::Cohere => "/chat",
        };
        ["/chat/completions", own].into_iter().find(|route| path.ends_with(route))
    }

    fn fill(&self, template: &str) -> Result<String, String> {
        let needed = |key, stated, variables| {
            self.setting(key, stated, variables)?.ok_or_else(|| format!("it needs a `{key}` or a `base_url`."))
        };
        Ok(match self.cloud() {
            Some(Cloud::Aws) => template.replace("{region}", &self.region()?),
            Some(Cloud::Google) => {
                let project = needed("project", &self.config.project, &["GOOGLE_CLOUD_PROJECT"])?;
                let location = self.setting("location", &self.config.location, &["GOOGLE_CLOUD_LOCATION"])?;
                let location = location.as_deref().unwrap_or("global");
                let host = match location {
                    "global" => "aiplatform.googleapis.com".into(),
                    "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
                    _ => format!("{location}-aiplatform.googleapis.com"),
                };
                template.replace("{host}", &host).replace("{project}", &project).replace("{location}", location)
            }
            Some(Cloud::Azure) => template.replace("{resource}", &needed("resource", &self.config.resource, &[])?),
            None => template.to_owned(),
        })
    }

    pub fn auth(&self) -> Result<Auth, String> {
        if let Some(variables) = self.stated_keys()?.or_else(|| Some(vec![self.usual_key()?.to_owned()])) {
            let name = self.preset.and_then(|preset| preset.key_header.as_deref()).unwrap_or(match self.dialect {
                Dialect::Anthropic => "x-api-key",
                Dialect::Gemini => "x-goog-api-key",
                _ => "authorization",
            });
            let prefix = if name == "authorization" { "Bearer " } else { "" };
            return Ok(Auth::Header { name: name.into(), prefix: prefix.into(), variables });
        }
        // A host at an address of the user's may be a proxy that wants nothing, so it takes a sign of the cloud.
        let wanted = |setting: &Option<String>, variables: &[&str]| {
            self.config.base_url.is_none()
                || setting.is_some()
                || (self.preset.is_some() && variables.iter().any(|name| self.variable(name).is_some()))
        };
        Ok(match self.cloud() {
            Some(Cloud::Aws) if wanted(&self.config.region, &["AWS_ACCESS_KEY_ID", "AWS_PROFILE"]) => {
                Auth::AwsSigV4 { region: self.region()? }
            }
            Some(Cloud::Google) if wanted(&self.config.project, &["GOOGLE_APPLICATION_CREDENTIALS"]) => {
                Auth::GoogleOAuth
            }
            Some(Cloud::Azure) if wanted(&self.config.resource, &["AZURE_CLIENT_ID", "IDENTITY_ENDPOINT"]) => {
                Auth::AzureEntra
            }
            _ => Auth::None,
        })
    }

    fn stated_keys(&self) -> Result<Option<Vec<String>>, String> {
        let Some(stated) = &self.config.api_key_env else { return Ok(None) };
        let mut variables = Vec::new();
        for name in stated.all().iter().map(|name| name.trim().to_owned()) {
            if self.variable(&name).is_none() {
                return Err(not_set(&name));
            }
            if variables.contains(&name) {
                return Err(format!("`api_key_env` names {name} twice."));
            }
            variables.push(name);
        }
        if variables.is_empty() {
            Err("`api_key_env` names no variable; name one, or remove it.".into())
        } else {
            Ok(Some(variables))
        }
    }
}

/// What does not look like a variable's name may be the key itself, and is not repeated.
fn not_set(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
        format!("`api_key_env` names {name}, which is not set; set it, or remove it from `api_key_env`.")
    } else if name.starts_with('$') {
        "`api_key_env` is the name of an environment variable, without `$`.".into()
    } else {
        "`api_key_env` must be the name of an environment variable that is set, not the key itself.".into()
    }
}
