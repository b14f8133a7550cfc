//! Ranks tools for a query, with BM25 over their names, descriptions and parameters.

use papr::{protocol::ToolSpec, serde_json::Value};

const NAME_WEIGHT: f32 = 4.0;
const PARAMETER_WEIGHT: f32 = 0.4;
/// A word that only begins like the query's, or means the same, counts for this much.
const NEAR_WEIGHT: f32 = 0.5;
/// Matches that score less than this share of the best are noise.
const LEAST_SHARE: f32 = 0.3;
const FILLERS: &str = "a an and any are as at be by can do for from how i in into is it me my of on or that the this to tool with";
/// The verbs between which tools' authors choose.
const SYNONYMS: &[&str] = &[
    "add create make new insert",
    "delete remove drop erase",
    "get read fetch show view retrieve",
    "search find query lookup",
    "update edit change modify set",
    "run execute start launch",
    "stop cancel kill close",
    "send post",
    "issue ticket bug",
    "folder directory",
];

/// The tools that match, best first. Tools that the query names exactly are the only matches.
pub fn best<'a>(query: &str, tools: &'a [ToolSpec]) -> Vec<&'a ToolSpec> {
    let named = |name: &str| tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name));
    let names = query.split([' ', ',']).filter(|name| !name.is_empty());
    if let Some(found) = names.map(named).collect() {
        return found;
    }
    let texts: Vec<_> = tools.iter().map(weighted_words).collect();
    let lengths: Vec<f32> =
        texts.iter().map(|text| text.iter().map(|(_, weight)| weight).sum()).collect();
    let usual = lengths.iter().sum::<f32>() / tools.len() as f32;
    let mut scores = vec![0.0; tools.len()];
    for term in words(query) {
        let alike = SYNONYMS.iter().map(|group| words(group)).find(|group| group.contains(&term));
        let alike = alike.unwrap_or_default();
        let likeness = |word: &String| {
            let begins = term.len().min(word.len()) >= 4
                && (word.starts_with(&term) || term.starts_with(word));
            match *word == term {
                true => 1.0,
                false if begins || alike.contains(word) => NEAR_WEIGHT,
                false => 0.0,
            }
        };
        let count = |text: &Vec<(String, f32)>| {
            text.iter().map(|(word, weight)| weight * likeness(word)).sum()
        };
        let counts: Vec<f32> = texts.iter().map(count).collect();
        let holders = counts.iter().filter(|count| **count > 0.0).count() as f32;
        let rarity = (1.0 + (tools.len() as f32 - holders + 0.5) / (holders + 0.5)).ln();
        for ((score, count), length) in scores.iter_mut().zip(counts).zip(&lengths) {
            *score += rarity * count / (count + 1.2 * (0.5 + 0.5 * length / usual));
        }
    }
    let least = scores.iter().copied().fold(0.0, f32::max) * LEAST_SHARE;
    let mut found: Vec<_> =
        scores.into_iter().zip(tools).filter(|(score, _)| *score > least).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, tool)| tool).collect()
}

fn weighted_words(tool: &ToolSpec) -> Vec<(String, f32)> {
    let mut parts = vec![(tool.name.as_str(), NAME_WEIGHT), (&tool.description, 1.0)];
    for (name, schema) in tool.parameters["properties"].as_object().into_iter().flatten() {
        parts.push((name, PARAMETER_WEIGHT));
        parts.extend(schema["description"].as_str().map(|text| (text, PARAMETER_WEIGHT)));
        // The values of `action` are what such a tool does.
        let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        parts.extend(choices.map(|choice| (choice, 1.0)));
    }
    let weigh = |(text, weight)| words(text).into_iter().map(move |word| (word, weight));
    parts.into_iter().flat_map(weigh).collect()
}

/// Lower-case stems. `findReferences` is two words, and so is each pair of characters in unspaced scripts.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in text.chars() {
        let is_unspaced = |c: char| c >= '\u{2e80}';
        if is_unspaced(c) && is_unspaced(last) {
            spaced.extend([c, ' ']);
        } else if c.is_uppercase() && last.is_lowercase() || is_unspaced(c) != is_unspaced(last) {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        last = c;
    }
    // `GitLab` must match `gitlab` too.
    let is_camel = |word: &&str| {
        word.chars().skip(1).any(|c| c.is_ascii_uppercase()) && word.contains(char::is_lowercase)
    };
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(is_camel) {
        spaced += &format!(" {}", word.to_lowercase());
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|filler| filler == *word))
        .map(stem)
        .collect()
}

fn stem(word: &str) -> String {
    let mut endings = ["ies", "ing", "ed", "es", "s", "e", "y"].into_iter();
    endings
        .find_map(|end| word.strip_suffix(end).filter(|stem| stem.len() >= 3))
        .unwrap_or(word)
        .into()
}

#[cfg(test)]
mod tests {
    use papr::serde_json::json;

    use super::*;

    /// 200 tools that share most of their words, and a few that stand out.
    fn tools() -> Vec<ToolSpec> {
        let tool = |name: &str, description: &str, parameters| ToolSpec {
            name: name.into(),
            description: description.into(),
            parameters,
            ..ToolSpec::default()
        };
        let mut tools = vec![
            tool(
                "lsp",
                "Ask a language server.",
                json!({"properties": {"action": {"enum": ["findReferences"]}}}),
            ),
            tool("browser", "Drive a web page: click, type, take screenshots.", json!({})),
            tool("mcp__amap__weather", "查询城市的天气预报", json!({})),
        ];
        for server in ["github", "gitlab", "jira", "linear", "notion"] {
            for verb in ["create", "get", "list", "update", "delete"] {
                for thing in [
                    "issue",
                    "issue_comment",
                    "pull_request",
                    "branch",
                    "label",
                    "user",
                    "repository",
                    "page",
                ] {
                    let description = format!("{verb} the {thing} of a project on {server}.");
                    tools.push(tool(
                        &format!("mcp__{server}__{verb}_{thing}"),
                        &description,
                        json!({}),
                    ));
                }
            }
        }
        tools
    }

    #[test]
    fn the_tool_that_a_query_means_comes_first_among_two_hundred() {
        let tools = tools();
        for (query, name) in [
            ("create a github issue", "mcp__github__create_issue"),
            ("GitLab: listing branches", "mcp__gitlab__list_branch"),
            ("add a comment to a Jira ticket", "mcp__jira__create_issue_comment"),
            ("remove labels in linear", "mcp__linear__delete_label"),
            ("list github repos", "mcp__github__list_repository"),
            ("edit notion page", "mcp__notion__update_page"),
            ("find references", "lsp"),
            ("screenshot", "browser"),
            ("天气", "mcp__amap__weather"),
        ] {
            assert_eq!(
                best(query, &tools).first().map(|tool| tool.name.as_str()),
                Some(name),
                "{query}"
            );
        }
    }

    #[test]
    fn names_give_just_those_tools_and_other_words_give_none() {
        let tools = tools();
        let names =
            |query| best(query, &tools).iter().map(|tool| tool.name.clone()).collect::<Vec<_>>();
        assert_eq!(names("lsp, mcp__jira__get_user"), ["lsp", "mcp__jira__get_user"]);
        assert!(names("bake the bread").is_empty() && names("").is_empty());
    }
}
