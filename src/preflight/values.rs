//! The values of variables, flags and file keys side by side, for the rules that relate one to another.

use std::collections::HashMap;

use super::variables;
use crate::document::{Environment, Variable};
use crate::policy::{Condition, Policy, Type};
use crate::types;

pub struct Values<'a> {
    pub policy: &'a Policy,
    env: &'a Environment,
    /// The flags and file keys whose state is known, with None for one that is not set.
    others: HashMap<String, Option<Variable>>,
}

impl<'a> Values<'a> {
    pub fn new(policy: &'a Policy, env: &'a Environment) -> Self {
        Self { policy, env, others: HashMap::new() }
    }

    pub fn env(&self) -> &'a Environment {
        self.env
    }

    pub fn set(&mut self, name: &str, variable: Option<Variable>) {
        self.others.insert(name.to_owned(), variable);
    }

    pub fn is_absent(&self, name: &str) -> bool {
        matches!(self.others.get(name), Some(None))
    }

    pub fn given(&self, name: &str) -> Option<&Variable> {
        match self.policy.is_variable(name) {
            true => variables::present(name, self.policy, self.env),
            false => self.others.get(name)?.as_ref(),
        }
    }

    /// The value that the program will use, if it can be known.
    pub fn effective(&self, name: &str) -> Option<&str> {
        if self.policy.is_variable(name) {
            return variables::effective(name, self.policy, self.env);
        }
        match self.others.get(name)? {
            Some(variable) => variable.value.as_deref(),
            None => Some(&self.policy.rule_for(name)?.default.as_ref()?.0),
        }
    }

    /// An empty value, or a switch that is turned off, is not in use.
    pub fn is_in_use(&self, name: &str) -> bool {
        self.given(name).and_then(|variable| variable.value.as_deref()).is_some_and(|value| self.is_on(name, value))
    }

    fn is_on(&self, name: &str, value: &str) -> bool {
        let is_switch = self.policy.rule_for(name).is_some_and(|rule| rule.kind == Type::Bool || rule.is_switch());
        let is_off = is_switch && types::truth(value, None) == Some(false);
        !value.is_empty() && !is_off
    }

    pub fn holds(&self, condition: &Condition) -> bool {
        let name = &condition.var;
        if self.policy.is_variable(name) {
            return variables::holds(condition, self.policy, self.env);
        }
        let Some(actual) = self.effective(name) else { return false };
        let is_bool = self.policy.rule_for(name).is_some_and(|rule| rule.kind == Type::Bool);
        match &condition.value {
            None => self.is_on(name, actual),
            Some(wanted) if is_bool => {
                types::truth(actual, None).is_some_and(|on| Some(on) == types::truth(wanted, None))
            }
            Some(wanted) => wanted.eq_ignore_ascii_case(actual),
        }
    }
}
