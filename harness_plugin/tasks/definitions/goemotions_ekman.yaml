task: goemotions_ekman
class: !function harness_plugin.harness.task.LabelSetTask
metadata:
  version: 1.0
  bundled: goemotions_ekman
