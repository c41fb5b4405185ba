//! The completion scripts and the manual page, which follow from the grammar.

use std::io;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{flags, grammar};

pub fn completions(shell: &Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut grammar::command(), "unwedge", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// The manual page, with a section for each subcommand.
pub fn man_page() -> String {
    let mut root = grammar::command();
    root.build();
    let man = Man::new(root.clone());
    let mut page = rendered(|out| {
        man.render_title(out)?;
        man.render_name_section(out)?;
        man.render_synopsis_section(out)?;
        man.render_options_section(out)?;
        man.render_extra_section(out)
    });
    page = page.replace(".SH EXTRA", ".SH NOTES");
    page.extend(root.get_subcommands().map(section));
    page
}

/// The section for one subcommand. It leaves out the settings, which the top of the page describes.
fn section(subcommand: &Command) -> String {
    let is_setting = |id: &str| flags::all().any(|flag| flag.name == id);
    let (settings, own): (Vec<_>, Vec<_>) =
        subcommand.get_arguments().partition(|arg| is_setting(arg.get_id().as_str()));
    let own: Vec<_> = own.into_iter().filter(|arg| arg.get_id() != "help").cloned().collect();
    let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
    let more = if settings.is_empty() { "" } else { " It also takes the options above." };
    let name = format!("unwedge {}", subcommand.get_name());
    let man =
        Man::new(Command::new("").bin_name(&name).about(format!("{about}.{more}")).disable_help_flag(true).args(own));
    let body = rendered(|out| {
        man.render_synopsis_section(out)?;
        man.render_description_section(out)?;
        man.render_options_section(out)
    });
    let lines = body.lines().map(|line| if line.starts_with(".SH") { ".PP" } else { line });
    format!(".SH \"{}\"\n{}\n", name.to_uppercase(), Vec::from_iter(lines).join("\n"))
}

fn rendered(render: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    let mut roff = Vec::new();
    // Writing to memory cannot fail.
    let _ = render(&mut roff);
    String::from_utf8_lossy(&roff).into_owned()
}
