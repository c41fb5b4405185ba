# Run images/build first. Each service shows one outcome.
name: unwedge-demo

x-demo: &demo
  image: localhost/unwedge-demo
  pull_policy: never
  network_mode: none
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  # Ends with 78 before the JVM starts.
  refused:
    <<: *demo
    environment:
      STRIMZI_KUBERNETES_VERSION: "1.33.0"
      UNWEDGE_REQUIRE: STRIMZI_KUBERNETES_VERSION:map

  # Wedges as it exits. Ends with 122 and the cause, and is restarted.
  wedged:
    <<: *demo
    restart: on-failure:2
    environment:
      STRIMZI_KUBERNETES_VERSION: "1.33.0"
      UNWEDGE_STOP_TIMEOUT: 5s

  # Healthy until `docker compose stop`. The cause is logged at 8 s, ahead of the SIGKILL at 10 s.
  stuck-hook:
    <<: *demo
    command: [java, StuckHook]
