//! A server's tools as Papr names and describes them, and the two that stand for its resources and prompts.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use papr::{prelude::*, serde_json::Map};

use crate::{
    headers::{self, Mirror},
    link::{Fault, Link, Wire},
};

const MAX_ITEMS: usize = 5000;
const MAX_PAGES: usize = 500;
const MAX_DESCRIPTION_BYTES: usize = 4000;
const METHOD_NOT_FOUND: i64 = -32601;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tool,
    Resources,
    Prompts,
}

/// What the host is told of a tool. It decides who may call it.
#[derive(Serialize)]
pub struct Tool {
    pub name: String,
    /// The server's own name for it.
    pub original: String,
    description: String,
    parameters: Value,
    read_only: bool,
    destructive: bool,
    #[serde(skip)]
    pub kind: Kind,
    #[serde(skip)]
    pub mirrors: Vec<Mirror>,
}

#[derive(Default)]
pub struct Listing {
    pub tools: BTreeMap<String, Tool>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
    /// The link's count of changes when this was fetched.
    pub changes: u64,
}

/// Every page of a list, with each item once. A server that lacks the method has none.
pub async fn all(
    link: &Rc<Link>,
    method: &str,
    field: &str,
    key: &str,
) -> Result<Vec<Value>, Fault> {
    let (mut items, mut keys, mut cursors) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut params = json!({});
    loop {
        let mut page = match link.inquire(method, params).await {
            Err(fault) if fault.code() == Some(METHOD_NOT_FOUND) => return Ok(items),
            page => page?,
        };
        let listed = page.get_mut(field).and_then(Value::as_array_mut).map(std::mem::take);
        let is_new =
            |item: &Value| item[key].as_str().is_some_and(|key| keys.insert(key.to_owned()));
        items.extend(listed.into_iter().flatten().filter(is_new));
        let Some(cursor) =
            page["nextCursor"].as_str().filter(|cursor| cursors.insert(cursor.to_string()))
        else {
            return Ok(items);
        };
        if items.len() > MAX_ITEMS || cursors.len() > MAX_PAGES {
            Err(Error::too_large(format!(
                "it lists over {MAX_ITEMS} {field}, or {MAX_PAGES} pages"
            )))?;
        }
        params = json!({"cursor": cursor});
    }
}

pub async fn list(link: &Rc<Link>, prefix: &str) -> Result<Listing, Fault> {
    let mut listing = Listing { changes: link.state.borrow().changes, ..Listing::default() };
    let mut tools = all(link, "tools/list", "tools", "name").await?;
    // Names that need no change come first, so that they keep theirs.
    tools.sort_by_key(|tool| !tool["name"].as_str().unwrap_or_default().chars().all(is_plain));
    for tool in tools {
        let original = tool["name"].as_str().unwrap_or_default();
        let mirrors = match link.is_modern() && matches!(link.wire, Wire::Http) {
            true => headers::mirrors(&tool["inputSchema"]),
            false => Ok(Vec::new()),
        };
        match mirrors {
            Ok(mirrors) => listing.add(prefix, Tool { mirrors, ..Tool::new(&tool, Kind::Tool) }),
            Err(why) => listing.warnings.push(format!("its tool `{original}` is left out: {why}")),
        }
    }
    let own = |name, description, properties| {
        json!({
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": properties},
            "annotations": {"readOnlyHint": true},
        })
    };
    if link.offers("resources") {
        let about = "Read one of this server's resources. With no uri, list them.";
        let tool = own("resources", about, json!({"uri": {"type": "string"}}));
        listing.add(prefix, Tool::new(&tool, Kind::Resources));
    }
    if link.offers("prompts") {
        let about = "Get one of this server's prompts. With no name, list them.";
        let arguments = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let tool =
            own("prompts", about, json!({"name": {"type": "string"}, "arguments": arguments}));
        listing.add(prefix, Tool::new(&tool, Kind::Prompts));
    }
    Ok(listing)
}

/// What every provider takes in a tool's name.
fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

impl Listing {
    fn add(&mut self, prefix: &str, mut tool: Tool) {
        let plain = format!("{prefix}{}", tool.original.replace(|c| !is_plain(c), "_"));
        let numbered = (2..).map(|number| format!("{plain}_{number}"));
        let mut names = std::iter::once(plain.clone()).chain(numbered);
        tool.name = names.find(|name| !self.tools.contains_key(name)).unwrap_or_default();
        self.tools.insert(tool.name.clone(), tool);
    }
}

impl Tool {
    fn new(tool: &Value, kind: Kind) -> Self {
        let description =
            tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
        let mut schema = tool["inputSchema"].as_object().cloned().unwrap_or_else(Map::new);
        schema.entry("type").or_insert("object".into());
        let hints = &tool["annotations"];
        Self {
            name: String::new(),
            original: tool["name"].as_str().unwrap_or_default().into(),
            description: description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
                .into(),
            parameters: schema.into(),
            read_only: hints["readOnlyHint"] == true && hints["destructiveHint"] != true,
            destructive: hints["destructiveHint"] == true,
            kind,
            mirrors: Vec::new(),
        }
    }
}
