//! The Resource Groups Tagging API, which finds resources of every service by their tags.

use serde_json::json;

use crate::client::MAX_PAGES;
use crate::{Client, Error, Service};

impl Client {
    /// The ids of the EBS volumes and snapshots that this API lists with the tag.
    pub async fn ebs_ids_tagged(&self, key: &str, value: &str) -> Result<Vec<String>, Error> {
        let mut input = json!({
            "TagFilters": [{"Key": key, "Values": [value]}],
            "ResourceTypeFilters": ["ec2:volume", "ec2:snapshot"],
        });
        let mut ids = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.json(Service::Tagging, "GetResources", &input).await?;
            let resources = page["ResourceTagMappingList"].as_array().into_iter().flatten();
            let arns = resources.filter_map(|it| it["ResourceARN"].as_str());
            ids.extend(arns.filter_map(|arn| arn.rsplit('/').next()).map(str::to_owned));
            match page["PaginationToken"].as_str() {
                None | Some("") => return Ok(ids),
                Some(token) => input["PaginationToken"] = token.into(),
            }
        }
        Err(Error::Invalid(format!("GetResources is over the limit of {MAX_PAGES} pages")))
    }
}
