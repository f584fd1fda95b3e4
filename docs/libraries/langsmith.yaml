paths: [test_with_langsmith.py]
baseline: langsmith-baseline.jsonl

# LangSmith lets exceptions through, so an outage is an error without any `error_messages`.
defaults:
  severity: critical

metrics:
  helpfulness: {margin: 0.1}
