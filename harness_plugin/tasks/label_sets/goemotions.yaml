# GoEmotions (Demszky et al. 2020): Reddit comments, labelled by the authors' raters.
format: 1
name: goemotions
instruction: Which emotion does the comment express?
# The labels are listed without commas: as good on validation data, and a quarter fewer tokens.
template: "{instruction}\nOptions: admiration amusement anger annoyance approval caring confusion
  curiosity desire disappointment disapproval disgust embarrassment excitement fear
  gratitude grief joy love nervousness optimism pride realization relief remorse sadness
  surprise neutral\n\nComment: {text}\nEmotion:"
multi_label: true
route_by: semantic
guidelines: |
  Choose every emotion that the writer expresses, not what the comment makes you feel.
  Choose neutral when it expresses none.
labels:
  - admiration
  - amusement
  - anger
  - annoyance
  - approval
  - caring
  - confusion
  - curiosity
  - desire
  - disappointment
  - disapproval
  - disgust
  - embarrassment
  - excitement
  - fear
  - gratitude
  - grief
  - joy
  - love
  - nervousness
  - optimism
  - pride
  - realization
  - relief
  - remorse
  - sadness
  - surprise
  - neutral
