//! Embeds the built-in skills: each folder in skills/, with all of its files.

use std::{
    env,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=skills");
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("skills");
    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();
    let (mut table, mut names) = (String::new(), Vec::new());
    for file in files {
        let path = file.strip_prefix(&root)?.to_string_lossy().replace('\\', "/");
        table += &format!("({path:?}, include_str!({file:?})),\n");
        names.extend(path.strip_suffix("/SKILL.md").map(String::from));
    }
    println!("cargo::rustc-env=BUILT_IN_SKILLS={}", names.join(", "));
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("skills.rs"), format!("&[{table}]"))?)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}
