# The policy for example_suite/. A margin is the largest drop that may ship.
paths: [example_suite]
outputs: evalgate-outputs.jsonl.gz  # the baseline's answers, for reports to show

metrics:
  cost: {better: lower, margin: 25%}

categories:
  # These can block a release.
  injection: {severity: high, margin: 7%}
  tool_routing: {severity: high, margin: 7%}
  # Twelve cases are too few for a pass rate, so each case is a requirement of its own.
  card_redaction: {severity: high, rule: no_new_failures}

  # These only warn.
  retrieval:
    severity: medium
    margin: 15%
    metrics: {relevance: {margin: 0.4}}
  over_refusal: {severity: low, margin: 10%}
