name: edward
description: Run a command under edward, with annotations, a job summary, receipts and a report.
branding:
  icon: shield
  color: gray-dark

inputs:
  run:
    description: The command to supervise, as text for bash.
    required: true
  policy:
    description: A policy file, or conservative, balanced or aggressive.
  task:
    description: What the agent was asked to do, for the judge.
  done-check:
    description: Shell text that must pass once the agent has finished, with the tests as they were too. Otherwise the step exits 77.
  max-tokens:
    description: The token budget, such as 2m.
  max-cost:
    description: The cost budget, in US dollars.
  max-time:
    description: The time budget, such as 90m.
  fail-on-block:
    description: Fail the step if anything was refused.
    default: "false"
  options:
    description: More options of `edward run`, one a line, such as `--allow-write=/data`.
  working-directory:
    description: Where to run the command.
    default: .
  artifact-name:
    description: The name of the artifact with the receipts and the report. By default, `edward-` and the run's id.

outputs:
  run-id:
    description: The id of the run.
    value: ${{ steps.run.outputs.run-id }}
  exit-code:
    description: The exit code of `edward run`.
    value: ${{ steps.run.outputs.exit-code }}
  artifact-name:
    description: The name under which the artifact was uploaded.
    value: ${{ steps.run.outputs.artifact-name }}

# Inputs reach the scripts through the environment only, so that none is ever read as shell text.
runs:
  using: composite
  steps:
    - name: Install edward, unless it is on PATH
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh"'

    - id: run
      name: Run under edward
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_TASK: ${{ inputs.task }}
        INPUT_DONE_CHECK: ${{ inputs.done-check }}
        INPUT_MAX_TOKENS: ${{ inputs.max-tokens }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_MAX_TIME: ${{ inputs.max-time }}
        INPUT_FAIL_ON_BLOCK: ${{ inputs.fail-on-block }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_ARTIFACT_NAME: ${{ inputs.artifact-name }}
      # A cancelled job signals the step's first process alone.
      run: exec "$GITHUB_ACTION_PATH/action/run.sh"

    - name: Upload the receipts and the report
      if: always() && steps.run.outputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.run.outputs.artifact-name }}
        path: ${{ steps.run.outputs.artifact }}
