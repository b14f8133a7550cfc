use papr::prelude::*;

/// Count the lines in a file.
#[derive(Deserialize, JsonSchema)]
struct Count {
    /// The file's path.
    path: String,
}

fn count(args: Count) -> Result<String> {
    let text = papr::fs::read_text(&args.path)?;
    Ok(format!("{} lines", text.lines().count()))
}

papr::export!(Plugin::new().tool(Tool::new("my_plugin", count).read_only()));
