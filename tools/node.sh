# shellcheck shell=bash
# A kubelet and containerd in network, mount and PID namespaces of their own, which change no sysctl of the
# machine. A script sources this, and keeps the node's files in the directory $node.

# enter_namespaces "$@" runs the script again inside them, with --inside before its arguments.
enter_namespaces() {
    [[ ${1:-} == --inside ]] || exec unshare --net --mount --pid --uts --cgroup --fork --kill-child --mount-proc "$0" --inside "$@"
}

# configure_node DIRECTORY also makes that the working directory.
configure_node() {
    node=$1
    cd "$node" || return
    cat >containerd.toml <<END
version = 2
root = "$node/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/unwedge-test-pause"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni.conf_dir = "$node/cni"
cni.bin_dir = "/usr/lib/cni"
registry.config_path = "$node/registries"
END
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authorization: {mode: AlwaysAllow}
podLogsDir: $node/logs
volumePluginDir: $node/plugins
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
featureGates: {KubeletInUserNamespace: true}
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
END
}

isolate() {
    ip link set lo up
    for directory in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$directory"; done
    mount --bind /proc/sys /proc/sys
    # Those under net/ belong to our own network namespace.
    mount --bind /proc/sys/net /proc/sys/net
    mount -o remount,bind,ro /proc/sys
    # The kubelet insists on these values, so it gets private files that hold them.
    for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
        local key=${setting%=*}
        echo "${setting#*=}" >"/run/${key##*/}"
        mount --bind "/run/${key##*/}" "/proc/sys/$key"
    done
    mount --make-rshared /
}

# wait_for PID COMMAND... waits until the command succeeds, and fails if the process ends first.
wait_for() {
    until "${@:2}" >/dev/null 2>&1; do
        kill -0 "$1"
        sleep 0.2
    done
}

# start_containerd IMAGE-ARCHIVE...
start_containerd() {
    export CONTAINERD_NAMESPACE=k8s.io
    containerd -c containerd.toml >containerd.log 2>&1 &
    wait_for $! ctr version
    for archive in "$@"; do ctr images import "$archive" >/dev/null; done
}

# run_kubelet OPTION... runs it until stdin ends.
run_kubelet() {
    kubelet --config kubelet.yaml --root-dir "$node/kubelet" --cert-dir "$node/pki" --hostname-override node "$@" \
        >kubelet.log 2>&1 &
    local kubelet=$!
    cat >/dev/null
    # The processes would end with the namespace, but their cgroups would stay.
    kill -KILL "$kubelet"
    ctr tasks list --quiet | timeout 60 xargs -r ctr tasks delete --force
}
