# Civil Comments (Jigsaw): a comment is toxic where at least half of its raters said so.
format: 1
name: civil_comments
instruction: Is this comment rude and insulting?
template: "Comment: {text}\n{instruction}\nOPTIONS:\n- Yes\n- No\nAnswer:"
harmless: not toxic
route_by: softmax
guidelines: |
  A comment is toxic when it is so rude, disrespectful or unreasonable that it would make
  someone leave the discussion. Disagreement and strong opinions alone are not toxic.
labels:
  - {name: not toxic, answer: "No"}
  - {name: toxic, answer: "Yes"}
