//! Works out what one container gets: its command and its variables.

use indexmap::IndexMap;

use super::image::{Candidates, Unknown};
use super::plan::{self, Mode};
use super::pod::{NAME, Pod, require_lists};
use super::ports::Ports;
use super::record::Wrapped;
use super::select::Selected;
use super::settings::Settings;
use super::{Error, hazard, name_of, words};

pub struct Wrapping {
    pub entrypoint: Option<Vec<String>>,
    pub variables: IndexMap<String, String>,
    pub port: Option<u16>,
}

pub enum Decision {
    Wrap(Wrapping),
    /// Wrapping would do harm, for this reason.
    LeaveAlone(String),
}

impl<'a> Pod<'a> {
    /// `earlier` is what the container had in an injection that was just taken out.
    pub fn wrap(
        &self,
        selected: &Selected<'a>,
        earlier: Option<&Wrapped>,
        ports: &mut Ports<'a>,
        warnings: &mut Vec<String>,
    ) -> Result<Decision, Error> {
        let &Selected { container, ref wishes, is_forced, .. } = selected;
        require_lists(container, &["command", "args", "env", "volumeMounts"])?;
        let workload = &self.workload.name;
        let name = name_of(container);
        let command = words(container, "command");
        let args = words(container, "args");
        let image = self.lock.map(|lock| Candidates::of(lock, self.spec, container));
        if matches!(image, Some(Err(Unknown::NotForLinux))) {
            return Ok(Decision::LeaveAlone("its image is not for Linux".to_owned()));
        }
        let stop_signal = image.as_ref().and_then(|image| image.as_ref().ok()?.stop_signal());
        let looked_up = image.map(|image| image?.command(!args.is_empty()));
        let entrypoint = match (self.plan.given_entrypoint(workload, name), &wishes.entrypoint, &looked_up) {
            _ if !command.is_empty() => None,
            (_, Some(annotated), _) => Some(annotated.clone()),
            (Some(given), ..) => Some(given.use_for(container, warnings)),
            (_, _, Some(Ok(words))) => Some(words.clone()),
            _ => wishes.config.profile_entrypoint(container).or_else(|| earlier?.entrypoint.clone()),
        };
        let line = [entrypoint.as_deref().unwrap_or_default(), &command, &args].concat();
        let is_our_image = command.is_empty() && plan::identity(container).image_and_tag().0 == NAME;
        if is_our_image || hazard::runs_unwedge(&line) {
            return Ok(Decision::LeaveAlone("it runs unwedge already".to_owned()));
        }
        let knows_program = !command.is_empty() || entrypoint.is_some() && !line.is_empty();
        let displaced_init = hazard::displaced_init(&line).or_else(|| hazard::stops_as_systemd(stop_signal?));
        // With --exec, the program takes unwedge's place as PID 1.
        let displaced_init = displaced_init.filter(|_| knows_program && !wishes.config.policy.process.exec);
        if let Some(hazard) = hazard::lost_capabilities(self.spec, container).or(displaced_init) {
            if !is_forced {
                let remedy = match self.plan.mode {
                    Mode::Admission => format!("set the annotation unwedge/{name}.inject: \"true\""),
                    Mode::Strict | Mode::SkipUnknown => format!("give --container {workload}/{name}"),
                };
                return Ok(Decision::LeaveAlone(format!("{hazard}; to wrap it anyway, {remedy}")));
            }
            warnings.push(format!("wrapped as you asked, although {hazard}"));
        }
        if !knows_program {
            return Err(match looked_up {
                Some(Err(why)) => Error::UnknownImage { image: plan::identity(container).image, why },
                _ => Error::UnknownCommand {
                    container: name.to_owned(),
                    has_args: !args.is_empty(),
                    helpful_profile: plan::helpful_profile(container),
                },
            });
        }
        let mut settings = Settings::new(self.plan, &wishes.config, container)?;
        settings.fit_stop_timeout(self.spec, warnings);
        settings.follow_stop_signal(stop_signal, warnings);
        settings.follow_termination_message_path(warnings);
        let port = settings.choose_port(ports, earlier.and_then(|wrapped| wrapped.port), warnings)?;
        settings.follow_kubelet(self.spec, port, warnings);
        Ok(Decision::Wrap(Wrapping { entrypoint, variables: settings.added, port }))
    }
}
