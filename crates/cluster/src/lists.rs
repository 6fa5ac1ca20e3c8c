//! Reading every object of a kind, from anyone's cluster.

use serde_json::Value;

use crate::client::bounded;
use crate::{Client, Error};

const PAGE: &str = "500";
const MAX_PAGES: usize = 400;

impl Client {
    /// Lists a path such as `/api/v1/pods`, page by page. A kind that is not served has no objects.
    pub async fn list(&self, kind: &str, path: &str, selector: &str) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        self.visit(kind, path, selector, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Like [`Self::list`], but only one page is in memory at a time.
    pub async fn visit(
        &self,
        kind: &str,
        path: &str,
        selector: &str,
        mut visit: impl FnMut(Value),
    ) -> Result<(), Error> {
        let mut next = String::new();
        for _ in 0..MAX_PAGES {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query.extend_pairs([("limit", PAGE), ("labelSelector", selector), ("continue", &next)]);
            let request = http::Request::get(format!("{path}?{}", query.finish())).body(Vec::new());
            let request = request.map_err(kube::Error::HttpError)?;
            let mut page: Value = match bounded(self.kube.request(request)).await {
                Err(Error::Refused { code: 404, .. }) => return Ok(()),
                outcome => outcome?,
            };
            let items = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            for item in items.filter(|item| item["metadata"].is_object()) {
                // A list leaves the kind out. Managed fields are a third of an object's size.
                item["kind"] = kind.into();
                item["metadata"]["managedFields"] = Value::Null;
                visit(item.take());
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(()),
                Some(token) => token.clone_into(&mut next),
            }
        }
        Err(Error::Refused { code: 413, message: format!("there are over 200,000 of {kind}") })
    }
}
