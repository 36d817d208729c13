# An lm-eval task made from a label set and a table. The comments are model-written and
# model-labelled: they show the tool at work, and are no benchmark.
task: sample_comments
class: !function harness_plugin.harness.task.LabelSetTask
label_set: ../comments.yaml
custom_dataset: !function sample_comments.load
metadata:
  version: 1.0
