# A scheduled job, in an image that has edward and the agent.
nightly-agent:
  image: $AGENT_IMAGE
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  variables:
    EDWARD_AUDIT_LOG: $CI_PROJECT_DIR/edward-receipts.jsonl
  script:
    # Codex's own sandbox is read-only by default, and a container cannot start it. edward's holds.
    - edward run --max-cost 5 --max-time 90m --done-check "make test" -- codex exec --sandbox danger-full-access "Fix the failing tests"
  after_script:
    - edward audit --html edward-report.html
  # Paused with nobody to resume it: a warning, not a failure.
  allow_failure:
    exit_codes: [75]
  artifacts:
    when: always
    paths: [edward-receipts.jsonl, edward-report.html]
