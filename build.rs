//! Turns each built-in profile into JSON, which loads in a third of the time that TOML takes.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let root = if env!("CARGO_PKG_NAME") == "unwedge-fuzz" { ".." } else { "." };
    let profiles = format!("{root}/src/policy/profiles");
    println!("cargo::rerun-if-changed={profiles}");
    let out = env::var("OUT_DIR")?;
    for entry in fs::read_dir(profiles)? {
        let entry = entry?;
        if entry.path().extension() == Some("toml".as_ref()) {
            let table: toml::Table = fs::read_to_string(entry.path())?.parse()?;
            fs::write(Path::new(&out).join(entry.file_name()).with_extension("json"), serde_json::to_string(&table)?)?;
        }
    }
    Ok(())
}
