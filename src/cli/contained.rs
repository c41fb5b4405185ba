//! Reads the settings that a manifest gives the unwedge in a container.

use super::{Settings, Usage, grammar, on_one_line};
use crate::policy::Layers;

/// `options` are unwedge's arguments, up to any `--`. Nothing on this machine is read, so settings that name a
/// file give no layers.
pub fn contained(variables: &[(String, String)], options: &[String]) -> Result<Option<Layers>, String> {
    let mut settings = Settings::from_variables(variables.iter().map(|(name, value)| (name, value)));
    if !options.is_empty() {
        let matches = match grammar::command().try_get_matches_from(options) {
            Ok(matches) if matches.subcommand().is_none() => matches,
            Err(error) if error.use_stderr() && !settings.is_disabled => return Err(on_one_line(&error).0),
            _ => return Ok(None),
        };
        settings.add_flags(&matches);
    }
    if settings.is_empty() || settings.is_disabled || !settings.policy_files().is_empty() {
        return Ok(None);
    }
    let own = settings.own_layers().map_err(|Usage(mistake)| mistake)?;
    if own.iter().any(|layer| layer.needs_files()) {
        return Ok(None);
    }
    let layers = Layers::new(own).map_err(|error| error.0)?;
    layers.resolve(|_| None).map_err(|error| error.0)?;
    Ok(Some(layers))
}
