# GoEmotions' labels, merged into Ekman's six classes as its authors merged them.
format: 1
name: goemotions_ekman
instruction: Which emotion does the comment express?
template: "{instruction}\n{labels}\n\nComment: {text}\nEmotion:"
multi_label: true
route_by: semantic
guidelines: |
  Choose every emotion that the writer expresses, not what the comment makes you feel.
  Choose neutral when it expresses none.
labels: [anger, disgust, fear, joy, sadness, surprise, neutral]
