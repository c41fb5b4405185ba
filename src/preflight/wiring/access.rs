//! Service accounts that a binding just misses, or that cannot hold the lease which their pod waits for.

use std::collections::BTreeMap;

use super::names::{Id, Kind, MAX_COMPARED, Name, Names, RBAC, Site, name_at};
use super::pod::{Pod, words};
use crate::document::Node;
use crate::kube::Object;
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::preflight::arguments::{election_switch, flags};

/// This flag came into use with leases. A program with another name for it may lock a ConfigMap or an Endpoints.
const FLAG_OF_LEASES: &str = "leader-elect";
/// Roles that every cluster has and that operators are often bound to. None of them grants a lock.
const LOCKLESS_ROLES: [&str; 3] = ["system:auth-delegator", "extension-apiserver-authentication-reader", "view"];
/// The verbs without which no lock can be held. The lock may have been created by someone else.
const VERBS: [&str; 2] = ["get", "update"];

/// Which of [`VERBS`] a role grants on each kind of lock.
#[derive(Default, Clone, Copy)]
struct Grant {
    leases: [bool; 2],
    older_locks: [bool; 2],
}

struct Candidate {
    account: Id,
    flag: Name,
    needs_lease: bool,
    site: Site,
}

#[derive(Default)]
pub struct Access {
    accounts: BTreeMap<Id, ()>,
    roles: BTreeMap<Id, Grant>,
    /// The roles that each account is bound to, and where.
    bound: BTreeMap<Id, Vec<(Id, Site)>>,
    /// The roles that are bound to a group or a user, either of which may stand for a service account.
    bound_to_others: Vec<Id>,
    candidates: Vec<Candidate>,
}

impl Grant {
    const ALL: Self = Self { leases: [true; 2], older_locks: [true; 2] };

    fn of_role(role: &Node) -> Self {
        if role.get("aggregationRule").is_some() {
            return Self::ALL;
        }
        role.items_at(&["rules"]).iter().map(Self::of_rule).fold(Self::default(), Self::join)
    }

    fn of_rule(rule: &Node) -> Self {
        let lists = |key, wanted: &str| {
            rule.items_at(&[key]).iter().any(|item| item.as_str().is_none_or(|item| item == wanted || item == "*"))
        };
        let verbs = |is_covered: bool| VERBS.map(|verb| is_covered && lists("verbs", verb));
        let covers_older = lists("resources", "configmaps") || lists("resources", "endpoints");
        Self {
            leases: verbs(lists("resources", "leases") && lists("apiGroups", "coordination.k8s.io")),
            older_locks: verbs(covers_older && lists("apiGroups", "")),
        }
    }

    fn join(self, other: Self) -> Self {
        let either = |left: [bool; 2], right: [bool; 2]| [left[0] || right[0], left[1] || right[1]];
        Self { leases: either(self.leases, other.leases), older_locks: either(self.older_locks, other.older_locks) }
    }
}

impl Access {
    pub fn add(&mut self, object: &Object, names: &mut Names) {
        match Kind::of(object.group, object.kind) {
            Some(kind @ Kind::ServiceAccount) => {
                self.accounts.insert(names.id(kind, object.name, object.namespace), ());
            }
            Some(kind @ (Kind::Role | Kind::ClusterRole)) => {
                let grant = self.roles.entry(names.id(kind, object.name, object.namespace)).or_default();
                *grant = grant.join(Grant::of_role(object.place.node));
            }
            _ if object.group == RBAC => self.add_binding(object, names),
            _ => {}
        }
    }

    fn add_binding(&mut self, object: &Object, names: &mut Names) {
        let root = object.place.node;
        let Some(kind) = root.str_at(&["roleRef", "kind"]).and_then(|kind| Kind::of(RBAC, kind)) else { return };
        let role = names.id(kind, root.str_at(&["roleRef", "name"]).unwrap_or_default(), object.namespace);
        for subject in root.items_at(&["subjects"]) {
            match name_at(subject, "name") {
                Some((name, node)) if subject.str_at(&["kind"]) == Some("ServiceAccount") => {
                    let namespace = subject.str_at(&["namespace"]).or(object.namespace);
                    let site = names.site(object, subject.get("namespace").unwrap_or(node));
                    let roles = self.bound.entry(names.id(Kind::ServiceAccount, name, namespace));
                    roles.or_insert_with(|| Vec::with_capacity(1)).push((role, site));
                }
                Some((name, _)) if !name.starts_with("system:") => {}
                _ => self.bound_to_others.push(role),
            }
        }
    }

    pub fn add_pod(&mut self, pod: &Pod, names: &mut Names) {
        let key = if pod.spec.get("serviceAccountName").is_some() { "serviceAccountName" } else { "serviceAccount" };
        let account =
            if pod.spec.get(key).is_some() { name_at(pod.spec, key).map(|(name, _)| name) } else { Some("default") };
        let Some(account) = account.filter(|_| pod.is_whole) else { return };
        for container in pod.containers() {
            let words = words(container);
            let election = election_switch(&words);
            let Some(flag) =
                election.filter(|flag| !flag.is_off() && !flag.value.is_some_and(|value| value.contains('$')))
            else {
                continue;
            };
            // With a kubeconfig, the program has another identity, perhaps in another cluster.
            let has_variable = |entry: &Node| entry.str_at(&["name"]) == Some("KUBECONFIG");
            if words.iter().any(|word| word.contains("kubeconfig"))
                || container.items_at(&["env"]).iter().any(has_variable)
            {
                continue;
            }
            let names_older_lock = flags(&words).any(|other| {
                other.name().ends_with("resource-lock") && !other.value.is_some_and(|lock| lock.contains("leases"))
            });
            self.candidates.push(Candidate {
                account: names.id(Kind::ServiceAccount, account, pod.object.namespace),
                flag: names.add(flag.written),
                needs_lease: flag.name() == FLAG_OF_LEASES && !names_older_lock,
                site: names.site(pod.object, container),
            });
        }
    }

    pub fn finish(self, names: &Names) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (subject, roles) in &self.bound {
            findings
                .extend(roles.iter().filter_map(|(role, site)| self.wrong_namespace(*subject, *role, *site, names)));
        }
        let of_anyone = self.granted_by(self.bound_to_others.iter().copied(), names);
        let of_roles = |roles: &[(Id, Site)]| self.granted_by(roles.iter().map(|(role, _)| *role), names);
        let granted: BTreeMap<Id, Grant> =
            self.bound.iter().map(|(subject, roles)| (*subject, of_roles(roles))).collect();
        for candidate in &self.candidates {
            let account = candidate.account;
            // An account that the input neither creates nor binds gets its roles elsewhere.
            if !account.is_among(&self.accounts) && !account.is_among(&self.bound) {
                continue;
            }
            // A binding that has only the namespace wrong gets a finding of its own, so it counts here.
            let is_shared = account.in_any_namespace().among(&self.accounts).nth(1).is_some();
            let subject = if is_shared { account } else { account.in_any_namespace() };
            let grant = subject.among(&granted).map(|(_, grant)| *grant).fold(of_anyone, Grant::join);
            findings.extend(candidate.check(grant, names));
        }
        findings
    }

    /// A role that is not in the input may grant anything.
    fn granted_by(&self, roles: impl Iterator<Item = Id>, names: &Names) -> Grant {
        let grant = |role: Id| match role.among(&self.roles).map(|(_, grant)| *grant).reduce(Grant::join) {
            Some(grant) => grant,
            None if LOCKLESS_ROLES.contains(&&names[role.name]) => Grant::default(),
            None => Grant::ALL,
        };
        roles.map(grant).fold(Grant::default(), Grant::join)
    }

    fn wrong_namespace(&self, subject: Id, role: Id, site: Site, names: &Names) -> Option<Finding> {
        // Every namespace has an account called default.
        if subject.is_among(&self.accounts) || &names[subject.name] == "default" {
            return None;
        }
        let (&account, ()) = subject.in_any_namespace().among(&self.accounts).next()?;
        // If the account of the input has this role too, the other one is meant as well.
        let has_role =
            |roles: &Vec<(Id, Site)>| roles.len() > MAX_COMPARED || roles.iter().any(|(own, _)| *own == role);
        if self.bound.get(&account).is_some_and(has_role) {
            return None;
        }
        let [given, real] = [subject, account].map(|id| &names[id.namespace]);
        let message = format!("is bound in the namespace {given}, but this ServiceAccount is in {real}");
        let finding = names.warning(RuleId::BindingNamespace, &names[subject.name], message, site);
        Some(
            finding
                .cause(format!("the account does not get {}", names.title(role)))
                .fix(format!("write namespace: {real}")),
        )
    }
}

impl Candidate {
    fn check(&self, grant: Grant, names: &Names) -> Option<Finding> {
        if grant.leases == [true; 2] || !self.needs_lease && grant.older_locks == [true; 2] {
            return None;
        }
        let account = names.title(self.account);
        let message = format!("turns on leader election, but no role of {account} lets it get and update leases");
        let finding = names.warning(RuleId::LeaseAccess, &names[self.flag], message, self.site);
        let fix = "bind a role with get, create and update on leases in the API group coordination.k8s.io";
        Some(finding.cause("the program never becomes the leader, so it stays up and does nothing").fix(fix))
    }
}
