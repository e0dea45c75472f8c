# A nightly agent on GitHub Actions, with edward's repository checked out at tools/edward.
name: nightly agent
on:
  schedule:
    - cron: "0 2 * * *"
permissions:
  contents: read
jobs:
  agent:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: npm install --global @anthropic-ai/claude-code
      - uses: ./tools/edward
        with:
          run: claude -p "Fix the failing tests" --allowedTools Bash,Read,Edit,Write
          done-check: make test
          max-cost: 5
          max-time: 90m
          options: |
            --constraint Do not change the tests
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          EDWARD_SIGNING_KEY: ${{ secrets.EDWARD_SIGNING_KEY }}
