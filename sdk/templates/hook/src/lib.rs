use papr::prelude::*;

#[derive(Deserialize)]
struct Settings {
    suffixes: Vec<String>,
}

fn hook(event: Hook) -> Result<HookReply> {
    let Hook::BeforeTool { arguments, .. } = event else { return Ok(HookReply::default()) };
    let Settings { suffixes } = papr::host::settings()?;
    let path = arguments["path"].as_str().unwrap_or_default();
    let is_generated = suffixes.iter().any(|suffix| path.ends_with(suffix));
    let veto = is_generated.then(|| format!("{path} is generated. Run the tool that makes it"));
    Ok(HookReply { veto, ..HookReply::default() })
}

papr::export!(Plugin::new().hook(hook));
