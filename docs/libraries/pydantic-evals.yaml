paths: [test_with_pydantic_evals.py]
baseline: pydantic-evals-baseline.jsonl

defaults:
  severity: critical
  error_messages: ["could not be evaluated:"]

metrics:
  helpfulness: {margin: 0.1}
