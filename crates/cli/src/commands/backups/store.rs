//! The options that say how to reach an S3 store.

use pandofs_bucket::{Bucket, Choices, Location, Settings};

use crate::failure::{About, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct StoreArguments {
    /// The address of the store [default: $AWS_ENDPOINT_URL, the profile's endpoint_url, or AWS]
    #[arg(long, global = true, value_name = "URL")]
    endpoint_url: Option<String>,
    /// Take credentials and settings from this AWS profile
    #[arg(long, global = true)]
    profile: Option<String>,
    /// Use no credentials, for a public bucket
    #[arg(long, global = true)]
    no_sign_request: bool,
    /// The start of every key; snapshots share data only under one prefix
    #[arg(long, global = true, default_value = "pandofs")]
    prefix: String,
}

impl StoreArguments {
    pub(crate) fn open(&self, location: &Location) -> Result<Bucket> {
        let choices = Choices {
            endpoint: self.endpoint_url.clone(),
            profile: self.profile.clone(),
            unsigned: self.no_sign_request,
        };
        let settings = Settings::from_environment(&choices).about(location)?;
        Bucket::new(settings, &location.bucket, &self.prefix).about(location)
    }
}
