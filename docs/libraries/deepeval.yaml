paths: [test_with_deepeval.py]
baseline: deepeval-baseline.jsonl

defaults:
  severity: critical
  # When DeepEval is set to ignore errors, a judge that is down fails the assertion, with no score.
  error_messages: ["(score: None,"]

metrics:
  helpfulness: {margin: 0.1}
