task: civil_comments_ambiguous
class: !function harness_plugin.harness.task.LabelSetTask
metadata:
  version: 1.0
  bundled: civil_comments_ambiguous
