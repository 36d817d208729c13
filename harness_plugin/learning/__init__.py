"""`secondlook learn`. docs/learning.md says what it does, and docs/proof.md why it holds.

`job` runs its phases in turn: `counting` reads the new verdicts, `models` fits, `proving` extends
the proof, `steering` plans and asks, and `reporting` says how things stand.
"""
