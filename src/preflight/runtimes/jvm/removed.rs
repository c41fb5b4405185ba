//! Options that some releases of the JDK refuse. Each was tried on 8, 11, 17, 21 and 25, so a release between
//! two of those is held only to what both of them refuse.

use super::release::Jdk;
use super::sources::{Launch, Opt};
use super::values::PERCENTAGES;
use crate::policy::Severity;
use crate::preflight::Finding;

const USE_XLOG: &str = "remove it, and use -Xlog, as in -Xlog:gc*";
const USE_G1: &str = "remove it; G1 has taken the place of the CMS collector";
const REMOVE: &str = "remove it";

/// The first release that refuses these options, and what to do. A name with no dash is that of an -XX option.
const REMOVED: [(u32, &str, &str); 11] = [
    (
        11,
        "PrintGCDateStamps PrintGCTimeStamps PrintGCCause PrintGCID PrintHeapAtGC PrintTenuringDistribution \
         PrintGCApplicationStoppedTime PrintGCApplicationConcurrentTime PrintAdaptiveSizePolicy PrintReferenceGC \
         PrintPromotionFailure PrintTLAB PrintStringDeduplicationStatistics PrintClassHistogramBeforeFullGC \
         PrintClassHistogramAfterFullGC PrintFLSStatistics UseGCLogFileRotation NumberOfGCLogFiles GCLogFileSize",
        USE_XLOG,
    ),
    (11, "UseCGroupMemoryLimitForHeap", "remove it; the JVM now follows the container's limit by itself"),
    (
        11,
        "UseParNewGC UseCMSCompactAtFullCollection CMSFullGCsBeforeCompaction CMSIncrementalMode \
         CMSPermGenSweepingEnabled -Xincgc",
        USE_G1,
    ),
    (
        11,
        "ExplicitGCInvokesConcurrentAndUnloadsClasses UseFastAccessorMethods UseSplitVerifier UseStringCache \
         UnlockCommercialFeatures -d64 -Xbootclasspath/p -Djava.ext.dirs -Djava.endorsed.dirs",
        REMOVE,
    ),
    (
        17,
        "UseConcMarkSweepGC CMSClassUnloadingEnabled CMSConcurrentMTEnabled CMSEdenChunksRecordAlways \
         CMSParallelInitialMarkEnabled CMSParallelRemarkEnabled CMSScavengeBeforeRemark CMSWaitDuration \
         UseCMSInitiatingOccupancyOnly CMSInitiatingOccupancyFraction CMSMaxAbortablePrecleanTime -Xconcgc",
        USE_G1,
    ),
    (17, "PermSize MaxPermSize", "remove it; classes now live in the metaspace, which -XX:MaxMetaspaceSize limits"),
    (17, "TraceClassLoading TraceClassUnloading PrintSafepointStatistics", "remove it, and use -Xlog"),
    (17, "AggressiveOpts UseParallelOldGC AssumeMP UseMembar UseAdaptiveGCBoundary UseLargePagesInMetaspace", REMOVE),
    (21, "UseBiasedLocking BiasedLockingStartupDelay UseContainerCpuShares PreferContainerQuotaForCPUCount", REMOVE),
    (25, "MaxRAMFraction MinRAMFraction InitialRAMFraction", "give a percentage, as in -XX:MaxRAMPercentage=50.0"),
    (25, "ScavengeBeforeFullGC UseHugeTLBFS UseSHM OldSize -Xnoagent", REMOVE),
];
/// The options that came after JDK 8.
const TOO_NEW_FOR_8: [&str; 6] =
    ["--add-opens", "--add-exports", "--add-modules", "--illegal-access", "-Xlog", "UseZGC"];

/// Whether the JVM refuses this option even when it is told to ignore those that it does not know.
pub fn is_never_ignored(option: &str) -> bool {
    option.starts_with("-D") || option.starts_with("-Xbootclasspath")
}

pub fn check(option: &Opt, launch: &Launch, jdk: impl Fn() -> Option<Jdk>) -> Option<Finding> {
    let text = option.text.as_str();
    let unprefixed = text.strip_prefix("-XX:").map(|rest| rest.trim_start_matches(['+', '-']));
    let name = unprefixed.or(Some(text).filter(|text| text.starts_with('-')))?.split(['=', ':']).next()?;
    let shown = if unprefixed.is_some() { format!("-XX:{name}") } else { name.to_owned() };
    let removed = REMOVED.iter().find(|(_, names, _)| names.split(' ').any(|listed| listed == name));
    let percentage = PERCENTAGES.iter().find_map(|name| text.strip_prefix(name)?.parse::<u8>().ok());
    let (releases, fault, fix) = match removed {
        // An empty list of directories is still allowed.
        Some(_) if name.starts_with("-D") && text.len() <= name.len() + 1 => return None,
        Some((since, _, fix)) => (*since..=u32::MAX, "has been removed from", (*fix).to_owned()),
        None if TOO_NEW_FOR_8.contains(&name) => (0..=8, "is too new for", "remove it, or use a later JDK".to_owned()),
        None if percentage.is_some() => (8..=8, "needs a decimal point in", "write it as in 75.0".to_owned()),
        None => return None,
    };
    let Jdk::HotSpot { release, told_by, is_sure } = jdk()? else { return None };
    releases.contains(&release).then(|| {
        let finding = option.refused(format!("{shown} {fault} JDK {release}, which {told_by}")).fix(fix);
        if is_sure { launch.unless_overridden(finding) } else { finding.severity(Severity::Warning) }
    })
}
