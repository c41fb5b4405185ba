//! Makes images with no layers.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// The text of each manifest and config, by its digest.
#[derive(Default)]
pub struct Blobs(pub HashMap<String, String>);

impl Blobs {
    /// Returns the descriptor.
    fn add(&mut self, media_type: &str, content: &Value) -> Value {
        let text = content.to_string();
        let digest =
            format!("sha256:{}", String::from_iter(Sha256::digest(&text).iter().map(|byte| format!("{byte:02x}"))));
        let descriptor = json!({ "mediaType": media_type, "digest": digest, "size": text.len() });
        self.0.insert(digest, text);
        descriptor
    }

    pub fn image(&mut self, platform: &str, config: Value) -> Value {
        let (os, architecture) = platform.split_once('/').unwrap();
        let rootfs = json!({ "type": "layers", "diff_ids": [] });
        let file = json!({ "os": os, "architecture": architecture, "config": config, "rootfs": rootfs });
        let config = self.add("application/vnd.oci.image.config.v1+json", &file);
        let mut image =
            self.add(MANIFEST, &json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [] }));
        image["platform"] = json!({ "os": os, "architecture": architecture });
        image
    }

    pub fn index(&mut self, manifests: &[Value]) -> Value {
        self.add(INDEX, &json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": manifests }))
    }

    /// Writes an OCI image layout, as crane pushes it.
    pub fn write(&self, directory: &Path, root: &Value) {
        std::fs::create_dir_all(directory.join("blobs/sha256")).unwrap();
        for (digest, text) in &self.0 {
            std::fs::write(directory.join("blobs").join(digest.replace(':', "/")), text).unwrap();
        }
        std::fs::write(directory.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
        std::fs::write(directory.join("index.json"), json!({ "schemaVersion": 2, "manifests": [root] }).to_string())
            .unwrap();
    }
}
