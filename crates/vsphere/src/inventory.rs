//! Finding objects, and the account's privileges on them.

use std::collections::{BTreeMap, BTreeSet};

use slipway_net::xml::{Element, escaped, tagged};

use crate::tasks::failure;
use crate::{Error, Session};

const MAX_PAGES: usize = 200;
const MAX_FOLDERS: usize = 2000;

/// What a query does about an object that has gone.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Fail,
    Skip,
}

/// A managed object's reference.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    /// Such as `Datacenter`.
    pub kind: String,
    pub id: String,
}

impl Object {
    pub fn read(element: &Element) -> Self {
        Self { kind: element.attribute("type").to_owned(), id: element.text.trim().to_owned() }
    }

    pub(crate) fn to_xml(&self, name: &str) -> String {
        format!("<{name} type=\"{}\">{}</{name}>", escaped(&self.kind), escaped(&self.id))
    }
}

impl Session {
    pub fn root(&self) -> Result<Object, Error> {
        self.service("rootFolder")
    }

    /// The object at a path such as `/dc/host/cluster`, if the account can see one.
    pub async fn find(&self, path: &str) -> Result<Option<Object>, Error> {
        let argument = tagged("inventoryPath", path.trim_matches('/'));
        let found =
            self.call("FindByInventoryPath", &self.service("searchIndex")?, &argument).await?;
        Ok(found.first().map(Object::read).filter(|object| !object.id.is_empty()))
    }

    /// The objects that a property lists, such as a cluster's `network`, each with its name.
    pub async fn listed(
        &self,
        object: &Object,
        property: &str,
    ) -> Result<Vec<(String, Object)>, Error> {
        let values = self.property(std::slice::from_ref(object), property).await?;
        let members: Vec<_> =
            values.iter().flat_map(|(_, list)| &list.children).map(Object::read).collect();
        let names = self.property(&members, "name").await?;
        // vCenter escapes these three in names.
        let plain = |name: &str| name.replace("%2f", "/").replace("%5c", "\\").replace("%25", "%");
        Ok(names.into_iter().map(|(object, name)| (plain(&name.text), object)).collect())
    }

    /// All that is in a folder and the folders below it, each with its path from there.
    pub async fn below(&self, folder: &Object) -> Result<Vec<(String, Object)>, Error> {
        let (mut found, mut open) = (Vec::new(), vec![(String::new(), folder.clone())]);
        for _ in 0..MAX_FOLDERS {
            let Some((path, folder)) = open.pop() else { return Ok(found) };
            for (name, object) in self.listed(&folder, "childEntity").await? {
                if ["Folder", "StoragePod"].contains(&object.kind.as_str()) {
                    open.push((format!("{path}{name}/"), object.clone()));
                }
                found.push((format!("{path}{name}"), object));
            }
        }
        Err(Error::Invalid(format!("it is over the limit of {MAX_FOLDERS} folders")))
    }

    /// What this account may do with the object, by whichever role or group.
    pub async fn privileges(&self, object: &Object) -> Result<BTreeSet<String>, Error> {
        let arguments = object.to_xml("entities") + &tagged("userName", &self.user);
        let manager = self.service("authorizationManager")?;
        let results = self.call("FetchUserPrivilegeOnEntities", &manager, &arguments).await?;
        Ok(results.iter().flat_map(|it| it.texts("privileges")).map(str::to_owned).collect())
    }

    /// Every privilege that this version of vCenter has, which are its administrator's.
    pub async fn known_privileges(&self) -> Result<BTreeSet<String>, Error> {
        let lists = self.property(&[self.service("authorizationManager")?], "roleList").await?;
        let roles = lists
            .iter()
            .flat_map(|(_, list)| &list.children)
            .filter(|role| role.get("name") == "Admin");
        Ok(roles.flat_map(|role| role.texts("privilege")).map(str::to_owned).collect())
    }

    /// One property of an object; empty if it is unset.
    pub async fn value(&self, object: &Object, name: &str) -> Result<Element, Error> {
        Ok(self.values(object, &[name]).await?.remove(name).unwrap_or_default())
    }

    pub(crate) async fn values(
        &self,
        object: &Object,
        names: &[&str],
    ) -> Result<BTreeMap<String, Element>, Error> {
        let found = self.retrieve(std::slice::from_ref(object), names, Missing::Fail).await?;
        if let Some(refusal) = found.iter().flat_map(|it| it.all("missingSet/fault")).next() {
            return Err(failure("RetrievePropertiesEx", refusal));
        }
        let pair =
            |it: &Element| Some((it.get("name").to_owned(), (*it.all("val").first()?).clone()));
        Ok(found.iter().flat_map(|it| it.all("propSet")).filter_map(pair).collect())
    }

    /// Those that have gone meanwhile, or that the account may not see, are left out.
    async fn property(
        &self,
        objects: &[Object],
        name: &str,
    ) -> Result<Vec<(Object, Element)>, Error> {
        let pair = |it: &Element| {
            Some((Object::read(it.all("obj").first()?), (*it.all("propSet/val").first()?).clone()))
        };
        Ok(self.retrieve(objects, &[name], Missing::Skip).await?.iter().filter_map(pair).collect())
    }

    async fn retrieve(
        &self,
        objects: &[Object],
        names: &[&str],
        missing: Missing,
    ) -> Result<Vec<Element>, Error> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let kinds: BTreeSet<_> = objects.iter().map(|object| escaped(&object.kind)).collect();
        let paths: String = names.iter().map(|it| format!("<pathSet>{it}</pathSet>")).collect();
        let wanted =
            kinds.iter().map(|kind| format!("<propSet><type>{kind}</type>{paths}</propSet>"));
        let from =
            objects.iter().map(|object| format!("<objectSet>{}</objectSet>", object.to_xml("obj")));
        let may_be_gone = missing == Missing::Skip;
        let mut arguments = format!(
            "<specSet>{}<reportMissingObjectsInResults>{may_be_gone}</reportMissingObjectsInResults></specSet><options/>",
            wanted.chain(from).collect::<String>()
        );
        let collector = self.service("propertyCollector")?;
        let (mut method, mut values) = ("RetrievePropertiesEx", Vec::new());
        for _ in 0..MAX_PAGES {
            let page = self.call(method, &collector, &arguments).await?.pop().unwrap_or_default();
            values.extend(page.all("objects").into_iter().cloned());
            (method, arguments) = match page.get("token") {
                "" => return Ok(values),
                token => ("ContinueRetrievePropertiesEx", tagged("token", token)),
            };
        }
        Err(Error::Invalid(format!("its answer is over the limit of {MAX_PAGES} pages")))
    }
}
