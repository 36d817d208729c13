"""`secondlook learn`. docs/learning.md says what it does, and why its guarantee holds.

`deciding.decide` makes every decision, from arrays and the stored state alone. `job` reads those
from the queue, and writes the result back.
"""
