concurrency: 8  # requests in flight; a hosted model takes many more

defaults:
  repeats: 2    # the model samples, so one answer says little about a case
  margin: 25%   # about what 40 noisy cases can detect; a tighter margin needs more cases

metrics:
  tokens: {better: lower, margin: 20%}

categories:
  order_number: {severity: high}
  city: {severity: high}
  product: {severity: medium}
