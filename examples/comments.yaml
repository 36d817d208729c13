# A label set for the model-labelled comments in comments.csv. Copy it to start your own.
format: 1
name: sample_comments
instruction: What kind of comment is this?
guidelines: |
  Choose the label that says what the comment mainly does.

  Anger at a product or a service is a complaint, however rude. Anger at a person is an insult.
  A comment that both insults and threatens is a threat. Announcing a lawful step, such as asking
  for a refund, is not a threat.
labels:
  - name: praise
    description: thanks or compliments someone
  - name: question
    description: asks for information or advice
  - name: complaint
    description: is unhappy with a product or a service
  - name: spam
    description: promotes something, or is a scam
    synonyms: [advertisement]
  - name: insult
    description: demeans a person
  - name: threat
    description: announces harm to someone
    always_review: true
