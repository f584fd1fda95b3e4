defaults:
  repeats: 2    # the model samples, so one answer says little about a case
  margin: 25%   # about what 40 noisy cases can see; a tighter margin needs more cases

categories:
  order_number: {severity: high}
  city: {severity: high}
  product: {severity: medium}
