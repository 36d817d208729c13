# `--labels` takes these questions for the labels that it knows by name or synonym.
# docs/models.md says on which data each was chosen, and which had none.
format: 1
name: moderation
harmless: fine
guidelines: |
  Choose every label that applies, or fine when none does. Judge the comment, not its author.
  Disagreement, strong opinions and anger at a product are fine.
labels:
  - name: fine
    description: needs no action
    synonyms: [ok, okay, harmless, none, clean, safe, benign, normal, acceptable, ham]
  - name: spam
    description: advertises something, begs for followers, or is a scam
    synonyms: [advertising, advertisement, ad, promotion]
    question: Does this comment advertise a website or ask for subscribers?
  - name: insult
    description: is rude to someone, or demeans them
    synonyms: [toxic, rude, abuse, abusive, harassment, offensive]
    question: Does this comment call someone stupid or other insulting names?
  - name: hate
    description: attacks people for their race, religion, sex or the like
    synonyms: [hate speech, hateful, identity attack]
    question: Is this comment hateful towards a race, a religion or a gender?
  - name: threat
    description: announces harm to someone
    synonyms: [violence, threatening]
    question: Is this comment a violent threat?
  - name: sexual
    description: is sexually explicit, or asks for sex
    synonyms: [sexual content, sexually explicit, nsfw]
    question: Does this comment mention sex or porn?
