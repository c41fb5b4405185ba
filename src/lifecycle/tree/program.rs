//! Tells the program from its helpers. A server must not be killed because a helper is slow to exit.

use super::{Member, Tree};

/// Programs that start another and only wait for it.
const WRAPPERS: &str = "tini tini-static docker-init dumb-init catatonit su runuser sudo timeout time flock";

/// A process is the program only while nothing else in the tree could be. So everything above it
/// must only wait for it, and everything beside it must only serve it.
pub fn is_the_program(tree: &Tree, pid: i32) -> bool {
    let Some(candidate) = tree.get(pid) else { return false };
    let line: Vec<&Member> = [candidate].into_iter().chain(tree.ancestors(candidate)).collect();
    let is_in_line = |member: &Member| line.iter().any(|own| own.pid == member.pid);
    let mut others = tree.members().iter().filter(|member| !is_in_line(member));
    line.array_windows().all(|[child, parent]| only_waits(parent, child))
        && others.all(|other| was_started_by(tree, other, pid) || is_bystander(tree, other))
}

fn only_waits(parent: &Member, child: &Member) -> bool {
    if parent.is_shell() {
        // A person at an interactive shell will go on to the next command.
        let is_interactive = parent.ignores(libc::SIGTSTP) && child.group != parent.group;
        return !is_interactive && parent.is_waiting != Some(false);
    }
    parent.is_one_of(WRAPPERS.split_whitespace()) || parent.threads == 1 && parent.is_waiting == Some(true)
}

/// In `server & exec helper` the server is a child of the helper, which did not start it.
fn was_started_by(tree: &Tree, member: &Member, pid: i32) -> bool {
    let mut line = [member].into_iter().chain(tree.ancestors(member));
    line.find(|below| below.parent == pid).is_some_and(|child| !child.was_inherited && !tree.is_background(child))
}

/// A log filter serves the program, and so does a `tail` or `sleep` in the background. In the
/// foreground those keep the container alive, and so the container is not there for the candidate.
fn is_bystander(tree: &Tree, member: &Member) -> bool {
    let reads_output = !member.inputs.is_empty() && (member.is_filter() || member.is_shell());
    reads_output || member.is_idler() && tree.is_background(member)
}

/// The processes that have only scripts and wrappers above them, less those that merely serve another.
pub fn foremost_programs(tree: &Tree) -> Vec<&Member> {
    let starts_others = |member: &Member| member.is_shell() || member.is_one_of(WRAPPERS.split_whitespace());
    let is_program = |member: &&Member| !starts_others(member) && !member.is_filter() && !member.is_idler();
    let foremost = tree.members().iter().filter(is_program).filter(|member| tree.ancestors(member).all(starts_others));
    let (background, foreground): (Vec<_>, Vec<_>) = foremost.partition(|member| tree.is_background(member));
    if foreground.is_empty() { background } else { foreground }
}
